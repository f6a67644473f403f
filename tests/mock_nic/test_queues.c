// SPDX-License-Identifier: BSD-2-Clause
/* The room in each queue, flushes and resets, SRQs, and the extended calls. */
#include "rig.h"
#include "runner.h"

START_TEST(a_send_keeps_its_place_until_a_completion_is_polled)
{
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, 1);

	for (int round = 0; round < 2; round++) {
		for (int i = 1; i <= DEPTH; i++) {
			wr.send_flags = i == DEPTH ? IBV_SEND_SIGNALED : 0;
			assert_zero(post(client, wr, sge_of(out, 1)));
		}
		ck_assert_int_eq(dca_nic_run(), DEPTH);
		ck_assert_int_eq(post_send(0, 1), ENOMEM);
		expect_violation(DCA_NIC_SEND_OVERRUN);
		expect(client, 1, 0);
		expect_none(client);
	}
}
END_TEST

START_TEST(a_receive_keeps_its_place_until_it_is_polled)
{
	if (_i)
		use_srq(DEPTH);
	for (uint64_t i = 0; i < DEPTH; i++)
		assert_zero(post_receive(i, 1));
	assert_zero(post_send(0, 1));
	dca_nic_run();
	ck_assert_int_eq(_i ? dca_nic_srq_receives(server->srq) :
			      dca_nic_posted_receives(server),
			 DEPTH - 1);
	ck_assert_int_eq(post_receive(0, 1), ENOMEM);
	expect_violation(DCA_NIC_RECV_OVERRUN);
	expect(server, 0, 0);
	assert_zero(post_receive(0, 1));
}
END_TEST

START_TEST(a_chain_is_posted_up_to_its_bad_request)
{
	struct ibv_sge sges[4] = { sge_of(out, 65) };
	struct ibv_send_wr second = request(IBV_WR_SEND, 2), *bad;
	struct ibv_send_wr first = { .next = &second, .opcode = IBV_WR_SEND };

	second.sg_list = sges;
	second.num_sge = (int[]){ 4, -1, 1, 0, 0, 0 }[_i];
	second.send_flags = _i == 2 || _i == 3 ? IBV_SEND_INLINE : 0;
	if (_i >= 3)
		second.opcode = (enum ibv_wr_opcode[]){
			IBV_WR_RDMA_READ, IBV_WR_DRIVER1, IBV_WR_BIND_MW
		}[_i - 3];
	ck_assert_int_eq(ibv_post_send(client, &first, &bad), EINVAL);
	ck_assert_ptr_eq(bad, &second);
	ck_assert_int_eq(dca_nic_pending_sends(client), 1);
}
END_TEST

static void add_completions(uint64_t first, uint64_t end)
{
	for (; first < end; first++)
		assert_zero(dca_nic_complete(
			client->send_cq,
			&(struct ibv_wc){ first, .qp_num = client->qp_num }));
}

START_TEST(a_cq_is_resized_with_its_completions)
{
	add_completions(0, 10);
	for (uint64_t i = 0; i < 10; i++)
		expect(client, i, 0);
	add_completions(0, 10);
	ck_assert_int_eq(ibv_resize_cq(client->send_cq, 9), EINVAL);
	assert_zero(ibv_resize_cq(client->send_cq, 100));
	ck_assert_int_eq(client->send_cq->cqe, 100);
	add_completions(10, 100);
	for (uint64_t i = 0; i < 100; i++)
		expect(client, i, 0);
}
END_TEST

START_TEST(an_overrun_breaks_a_cq)
{
	struct ibv_wc wc;

	assert_zero(ibv_resize_cq(client->send_cq, 1));
	for (uint64_t i = 0; i < 2; i++)
		assert_zero(post(client, request(IBV_WR_RDMA_WRITE, i),
				 sge_of(out, 1)));
	dca_nic_run();
	expect_violation(DCA_NIC_CQ_OVERRUN);
	ck_assert_ptr_eq(expect_event(IBV_EVENT_CQ_ERR).element.cq,
			 client->send_cq);
	expect(client, 0, 0);
	ck_assert_int_lt(ibv_poll_cq(client->send_cq, 1, &wc), 0);
}
END_TEST

START_TEST(err_flushes_and_reset_forgets)
{
	struct ibv_send_wr unsignaled = { .wr_id = 1, .opcode = IBV_WR_SEND };

	assert_zero(post(server, unsignaled, sge_of(out, 1)));
	assert_zero(post_receive(2, 1));
	if (_i) {
		move_to(server, IBV_QPS_ERR);
		assert_zero(post_receive(3, 1));
		assert_zero(post(server, unsignaled, sge_of(out, 1)));
		for (uint64_t i = 0; i < 4; i++)
			expect(server, 1 + i % 3, FLUSHED);
	}
	move_to(server, IBV_QPS_RESET);
	ck_assert_int_eq(post_receive(0, 1), EINVAL);
	move_to(client, IBV_QPS_RESET);
	assert_zero(dca_nic_connect(client, server));
	for (uint64_t i = 0; i < DEPTH; i++) {
		assert_zero(post_receive(10 + i, 1));
		assert_zero(post_send(0, 1));
	}
	ck_assert_int_eq(dca_nic_run(), DEPTH);
	expect(server, 10, 0);
}
END_TEST

START_TEST(a_message_holds_its_receive_from_its_first_packet)
{
	struct ibv_srq *srq = use_srq(2);

	assert_zero(post_receive(1, 4000));
	assert_zero(post_receive(2, 4000));
	assert_zero(post_send(3, 4000));
	assert_zero(dca_nic_stall_midway(client));
	assert_zero(dca_nic_run());
	ck_assert_int_eq(dca_nic_srq_receives(srq), 1);
	ck_assert(in[1023] && !in[1024]);
	expect_none(server);

	if (_i == 0) {
		assert_zero(dca_nic_resume(client));
		dca_nic_run();
		expect(server, 1, 0);
		ck_assert_mem_eq(in, out, 4000);
	} else if (_i == 1) {
		assert_zero(dca_nic_kill(client));
		expect_none(server);
		move_to(server, IBV_QPS_ERR);
		expect(server, 1, FLUSHED);
		expect_event(IBV_EVENT_QP_LAST_WQE_REACHED);
	} else if (_i == 2) {
		move_to(server, IBV_QPS_RESET);
	} else {
		set_flags(DCA_NIC_MANUAL | DCA_NIC_LOSES_ARRIVING);
		move_to(server, IBV_QPS_ERR);
	}
	expect_none(server);
	ck_assert_int_eq(dca_nic_srq_receives(srq), 1);
	/* A receive that had no completion never gives its place back. */
	ck_assert_int_eq(post_receive(4, 1), _i >= 2 ? ENOMEM : 0);
	if (_i >= 2)
		expect_violation(DCA_NIC_RECV_OVERRUN);
}
END_TEST

START_TEST(an_srq_tells_once_of_its_limit)
{
	struct ibv_srq_attr attr = { .max_wr = 3, .srq_limit = 2 };
	struct ibv_srq *srq = use_srq(1);

	assert_zero(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
	for (uint64_t i = 0; i < 3; i++) {
		assert_zero(post_receive(i, 1));
		assert_zero(post_send(i, 1));
	}
	for (int i = 0; i < 3; i++) {
		assert_zero(dca_nic_step(client, 0));
		if (i == 1)
			expect_event(IBV_EVENT_SRQ_LIMIT_REACHED);
		ck_assert(!is_readable(context->async_fd));
	}
	assert_zero(ibv_query_srq(srq, &attr));
	ck_assert(attr.max_wr == 3 && !attr.srq_limit);
}
END_TEST

START_TEST(what_is_in_use_cannot_be_destroyed)
{
	struct ibv_srq *srq = use_srq(1);
	struct ibv_cq *cq = server->send_cq;

	ck_assert_int_eq(ibv_destroy_srq(srq), EBUSY);
	ck_assert_int_eq(ibv_destroy_cq(cq), EBUSY);
	ck_assert_int_eq(ibv_dealloc_pd(pd), EBUSY);
	assert_zero(ibv_destroy_qp(server));
	assert_zero(ibv_destroy_srq(srq));
	assert_zero(ibv_destroy_cq(cq));
}
END_TEST

START_TEST(what_the_device_lacks_is_refused)
{
	struct ibv_cq_init_attr_ex timed = {
		.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
	};
	struct ibv_qp_attr drained = { .qp_state = IBV_QPS_SQD };
	struct ibv_qp_init_attr init = qp_init();

	init.cap.max_send_sge = 33;
	assert_no_object(ibv_create_qp(pd, &init), EINVAL);
	assert_no_object(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	init.qp_type = IBV_QPT_UC;
	assert_no_object(ibv_create_qp(pd, &init), EOPNOTSUPP);
	assert_no_object(ibv_create_cq_ex(context, &timed), EOPNOTSUPP);
	assert_no_object(ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 }),
			 EOPNOTSUPP);
	ck_assert_int_eq(ibv_modify_qp(client, &drained, IBV_QP_STATE),
			 EOPNOTSUPP);
	ck_assert_int_eq(ibv_attach_mcast(client, &(union ibv_gid){ 0 }, 0),
			 EOPNOTSUPP);
	ck_assert_ptr_null(ibv_qp_to_qp_ex(client));
}
END_TEST

static struct ibv_qp_ex *use_extended(struct ibv_cq_ex **cq)
{
	struct ibv_cq_init_attr_ex cq_attr = { .cqe = 16 };
	struct ibv_qp_init_attr_ex init = {
		.cap = { DEPTH, DEPTH, 1, 1, 8 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM |
				  IBV_QP_EX_WITH_RDMA_WRITE,
	};

	*cq = ibv_create_cq_ex(context, &cq_attr);
	init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(*cq);
	client = server = ibv_create_qp_ex(context, &init);
	assert_zero(dca_nic_connect(client, client));
	return ibv_qp_to_qp_ex(client);
}

START_TEST(the_extended_calls_post_and_poll)
{
	struct ibv_poll_cq_attr attr = { 0 };
	struct ibv_cq_ex *cq;
	struct ibv_qp_ex *qp = use_extended(&cq);
	char text[] = "text";

	assert_zero(post_receive(1, 8));
	ibv_wr_start(qp);
	ibv_wr_send_imm(qp, 9);
	ibv_wr_set_inline_data(qp, text, sizeof(text));
	text[0] = 0;
	qp->wr_id = 2;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, region->rkey, (uintptr_t)in + 8);
	ibv_wr_set_sge(qp, region->lkey, (uintptr_t)out, 50);
	assert_zero(ibv_wr_complete(qp));
	ck_assert_int_eq(ibv_start_poll(cq, &attr), ENOENT);
	dca_nic_run();

	assert_zero(ibv_start_poll(cq, &attr));
	ck_assert(cq->wr_id == 1 && ibv_wc_read_imm_data(cq) == 9 &&
		  ibv_wc_read_byte_len(cq) == sizeof(text));
	assert_zero(ibv_next_poll(cq));
	ck_assert(cq->wr_id == 2 &&
		  ibv_wc_read_opcode(cq) == IBV_WC_RDMA_WRITE);
	ck_assert_int_eq(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
	ck_assert_str_eq((char *)in, "text");
	ck_assert_mem_eq(in + 8, out, 50);
}
END_TEST

START_TEST(each_wr_call_builds_its_request)
{
	struct ibv_mw_bind_info info = { .addr = 5 };
	struct ibv_mw window = { 0 };
	struct ibv_send_wr wr;
	struct ibv_cq_ex *cq;
	struct ibv_qp_ex *qp = use_extended(&cq);

	ibv_wr_start(qp);
	if (_i == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, 1, 2, 3);
	else if (_i == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (_i == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, 3);
	else if (_i == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, 1, 2);
	else if (_i == IBV_WR_ATOMIC_CMP_AND_SWP)
		ibv_wr_atomic_cmp_swp(qp, 4, 2, 1, 6);
	else if (_i == IBV_WR_ATOMIC_FETCH_AND_ADD)
		ibv_wr_atomic_fetch_add(qp, 4, 2, 1);
	else if (_i == IBV_WR_LOCAL_INV)
		ibv_wr_local_inv(qp, 3);
	else if (_i == IBV_WR_BIND_MW)
		ibv_wr_bind_mw(qp, &window, 7, &info);
	else
		ibv_wr_send_inv(qp, 3);
	assert_zero(ibv_wr_complete(qp));

	assert_zero(dca_nic_peek(client, 0, &wr));
	ck_assert_int_eq(wr.opcode, _i);
	if (_i % 2)
		ck_assert_uint_eq(wr.imm_data,
				  _i == IBV_WR_ATOMIC_CMP_AND_SWP ? 0 : 3);
	if (_i == IBV_WR_RDMA_WRITE_WITH_IMM || _i == IBV_WR_RDMA_READ)
		ck_assert(wr.wr.rdma.rkey == 1 && wr.wr.rdma.remote_addr == 2);
	if (_i == IBV_WR_ATOMIC_CMP_AND_SWP ||
	    _i == IBV_WR_ATOMIC_FETCH_AND_ADD)
		ck_assert(wr.wr.atomic.rkey == 4 &&
			  wr.wr.atomic.remote_addr == 2 &&
			  wr.wr.atomic.compare_add == 1 &&
			  wr.wr.atomic.swap == (_i % 2 ? 6 : 0));
	if (_i == IBV_WR_BIND_MW)
		ck_assert(wr.bind_mw.rkey == 7 &&
			  wr.bind_mw.bind_info.addr == 5);
}
END_TEST

START_TEST(a_batch_is_posted_whole_or_not_at_all)
{
	struct ibv_cq_ex *cq;
	struct ibv_qp_ex *qp = use_extended(&cq);

	ibv_wr_start(qp);
	ibv_wr_send_imm(qp, 0);
	ibv_wr_send_imm(qp, 0);
	ibv_wr_set_inline_data(qp, out, (size_t[]){ 8, 9, 5000 }[_i]);
	if (_i)
		ck_assert_int_eq(ibv_wr_complete(qp), EINVAL);
	else
		ibv_wr_abort(qp);
	assert_zero(dca_nic_pending_sends(client));
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = rig_suite("queues", &tests);

	tcase_add_test(tests,
		       a_send_keeps_its_place_until_a_completion_is_polled);
	tcase_add_loop_test(tests, a_receive_keeps_its_place_until_it_is_polled,
			    0, 2);
	tcase_add_loop_test(tests, a_chain_is_posted_up_to_its_bad_request, 0,
			    6);
	tcase_add_test(tests, a_cq_is_resized_with_its_completions);
	tcase_add_test(tests, an_overrun_breaks_a_cq);
	tcase_add_loop_test(tests, err_flushes_and_reset_forgets, 0, 2);
	tcase_add_loop_test(
		tests, a_message_holds_its_receive_from_its_first_packet, 0, 4);
	tcase_add_test(tests, an_srq_tells_once_of_its_limit);
	tcase_add_test(tests, what_is_in_use_cannot_be_destroyed);
	tcase_add_test(tests, what_the_device_lacks_is_refused);
	tcase_add_test(tests, the_extended_calls_post_and_poll);
	tcase_add_loop_test(tests, each_wr_call_builds_its_request,
			    IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_TSO);
	tcase_add_loop_test(tests, a_batch_is_posted_whole_or_not_at_all, 0, 3);
	return suite;
}
