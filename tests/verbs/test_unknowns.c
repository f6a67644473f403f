// SPDX-License-Identifier: BSD-2-Clause
/* What the library cannot ask: sq_sig_all, a queue's depth, the caller's receives. */
#include <unistd.h>

#include "posting.h"

#define HERD 200

static struct link links[HERD];

static void open_herd(uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		links[i] = open_deep(0);
}

static void abandon_herd(uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		abandon_link(links[i]);
}

START_TEST(reads_on_iwarp_complete_just_if_the_qp_signals_all)
{
	struct ibv_sge entry = { (uintptr_t)own, 8, own_lkey };
	struct ibv_send_wr read = { .sg_list = &entry,
				    .num_sge = 1,
				    .opcode = IBV_WR_RDMA_READ };

	set_nic_flag(DCA_NIC_IWARP | DCA_NIC_DENIES_SIG_ALL, true);
	open_plain();
	link_init.sq_sig_all = _i;
	open_herd(1);
	for (int i = 0; i < 3; i++)
		assert_ok(dca_verbs_post_send(links[0].qp, &read, NULL));
	ck_assert_uint_eq(drain(links[0]), _i ? 3 : 0);
	assert_ok(dca_verbs_qp_drain(links[0].qp, 0));
	close_link(links[0]);
}
END_TEST

START_TEST(a_herd_that_probes_neither_loses_completions_nor_fills_the_pool)
{
	uint32_t completions = 0;

	set_nic_flag(DCA_NIC_DENIES_SIG_ALL, true);
	open_cq((struct dca_pool_attr){ .max_size = HERD * 32 * KIB }, 1024, 0);
	link_init.sq_sig_all = _i;
	open_herd(HERD);
	for (int i = 0; i < HERD; i++)
		assert_ok(post_bytes(links[i], 0, 32 * KIB, 0));
	for (int i = 0; i < HERD; i++)
		completions += drain(links[i]);
	ck_assert_uint_eq(completions, _i ? HERD : 0);
	ck_assert_uint_le(pool_stats().attached_bytes, HERD * 24 * KIB);
	abandon_herd(HERD);
}
END_TEST

START_TEST(a_herd_with_a_cq_for_each_qp_does_not_fill_the_pool_either)
{
	static struct dca_verbs_cq *cqs[HERD];
	struct ibv_wc wc;

	set_nic_flag(DCA_NIC_DENIES_SIG_ALL, true);
	open_cq((struct dca_pool_attr){ .max_size = HERD * 16 * KIB }, 1, 0);
	for (int i = 0; i < HERD; i++) {
		link_init.send_cq = ibv_create_cq(device, 8, NULL, NULL, 0);
		assert_ok(dca_verbs_cq_create(pool, link_init.send_cq, NULL,
					      &cqs[i]));
		links[i].real = create_stalled_qp(pds[0], link_init);
		assert_ok(dca_verbs_qp_create(cqs[i], links[i].real, NULL,
					      &links[i].qp));
		assert_ok(post_bytes(links[i], 0, 32 * KIB, 0));
		nic_run_all(links[i].real);
		ck_assert_int_eq(dca_verbs_poll_cq(cqs[i], 1, &wc), 0);
	}
	for (int i = 0; i < HERD; i++) {
		struct ibv_cq *real = links[i].real->send_cq;

		abandon_link(links[i]);
		assert_ok(dca_verbs_cq_destroy(cqs[i]));
		assert_ok(ibv_destroy_cq(real));
	}
}
END_TEST

START_TEST(a_queue_that_once_refused_gets_its_depth_back)
{
	set_nic(queried_wr_extra, 1);
	open_plain();
	open_herd(1);
	assert_ok(post_own(links[0], 0, IBV_WR_SEND));
	nic.refusal = ENOMEM;
	nic.refuse_in = 1;
	assert_ok(post_own(links[0], 0, IBV_WR_SEND));
	ck_assert_uint_eq(drain(links[0]), 2);
	usleep(20000);
	dispatch();
	expect_none();
	fill_real_queue(links[0]);
	ck_assert_uint_eq(nic_pending(links[0].real), REAL_DEPTH);
	abandon_herd(1);
}
END_TEST

static const struct {
	uint32_t qps, receives, sends, most_in_flight;
	int cq_size;
} tight[] = {
	{ 63, 16, 1, 16, 1024 }, /* the receives leave 16 */
	{ 1, 128, REAL_DEPTH, 1, 64 }, /* they may leave just one */
};

START_TEST(own_signals_stay_within_what_the_callers_receives_leave)
{
	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, true);
	open_cq((struct dca_pool_attr){ 0 }, tight[_i].cq_size, 0);
	link_init.cap.max_recv_wr = tight[_i].receives;
	link_init.cap.max_recv_sge = 1;
	open_herd(tight[_i].qps);
	for (uint32_t i = 0; i < tight[_i].qps * tight[_i].sends; i++)
		assert_ok(post_bytes(links[i % tight[_i].qps], 0, 8, 0));
	/* Long enough for them to count as stalled. */
	for (int i = 0; i < 10; i++) {
		usleep(10000);
		dispatch();
	}
	ck_assert_uint_eq(cq_stats().in_flight, tight[_i].most_in_flight);
	abandon_herd(tight[_i].qps);
}
END_TEST

/* Their receive queues of one leave a room of 4, which the first four take. */
START_TEST(receive_queues_that_are_never_used_let_no_stalled_peer_stop_others)
{
	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, true);
	open_cq((struct dca_pool_attr){ 0 }, 64, 0);
	link_init.cap.max_recv_wr = link_init.cap.max_recv_sge = 1;
	open_herd(60);
	for (int i = 0; i < 20; i++)
		assert_ok(post_bytes(links[i], 0, 8, 0));
	for (int i = 0; i < 10; i++)
		expect_none();
	ck_assert_uint_eq(nic_pending(links[19].real), 1);
	abandon_herd(60);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("unknowns", &tests);

	tcase_add_loop_test(tests,
			    reads_on_iwarp_complete_just_if_the_qp_signals_all,
			    0, 2);
	tcase_add_loop_test(
		tests,
		a_herd_that_probes_neither_loses_completions_nor_fills_the_pool,
		0, 2);
	tcase_add_test(tests, a_queue_that_once_refused_gets_its_depth_back);
	tcase_add_loop_test(
		tests, own_signals_stay_within_what_the_callers_receives_leave,
		0, 2);
	tcase_add_test(
		tests,
		receive_queues_that_are_never_used_let_no_stalled_peer_stop_others);
	tcase_add_test(
		tests,
		a_herd_with_a_cq_for_each_qp_does_not_fill_the_pool_either);
	return suite;
}
