// SPDX-License-Identifier: BSD-2-Clause
/* What a peer can and cannot reach through a window. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "loopback.h"

#define LENGTH 1024
#define CHAIN 16
#define TRANSFERS 10000
#define PAIRS 4
#define SOFT_LIMIT 8
#define HARD_LIMIT 32

static void flush(uint32_t flags)
{
	struct ibv_send_wr chain[CHAIN];
	struct ibv_qp *qp;
	int count;

	while ((count = dca_windows_flush(windows, flags, CHAIN, chain, &qp))) {
		post(qp, chain);
		while (count--)
			complete_next();
	}
}

static void peer_invalidates(struct pair pair, uint32_t rkey)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_INV,
				  .invalidate_rkey = rkey };
	struct ibv_wc wc;

	post_receive(pair.near);
	post(pair.far, &wr);
	wc = await_success();
	assert_ok(dca_windows_complete_recv(windows, &wc));
}

enum overstep {
	BYTE_AFTER,
	BYTE_BEFORE,
	ONE_BYTE_TOO_LONG,
	ANOTHER_QP,
	RIGHT_NOT_GIVEN,
	KEY_AFTER_FLUSH,
	KEY_AFTER_REUSE,
	KEY_AFTER_PEER_INVALIDATION,
	KEY_AFTER_DROP,
	OVERSTEPS,
};

static void assert_refused(struct ibv_qp *qp, enum ibv_wr_opcode opcode,
			   const void *target, size_t length, uint32_t rkey)
{
	fill(net.sink_bytes, length, 99);
	ck_assert_int_eq(peer_access(qp, opcode, target, length, rkey),
			 IBV_WC_REM_ACCESS_ERR);
	assert_filled(net.sink_bytes, length, 99);
}

/* Each overstep is tried as a read and as a write. */
START_TEST(a_peer_reaches_the_lease_and_nothing_else)
{
	enum ibv_wr_opcode opcode = _i % 2 ? IBV_WR_RDMA_READ :
					     IBV_WR_RDMA_WRITE;
	struct pair pair = connect_pair(), other = connect_pair();
	struct dca_lease leases[3], *lease = &leases[1];
	struct ibv_qp *through = pair.far;
	size_t length = LENGTH;
	struct ibv_send_wr bind;
	uint8_t *target;
	uint32_t rkey;

	open_windows((struct dca_windows_attr){
		.flags = _i / 2 == KEY_AFTER_REUSE ?
				 DCA_WINDOWS_ONE_INVALIDATOR :
				 0 });
	for (uint32_t i = 0; i < 3; i++) {
		leases[i] = get_lease(LENGTH);
		fill(leases[i].addr, LENGTH, i);
	}
	target = lease->addr;
	ck_assert_int_eq(labs(target - (uint8_t *)leases[0].addr), LENGTH);
	ck_assert_int_eq(labs(target - (uint8_t *)leases[2].addr), LENGTH);

	bind = expose(pair.near, lease, READ_WRITE);
	rkey = bind.bind_mw.rkey;
	ck_assert_uint_ne(rkey, bind.bind_mw.bind_info.mr->rkey);
	ck_assert_uint_eq(bind.bind_mw.bind_info.addr, (uintptr_t)target);
	ck_assert_uint_eq(bind.bind_mw.bind_info.length, LENGTH);
	peer_moves(pair, IBV_WR_RDMA_WRITE, lease, rkey, 7);
	peer_moves(pair, IBV_WR_RDMA_READ, lease, rkey, 1);

	switch ((enum overstep)(_i / 2)) {
	case BYTE_AFTER:
		target += LENGTH;
		length = 1;
		break;
	case BYTE_BEFORE:
		target--;
		length = 1;
		break;
	case ONE_BYTE_TOO_LONG:
		length++;
		break;
	case ANOTHER_QP:
		through = other.far;
		break;
	case RIGHT_NOT_GIVEN:
		rkey = expose(pair.near, lease,
			      _i % 2 ? IBV_ACCESS_REMOTE_WRITE :
				       IBV_ACCESS_REMOTE_READ)
			       .bind_mw.rkey;
		break;
	case KEY_AFTER_FLUSH:
	case KEY_AFTER_REUSE:
		assert_ok(dca_windows_release(windows, bind.wr_id));
		flush(DCA_WINDOWS_FLUSH_ALL);
		if (_i / 2 == KEY_AFTER_REUSE)
			ck_assert_ptr_eq(
				expose(pair.near, lease, READ_WRITE).bind_mw.mw,
				bind.bind_mw.mw);
		break;
	case KEY_AFTER_PEER_INVALIDATION:
		peer_invalidates(pair, rkey);
		break;
	default:
		assert_ok(dca_windows_drop_qp(windows, pair.near));
	}

	assert_refused(through, opcode, target, length, rkey);
	for (uint32_t i = 0; i < 3; i++) {
		assert_filled(leases[i].addr, LENGTH, i);
		assert_ok(dca_lease_put(pool, leases[i].id));
	}
	assert_ok(dca_windows_drop_qp(windows, pair.near));
	destroy_pair(pair);
	destroy_pair(other);
}
END_TEST

/* Here the region ends with the lease, so any device has a bound to check. */
START_TEST(a_lease_that_fills_its_mem_ends_there)
{
	struct dca_lease lease = get_lease(2 * MIB);
	struct pair pair = connect_pair();
	const uint8_t *start = lease.addr;
	uint32_t rkey;

	open_windows((struct dca_windows_attr){ 0 });
	rkey = expose(pair.near, &lease, READ_WRITE).bind_mw.rkey;
	ck_assert_int_eq(peer_access(pair.far, IBV_WR_RDMA_WRITE,
				     start + lease.length - 1, 1, rkey),
			 IBV_WC_SUCCESS);
	assert_refused(pair.far, IBV_WR_RDMA_WRITE,
		       _i ? start - 1 : start + lease.length, 1, rkey);
	assert_ok(dca_lease_put(pool, lease.id));
	assert_ok(dca_windows_drop_qp(windows, pair.near));
	destroy_pair(pair);
}
END_TEST

enum crossing {
	PEER_THEN_FLUSH,
	FLUSH_THEN_PEER,
	FLUSH_REPORTED_THEN_PEER,
	CROSSINGS,
};

/* If the window were invalidated twice, the guest's kernel would panic. */
START_TEST(a_flush_may_cross_the_peers_invalidation)
{
	struct pair pair = connect_pair(), other = connect_pair();
	struct ibv_send_wr request, answer = { .opcode = IBV_WR_SEND_WITH_INV };
	struct dca_lease lease = get_lease(LENGTH);
	struct ibv_wc flushed, received;
	struct ibv_send_wr bind;
	struct ibv_qp *qp;

	open_windows((struct dca_windows_attr){ 0 });
	bind = expose(pair.near, &lease, READ_WRITE);
	answer.invalidate_rkey = bind.bind_mw.rkey;
	assert_ok(dca_windows_release(windows, bind.wr_id));
	ck_assert_int_eq(dca_windows_flush(windows, DCA_WINDOWS_FLUSH_ALL, 1,
					   &request, &qp),
			 1);
	post_receive(pair.near);

	if (_i == PEER_THEN_FLUSH) {
		post(pair.far, &answer);
		received = await_success();
	}
	post(qp, &request);
	flushed = await_success();
	if (_i == FLUSH_THEN_PEER) {
		post(pair.far, &answer);
		received = await_success();
	}
	assert_ok(dca_windows_complete(windows, flushed.wr_id, flushed.status));
	if (_i == FLUSH_REPORTED_THEN_PEER) {
		/* The key is gone, which ends that connection and no other. */
		post(pair.far, &answer);
		received = await();
		ck_assert_int_ne(received.status, IBV_WC_SUCCESS);
	} else {
		assert_refused(pair.far, IBV_WR_RDMA_WRITE, lease.addr, LENGTH,
			       bind.bind_mw.rkey);
	}
	ck_assert_int_eq(dca_windows_complete_recv(windows, &received),
			 -ENOENT);
	ck_assert_uint_eq(pool_stats().leases, 1);
	destroy_pair(pair);
	while (ibv_poll_cq(net.cq, 1, &received))
		;

	bind = expose(other.near, &lease, READ_WRITE);
	peer_moves(other, IBV_WR_RDMA_READ, &lease, bind.bind_mw.rkey, 1);
	assert_ok(dca_lease_put(pool, lease.id));
	assert_ok(dca_windows_drop_qp(windows, other.near));
	destroy_pair(other);
}
END_TEST

static void report_through(struct dca_verbs_cq *cq, int count)
{
	while (count) {
		struct ibv_wc wc;

		if (!dca_verbs_poll_cq(cq, 1, &wc))
			continue;
		assert_ok(wc.status);
		assert_ok(dca_windows_complete(windows, wc.wr_id, wc.status));
		count--;
	}
}

/* There are more requests than may be on the wire, so most of them wait. */
START_TEST(binds_and_flushes_go_through_a_wrapped_qp)
{
	const struct dca_verbs_cq_attr narrow = { .struct_size = sizeof(narrow),
						  .max_sends = 2 };
	struct ibv_send_wr chain[CHAIN], *refused;
	struct dca_lease lease = get_lease(LENGTH);
	struct pair pair = connect_pair();
	struct dca_verbs_cq *cq;
	struct dca_verbs_qp *qp;
	uint32_t rkey;

	open_windows((struct dca_windows_attr){
		.flags = _i ? DCA_WINDOWS_ONE_INVALIDATOR : 0 });
	assert_ok(dca_verbs_cq_create(pool, net.cq, &narrow, &cq));
	assert_ok(dca_verbs_qp_create(cq, pair.near, NULL, &qp));
	for (int i = 0; i < CHAIN; i++) {
		assert_ok(dca_windows_expose(windows, pair.near, lease.id,
					     READ_WRITE, &chain[i]));
		assert_ok(dca_verbs_post_send(qp, &chain[i], &refused));
	}
	report_through(cq, CHAIN);
	rkey = chain[CHAIN - 1].bind_mw.rkey;
	peer_moves(pair, IBV_WR_RDMA_READ, &lease, rkey, 1);

	for (int i = 0; i < CHAIN; i++)
		assert_ok(dca_windows_release(windows, chain[i].wr_id));
	ck_assert_int_eq(dca_windows_flush_qp(windows, pair.near, 0, CHAIN,
					      chain),
			 CHAIN);
	assert_ok(dca_verbs_post_send(qp, chain, &refused));
	report_through(cq, CHAIN);
	ck_assert_uint_eq(pool_stats().leases, 1);
	assert_refused(pair.far, IBV_WR_RDMA_READ, lease.addr, LENGTH, rkey);

	assert_ok(dca_lease_put(pool, lease.id));
	assert_ok(dca_verbs_qp_destroy(qp));
	assert_ok(dca_windows_drop_qp(windows, pair.near));
	destroy_pair(pair);
	assert_ok(dca_verbs_cq_destroy(cq));
}
END_TEST

/* Emulation is slow, so one in 25 is from the whole range and the rest small. */
static size_t pick_length(uint32_t transfer)
{
	size_t least = KIB << (size_t)rand() % (transfer % 25 ? 2 : 10);

	if (transfer < 2)
		return transfer ? MIB : KIB;
	return least + (size_t)rand() % (least + 1);
}

START_TEST(transfers_reuse_mems_and_windows)
{
	struct dca_windows_stats stats;
	struct pair pairs[PAIRS];
	uint64_t bytes = 0;

	open_windows((struct dca_windows_attr){
		.soft_max_windows = SOFT_LIMIT,
		.max_windows = HARD_LIMIT,
		.flags = DCA_WINDOWS_ONE_INVALIDATOR });
	for (int i = 0; i < PAIRS; i++)
		pairs[i] = connect_pair();

	for (uint32_t transfer = 0; transfer < TRANSFERS; transfer++) {
		struct dca_lease lease = get_lease(pick_length(transfer));
		struct pair pair = pairs[rand() % PAIRS];
		struct ibv_send_wr bind = expose(pair.near, &lease, READ_WRITE);

		peer_moves(pair,
			   rand() % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
			   &lease, bind.bind_mw.rkey, transfer);
		if (transfer % 8 == 7)
			peer_invalidates(pair, bind.bind_mw.rkey);
		else
			assert_ok(dca_windows_release(windows, bind.wr_id));
		assert_ok(dca_lease_put(pool, lease.id));
		bytes += lease.length;
		flush(0);
	}
	flush(DCA_WINDOWS_FLUSH_ALL);
	assert_ok(dca_windows_maintain(windows, 0, NULL));
	shrink_fully(pool);

	stats = window_stats();
	printf("transfers: %d of 1 KiB to 1 MiB, %" PRIu64
	       " bytes checked; %u ibv_reg_mr, %u ibv_alloc_mw, %" PRIu64
	       " flushes; windows %" PRIu64 " at peak (hard %d), %" PRIu64
	       " after maintain (soft %d); VmPin +%" PRIu64 " KiB after\n",
	       TRANSFERS, bytes, net.reg_mr_calls, net.alloc_mw_calls,
	       stats.flushes, stats.peak_windows, HARD_LIMIT, stats.windows,
	       SOFT_LIMIT, pinned_bytes() / KIB);
	/* Soft-RoCE keeps a peer within a lease only by a region of its own. */
	ck_assert_uint_eq(net.reg_mr_calls, pool_stats().growths + TRANSFERS);
	ck_assert_uint_eq(net.alloc_mw_calls, stats.allocations);
	ck_assert_uint_le(pool_stats().growths + net.alloc_mw_calls,
			  TRANSFERS / 100);
	ck_assert_uint_le(stats.peak_windows, HARD_LIMIT);
	ck_assert_uint_le(stats.windows, SOFT_LIMIT);
	ck_assert_uint_eq(pinned_bytes(), 0);
	for (int i = 0; i < PAIRS; i++)
		destroy_pair(pairs[i]);
}
END_TEST

/* The second time, a flush is posted to the dead QP and fails. */
START_TEST(a_killed_qp_loses_no_memory)
{
	struct pair pair = connect_pair();
	struct ibv_send_wr chain[CHAIN];
	struct ibv_qp *qp;
	uint64_t before;

	open_windows((struct dca_windows_attr){ 0 });
	for (int i = 0; i < 12; i++) {
		struct dca_lease lease = get_lease(MIB / 2);
		uint64_t id = expose(pair.near, &lease, READ_WRITE).wr_id;

		if (i % 2)
			assert_ok(dca_windows_release(windows, id));
		assert_ok(dca_lease_put(pool, lease.id));
	}
	move_to_err(pair.near);
	shrink_fully(pool);
	before = pinned_bytes();
	/* The kernel charges for the mems, and again for each lease's region. */
	ck_assert_uint_eq(before, 12 * MIB);

	if (_i) {
		ck_assert_int_eq(dca_windows_flush(windows,
						   DCA_WINDOWS_FLUSH_ALL, CHAIN,
						   chain, &qp),
				 6);
		post(qp, chain);
		for (int i = 0; i < 6; i++) {
			struct ibv_wc wc = await();

			ck_assert_int_eq(wc.status, IBV_WC_WR_FLUSH_ERR);
			assert_ok(dca_windows_complete(windows, wc.wr_id,
						       wc.status));
		}
	}
	assert_ok(dca_windows_drop_qp(windows, pair.near));
	destroy_pair(pair);
	shrink_fully(pool);

	printf("killed QP%s: %" PRIu64 " windows destroyed; VmPin +%" PRIu64
	       " KiB before, +%" PRIu64 " after\n",
	       _i ? " in a flush" : "", window_stats().aborted, before / KIB,
	       pinned_bytes() / KIB);
	ck_assert_uint_eq(window_stats().windows, 0);
	ck_assert_uint_eq(pinned_bytes(), 0);
}
END_TEST

void add_exposure_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_peer_reaches_the_lease_and_nothing_else, 0,
			    2 * ANOTHER_QP);
	tcase_add_loop_test(tests, a_peer_reaches_the_lease_and_nothing_else, 0,
			    2 * OVERSTEPS);
	tcase_add_loop_test(tests, a_lease_that_fills_its_mem_ends_there, 0, 2);
	tcase_add_loop_test(tests, a_flush_may_cross_the_peers_invalidation, 0,
			    CROSSINGS);
	tcase_add_loop_test(tests, binds_and_flushes_go_through_a_wrapped_qp, 0,
			    2);
	tcase_add_test(tests, transfers_reuse_mems_and_windows);
	tcase_add_loop_test(tests, a_killed_qp_loses_no_memory, 0, 2);
}
