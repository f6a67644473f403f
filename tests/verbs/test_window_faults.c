// SPDX-License-Identifier: BSD-2-Clause
/* Windows under bad arguments, refusals, dead QPs, a dead device and fork. */
#include <string.h>

#include "fixture.h"
#include "runner.h"

#define assert_invalid(call) ck_assert_int_eq(call, -EINVAL)

static int try_create(struct dca_windows_attr attr)
{
	attr.struct_size = sizeof(attr);
	return dca_windows_create(pool, &attr, &windows);
}

static int try_expose(struct ibv_qp *through, uint32_t access)
{
	struct dca_lease lease = get_lease(100);
	struct ibv_send_wr bind;
	int ret = dca_windows_expose(windows, through, lease.id, access, &bind);

	assert_ok(dca_lease_put(pool, lease.id));
	return ret;
}

START_TEST(without_type_2_windows_leases_still_work)
{
	/* bnxt_re has none, and advertises them all the same. */
	set_nic_flag(_i ? DCA_NIC_NO_WINDOWS : DCA_NIC_FEIGNS_TYPE_2, true);
	reopen(NULL);
	ck_assert_int_eq(dca_windows_create(pool, NULL, &windows), -EOPNOTSUPP);
	assert_ok(dca_lease_put(pool, get_lease(100).id));
	ck_assert_uint_eq(pool_access(), IBV_ACCESS_LOCAL_WRITE);
}
END_TEST

/* irdma advertises only type 1, and a busy device may have none to spare. */
START_TEST(windows_that_a_probe_finds_are_used)
{
	set_nic_flag(DCA_NIC_HIDES_TYPE_2, true);
	refuse(DCA_NIC_ALLOC_MW, (int[]){ 0, ENOMEM, 0, ENOSPC, EAGAIN }[_i]);
	refuse_windows_with_negative_errno(_i == 2);
	reopen(NULL);
	ck_assert_uint_eq(nic_stats().windows, 0);
	refuse(DCA_NIC_ALLOC_MW, 0);
	refuse_windows_with_negative_errno(false);
	open_windows((struct dca_windows_attr){ 0 });
	make_dirty(qps[0], 100);
	ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 1);
}
END_TEST

/* mana allocates windows and binds none: it refuses the post, or fails it. */
START_TEST(a_device_that_cannot_bind_costs_nothing)
{
	struct dca_lease lease = get_lease(100);
	struct ibv_send_wr bind;

	open_windows((struct dca_windows_attr){ .max_windows = 2 });
	for (int i = 0; i < 10; i++) {
		assert_ok(dca_windows_expose(windows, qps[0], lease.id,
					     READ_WRITE, &bind));
		assert_ok(_i ? dca_windows_cancel(windows, bind.wr_id) :
			       dca_windows_complete(windows, bind.wr_id,
						    IBV_WC_MW_BIND_ERR));
		ck_assert_uint_eq(nic_stats().windows, 0);
		ck_assert_uint_eq(pool_stats().leases, 1);
	}
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

START_TEST(a_table_that_cannot_grow_changes_nothing)
{
	struct dca_lease lease = get_lease(100);
	struct ibv_send_wr bind;

	open_windows((struct dca_windows_attr){ 0 });
	for (int i = 0; i < 16; i++)
		make_dirty(qps[0], 100);
	failing_allocation = (unsigned int)_i;
	ck_assert_int_eq(dca_windows_expose(windows, qps[0], lease.id,
					    READ_WRITE, &bind),
			 -ENOMEM);
	assert_ok(dca_lease_put(pool, lease.id));
	ck_assert_uint_eq(nic_stats().windows, 16);
	make_dirty(qps[0], 100);
	ck_assert_int_eq(flush(0), 17);
}
END_TEST

static void open_on_soft_roce(void)
{
	act_as_soft_roce();
	reopen(NULL);
	open_windows((struct dca_windows_attr){ 0 });
}

/* The provider reads what a request points to as it is posted. */
START_TEST(a_flush_on_soft_roce_outlives_the_mem_of_a_failed_bind)
{
	struct ibv_send_wr request;
	uint64_t wr_id;

	open_on_soft_roce();
	wr_id = build_bind(qps[0], 100).wr_id;
	assert_ok(dca_windows_release(windows, wr_id));
	request = build_invalidation();
	assert_ok(dca_windows_complete(windows, wr_id, IBV_WC_WR_FLUSH_ERR));
	shrink_fully(pool);
	ck_assert_uint_eq(nic_stats().regions, 0);
	execute(qps[0], &request);
}
END_TEST

START_TEST(a_flush_on_soft_roce_says_if_access_has_not_ended)
{
	struct ibv_send_wr request;

	open_on_soft_roce();
	make_dirty(qps[0], 100);
	request = build_invalidation();
	execute(qps[0], &request);
	refuse(DCA_NIC_DEALLOC_MW, EBUSY);
	ck_assert_int_eq(dca_windows_complete(windows, request.wr_id,
					      IBV_WC_SUCCESS),
			 -EBUSY);
	ck_assert_uint_eq(window_stats().stale, 1);
	ck_assert_uint_eq(pool_stats().leases, 1);
	refuse(DCA_NIC_DEALLOC_MW, 0);
	maintain(0);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

START_TEST(soft_roce_with_no_window_to_spare_still_ends_exposures)
{
	open_on_soft_roce();
	make_dirty(qps[0], 100);
	make_dirty(qps[0], 100);
	refuse(DCA_NIC_ALLOC_MW, ENOMEM);
	ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 0);
	ck_assert_uint_eq(nic_stats().windows, 0);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

static int refuse_reg(void *priv, struct dca_mem *mem)
{
	(void)priv, (void)mem;
	return -ENOMEM;
}

static int refuse_dereg(void *priv, const struct dca_mem *mem)
{
	(void)priv, (void)mem;
	return -EINVAL;
}

START_TEST(another_backend_has_no_windows)
{
	const struct dca_backend_ops ops = { .struct_size = sizeof(ops),
					     .name = "other",
					     .reg_mem = refuse_reg,
					     .dereg_mem = refuse_dereg };

	close_all();
	assert_ok(dca_backend_create(&ops, device, &backend));
	pool = new_pool((struct dca_pool_attr){ 0 });
	ck_assert_int_eq(dca_windows_create(pool, NULL, &windows), -EOPNOTSUPP);
}
END_TEST

START_TEST(creation_refuses_bad_settings_and_survives_no_memory)
{
	const struct dca_windows_attr short_attr = { .struct_size = 4 };

	set_nic(max_mw, 256);
	reopen(NULL);
	assert_invalid(dca_windows_create(NULL, NULL, &windows));
	assert_invalid(dca_windows_create(pool, NULL, NULL));
	assert_invalid(dca_windows_create(pool, &short_attr, &windows));
	assert_invalid(try_create((struct dca_windows_attr){ .reserved = 1 }));
	assert_invalid(try_create(
		(struct dca_windows_attr){ .flags = DCA_WINDOWS_FLUSH_ALL }));
	assert_invalid(try_create((struct dca_windows_attr){ .pd_index = 1 }));
	assert_invalid(try_create((struct dca_windows_attr){
		.soft_max_windows = 3, .max_windows = 2 }));
	ck_assert_int_eq(
		try_create((struct dca_windows_attr){ .max_windows = 257 }),
		-E2BIG);
	for (unsigned int nth = 1; nth <= 3; nth++) {
		failing_allocation = nth;
		ck_assert_int_eq(dca_windows_create(pool, NULL, &windows),
				 -ENOMEM);
	}

	set_nic(max_mw, INT32_MAX);
	reopen(NULL);
	ck_assert_int_eq(try_create((struct dca_windows_attr){
				 .max_windows = DCA_MAX_WINDOWS + 1 }),
			 -E2BIG);
	ck_assert_ptr_null(windows);
	ck_assert_int_eq(try_create((struct dca_windows_attr){
				 .max_windows = DCA_MAX_WINDOWS }),
			 0);
}
END_TEST

START_TEST(bad_arguments_change_nothing)
{
	struct dca_windows_stats stats = { 0 };
	struct ibv_send_wr wr;
	struct ibv_qp *target;

	open_windows((struct dca_windows_attr){ 0 });
	assert_invalid(try_expose(NULL, READ_WRITE));
	assert_invalid(try_expose(add_qp(pds[1], IBV_QPT_RC), READ_WRITE));
	assert_invalid(try_expose(add_qp(pds[0], IBV_QPT_UD), READ_WRITE));
	assert_invalid(try_expose(qps[0], 0));
	assert_invalid(try_expose(qps[0], READ_WRITE | IBV_ACCESS_ZERO_BASED));
	assert_invalid(dca_windows_expose(NULL, qps[0], 1, READ_WRITE, &wr));
	assert_invalid(
		dca_windows_expose(windows, qps[0], 1, READ_WRITE, NULL));
	ck_assert_int_eq(dca_windows_expose(windows, qps[0], 1, READ_WRITE,
					    &wr),
			 -ESTALE);

	assert_invalid(dca_windows_flush(NULL, 0, 1, &wr, &target));
	assert_invalid(dca_windows_flush(windows, 2, 1, &wr, &target));
	assert_invalid(dca_windows_flush(windows, 0, 0, &wr, &target));
	assert_invalid(dca_windows_flush(windows, 0, 1, NULL, &target));
	assert_invalid(dca_windows_flush(windows, 0, 1, &wr, NULL));
	assert_invalid(dca_windows_flush_qp(NULL, qps[0], 0, 1, &wr));
	assert_invalid(dca_windows_flush_qp(windows, NULL, 0, 1, &wr));
	assert_invalid(dca_windows_flush_qp(windows, qps[0], 2, 1, &wr));
	assert_invalid(dca_windows_flush_qp(windows, qps[0], 0, 0, &wr));
	assert_invalid(dca_windows_flush_qp(windows, qps[0], 0, 1, NULL));
	assert_invalid(dca_windows_release(NULL, 1));
	assert_invalid(dca_windows_cancel(NULL, 1));
	assert_invalid(dca_windows_complete(NULL, 1, IBV_WC_SUCCESS));
	assert_invalid(dca_windows_complete_recv(NULL, &(struct ibv_wc){ 0 }));
	assert_invalid(dca_windows_complete_recv(windows, NULL));
	assert_invalid(dca_windows_drop_qp(NULL, qps[0]));
	assert_invalid(dca_windows_drop_qp(windows, NULL));
	assert_invalid(dca_windows_maintain(NULL, 0, NULL));
	assert_invalid(dca_windows_query(NULL, &stats));
	assert_invalid(dca_windows_query(windows, NULL));
	assert_invalid(dca_windows_query(windows, &stats));
	assert_invalid(dca_windows_destroy(NULL));
	ck_assert_uint_eq(window_allocations(), 0);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

START_TEST(a_refused_window_holds_nothing_and_starts_a_flush)
{
	open_windows((struct dca_windows_attr){ 0 });
	make_dirty(qps[0], 100);
	refuse(DCA_NIC_ALLOC_MW, _i ? 0 : ENOMEM);
	refuse_windows_with_negative_errno(_i);
	ck_assert_int_eq(try_expose(qps[0], READ_WRITE), -ENOMEM);
	ck_assert_uint_eq(pool_stats().leases, 1);
	ck_assert_int_eq(flush(0), 1);
	assert_ok(try_expose(qps[0], READ_WRITE));
}
END_TEST

static void assert_window_is_gone(void)
{
	ck_assert_uint_eq(nic_stats().windows, 0);
	ck_assert_uint_eq(window_stats().windows, 0);
	ck_assert_uint_eq(window_stats().aborted, 1);
	ck_assert_uint_eq(pool_stats().leases, 0);
}

START_TEST(a_failed_request_destroys_its_window)
{
	uint64_t wr_id;

	open_windows((struct dca_windows_attr){ 0 });
	if (_i) {
		make_dirty(qps[0], 100);
		wr_id = build_invalidation().wr_id;
	} else {
		wr_id = build_bind(qps[0], 100).wr_id;
	}
	assert_ok(dca_windows_complete(windows, wr_id, IBV_WC_WR_FLUSH_ERR));
	assert_window_is_gone();
}
END_TEST

START_TEST(a_cancelled_bind_destroys_its_window)
{
	open_windows((struct dca_windows_attr){ 0 });
	assert_ok(dca_windows_cancel(windows, build_bind(qps[0], 100).wr_id));
	assert_window_is_gone();
}
END_TEST

START_TEST(a_cancelled_invalidation_is_due_again)
{
	uint64_t wr_id;

	open_windows((struct dca_windows_attr){ 0 });
	make_dirty(qps[0], 100);
	wr_id = build_invalidation().wr_id;
	assert_ok(dca_windows_cancel(windows, wr_id));
	ck_assert_int_eq(dca_windows_complete(windows, wr_id, IBV_WC_SUCCESS),
			 -ESTALE);
	ck_assert_uint_eq(pool_stats().leases, 1);
	ck_assert_int_eq(flush(0), 1);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

/* One each: being invalidated, due, dirty and in use. */
static uint64_t expose_in_every_state(void)
{
	struct ibv_send_wr wr;
	struct ibv_qp *target;

	open_windows((struct dca_windows_attr){ .max_windows = 16 });
	make_dirty(qps[0], 100);
	make_dirty(qps[0], 100);
	ck_assert_int_eq(dca_windows_flush(windows, DCA_WINDOWS_FLUSH_ALL, 1,
					   &wr, &target),
			 1);
	make_dirty(qps[0], 100);
	expose(qps[0], 100);
	return wr.wr_id;
}

START_TEST(dropping_a_qp_ends_its_exposures_alone)
{
	uint64_t late = expose_in_every_state();

	for (int i = 1; i < QPS; i++)
		make_dirty(qps[i], 100);
	assert_ok(dca_windows_drop_qp(windows, qps[0]));
	assert_ok(dca_windows_drop_qp(windows, qps[0]));
	ck_assert_int_eq(dca_windows_complete(windows, late,
					      IBV_WC_WR_FLUSH_ERR),
			 -ESTALE);
	ck_assert_uint_eq(window_stats().aborted, 4);
	ck_assert_uint_eq(nic_stats().windows, QPS - 1);
	ck_assert_uint_eq(pool_stats().leases, QPS - 1);
	ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), QPS - 1);
}
END_TEST

START_TEST(a_stale_window_keeps_its_pages_until_destroyed)
{
	uint64_t late = expose_in_every_state();

	refuse(DCA_NIC_DEALLOC_MW, EBUSY);
	ck_assert_int_eq(dca_windows_drop_qp(windows, qps[0]), -EBUSY);
	ck_assert_int_eq(dca_windows_destroy(windows), -EBUSY);
	ck_assert_int_eq(dca_windows_complete(windows, late, IBV_WC_SUCCESS),
			 -ESTALE);
	ck_assert_uint_eq(maintain(0), IDLE_NS);
	ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 0);
	ck_assert_uint_eq(window_stats().stale, 4);
	ck_assert_uint_eq(pool_stats().leases, 4);

	refuse(DCA_NIC_DEALLOC_MW, 0);
	if (_i)
		assert_ok(dca_windows_drop_qp(windows, qps[0]));
	else
		maintain(1);
	ck_assert_uint_eq(nic_stats().windows, 0);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

START_TEST(a_window_that_cannot_be_retired_is_not_reused)
{
	open_windows((struct dca_windows_attr){ .max_windows = 1 });
	refuse(DCA_NIC_DEALLOC_MW, EBUSY);
	for (int i = 0; i < 255; i++) {
		make_dirty(qps[0], 100);
		flush(0);
	}
	ck_assert_uint_eq(pool_stats().leases, 0);
	ck_assert_int_eq(try_expose(qps[0], READ_WRITE), -EAGAIN);
	refuse(DCA_NIC_DEALLOC_MW, 0);
	maintain(0);
	assert_ok(try_expose(qps[0], READ_WRITE));
}
END_TEST

START_TEST(a_lost_device_loses_no_host_memory)
{
	struct dca_lease lease = get_lease(100);
	struct ibv_send_wr bind;

	expose_in_every_state();
	if (_i) {
		remove_device();
	} else {
		refuse(DCA_NIC_DEALLOC_MW, EBUSY);
		refuse(DCA_NIC_DEREG_MR, EBUSY);
		assert_ok(dca_backend_set_lost(backend));
	}
	assert_ok(dca_windows_drop_qp(windows, qps[0]));
	ck_assert_int_eq(dca_windows_expose(windows, qps[0], lease.id,
					    READ_WRITE, &bind),
			 -ENODEV);
	assert_ok(dca_lease_put(pool, lease.id));
	close_all();
	if (!_i)
		remove_device();
}
END_TEST

static int destroy_without_verbs(void)
{
	struct dca_nic_stats before = nic_stats(), after;

	if (dca_windows_destroy(windows) || dca_pool_destroy(pool) ||
	    dca_backend_destroy(backend))
		return 1;
	after = nic_stats();
	return memcmp(after.calls, before.calls, sizeof(after.calls)) ? 2 : 0;
}

START_TEST(a_forked_child_calls_no_verb)
{
	expose_in_every_state();
	assert_child_succeeds(destroy_without_verbs);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = backend_suite("window faults", &tests);

	tcase_add_loop_test(tests, without_type_2_windows_leases_still_work, 0,
			    2);
	tcase_add_loop_test(tests, windows_that_a_probe_finds_are_used, 0, 5);
	tcase_add_loop_test(tests, a_device_that_cannot_bind_costs_nothing, 0,
			    2);
	tcase_add_loop_test(tests, a_table_that_cannot_grow_changes_nothing, 1,
			    3);
	tcase_add_test(tests,
		       soft_roce_with_no_window_to_spare_still_ends_exposures);
	tcase_add_test(tests,
		       a_flush_on_soft_roce_outlives_the_mem_of_a_failed_bind);
	tcase_add_test(tests,
		       a_flush_on_soft_roce_says_if_access_has_not_ended);
	tcase_add_test(tests, another_backend_has_no_windows);
	tcase_add_test(tests,
		       creation_refuses_bad_settings_and_survives_no_memory);
	tcase_add_test(tests, bad_arguments_change_nothing);
	tcase_add_loop_test(
		tests, a_refused_window_holds_nothing_and_starts_a_flush, 0, 2);
	tcase_add_loop_test(tests, a_failed_request_destroys_its_window, 0, 2);
	tcase_add_test(tests, a_cancelled_bind_destroys_its_window);
	tcase_add_test(tests, a_cancelled_invalidation_is_due_again);
	tcase_add_test(tests, dropping_a_qp_ends_its_exposures_alone);
	tcase_add_loop_test(
		tests, a_stale_window_keeps_its_pages_until_destroyed, 0, 2);
	tcase_add_test(tests, a_window_that_cannot_be_retired_is_not_reused);
	tcase_add_loop_test(tests, a_lost_device_loses_no_host_memory, 0, 2);
	tcase_add_test(tests, a_forked_child_calls_no_verb);
	return suite;
}
