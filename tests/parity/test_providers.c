// SPDX-License-Identifier: BSD-2-Clause
/* What each provider gets wrong or leaves out, and the device's own accidents. */
#include <pthread.h>
#include <unistd.h>

#include "links.h"
#include "on_mock.h"
#include "parity.h"

#define DEFAULTS ((struct dca_pool_attr){ 0 })
#define DEEP 300
#define RESUME_US 5000

/* Says whether it has RC. The tests of SRD are the comparison's. */
static bool open_provider(int index, uint64_t flags)
{
	open_mock(dca_nic_provider((uint32_t)index), flags);
	if (device.is_srd)
		close_device();
	else
		open_links(DEFAULTS);
	return !device.is_srd;
}

static void close_provider(void)
{
	close_links();
	close_device();
}

START_TEST(the_whole_depth_rests_on_a_short_queue)
{
	if (!open_provider(_i, 0))
		return;
	for (int passes_created = 0; passes_created < 2; passes_created++) {
		struct link *link = open_link(
			(struct shape){ open_queue(1023), .attr.depth = DEEP,
					.real_depth = 5, .peers_depth = DEEP,
					.passes_created = passes_created });

		expect_arrivals(link, DEEP);
		expect_ok(dca_nic_stall(link->near.real));
		for (int i = 0; i < DEEP; i++)
			expect_ok(send_text(link, 100, COPIED | SIGNALED));
		expect_eq(send_text(link, 100, COPIED), -ENOSPC);
		expect_ok(dca_nic_resume(link->near.real));
		wait_until(link->arrivals == DEEP && link->completions == DEEP,
			   run_loop(link->cq));
	}
	close_provider();
}
END_TEST

START_TEST(sq_sig_all_is_as_the_qp_was_made)
{
	if (!open_provider(_i, DCA_NIC_EAGER))
		return;
	for (int way = 0; way < 4; way++) {
		struct link *link = open_link(
			(struct shape){ open_queue(63), .sq_sig_all = way & 1,
					.passes_created = way & 2 });

		/* One at a time, so that each is the last of its post. */
		for (uint32_t sent = 1; sent <= 20; sent++) {
			expect_arrivals(link, 1);
			expect_ok(send_patiently(link, 100, COPIED));
			wait_until(link->arrivals == sent &&
					   link->completions >=
						   (way & 1 ? sent : 0),
				   run_loop(link->cq));
		}
		run_loop_for(link->cq, 5);
		expect_eq(link->completions, way & 1 ? 20 : 0);
	}
	close_provider();
}
END_TEST

static void *resume_soon(void *qp)
{
	usleep(RESUME_US);
	dca_nic_resume(qp);
	return NULL;
}

/* The device is a little slow. Says whether all arrived. */
static bool close_while_sending(uint32_t real_depth, uint32_t count,
				unsigned int flags)
{
	struct link *link = open_link((struct shape){
		open_queue(15), .attr.depth = DEEP, .real_depth = real_depth,
		.peers_depth = DEEP });
	pthread_t resumer;

	expect_arrivals(link, count);
	expect_ok(dca_nic_stall(link->near.real));
	for (uint32_t i = 0; i < count; i++)
		expect_ok(send_text(link, 100, flags));
	expect_ok(pthread_create(&resumer, NULL, resume_soon, link->near.real));
	expect_ok(dca_verbs_qp_destroy(link->near.wrapped));
	link->near.wrapped = NULL;
	poll_far();
	expect_ok(pthread_join(resumer, NULL));
	close_near(link);
	return link->arrivals == count;
}

/* A busy machine may use up the time that a close waits, so it has a few tries. */
static void expect_close_to_send(uint32_t real_depth, uint32_t count,
				 unsigned int flags)
{
	for (int tries = 1;; tries++) {
		const uint64_t start_ns = now_ns();

		if (close_while_sending(real_depth, count, flags))
			return;
		expect(tries < 8 && now_ns() - start_ns > 100 * NS_PER_MS);
	}
}

START_TEST(a_close_first_sends_what_was_taken)
{
	if (!open_provider(_i, 0))
		return;
	expect_close_to_send(2, DEEP, COPIED);
	/* These are all on the device, and hold nothing of the pool. */
	expect_close_to_send(8, 4, 0);
	close_provider();
}
END_TEST

START_TEST(inline_data_that_a_provider_gives_unasked_is_used)
{
	struct link *link;

	open_mock("mlx5", 0);
	open_links(DEFAULTS);
	link = open_link((struct shape){ .cq = open_queue(63) });
	expect_arrivals(link, 2);
	expect_ok(send_text(link, 60, COPIED));
	expect_eq(pool_stats().peak_bytes, 0);
	expect_ok(send_text(link, 61, COPIED));
	wait_until(link->arrivals == 2, run_loop(link->cq));
	close_provider();
}
END_TEST

static int map_nothing(void *context, size_t length, void **addr)
{
	(void)context;
	(void)length;
	(void)addr;
	return -ENOMEM;
}

static void unmap_nothing(void *context, void *addr, size_t length)
{
	(void)context;
	(void)addr;
	(void)length;
}

/* A provider's poll may copy a short message to its receive. */
START_TEST(an_srq_needs_memory_that_the_cpu_may_touch)
{
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .flags = DCA_VERBS_NO_CPU_ACCESS,
					     .map = map_nothing,
					     .unmap = unmap_nothing };
	struct dca_verbs_srq *srq;

	open_mock("mlx5", 0);
	expect_ok(dca_verbs_backend_create(device.pd, &attr, &backend));
	pool = new_pool(DEFAULTS);
	expect_eq(dca_verbs_srq_create(pool, NULL, &srq), -EOPNOTSUPP);
	close_all();
	close_device();
}
END_TEST

/* The pool has long been idle, and other messages have overtaken this one. */
START_TEST(the_rest_of_a_slow_message_lands_in_its_own_lease)
{
	static const uint8_t zeros[4 * PATH_MTU];
	static struct dca_lease leases[600];
	struct link *slow, *other;

	open_mock(NULL, 0);
	open_links((struct dca_pool_attr){ .idle_ns = 2 * NS_PER_MS });
	open_srq((struct dca_verbs_srq_attr){ .min_posted = _i ? 4 : 0 });
	slow = open_link((struct shape){ .cq = open_queue(1023) });
	other = open_link((struct shape){ slow->cq, .peers_depth = DEEP });
	expect_ok(dca_nic_stall(slow->far));
	peer_sends(slow, 1, sizeof(zeros));
	expect_ok(dca_nic_stall_midway(slow->far));
	for (int round = 0; round < 4; round++) {
		close_near(open_link((struct shape){ .cq = slow->cq }));
		peer_sends(other, round % 2 ? DEEP : 0, 64);
		wait_until(other->received == other->sent, run_loop(slow->cq));
		run_loop_for(slow->cq, 100);
	}

	for (size_t i = 0; i < COUNT_OF(leases); i++) {
		leases[i] = get_lease(sizeof(zeros));
		memset(leases[i].addr, 0, sizeof(zeros));
	}
	expect_ok(dca_nic_resume(slow->far));
	wait_until(slow->received, run_loop(slow->cq));
	for (size_t i = 0; i < COUNT_OF(leases); i++) {
		expect(!memcmp(leases[i].addr, zeros, sizeof(zeros)));
		expect_ok(dca_lease_put(pool, leases[i].id));
	}
	close_provider();
}
END_TEST

static void unplug(void)
{
	expect_ok(dca_nic_remove());
}

START_TEST(a_blocked_post_ends_when_the_mock_is_removed)
{
	struct ibv_context *context;

	open_mock(NULL, 0);
	context = device.pd->context;
	block_a_post_and_remove_the_device(unplug);
	expect_ok(ibv_close_device(context));
}
END_TEST

void add_provider_tests(TCase *tests)
{
	add_for_each_provider(tests, the_whole_depth_rests_on_a_short_queue);
	add_for_each_provider(tests, sq_sig_all_is_as_the_qp_was_made);
	add_for_each_provider(tests, a_close_first_sends_what_was_taken);
	tcase_add_test(tests,
		       inline_data_that_a_provider_gives_unasked_is_used);
	tcase_add_test(tests, an_srq_needs_memory_that_the_cpu_may_touch);
	tcase_add_loop_test(
		tests, the_rest_of_a_slow_message_lands_in_its_own_lease, 0, 2);
	tcase_add_test(tests, a_blocked_post_ends_when_the_mock_is_removed);
}
