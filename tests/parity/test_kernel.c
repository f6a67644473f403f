// SPDX-License-Identifier: BSD-2-Clause
/* What only the kernel's Soft-RoCE can show. */
#include <spawn.h>
#include <unistd.h>

#include "links.h"
#include "parity.h"

#define DEFAULTS ((struct dca_pool_attr){ 0 })
#define HERD 400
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

/* In this order, as the second leaves the guest with no device. */
void add_two_cpu_tests(TCase *tests)
{
	tcase_add_test(tests, hundreds_of_peers_meet_the_default_srq_at_once);
	tcase_add_test(tests, a_blocked_post_ends_when_the_device_is_removed);
}
