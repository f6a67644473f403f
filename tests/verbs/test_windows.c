// SPDX-License-Identifier: BSD-2-Clause
/* A window's life when nothing fails. */
#include "fixture.h"
#include "runner.h"

START_TEST(a_bind_covers_exactly_the_lease)
{
	struct dca_lease lease = get_lease(1000);
	struct ibv_send_wr bind;

	assert_ok(dca_windows_create(pool, NULL, &windows));
	assert_ok(dca_windows_expose(windows, qps[0], lease.id,
				     IBV_ACCESS_REMOTE_READ, &bind));
	ck_assert_uint_eq(bind.bind_mw.bind_info.addr, (uintptr_t)lease.addr);
	ck_assert_uint_eq(bind.bind_mw.bind_info.length, 1000);
	ck_assert_uint_eq(bind.bind_mw.bind_info.mw_access_flags,
			  IBV_ACCESS_REMOTE_READ);
	ck_assert_uint_eq(bind.bind_mw.bind_info.mr->lkey, lease.lkey);
	ck_assert_ptr_null(bind.next);
	ck_assert(bind.wr_id && !(bind.wr_id >> DCA_TOKEN_BITS));
	run_request(qps[0], &bind);
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

START_TEST(pages_are_held_until_the_invalidation_completes)
{
	const uint64_t tag = UINT64_C(0xa5) << DCA_TOKEN_BITS;
	struct ibv_send_wr bind, invalidation;

	open_windows((struct dca_windows_attr){ 0 });
	bind = expose(qps[0], 64 * KIB);
	ck_assert_uint_eq(window_stats().in_use, 1);
	assert_ok(dca_windows_release(windows, bind.wr_id | tag));
	ck_assert_int_eq(dca_windows_release(windows, bind.wr_id), -ESTALE);

	invalidation = build_invalidation();
	/* A bind's completion, however late, proves nothing. */
	assert_ok(dca_windows_complete(windows, bind.wr_id, IBV_WC_SUCCESS));
	ck_assert_uint_eq(window_stats().dirty, 1);
	ck_assert_uint_eq(window_stats().dirty_bytes, 64 * KIB);
	ck_assert_uint_eq(pool_stats().leased_bytes, 64 * KIB);

	invalidation.wr_id |= tag;
	run_request(qps[0], &invalidation);
	ck_assert_uint_eq(window_stats().clean, 1);
	ck_assert_uint_eq(window_stats().dirty_bytes, 0);
	ck_assert_uint_eq(pool_stats().leased_bytes, 0);
}
END_TEST

START_TEST(old_ids_and_keys_leave_the_next_use_alone)
{
	struct ibv_send_wr old, invalidation;

	open_windows((struct dca_windows_attr){ 0 });
	old = make_dirty(qps[0], 100);
	invalidation = build_invalidation();
	run_request(qps[0], &invalidation);
	make_dirty(qps[0], 100);
	build_invalidation();

	ck_assert_int_eq(dca_windows_release(windows, old.wr_id), -ESTALE);
	ck_assert_int_eq(dca_windows_cancel(windows, old.wr_id), -ESTALE);
	ck_assert_int_eq(report_invalidation(old.bind_mw.rkey), -ENOENT);
	ck_assert_int_eq(dca_windows_complete(windows, invalidation.wr_id,
					      IBV_WC_SUCCESS),
			 -ESTALE);
	ck_assert_int_eq(dca_windows_release(windows, 0), -ESTALE);
	ck_assert_int_eq(dca_windows_release(windows, UINT64_MAX), -ESTALE);
	ck_assert_uint_eq(window_stats().reuses, 1);
	ck_assert_uint_eq(window_stats().dirty, 1);
}
END_TEST

START_TEST(the_count_starts_a_flush)
{
	open_windows((struct dca_windows_attr){ .flush_count = 30 });
	for (int i = 0; i < 30; i++) {
		ck_assert_int_eq(flush(0), 0);
		make_dirty(qps[i % 3], 100);
	}
	ck_assert_int_eq(flush(0), 30);
	ck_assert_uint_eq(window_stats().flushes, 1);
	ck_assert_uint_eq(window_stats().local_invalidations, 30);
}
END_TEST

START_TEST(a_chain_holds_the_windows_of_one_qp)
{
	/* More than a new table has buckets, so some pair shares one. */
	struct ibv_qp *many[17];
	struct ibv_send_wr chain[CHAIN];

	open_windows((struct dca_windows_attr){ .max_windows = 2 });
	for (int first = 0; first < 17; first++) {
		many[first] = add_qp(pds[0], IBV_QPT_RC);
		for (int second = 0; second < first; second++) {
			make_dirty(many[first], 100);
			make_dirty(many[second], 100);
			if (_i) {
				ck_assert_int_eq(dca_windows_flush_qp(
							 windows, many[second],
							 DCA_WINDOWS_FLUSH_ALL,
							 CHAIN, chain),
						 1);
				run_request(many[second], chain);
				ck_assert_int_eq(flush(0), 0);
			}
			ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 2 - _i);
		}
	}
}
END_TEST

START_TEST(one_qp_is_flushed_by_the_common_rules)
{
	struct ibv_qp *other = qps[1];
	struct ibv_send_wr chain[CHAIN];

	open_windows((struct dca_windows_attr){ .flush_count = 3 });
	expose(qps[0], 100);
	make_dirty(other, 100);
	make_dirty(qps[0], 100);
	ck_assert_int_eq(dca_windows_flush_qp(windows, qps[0], 0, CHAIN, chain),
			 0);
	make_dirty(qps[0], 100);
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(
			dca_windows_flush_qp(windows, qps[0], 0, 1, chain), 1);
		run_request(qps[0], chain);
	}
	ck_assert_int_eq(dca_windows_flush_qp(windows, qps[0],
					      DCA_WINDOWS_FLUSH_ALL, CHAIN,
					      chain),
			 0);
	ck_assert_uint_eq(window_stats().in_use, 1);
	ck_assert_int_eq(dca_windows_flush_qp(windows, other, 0, CHAIN, chain),
			 1);
	ck_assert_uint_eq(window_stats().flushes, 1);
}
END_TEST

START_TEST(the_table_starts_small_and_grows_with_use)
{
	struct ibv_send_wr binds[240];

	set_nic(max_mw, DCA_MAX_WINDOWS);
	reopen(NULL);
	allocated_bytes = 0;
	open_windows(
		(struct dca_windows_attr){ .max_windows = DCA_MAX_WINDOWS });
	ck_assert_uint_lt(allocated_bytes, 4 * KIB);

	/* Each is still found by its key, its QP and its id. */
	for (int i = 0; i < 240; i++)
		binds[i] = expose(qps[i % 3], 100);
	for (int i = 0; i < 240; i += 3) {
		peer_invalidate(binds[i].bind_mw.rkey);
		assert_ok(report_invalidation(binds[i].bind_mw.rkey));
		assert_ok(dca_windows_release(windows, binds[i + 1].wr_id));
	}
	assert_ok(dca_windows_drop_qp(windows, qps[2]));
	ck_assert_int_eq(flush(0), 80);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

START_TEST(the_bytes_start_a_flush)
{
	open_windows((struct dca_windows_attr){ .flush_bytes = MIB });
	make_dirty(qps[0], MIB - 1);
	ck_assert_int_eq(flush(0), 0);
	make_dirty(qps[0], 1);
	ck_assert_int_eq(flush(0), 2);
}
END_TEST

START_TEST(a_refused_lease_starts_one_flush)
{
	struct dca_lease lease;

	open_windows((struct dca_windows_attr){ .flush_bytes = UINT64_MAX });
	make_dirty(qps[0], POOL_CAP);
	ck_assert_int_eq(flush(0), 0);
	ck_assert_int_eq(dca_lease_get(pool, 100, &lease), -EAGAIN);
	ck_assert_int_eq(flush(0), 1);

	make_dirty(qps[0], 100);
	ck_assert_int_eq(flush(0), 0);
}
END_TEST

static void query_from_hook(void *wakes)
{
	window_stats();
	++*(int *)wakes;
}

START_TEST(a_waiter_is_served_and_its_hook_runs_unlocked)
{
	const struct dca_qp_attr attr = { .struct_size = sizeof(attr),
					  .send = { 512, 4096 } };
	struct dca_qp *waiter, *ready;
	struct dca_slot slot;
	uint64_t second;
	int wakes = 0;

	assert_ok(dca_pool_destroy(pool));
	pool = new_pool((struct dca_pool_attr){ .max_size = 2 * MIB,
						.wake = query_from_hook,
						.context = &wakes });
	open_windows((struct dca_windows_attr){ 0 });
	make_dirty(qps[0], MIB / 2);
	second = expose(qps[0], MIB / 2).wr_id;
	assert_ok(dca_qp_create(pool, &attr, &waiter));
	ck_assert_int_eq(dca_qp_claim(waiter, DCA_RING_SEND, 1, &slot),
			 -EAGAIN);
	assert_ok(dca_qp_wait(waiter));
	ck_assert_int_eq(flush(0), 1);

	/* There is no new refusal now, only the waiter. */
	assert_ok(dca_windows_release(windows, second));
	wakes = 0;
	ck_assert_int_eq(flush(0), 1);
	ck_assert_int_gt(wakes, 0);
	assert_ok(dca_pool_next_ready(pool, &ready));
	assert_ok(dca_qp_claim(ready, DCA_RING_SEND, 1, &slot));
	assert_ok(dca_qp_destroy(waiter));
}
END_TEST

START_TEST(a_waiting_lease_starts_every_flush_that_it_needs)
{
	const struct dca_lease_attr attr = { .struct_size = sizeof(attr),
					     .length = POOL_CAP,
					     .flags = DCA_LEASE_WAIT };
	struct ibv_send_wr bind;
	struct dca_lease lease;
	uint64_t second;

	open_windows((struct dca_windows_attr){ 0 });
	make_dirty(qps[0], MIB / 2);
	second = expose(qps[0], MIB / 2).wr_id;
	ck_assert_int_eq(dca_lease_request(pool, &attr, &lease), -EINPROGRESS);
	ck_assert_int_eq(flush(0), 1);
	ck_assert_int_eq(dca_windows_expose(windows, qps[0], lease.id,
					    READ_WRITE, &bind),
			 -EINPROGRESS);
	assert_ok(dca_windows_release(windows, second));
	ck_assert_int_eq(flush(0), 1);
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

START_TEST(idleness_starts_a_flush)
{
	open_windows((struct dca_windows_attr){ 0 });
	ck_assert_uint_eq(maintain(0), UINT64_MAX);
	for (uint64_t start = 5000; start < 20000; start += 5000) {
		make_dirty(qps[0], 100);
		ck_assert_uint_eq(maintain(start), start + IDLE_NS);
		ck_assert_uint_eq(maintain(start + IDLE_NS - 1),
				  start + IDLE_NS);
		ck_assert_int_eq(flush(0), 0);
		maintain(start + IDLE_NS);
		ck_assert_int_eq(flush(0), 1);
	}
	ck_assert_uint_eq(maintain(20000), UINT64_MAX);
}
END_TEST

START_TEST(the_clock_may_step_back_or_end)
{
	open_windows((struct dca_windows_attr){ 0 });
	make_dirty(qps[0], 100);
	ck_assert_uint_eq(maintain(UINT64_MAX - 5), UINT64_MAX - 1);
	ck_assert_uint_eq(maintain(7), 7 + IDLE_NS);
	ck_assert_int_eq(flush(0), 0);
	assert_ok(dca_windows_maintain(windows, 7 + IDLE_NS, NULL));
	ck_assert_int_eq(flush(0), 1);
}
END_TEST

START_TEST(the_hard_limit_is_hard)
{
	struct dca_lease lease = get_lease(100);
	struct ibv_send_wr bind = { 0 };

	open_windows((struct dca_windows_attr){ .max_windows = 4 });
	for (int i = 0; i < 4; i++)
		make_dirty(qps[0], 100);
	ck_assert_int_eq(dca_windows_expose(windows, qps[0], lease.id,
					    READ_WRITE, &bind),
			 -EAGAIN);
	ck_assert_uint_eq(bind.wr_id, 0);
	ck_assert_uint_eq(window_stats().depletions, 1);
	ck_assert_uint_eq(pool_stats().leases, 5);

	ck_assert_int_eq(flush(0), 4);
	expose(qps[0], 100);
	ck_assert_uint_eq(nic_stats().peak_windows, 4);
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

START_TEST(the_soft_limit_trims_only_clean_windows)
{
	open_windows((struct dca_windows_attr){ .soft_max_windows = 3 });
	expose(qps[0], 100);
	for (int i = 0; i < 9; i++)
		make_dirty(qps[0], 100);
	maintain(0);
	ck_assert_uint_eq(nic_stats().windows, 10);

	ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 9);
	maintain(0);
	ck_assert_uint_eq(nic_stats().windows, 3);
	ck_assert_uint_eq(window_stats().in_use, 1);
	ck_assert_uint_eq(window_stats().trimmed, 7);
	ck_assert_uint_eq(window_stats().peak_windows, 10);
}
END_TEST

/* execute() fails the test if a key comes twice. */
START_TEST(a_window_is_replaced_before_its_key_repeats)
{
	open_windows((struct dca_windows_attr){ .max_windows = 1 });
	for (int i = 0; i < 3 * 255 + 1; i++) {
		make_dirty(qps[0], 100);
		ck_assert_int_eq(flush(0), 1);
	}
	ck_assert_uint_eq(window_allocations(), 4);
	ck_assert_uint_eq(nic_stats().peak_windows, 1);
	ck_assert_uint_eq(window_stats().worn_out, 3);
}
END_TEST

START_TEST(a_peer_may_invalidate_before_or_after_release)
{
	struct ibv_send_wr bind;

	open_windows((struct dca_windows_attr){ 0 });
	bind = _i ? make_dirty(qps[0], 100) : expose(qps[0], 100);
	peer_invalidate(bind.bind_mw.rkey);
	assert_ok(report_invalidation(bind.bind_mw.rkey));
	ck_assert_int_eq(dca_windows_release(windows, bind.wr_id), -ESTALE);
	ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 0);
	ck_assert_uint_eq(pool_stats().leases, 0);
	ck_assert_uint_eq(window_stats().peer_invalidations, 1);
	expose(qps[0], 100);
	ck_assert_uint_eq(window_stats().reuses, 1);
}
END_TEST

START_TEST(a_peer_may_invalidate_during_a_flush)
{
	struct ibv_send_wr invalidation;
	uint32_t rkey;

	open_windows((struct dca_windows_attr){ 0 });
	rkey = make_dirty(qps[0], 100).bind_mw.rkey;
	invalidation = build_invalidation();
	peer_invalidate(rkey);
	assert_ok(report_invalidation(rkey));
	ck_assert_int_eq(report_invalidation(rkey), -ENOENT);
	ck_assert_uint_eq(window_stats().clean, 0);

	if (_i)
		assert_ok(dca_windows_cancel(windows, invalidation.wr_id));
	else
		run_request(qps[0], &invalidation);
	ck_assert_uint_eq(window_stats().clean, 1);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

/* The device fails the test if a window is invalidated twice. */
START_TEST(on_soft_roce_a_flush_leaves_invalidating_to_the_peer)
{
	bool peer_first = _i & 1, reported_in_time = _i & 2;
	struct ibv_send_wr request;
	uint32_t rkey;

	act_as_soft_roce();
	reopen(NULL);
	open_windows((struct dca_windows_attr){ 0 });
	rkey = make_dirty(qps[0], 100).bind_mw.rkey;
	request = build_invalidation();
	if (peer_first)
		peer_invalidate(rkey);
	execute(qps[0], &request);
	if (!peer_first)
		peer_invalidate(rkey);
	if (reported_in_time)
		assert_ok(report_invalidation(rkey));
	ck_assert_uint_eq(pool_stats().leases, 1);

	assert_ok(dca_windows_complete(windows, request.wr_id, IBV_WC_SUCCESS));
	ck_assert_int_eq(report_invalidation(rkey), -ENOENT);
	ck_assert_uint_eq(window_stats().windows, reported_in_time);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

START_TEST(on_soft_roce_only_a_promise_lets_a_flush_reuse_windows)
{
	act_as_soft_roce();
	reopen(NULL);
	open_windows((struct dca_windows_attr){
		.flags = _i ? DCA_WINDOWS_ONE_INVALIDATOR : 0 });
	for (int i = 0; i < 3; i++) {
		struct dca_lease lease = get_lease(100);

		ck_assert(!is_exposed(&lease));
		assert_ok(dca_lease_put(pool, lease.id));
		make_dirty(qps[0], 100);
		ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 1);
	}
	ck_assert_uint_eq(window_stats().local_invalidations, 3);
	ck_assert_uint_eq(window_stats().reuses, _i ? 2 : 0);
}
END_TEST

START_TEST(only_a_receive_that_invalidated_counts)
{
	struct ibv_wc wc = { 0 };

	if (_i)
		act_as_soft_roce();
	reopen(NULL);
	open_windows((struct dca_windows_attr){ 0 });
	wc.invalidated_rkey = expose(qps[0], 100).bind_mw.rkey;
	peer_invalidate(wc.invalidated_rkey);

	/* Immediate data, which the peer chooses, shares the key's field. */
	wc.wc_flags = IBV_WC_WITH_IMM;
	ck_assert_int_eq(dca_windows_complete_recv(windows, &wc), -ENOENT);
	wc.wc_flags = IBV_WC_WITH_INV;
	wc.status = IBV_WC_WR_FLUSH_ERR;
	ck_assert_int_eq(dca_windows_complete_recv(windows, &wc), -ENOENT);
	wc.wc_flags = IBV_WC_IP_CSUM_OK;
	wc.status = IBV_WC_SUCCESS;
	ck_assert_int_eq(dca_windows_complete_recv(windows, &wc),
			 _i ? 0 : -ENOENT);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = backend_suite("windows", &tests);

	tcase_add_test(tests, a_bind_covers_exactly_the_lease);
	tcase_add_test(tests, pages_are_held_until_the_invalidation_completes);
	tcase_add_test(tests, old_ids_and_keys_leave_the_next_use_alone);
	tcase_add_test(tests, the_count_starts_a_flush);
	tcase_add_loop_test(tests, a_chain_holds_the_windows_of_one_qp, 0, 2);
	tcase_add_test(tests, one_qp_is_flushed_by_the_common_rules);
	tcase_add_test(tests, the_table_starts_small_and_grows_with_use);
	tcase_add_test(tests, the_bytes_start_a_flush);
	tcase_add_test(tests, a_refused_lease_starts_one_flush);
	tcase_add_test(tests, a_waiter_is_served_and_its_hook_runs_unlocked);
	tcase_add_test(tests, a_waiting_lease_starts_every_flush_that_it_needs);
	tcase_add_test(tests, idleness_starts_a_flush);
	tcase_add_test(tests, the_clock_may_step_back_or_end);
	tcase_add_test(tests, the_hard_limit_is_hard);
	tcase_add_test(tests, the_soft_limit_trims_only_clean_windows);
	tcase_add_test(tests, a_window_is_replaced_before_its_key_repeats);
	tcase_add_loop_test(
		tests, a_peer_may_invalidate_before_or_after_release, 0, 2);
	tcase_add_loop_test(tests, a_peer_may_invalidate_during_a_flush, 0, 2);
	tcase_add_loop_test(
		tests, on_soft_roce_a_flush_leaves_invalidating_to_the_peer, 0,
		4);
	tcase_add_loop_test(
		tests, on_soft_roce_only_a_promise_lets_a_flush_reuse_windows,
		0, 2);
	tcase_add_loop_test(tests, only_a_receive_that_invalidated_counts, 0,
			    2);
	return suite;
}
