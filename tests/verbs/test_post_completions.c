// SPDX-License-Identifier: BSD-2-Clause
/* Signals and tails, and which completions the caller sees on which CQ. */
#include "posting.h"

START_TEST(a_tail_is_left_only_where_a_write_is_safe)
{
	const bool promised = _i == 1, proven = _i == 2, datagrams = _i == 3;
	const unsigned int quiet = promised || proven;
	struct link link;

	open_plain();
	link_init.cap.max_send_wr = 16;
	link_init.qp_type = datagrams ? IBV_QPT_UD : IBV_QPT_RC;
	link = open_link((struct dca_verbs_qp_attr){
		.signal_every = 4,
		.flags = promised || datagrams ?
				 DCA_VERBS_QP_PEER_TAKES_WRITES :
				 0,
	});
	assert_ok(post_own(link, 9, proven ? IBV_WR_RDMA_WRITE : IBV_WR_SEND));
	nic_run_all(link.real);
	expect(9, IBV_WC_SUCCESS);
	for (int i = 0; i < 6; i++)
		assert_ok(post_bytes(link, 0, 8, 0));
	ck_assert_uint_eq(cq_stats().own_signals, quiet ? 1 : 6);

	/* While the peer is not ready, one empty write is all that it gets. */
	for (int i = 0; i < 6; i++)
		await_and_dispatch();
	while (nic_run_all(link.real) || cq_stats().in_flight)
		await_and_dispatch();
	ck_assert_uint_eq(nic.empty_writes, quiet);
	assert_nothing_attached();
	expect_none();
	close_link(link);
}
END_TEST

START_TEST(only_one_empty_write_is_out_and_it_uses_no_depth)
{
	struct link link;

	open_plain();
	link_init.cap.max_send_wr = 16;
	link = open_quiet(12);
	for (int round = 0; round < 3; round++) {
		assert_ok(post_bytes(link, 0, 8, 0));
		for (int i = 0; i < 3; i++)
			await_and_dispatch();
	}
	while (!cq_stats().empty_writes)
		await_and_dispatch();
	ck_assert_uint_eq(nic_pending(link.real), 3 + 1);
	for (int i = 3; i < 12; i++)
		assert_ok(post_own(link, 0, IBV_WR_SEND));
	ck_assert_int_eq(post_own(link, 0, IBV_WR_SEND), -ENOSPC);
	ck_assert_uint_eq(drain(link), 9);
	ck_assert_uint_eq(nic.empty_writes, 1);

	/* The next tail gets another. */
	assert_ok(post_bytes(link, 0, 8, 0));
	while (nic_pending(link.real) < 2)
		await_and_dispatch();
	close_link(link);
}
END_TEST

START_TEST(a_short_post_ends_the_tail_of_another_qp_but_not_its_reservation)
{
	struct link quiet, other;
	struct ibv_sge entry;

	open_short();
	quiet = open_quiet(0);
	other = open_deep(0);
	assert_ok(post_bytes(quiet, 0, 4 * KIB, 0));
	assert_ok(dca_verbs_reserve(quiet.qp, 4 * KIB, &entry));
	ck_assert_uint_eq(nic.signals, 0);
	ck_assert_int_eq(post_bytes(other, 0, SHORT_CAP, 0), -EAGAIN);
	ck_assert_uint_eq(cq_stats().empty_writes, 1);
	ck_assert_uint_eq(drain(quiet), 0);
	ck_assert_uint_eq(pool_stats().attached_bytes, 4 * KIB);
	close_link(other);
	close_link(quiet);
}
END_TEST

START_TEST(an_empty_write_that_fails_is_not_reported)
{
	struct link link;

	open_plain();
	link = open_quiet(0);
	assert_ok(post_bytes(link, 1, 8, 0));
	nic_run_all(link.real);
	while (!nic_pending(link.real))
		await_and_dispatch();
	nic_run(link.real, 0, IBV_WC_RETRY_EXC_ERR);
	expect_none();
	assert_nothing_attached();
	assert_ok(post_bytes(link, 2, 8, 0));
	expect(2, FLUSHED);
	close_link(link);
}
END_TEST

START_TEST(sq_sig_all_reports_every_request)
{
	struct ibv_send_wr wrs[10];
	struct link link;

	open_plain();
	link_init.sq_sig_all = 1;
	/* Where the claim proves nothing, the first chain does. */
	set_nic_flag(DCA_NIC_CLAIMS_SIG_ALL, _i);
	link = open_deep(16);
	make_chain(wrs, 10);
	assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
	for (uint64_t i = 0; i < 10; i++) {
		nic_run_all(link.real);
		expect(i, IBV_WC_SUCCESS);
	}
	for (int i = 0; i < 2; i++) {
		assert_ok(post_bytes(link, 0, 8, 0));
		ck_assert_uint_eq(drain(link), 1);
	}
	close_link(link);
}
END_TEST

START_TEST(a_false_claim_of_sig_all_is_not_believed)
{
	struct link link;

	open_plain();
	set_nic_flag(DCA_NIC_CLAIMS_SIG_ALL, true);
	link = open_deep(0);
	assert_ok(post_bytes(link, 1, 8, 0));
	nic_run_all(link.real);
	expect_none();
	close_link(link);
}
END_TEST

START_TEST(on_iwarp_a_send_may_overtake_a_read)
{
	struct link link;

	set_nic_flag(DCA_NIC_IWARP, true);
	open_plain();
	link = open_deep(0);
	assert_ok(post_own(link, 1, IBV_WR_RDMA_READ));
	assert_ok(post_bytes(link, 2, 8, SIGNALED));
	nic_run(link.real, 1, IBV_WC_SUCCESS);
	expect(2, IBV_WC_SUCCESS);
	nic_run_all(link.real);
	expect(1, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

START_TEST(an_unordered_completion_frees_only_its_own_request)
{
	struct link link;

	open_plain();
	link = open_link(
		(struct dca_verbs_qp_attr){ .flags = DCA_QP_UNORDERED });
	for (uint64_t i = 0; i < 3; i++)
		assert_ok(post_bytes(link, i, 4 * KIB, SIGNALED));
	for (uint32_t left = 3; left--;) {
		nic_run(link.real, left, IBV_WC_SUCCESS);
		expect(left, IBV_WC_SUCCESS);
		ck_assert_uint_eq(pool_stats().attached_bytes, 4 * KIB * left);
	}
	close_link(link);
}
END_TEST

START_TEST(the_completions_of_others_pass_through_in_order)
{
	const uint64_t ids[] = {
		0,	   1, 32, UINT32_MAX, (uintptr_t)&cq, UINT64_C(1) << 63,
		UINT64_MAX
	};
	struct link link;

	open_plain();
	link = open_deep(0);
	warm_up(link);
	for (size_t i = 0; i < sizeof(ids) / sizeof(*ids); i++) {
		/* A receive of the wrapped QP, or a send of another; and failures. */
		const struct ibv_wc other = {
			.wr_id = ids[i],
			.status = _i & 1 ? FLUSHED : IBV_WC_SUCCESS,
			.opcode = _i & 2 ? IBV_WC_RECV : IBV_WC_SEND,
			.qp_num = _i & 2 ? link.real->qp_num : DCA_NIC_SINK,
			.byte_len = 55,
		};

		assert_ok(post_bytes(link, ~ids[i], 8, SIGNALED));
		nic_complete(real_cq, other);
		nic_run_all(link.real);
		while (i % 2 && !cq_stats().kept)
			await_and_dispatch();
		ck_assert_uint_eq(expect(ids[i], other.status).byte_len, 55);
		expect(~ids[i], IBV_WC_SUCCESS);
	}
	close_link(link);
}
END_TEST

START_TEST(a_poll_that_gives_fewer_than_max_has_emptied_the_cq)
{
	struct ibv_wc wcs[2];
	struct link link;

	open_plain();
	link = open_deep(0);
	warm_up(link);
	for (uint64_t i = 0; i < REAL_DEPTH; i++)
		assert_ok(post_bytes(link, i, 8, i == 3 ? SIGNALED : 0));
	nic_run_all(link.real);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, 1 + _i, wcs), 1);
	ck_assert_uint_eq(wcs->wr_id, 3);
	refuse(DCA_NIC_POLL_CQ, EPERM);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, 1, wcs), -EIO);
	close_link(link);
}
END_TEST

/* The caller sleeps on its channel, and nothing dispatches. */
START_TEST(a_channel_alone_moves_a_deep_queue)
{
	struct ibv_send_wr wrs[30];
	unsigned int wakes = 0;
	struct ibv_wc wc;
	struct link link;

	open_plain();
	link = open_deep(30);
	make_chain(wrs, 30);
	wrs[29].send_flags |= SIGNALED;
	assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
	for (;;) {
		assert_ok(ibv_req_notify_cq(real_cq, 0));
		if (dca_verbs_poll_cq(cq, 1, &wc))
			break;
		nic_run_all(link.real);
		ck_assert_uint_eq(nic_stats().cq_events, ++wakes);
	}
	ck_assert_uint_eq(wc.wr_id, 29);
	close_link(link);
}
END_TEST

START_TEST(a_channel_wakes_for_what_upkeep_has_polled)
{
	struct link link;

	open_plain();
	link = open_deep(0);
	assert_ok(post_bytes(link, 7, 8, SIGNALED));
	assert_ok(ibv_req_notify_cq(real_cq, 0));
	expect_none();
	nic_run_all(link.real);
	while (!cq_stats().kept)
		await_and_dispatch();
	ck_assert_uint_eq(nic_stats().cq_events, 1);
	expect(7, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

START_TEST(qps_share_max_sends_in_turn)
{
	struct link links[5];
	uint32_t first;

	/* The default is half of a CQ that cannot grow, and has more QPs than entries. */
	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, !_i);
	open_cq((struct dca_pool_attr){ 0 }, 4, _i ? 2 : 0);
	links[3] = open_deep(0);
	links[4] = open_deep(0);
	for (int i = 0; i < 3; i++) {
		links[i] = open_deep(100);
		for (int j = 0; j < 50; j++)
			assert_ok(post_bytes(links[i], 0, 8, SIGNALED));
	}
	ck_assert_uint_eq(cq_stats().in_flight, 2);
	first = drain(links[0]);
	ck_assert_uint_lt(first, 10);
	ck_assert_uint_gt(nic_pending(links[1].real), 0);
	ck_assert_uint_gt(nic_pending(links[2].real), 0);

	/* The room of those that go is another's at once. */
	for (int i = 1; i < 5; i++)
		close_link(links[i]);
	ck_assert_uint_eq(nic_run_all(links[0].real), 1);
	expect(0, IBV_WC_SUCCESS);
	ck_assert_uint_eq(nic_pending(links[0].real), 2);
	ck_assert_uint_eq(first + 1 + drain(links[0]), 50);
	close_link(links[0]);
}
END_TEST

START_TEST(the_poll_of_one_qps_completion_posts_for_another)
{
	struct link first, second;

	open_cq((struct dca_pool_attr){ 0 }, 2, 1);
	first = open_deep(0);
	second = open_deep(0);
	warm_up(first);
	assert_ok(post_bytes(first, 1, 8, SIGNALED));
	assert_ok(post_bytes(second, 2, 8, SIGNALED));
	nic_run_all(first.real);
	expect(1, IBV_WC_SUCCESS);
	ck_assert_uint_eq(nic_pending(second.real), 1);
	close_link(second);
	close_link(first);
}
END_TEST

START_TEST(a_blocked_post_polls_the_other_cqs_of_the_pool)
{
	struct link hog, patient;
	struct dca_verbs_cq *other;
	struct ibv_wc wc;

	open_short();
	patient = open_link(
		(struct dca_verbs_qp_attr){ .timeout_ns = UINT64_MAX });
	link_init.send_cq = ibv_create_cq(device, 8, NULL, NULL, 0);
	assert_ok(dca_verbs_cq_create(pool, link_init.send_cq, NULL, &other));
	hog.real = create_stalled_qp(pds[0], link_init);
	assert_ok(dca_verbs_qp_create(other, hog.real, NULL, &hog.qp));
	assert_ok(post_bytes(hog, 5, SHORT_CAP, SIGNALED));
	nic_run_all(hog.real);

	assert_ok(post_bytes(patient, 0, SHORT_CAP, 0));
	expect_none();
	ck_assert_int_eq(dca_verbs_poll_cq(other, 1, &wc), 1);
	ck_assert_uint_eq(wc.wr_id, 5);
	dispatch();
	ck_assert_uint_eq(turns[0], 0);

	/* Its receives complete on the first CQ, which its destroy silences too. */
	nic_complete(real_cq, (struct ibv_wc){ .opcode = IBV_WC_RECV,
					       .qp_num = wc.qp_num });
	close_link(hog);
	nic_complete(real_cq,
		     (struct ibv_wc){ .status = FLUSHED, .qp_num = wc.qp_num });
	expect_none();
	assert_ok(dca_verbs_cq_destroy(other));
	assert_ok(ibv_destroy_cq(link_init.send_cq));
	close_link(patient);
}
END_TEST

START_TEST(a_cq_with_an_entry_for_each_qp_lets_no_stalled_peer_stop_another)
{
	struct link links[4];

	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, true);
	open_cq((struct dca_pool_attr){ 0 }, 4, 0);
	for (int i = 0; i < 4; i++)
		links[i] = open_deep(0);
	for (int i = 0; i < 4; i++)
		assert_ok(post_own(links[i], i, IBV_WR_SEND));
	while (!nic_run_all(links[3].real))
		expect_none();
	expect(3, IBV_WC_SUCCESS);
	for (int i = 0; i < 4; i++)
		abandon_link(links[i]);
}
END_TEST

START_TEST(a_request_that_waits_for_room_is_flushed_in_err)
{
	struct link stalled, held;
	struct ibv_wc wc;

	open_cq((struct dca_pool_attr){ 0 }, 4, 1);
	stalled = open_deep(0);
	held = open_deep(0);
	assert_ok(post_own(stalled, 1, IBV_WR_SEND));
	assert_ok(post_own(held, 2, IBV_WR_SEND));
	ck_assert_uint_eq(qp_stats(held).held, 1);
	break_link(held);
	while (!dca_verbs_poll_cq(cq, 1, &wc))
		await_and_dispatch();
	ck_assert(wc.wr_id == 2 && wc.status == FLUSHED);
	close_link(held);
	abandon_link(stalled);
}
END_TEST

START_TEST(a_datagram_qp_sends_again_once_it_is_back_in_rts)
{
	struct ibv_qp_attr rts = { .qp_state = IBV_QPS_RTS };
	struct link link;

	open_plain();
	link_init.qp_type = IBV_QPT_UD;
	link = open_deep(0);
	for (int i = 0; i < 3; i++)
		assert_ok(post_own(link, i, IBV_WR_SEND));
	nic_run(link.real, 0, IBV_WC_LOC_LEN_ERR);
	expect(0, IBV_WC_LOC_LEN_ERR);
	expect(1, FLUSHED);
	assert_ok(ibv_modify_qp(link.real, &rts, IBV_QP_STATE));
	assert_ok(post_own(link, 3, IBV_WR_SEND));
	expect(2, FLUSHED);
	ck_assert_uint_eq(nic_run_all(link.real), 1);
	expect(3, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

/* Plain verbs needs all 60 entries: 56 for receives, and 4 for signaled sends. */
START_TEST(room_that_is_lent_for_the_callers_signals_takes_none_of_ours)
{
	struct ibv_sge entry;
	struct ibv_recv_wr *bad, receive = { .sg_list = &entry, .num_sge = 1 };
	struct ibv_wc wc;
	struct link links[8];

	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, true);
	open_cq((struct dca_pool_attr){ 0 }, 60, 0);
	entry = (struct ibv_sge){ (uintptr_t)own, 64, own_lkey };
	link_init.cap.max_recv_wr = 7;
	link_init.cap.max_recv_sge = 1;
	for (int i = 0; i < 8; i++) {
		links[i] = open_link(
			(struct dca_verbs_qp_attr){ .created = &link_init });
		for (int j = 0; j < 7; j++)
			assert_ok(ibv_post_recv(links[i].real, &receive, &bad));
	}
	for (int i = 0; i < 8; i++)
		assert_ok(post_bytes(links[i], i, 8,
				     i < 4 ? IBV_SEND_SIGNALED : 0));
	assert_ok(dca_verbs_poll_cq(cq, 1, &wc));
	for (int i = 0; i < 8; i++) {
		nic_run_all(links[i].real);
		for (int j = 0; j < 7; j++)
			require(nic_receive(links[i].real, 0));
	}
	ck_assert_uint_eq(nic_stats().violations, 0);
	for (int i = 0; i < 60; i++)
		ck_assert_int_eq(dca_verbs_poll_cq(cq, 1, &wc), 1);
	for (int i = 0; i < 8; i++) {
		nic_run_all(links[i].real);
		close_link(links[i]);
	}
}
END_TEST

/* The receives leave room for 4, which stalled peers have. */
START_TEST(a_signaled_send_gets_lent_room_past_one_that_cannot)
{
	struct link links[8];

	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, true);
	open_cq((struct dca_pool_attr){ 0 }, 60, 0);
	link_init.cap.max_recv_wr = 7;
	link_init.cap.max_recv_sge = 1;
	for (int i = 0; i < 8; i++)
		links[i] = open_link(
			(struct dca_verbs_qp_attr){ .created = &link_init });
	for (int i = 0; i < 6; i++)
		assert_ok(post_bytes(links[i], i, 8,
				     i == 4 ? 0 : IBV_SEND_SIGNALED));
	while (cq_stats().in_flight < 5)
		await_and_dispatch();
	ck_assert_uint_eq(cq_stats().own_signals, 0);
	nic_run_all(links[5].real);
	expect(5, IBV_WC_SUCCESS);
	for (int i = 0; i < 8; i++) {
		nic_run_all(links[i].real);
		close_link(links[i]);
	}
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post completions", &tests);

	tcase_add_loop_test(tests, a_tail_is_left_only_where_a_write_is_safe, 0,
			    4);
	tcase_add_test(tests, only_one_empty_write_is_out_and_it_uses_no_depth);
	tcase_add_test(
		tests,
		a_short_post_ends_the_tail_of_another_qp_but_not_its_reservation);
	tcase_add_test(tests, an_empty_write_that_fails_is_not_reported);
	tcase_add_loop_test(tests, sq_sig_all_reports_every_request, 0, 2);
	tcase_add_test(tests, a_false_claim_of_sig_all_is_not_believed);
	tcase_add_test(tests, on_iwarp_a_send_may_overtake_a_read);
	tcase_add_test(tests,
		       an_unordered_completion_frees_only_its_own_request);
	tcase_add_loop_test(
		tests, the_completions_of_others_pass_through_in_order, 0, 4);
	tcase_add_loop_test(tests,
			    a_poll_that_gives_fewer_than_max_has_emptied_the_cq,
			    0, 2);
	tcase_add_test(tests, a_channel_alone_moves_a_deep_queue);
	tcase_add_test(tests, a_channel_wakes_for_what_upkeep_has_polled);
	tcase_add_loop_test(tests, qps_share_max_sends_in_turn, 0, 2);
	tcase_add_test(tests, a_blocked_post_polls_the_other_cqs_of_the_pool);
	tcase_add_test(tests, the_poll_of_one_qps_completion_posts_for_another);
	tcase_add_test(
		tests,
		room_that_is_lent_for_the_callers_signals_takes_none_of_ours);
	tcase_add_test(tests,
		       a_signaled_send_gets_lent_room_past_one_that_cannot);
	tcase_add_test(
		tests,
		a_cq_with_an_entry_for_each_qp_lets_no_stalled_peer_stop_another);
	tcase_add_test(tests, a_request_that_waits_for_room_is_flushed_in_err);
	tcase_add_test(tests, a_datagram_qp_sends_again_once_it_is_back_in_rts);
	return suite;
}
