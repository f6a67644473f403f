// SPDX-License-Identifier: BSD-2-Clause
/* What is different on iWARP. */
#include "loopback.h"

#define LENGTH 3000

START_TEST(siw_has_no_windows)
{
	ck_assert_int_eq(dca_windows_create(pool, NULL, &windows), -EOPNOTSUPP);
	assert_ok(dca_lease_put(pool, get_lease(LENGTH).id));
}
END_TEST

/* siw, unlike iWARP's NICs, takes a read into any lease. Its lkey is its rkey. */
START_TEST(a_read_sink_is_open_to_the_peers_writes)
{
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .flags = _i ? DCA_VERBS_READ_SINK :
							   0 };
	const struct ibv_send_wr read = { .opcode = IBV_WR_RDMA_READ,
					  .send_flags = IBV_SEND_SIGNALED };
	struct pair pair = connect_pair();
	struct dca_lease lease;

	reopen(&attr);
	lease = get_lease(LENGTH);
	fill(net.sink_bytes, LENGTH, 1);
	post_rdma(pair.near, read,
		  (struct ibv_sge){ (uintptr_t)lease.addr, LENGTH, lease.lkey },
		  net.sink_bytes, net.sink->rkey);
	await_success();
	assert_filled(lease.addr, LENGTH, 1);

	/* The receive completes or is flushed, whichever the write leads to. */
	post_receive(pair.near);
	fill(net.sink_bytes, LENGTH, 2);
	post_rdma(
		pair.far,
		(struct ibv_send_wr){
			.opcode = IBV_WR_RDMA_WRITE,
			.next = &(struct ibv_send_wr){ .opcode =
							       IBV_WR_SEND } },
		(struct ibv_sge){ (uintptr_t)net.sink_bytes, LENGTH,
				  net.sink->lkey },
		lease.addr, lease.lkey);
	ck_assert_int_eq(await().status == IBV_WC_SUCCESS, _i);
	assert_filled(lease.addr, LENGTH, _i ? 2 : 1);
	destroy_pair(pair);
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

START_TEST(a_providers_negative_errno_stays_negative)
{
	struct ibv_qp_init_attr init = {
		.send_cq = net.cq,
		.recv_cq = net.cq,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *never_connected = ibv_create_qp(net.pd, &init);
	struct ibv_sge text = { (uintptr_t)net.sink_bytes, 8, net.sink->lkey };
	struct ibv_send_wr *refused, wr = { .sg_list = &text,
					    .num_sge = 1,
					    .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_INLINE };
	struct dca_verbs_cq *cq;
	struct dca_verbs_qp *qp;

	ck_assert_ptr_nonnull(never_connected);
	ck_assert_int_lt(ibv_post_send(never_connected, &wr, &refused), 0);
	assert_ok(ibv_destroy_qp(never_connected));

	never_connected = ibv_create_qp(net.pd, &init);
	assert_ok(dca_verbs_cq_create(pool, net.cq, NULL, &cq));
	assert_ok(dca_verbs_qp_create(cq, never_connected, NULL, &qp));
	refused = NULL;
	ck_assert_int_eq(dca_verbs_post_send(qp, &wr, &refused), -ENOTCONN);
	ck_assert_ptr_eq(refused, &wr);
	ck_assert_uint_eq(pool_stats().attached_bytes, 0);
	assert_ok(dca_verbs_qp_destroy(qp));
	assert_ok(ibv_destroy_qp(never_connected));
	assert_ok(dca_verbs_cq_destroy(cq));
}
END_TEST

/* The posted receive is flushed when the connection ends. */
START_TEST(a_send_that_finds_no_receive_ends_the_connection)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND };
	struct pair pair = connect_pair();
	struct ibv_wc wc;

	post_receive(pair.near);
	post(pair.near, &send);
	wc = await();
	ck_assert_uint_eq(wc.qp_num, pair.near->qp_num);
	ck_assert_int_eq(wc.status, IBV_WC_WR_FLUSH_ERR);
	destroy_pair(pair);
}
END_TEST

/* The send passes the read unless the answer is quick, hence the rounds. */
START_TEST(an_unordered_ring_keeps_the_slot_of_a_read_that_was_passed)
{
	struct dca_qp *ring = new_ring(
		pool, (struct dca_qp_attr){ .send = { 2, MIB },
					    .flags = DCA_QP_SPARSE |
						     DCA_QP_UNORDERED });
	struct pair pair = connect_pair();
	bool passed = false;

	for (int round = 0; round < 100 && !passed; round++) {
		struct ibv_send_wr send = { .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_SIGNALED };
		struct ibv_send_wr read = { .next = &send,
					    .opcode = IBV_WR_RDMA_READ,
					    .send_flags = IBV_SEND_SIGNALED };
		struct dca_slot sink, text;
		bool read_done = false;

		assert_ok(dca_qp_claim_bytes(ring, DCA_RING_SEND, MIB, &sink));
		assert_ok(dca_qp_claim_bytes(ring, DCA_RING_SEND, 1, &text));
		read.wr_id = sink.seq;
		send.wr_id = text.seq;
		post_receive(pair.far);
		post_rdma(pair.near, read,
			  (struct ibv_sge){ (uintptr_t)sink.addr, MIB,
					    sink.lkey },
			  net.sink_bytes, net.sink->rkey);
		for (int i = 0; i < 3; i++) {
			struct ibv_wc wc = await_success();

			if (wc.opcode == IBV_WC_RECV)
				continue;
			assert_ok(dca_qp_complete(ring, DCA_RING_SEND,
						  (uint32_t)wc.wr_id));
			read_done |= wc.opcode == IBV_WC_RDMA_READ;
			passed |= !read_done;
			ck_assert(read_done ||
				  pool_stats().attached_bytes >= MIB);
		}
	}
	ck_assert(passed);
	destroy_pair(pair);
	assert_ok(dca_qp_destroy(ring));
}
END_TEST

void add_iwarp_tests(TCase *tests)
{
	tcase_add_test(tests, a_send_that_finds_no_receive_ends_the_connection);
	tcase_add_test(
		tests,
		an_unordered_ring_keeps_the_slot_of_a_read_that_was_passed);
	tcase_add_test(tests, a_providers_negative_errno_stays_negative);
	tcase_add_test(tests, siw_has_no_windows);
	tcase_add_loop_test(tests, a_read_sink_is_open_to_the_peers_writes, 0,
			    2);
}
