// SPDX-License-Identifier: BSD-2-Clause
/* What each request does, and how a peer that is not ready or not there shows. */
#include "rig.h"
#include "runner.h"

START_TEST(a_send_is_gathered_and_scattered)
{
	struct ibv_sge from[] = { sge_of(out, 5),
				  { 0 },
				  sge_of(out + 5, 3000) };
	struct ibv_sge to[] = { sge_of(in, 2000), sge_of(in + 4000, 2000) };
	struct ibv_send_wr wr = request(IBV_WR_SEND_WITH_IMM, 1), *bad;
	struct ibv_recv_wr receive = { 2, NULL, to, 2 }, *bad_receive;
	struct ibv_wc wc;

	wr.sg_list = from;
	wr.num_sge = 3;
	wr.imm_data = 77;
	assert_zero(ibv_post_recv(server, &receive, &bad_receive));
	assert_zero(ibv_post_send(client, &wr, &bad));
	ck_assert_int_eq(dca_nic_run(), 1);
	ck_assert_int_eq(expect(client, 1, 0).opcode, IBV_WC_SEND);
	wc = expect(server, 2, 0);
	ck_assert(wc.opcode == IBV_WC_RECV && wc.byte_len == 3005 &&
		  wc.wc_flags == IBV_WC_WITH_IMM && wc.imm_data == 77);
	ck_assert_mem_eq(in, out, 2000);
	ck_assert_mem_eq(in + 4000, out + 2000, 1005);
	ck_assert_uint_eq(in[2000] + in[5005], 0);
}
END_TEST

START_TEST(bytes_are_read_late_unless_inline)
{
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, 1);

	set_flags(DCA_NIC_NO_THREAD);
	wr.send_flags |= _i ? IBV_SEND_INLINE : 0;
	assert_zero(post(client, wr, sge_of(out, 1)));
	out[0] = 99;
	expect(client, 1, 0);
	ck_assert_uint_eq(in[0], _i ? 1 : 99);
}
END_TEST

START_TEST(a_read_and_atomics_fetch)
{
	uint64_t *word = (void *)in, *fetched = (void *)out;
	struct ibv_send_wr add = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 1);
	struct ibv_send_wr swap = request(IBV_WR_ATOMIC_CMP_AND_SWP, 2);

	*word = 40;
	add.wr.atomic.compare_add = 2;
	swap.wr.atomic.compare_add = 42 + (uint64_t)_i;
	swap.wr.atomic.swap = 7;
	assert_zero(post(client, add, sge_of(out, 8)));
	assert_zero(post(client, swap, sge_of(out + 8, 8)));
	assert_zero(post(client, request(IBV_WR_RDMA_READ, 3),
			 sge_of(out + 16, 16)));
	dca_nic_run();
	ck_assert_int_eq(expect(client, 1, 0).opcode, IBV_WC_FETCH_ADD);
	ck_assert_int_eq(expect(client, 2, 0).opcode, IBV_WC_COMP_SWAP);
	ck_assert_uint_eq(expect(client, 3, 0).byte_len, 16);
	ck_assert(fetched[0] == 40 && fetched[1] == 42);
	ck_assert_uint_eq(fetched[2], _i ? 42 : 7);
}
END_TEST

START_TEST(a_message_that_is_too_long_fails_both_ends)
{
	assert_zero(post_receive(1, 10));
	assert_zero(post_receive(2, 10));
	assert_zero(post_send(3, 11));
	assert_zero(post_send(4, 1));
	dca_nic_run();
	expect(server, 1, IBV_WC_LOC_LEN_ERR);
	expect(server, 2, FLUSHED);
	expect(client, 3, IBV_WC_REM_INV_REQ_ERR);
	expect(client, 4, FLUSHED);
	expect_violation(DCA_NIC_BAD_BOUNDS);
}
END_TEST

/* Connects the client again, with what a test has changed in its attributes. */
static void reconnect(uint8_t rnr_retry, uint32_t psn)
{
	static const int masks[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_AV |
			IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
			IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
	};
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_zero(ibv_query_qp(client, &attr, IBV_QP_STATE, &init));
	move_to(client, IBV_QPS_RESET);
	attr.rnr_retry = rnr_retry;
	attr.sq_psn = psn;
	for (int i = 0; i < 3; i++) {
		int mask = IBV_QP_STATE | masks[i];

		attr.qp_state = (enum ibv_qp_state)(IBV_QPS_INIT + i);
		ck_assert_int_eq(ibv_modify_qp(client, &attr,
					       mask | IBV_QP_QKEY),
				 EINVAL);
		ck_assert_int_eq(ibv_modify_qp(client, &attr, IBV_QP_STATE),
				 EINVAL);
		ck_assert_int_eq(post_send(0, 1), EINVAL);
		assert_zero(ibv_modify_qp(client, &attr, mask));
	}
}

START_TEST(rnr_is_retried_as_often_as_asked)
{
	const bool for_ever = _i == 7;

	reconnect((uint8_t)_i, 0);
	assert_zero(post_send(1, 1));
	for (int i = 0; i < (for_ever ? 300 : _i); i++)
		ck_assert_int_eq(dca_nic_step(client, 0), -EAGAIN);
	if (for_ever)
		assert_zero(post_receive(2, 1));
	assert_zero(dca_nic_step(client, 0));
	expect(client, 1, for_ever ? 0 : IBV_WC_RNR_RETRY_EXC_ERR);
	ck_assert_uint_eq(nic_stats().rnr_naks, for_ever ? 300 : _i + 1);
}
END_TEST

static int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A slow machine only makes the pause longer. */
START_TEST(a_retry_waits_for_the_receivers_timer)
{
	struct ibv_qp_attr attr = { .min_rnr_timer = 23 };
	int64_t start = now_us();
	struct ibv_wc wc;

	assert_zero(ibv_modify_qp(server, &attr, IBV_QP_MIN_RNR_TIMER));
	assert_zero(post_send(1, 1));
	assert_zero(dca_nic_run());
	assert_zero(post_receive(2, 1));
	set_flags(DCA_NIC_NO_THREAD);
	while (!ibv_poll_cq(server->recv_cq, 1, &wc))
		;
	ck_assert_int_ge(now_us() - start, 30720);
	ck_assert_uint_eq(nic_stats().rnr_naks, 1);
}
END_TEST

START_TEST(a_silent_peer_uses_up_the_retries)
{
	assert_zero(post_receive(0, 1));
	if (_i == 0)
		assert_zero(ibv_destroy_qp(server));
	if (_i == 1)
		move_to(server, IBV_QPS_ERR);
	if (_i == 2)
		reconnect(7, 5);
	if (_i == 3)
		set_flags(DCA_NIC_MANUAL | DCA_NIC_PORT_DOWN);
	assert_zero(post_send(1, 1));
	for (int tries = 0; tries < 8; tries++)
		assert_zero(dca_nic_run());
	ck_assert_int_eq(dca_nic_run(), 1);
	expect(client, 1, IBV_WC_RETRY_EXC_ERR);
	ck_assert_int_eq(client->state, IBV_QPS_RTS);
	ck_assert_int_eq(state_of(client), IBV_QPS_ERR);
}
END_TEST

static struct ibv_send_wr use_datagrams(void)
{
	struct ibv_qp_init_attr init[] = { qp_init(), qp_init() };
	struct ibv_send_wr wr = request(IBV_WR_SEND, 1);

	init[0].qp_type = init[1].qp_type = IBV_QPT_UD;
	use_pair(init[0], init[1]);
	wr.wr.ud.ah = new_ah();
	wr.wr.ud.remote_qpn = server->qp_num;
	wr.wr.ud.remote_qkey = 0;
	return wr;
}

START_TEST(a_datagram_has_a_header_by_which_to_reply)
{
	struct ibv_send_wr wr = use_datagrams();
	struct ibv_ah_attr back;
	union ibv_gid source;
	struct ibv_wc wc;

	assert_zero(post_receive(2, 140));
	assert_zero(post(client, wr, sge_of(out, 100)));
	dca_nic_run();
	expect(client, 1, 0);
	wc = expect(server, 2, 0);
	ck_assert(wc.byte_len == 140 && wc.src_qp == client->qp_num);
	ck_assert_mem_eq(in + 40, out, 100);
	assert_zero(ibv_init_ah_from_wc(context, 1, &wc, (void *)in, &back));
	assert_zero(ibv_query_gid(context, 1, 0, &source));
	ck_assert_mem_eq(&back.grh.dgid, &source, sizeof(source));
	ck_assert_uint_eq(back.grh.sgid_index, 1);
	assert_zero(
		ibv_destroy_ah(ibv_create_ah_from_wc(pd, &wc, (void *)in, 1)));
}
END_TEST

START_TEST(a_datagram_that_nobody_takes_is_dropped)
{
	struct ibv_send_wr wr = use_datagrams();

	wr.wr.ud.remote_qkey = (uint32_t)_i;
	if (_i)
		assert_zero(post_receive(2, 140));
	assert_zero(post(client, wr, sge_of(out, 100)));
	dca_nic_run();
	expect(client, 1, 0);
	expect_none(server);
	ck_assert_uint_eq(nic_stats().dropped_datagrams, 1);
}
END_TEST

START_TEST(a_failed_datagram_stops_only_the_send_queue)
{
	struct ibv_send_wr wr = use_datagrams(), bad = wr;

	bad.opcode = _i ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
	assert_zero(post(client, bad, sge_of(out, _i ? 4097 : 1)));
	assert_zero(post(client, wr, sge_of(out, 1)));
	dca_nic_run();
	expect(client, 1, _i ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_QP_OP_ERR);
	expect(client, 1, FLUSHED);
	expect_violation(DCA_NIC_BAD_REQUEST);
	ck_assert_int_eq(state_of(client), IBV_QPS_SQE);
	move_to(client, IBV_QPS_RTS);
	assert_zero(post(client, wr, sge_of(out, 4096)));
	dca_nic_run();
	expect(client, 1, 0);
}
END_TEST

START_TEST(the_sink_takes_anything)
{
	struct ibv_send_wr wr = request(IBV_WR_RDMA_READ, 2);

	client = new_qp(qp_init());
	assert_zero(dca_nic_connect(client, NULL));
	wr.wr.rdma.rkey = 0;
	assert_zero(post_send(1, 100));
	assert_zero(post(client, wr, sge_of(out, 100)));
	dca_nic_run();
	expect(client, 1, 0);
	expect(client, 2, 0);
	ck_assert_mem_eq(out, in, 100);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = rig_suite("transport", &tests);

	tcase_add_test(tests, a_send_is_gathered_and_scattered);
	tcase_add_loop_test(tests, bytes_are_read_late_unless_inline, 0, 2);
	tcase_add_loop_test(tests, a_read_and_atomics_fetch, 0, 2);
	tcase_add_test(tests, a_message_that_is_too_long_fails_both_ends);
	tcase_add_loop_test(tests, rnr_is_retried_as_often_as_asked, 0, 8);
	tcase_add_test(tests, a_retry_waits_for_the_receivers_timer);
	tcase_add_loop_test(tests, a_silent_peer_uses_up_the_retries, 0, 4);
	tcase_add_test(tests, a_datagram_has_a_header_by_which_to_reply);
	tcase_add_loop_test(tests, a_datagram_that_nobody_takes_is_dropped, 0,
			    2);
	tcase_add_loop_test(tests, a_failed_datagram_stops_only_the_send_queue,
			    0, 2);
	tcase_add_test(tests, the_sink_takes_anything);
	return suite;
}
