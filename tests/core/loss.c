// SPDX-License-Identifier: BSD-2-Clause
/* Losing the device, and losing it to a fork. */
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "loop.h"

static void kill_device(void)
{
	for (enum dca_mock_op op = DCA_MOCK_OP_REG; op <= DCA_MOCK_OP_POST;
	     op++)
		fail_all(op, -EIO);
	expect_ok(dca_backend_set_lost(backend));
}

TEST_EACH(each_waiter_is_told_once_and_all_can_be_freed, 2)
{
	struct dca_qp *qp = NULL;
	uint32_t told = 0;
	void *slot;

	open_mock(.flags = _i ? DCA_MOCK_PLACES_PAGES : 0);
	open_ring_pool(20);
	new_qps(23);
	claim_each(0, 20);
	slot = memset(claim(nth_qp(0), 2).addr, 0x5a, 8);
	for (uint32_t i = 20; i < 23; i++)
		refuse_and_wait(nth_qp(i));
	wakes = 0;

	kill_device();
	expect_ge(wakes, 1);
	expect_eq(stats().device_lost, 1);
	while ((qp = next_ready())) {
		expect_eq(dca_qp_user_data(qp), 20 + told++);
		expect_eq(try_claim(qp, 1), -ENODEV);
		expect_eq(dca_qp_wait(qp), -ENODEV);
	}
	expect_eq(told, 3);
	expect_ok(dca_backend_set_lost(backend));

	qp = nth_qp(0);
	expect_eq(try_claim(qp, 1), -ENODEV);
	expect_ok(dca_qp_cancel(qp, SEND, 1));
	drain(qp);
	expect_eq(try_claim(qp, 1), -ENODEV);
	expect_ok(dca_qp_reset(qp));
	expect_eq(try_claim(qp, 1), -ENODEV);
	expect(!next_ready());
	close_pool();
	/* A sanitizer may have mapped something of its own there since. */
	expect(!is_mapped(slot) || !is_filled(slot, 8, 0x5a));
}

TEST(all_that_needs_the_device_gives_enodev)
{
	struct dca_lease lease, other;
	struct dca_pool *late;

	open_4mib_pool();
	new_qp();
	claim(new_qp(.flags = DCA_QP_SPARSE), 1);
	lease = lease_of(64);
	kill_device();

	expect_eq(dca_qp_attach(nth_qp(0)), -ENODEV);
	expect_eq(try_claim(nth_qp(1), 1), -ENODEV);
	expect_eq(try_qp(), -ENODEV);
	expect_eq(dca_lease_get(pool, 64, &other), -ENODEV);
	expect_eq(dca_pool_grow(pool, 1), -ENODEV);
	expect_eq(dca_pool_shrink(pool, 0, NULL), -ENODEV);
	expect_eq(dca_pool_maintain(pool, 0, NULL), -ENODEV);
	expect_eq(dca_pool_create(backend, NULL, &late), -ENODEV);
	put_lease(lease);
}

TEST(loss_reaches_every_pool_of_that_backend_alone)
{
	struct dca_pool *sibling, *stranger;
	struct dca_backend *other;

	open_pool();
	expect_ok(dca_pool_create(backend, NULL, &sibling));
	expect_ok(dca_mock_backend_create(NULL, &other));
	expect_ok(dca_pool_create(other, NULL, &stranger));
	kill_device();
	expect_eq(dca_pool_grow(sibling, 1), -ENODEV);
	expect_ok(dca_pool_grow(stranger, 1));
	expect_ok(dca_pool_destroy(sibling));
	expect_ok(dca_pool_destroy(stranger));
	expect_ok(dca_backend_destroy(other));
}

TEST_EACH(an_op_can_report_the_loss, 2)
{
	open_4mib_pool();
	claim(new_qp(), 1);
	expect_ok(dca_pool_grow(pool, MIB));
	fail_all(DCA_MOCK_OP_REG, -ENODEV);
	fail_all(DCA_MOCK_OP_DEREG, -ENODEV);
	if (_i)
		expect_eq(dca_pool_shrink(pool, 0, NULL), -ENODEV);
	else
		expect_eq(try_claim(new_qp(.send = { 2, MIB }), 1), -ENODEV);
	expect_eq(stats().device_lost, 1);
	expect_eq(try_claim(nth_qp(0), 1), -ENODEV);
}

/* Returns the number of the first check to fail. Check's own cannot be used. */
static int run_child(const char *heap)
{
	struct dca_mock_stats before = device(), after;
	struct dca_slot slot;

	if (dca_qp_claim(nth_qp(1), SEND, 1, &slot) >= 0)
		return 1;
	if (dca_mock_qp_destroy(mock_of(nth_qp(0))) ||
	    dca_mock_qp_destroy(mock_of(nth_qp(1))) || dca_pool_destroy(pool))
		return 2;
	after = device();
	if (memcmp(before.calls, after.calls, sizeof(after.calls)) != 0)
		return 3;
	if (dca_backend_destroy(backend))
		return 4;
	return is_filled(heap, PAGE, 0x5a) ? 0 : 5;
}

static void fork_with_a_send_in_flight(void)
{
	char *heap = malloc(PAGE);
	int status;
	pid_t child;

	ck_assert_ptr_nonnull(heap);
	memset(heap, 0x5a, PAGE);
	post(new_qp(), SLOT_SIZE, DCA_MOCK_POST_SIGNALED);
	new_qp();

	child = fork();
	if (!child)
		_exit(run_child(heap));
	free(heap);
	expect_eq(waitpid(child, &status, 0), child);
	expect(WIFEXITED(status));
	expect_ok(WEXITSTATUS(status));
	expect_eq(poll_all(), 1);
	claim_each(0, 2);
}

TEST_EACH(a_forked_child_can_only_clean_up, 2)
{
	open_mock(.flags = _i ? DCA_MOCK_PLACES_PAGES : 0);
	open_ring_pool(4);
	fork_with_a_send_in_flight();
}

TEST_ONCE(a_forked_child_does_not_wait_for_the_worker)
{
	open_ring_pool(4, .flags = DCA_POOL_WORKER);
	fork_with_a_send_in_flight();
}

static atomic_bool sending;

static void *send_until_stopped(void *qp)
{
	struct dca_slot slot;

	while (sending && !dca_qp_claim(qp, SEND, 1, &slot))
		dca_qp_complete(qp, SEND, slot.seq);
	return NULL;
}

TEST_ONCE(a_child_forked_in_mid_send_can_clean_up)
{
	pthread_t sender;
	struct dca_qp *qp;
	int status = 0;

	open_ring_pool(4);
	expect_ok(dca_qp_create(
		pool, &SIZED(dca_qp_attr, .send = { DEPTH, SLOT_SIZE }), &qp));
	sending = true;
	sender = start_thread(send_until_stopped, qp);
	/* Slow tools make fewer forks. Natively, 1 in 200 is caught mid-way. */
	for (time_t end = time(NULL) + 2; !status && time(NULL) < end;) {
		pid_t child = fork();

		if (!child) {
			/* What it cannot free would be a leak to Valgrind. */
			if (!dca_qp_destroy(qp) && !dca_pool_destroy(pool))
				execlp("true", "true", NULL);
			_exit(1);
		}
		expect_eq(waitpid(child, &status, 0), child);
	}
	sending = false;
	join_thread(sender);
	expect_ok(dca_qp_destroy(qp));
	expect_eq(status, 0);
}
