// SPDX-License-Identifier: BSD-2-Clause
/* What only the kernel's Soft-RoCE can show. */
#include <spawn.h>
#include <unistd.h>

#include "links.h"
#include "parity.h"

#define DEFAULTS ((struct dca_pool_attr){ 0 })
#define HERD 400
/* The lost receives that a recovery waits for, and what may lie beyond them. */
#define RECOVERY 64
#define FEW 8
/* More runs of QP numbers than the kernel's short reply holds. */
#define CROWD 400
/* In the encoding of ibv_qp_attr::min_rnr_timer, where 0 is 655 ms. */
#define RNR_TIMER_82_MS 26

static uint8_t rnr_timer_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	expect_ok(ibv_query_qp(qp, &attr, IBV_QP_MIN_RNR_TIMER, &init));
	return attr.min_rnr_timer;
}

static void request(struct ibv_qp_init_attr *near, struct ibv_qp_init_attr *far,
		    struct ibv_qp **qps)
{
	cm_request(device.pd, near, far, qps);
}

static void request_and_accept(struct ibv_qp_init_attr *near,
			       struct ibv_qp_init_attr *far,
			       struct ibv_qp **qps)
{
	request(near, far, qps);
	cm_accept(qps[0]);
}

/* The QP is wrapped once it is connected, or before; on the SRQ, or not. */
START_TEST(the_rnr_pause_of_rdma_cm_is_lowered)
{
	const bool wraps_first = _i & 1, is_private = _i & 2;
	struct ibv_pd *own_pd = device.pd;
	struct link *link;

	device.pd = ibv_alloc_pd(cm_context());
	ck_assert_ptr_nonnull(device.pd);
	open_links(DEFAULTS);
	if (!is_private)
		open_srq((struct dca_verbs_srq_attr){ .min_posted = 4 });
	link = open_link((struct shape){
		open_queue(1023),
		.attr = { .receive_size = is_private ? 512 : 0,
			  .min_receives = is_private ? 4 : 0 },
		.receive_depth = 64, .peers_depth = 100,
		.connect = wraps_first ? request : request_and_accept });
	if (wraps_first)
		cm_accept(link->near.real);
	expect_eq(rnr_timer_of(link->far), 0);
	peer_sends(link, 1, 64);
	wait_until(link->received == 1, run_loop(link->cq));
	wait_until(rnr_timer_of(link->near.real), run_loop(link->cq));
	expect_le(rnr_timer_of(link->near.real), RNR_TIMER_82_MS);
	peer_sends(link, 99, 64);
	wait_until(link->received == 100, run_loop(link->cq));
	close_links();
	expect_ok(ibv_dealloc_pd(device.pd));
	device.pd = own_pd;
}
END_TEST

/* Each retry runs in a soft interrupt, and enough of them starve the guest. */
START_TEST(hundreds_of_peers_meet_the_default_srq_at_once)
{
	static struct link *herd[HERD];
	struct queue *cq;

	open_links(DEFAULTS);
	open_srq((struct dca_verbs_srq_attr){ 0 });
	cq = open_queue(1023);
	/* 0.64 ms, which programs commonly set. */
	device.timers.min_rnr_timer = 12;
	for (int i = 0; i < HERD; i++)
		herd[i] = open_link((struct shape){ .cq = cq });
	run_loop_for(cq, 2000);
	for (int i = 0; i < HERD; i++)
		peer_sends(herd[i], 1, 64);
	wait_until(links.received == HERD, run_loop(cq));
	close_links();
}
END_TEST

static struct link *stall_stranger(struct queue *cq)
{
	struct link *link =
		open_link((struct shape){ cq, .is_unwrapped = true });

	device_send_midway(link->far, part_of(links.text, 0, 3 * PATH_MTU));
	close_far(link);
	return link;
}

/* Soft-RoCE flushes the receive of a QP that moves to ERR, as a wrapped one does. */
static void lose_receives(struct link *busy, uint32_t count)
{
	while (count--) {
		close_near(stall_stranger(busy->cq));
		peer_sends(busy, 1, 64);
		wait_until(busy->received == busy->sent &&
				   busy->acknowledged == busy->sent &&
				   srq_stats().posted == FEW,
			   run_loop(busy->cq));
	}
}

static struct link *open_busy_link(void)
{
	open_links((struct dca_pool_attr){ .idle_ns = 4 * NS_PER_MS });
	open_srq((struct dca_verbs_srq_attr){ .max_posted = FEW });
	return open_link((struct shape){ .cq = open_queue(1023) });
}

/* As an ordinary user, then as root, and then with a long list. */
START_TEST(the_kernel_proves_that_lost_receives_are_free)
{
	static struct end crowd[2 * CROWD];
	const uint32_t crowd_size = _i == 2 ? 2 * CROWD : 0;
	struct link *busy;

	if (_i == 1)
		reopen_as_root();
	busy = open_busy_link();
	/* Datagram QPs hold no receive. Each second one parts two runs. */
	for (uint32_t i = 0; i < crowd_size; i++) {
		struct ibv_qp_init_attr init = {
			.send_cq = busy->cq->real,
			.recv_cq = busy->cq->real,
			.srq = i % 2 ? dca_verbs_srq_handle(links.srq) : NULL,
			.cap = { 1, 1, 1, 1, 0 },
			.qp_type = IBV_QPT_UD
		};

		crowd[i].real = device_create_qp(&init);
		expect_ok(dca_verbs_qp_create(busy->cq->wrapped, crowd[i].real,
					      NULL, &crowd[i].wrapped));
	}
	lose_receives(busy, RECOVERY + FEW);
	expect_ge(srq_stats().recovered, RECOVERY - FEW);
	for (uint32_t i = 0; i < crowd_size; i++) {
		expect_ok(dca_verbs_qp_destroy(crowd[i].wrapped));
		expect_ok(ibv_destroy_qp(crowd[i].real));
	}
	close_links();
}
END_TEST

START_TEST(nothing_is_recovered_until_a_stalled_stranger_has_gone)
{
	struct link *busy = open_busy_link();
	struct link *stranger = stall_stranger(busy->cq);

	lose_receives(busy, RECOVERY + FEW);
	expect_ge(srq_stats().set_aside, RECOVERY + 1);
	expect_eq(srq_stats().recovered, 0);
	close_near(stranger);
	lose_receives(busy, RECOVERY);
	expect_ge(srq_stats().recovered, RECOVERY + FEW);
	expect_le(srq_stats().set_aside, RECOVERY + FEW);
	close_links();
}
END_TEST

/* The command ends only once this process has closed the device. */
static void delete_link(void)
{
	char *const command[] = { "rdma", "link", "delete", "rxe0", NULL };
	pid_t child;

	expect_ok(setresuid(0, 0, 0));
	expect_ok(posix_spawnp(&child, *command, NULL, NULL, command, environ));
}

START_TEST(a_blocked_post_ends_when_the_device_is_removed)
{
	block_a_post_and_remove_the_device(delete_link);
	device.pd = NULL;
}
END_TEST

void add_cm_tests(TCase *tests)
{
	tcase_add_loop_test(tests, the_rnr_pause_of_rdma_cm_is_lowered, 0, 4);
}

void add_recovery_tests(TCase *tests)
{
	tcase_add_loop_test(
		tests, the_kernel_proves_that_lost_receives_are_free, 0, 3);
	tcase_add_test(tests,
		       nothing_is_recovered_until_a_stalled_stranger_has_gone);
}

/* In this order, as the second leaves the guest with no device. */
void add_two_cpu_tests(TCase *tests)
{
	tcase_add_test(tests, hundreds_of_peers_meet_the_default_srq_at_once);
	tcase_add_test(tests, a_blocked_post_ends_when_the_device_is_removed);
}
