// SPDX-License-Identifier: BSD-2-Clause
/* Exposures that meet bad input, limits, failures, cancellation and threads. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "exposing.h"
#include "runner.h"

/* With sound windows, and with none. */
static const char *const kinds[] = { "mlx5", "siw" };

START_TEST(bad_input_changes_nothing)
{
	struct dca_verbs_exposure it = { 0 };

	start("mlx5", DEFAULTS);
	ck_assert_int_eq(dca_verbs_expose(NULL, 1, READ_WRITE, &it), -EINVAL);
	ck_assert_int_eq(dca_verbs_expose(qp, 0, READ_WRITE, &it), -EINVAL);
	ck_assert_int_eq(dca_verbs_expose(qp, 1, 0, &it), -EINVAL);
	ck_assert_int_eq(dca_verbs_expose(qp, 1, IBV_ACCESS_MW_BIND, &it),
			 -EINVAL);
	ck_assert_int_eq(dca_verbs_expose(qp, 1, READ_WRITE, NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_expose(qp, UINT32_MAX, READ_WRITE, &it),
			 -E2BIG);
	ck_assert_int_eq(dca_verbs_unexpose(NULL, 1), -EINVAL);
	ck_assert_int_eq(dca_verbs_unexpose(qp, 1), -ESTALE);
	ck_assert_uint_eq(it.id + nic_stats().regions, 0);
	ck_assert_int_eq(dca_verbs_unexpose(qp, expose_bytes(1).id + 1),
			 -ESTALE);
}
END_TEST

START_TEST(a_qp_that_does_without_the_pool_exposes_nothing)
{
	const struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
						.flags = DCA_VERBS_QP_NO_POOL };
	struct dca_verbs_exposure it;

	start("mlx5", DEFAULTS);
	destroy_wrapper();
	assert_ok(dca_verbs_qp_create(near_cq, near, &attr, &qp));
	ck_assert_int_eq(dca_verbs_expose(qp, 1, READ_WRITE, &it), -EOPNOTSUPP);
}
END_TEST

START_TEST(regions_follow_windows_and_then_the_limit_is_named)
{
	struct dca_verbs_exposure it;
	int count = 0, ret;

	act_as(kinds[_i]);
	set_nic(max_mr, 20);
	set_nic(max_mw, 30);
	open_unconnected(DEFAULTS);
	assert_ok(dca_nic_connect(near, far));
	while (!(ret = dca_verbs_expose(qp, 4096, READ_WRITE, &it)))
		count++;
	ck_assert_int_eq(ret, -ENOMEM);
	ck_assert_int_eq(count, _i ? 20 : 30 + 19);
	ck_assert_ptr_nonnull(strstr(warnings, "max_mr 20"));
	assert_ok(dca_verbs_unexpose(qp, it.id));
	expose_bytes(4096);
}
END_TEST

/* The second time, the QP has a backlog when it first exposes. */
START_TEST(a_device_that_refuses_binds_harms_no_qp)
{
	struct ibv_recv_wr receive = { 0 }, *bad;
	struct dca_verbs_exposure it;
	struct ibv_wc wc;
	int sends = 0;

	start("mlx5", DEFAULTS);
	set_nic_flag(DCA_NIC_NO_BIND, true);
	for (; _i && !health().held; sends++)
		assert_ok(send_inline(0));
	it = expose_bytes(10000);
	for (; sends; sends--) {
		assert_ok(ibv_post_recv(far, &receive, &bad));
		settle();
		require(ibv_poll_cq(far->recv_cq, 1, &wc) == 1);
	}
	ck_assert(peer_writes(it.addr, it.rkey));
	assert_ok(dca_verbs_qp_drain(qp, 0));
	ck_assert_uint_eq(nic_stats().windows, 0);
	/* One refusal is remembered. */
	expose_bytes(1);
	expose_bytes(1);
	ck_assert_uint_eq(nic_stats().calls[DCA_NIC_ALLOC_MW], 2);
	expected_violations = (unsigned int)nic_stats().violations;
	ck_assert_uint_le(expected_violations, 1);
}
END_TEST

START_TEST(an_invalidation_that_fails_is_no_proof)
{
	struct dca_verbs_exposure it;

	start("mlx5", DEFAULTS);
	it = expose_bytes(10000);
	settle();
	assert_ok(dca_verbs_unexpose(qp, it.id));
	assert_ok(dca_nic_finish(
		near, 0, _i ? IBV_WC_GENERAL_ERR : IBV_WC_WR_FLUSH_ERR));
	tend_until(none_exposed);
	ck_assert(!key_works(it.rkey));
	ck_assert_uint_eq(nic_stats().windows, 0);
}
END_TEST

START_TEST(a_bind_that_fails_is_counted)
{
	struct dca_verbs_exposure it;

	start("mlx5", DEFAULTS);
	it = expose_bytes(10000);
	assert_ok(dca_nic_finish(near, 0, IBV_WC_MW_BIND_ERR));
	ck_assert_int_eq(dca_verbs_qp_drain(qp, 0), -EIO);
	assert_ok(dca_verbs_unexpose(qp, it.id));
	tend_until(none_exposed);
	ck_assert_uint_eq(nic_stats().windows, 0);
}
END_TEST

START_TEST(a_stalled_qp_does_not_keep_a_key_alive)
{
	struct dca_verbs_exposure it;

	start("mlx5", DEFAULTS);
	it = expose_bytes(10000);
	settle();
	assert_ok(send_inline(0));
	while (health().stalled_ns < 300 * NS_PER_MS)
		usleep(10000);
	assert_ok(dca_verbs_unexpose(qp, it.id));
	ck_assert(!key_works(it.rkey));
	ck_assert(none_exposed());
}
END_TEST

START_TEST(a_key_that_the_device_will_not_end_keeps_its_memory)
{
	enum dca_nic_call call = _i % 2 ? DCA_NIC_DEREG_MR : DCA_NIC_DEALLOC_MW;
	struct dca_verbs_exposure it;

	start(kinds[_i % 2], DEFAULTS);
	it = expose_bytes(10000);
	settle();
	move_to_err(near);
	refuse(call, EBUSY);
	if (_i / 2)
		ck_assert_int_eq(dca_verbs_qp_destroy(qp), -EBUSY);
	else
		assert_ok(dca_verbs_unexpose(qp, it.id));
	ck_assert_uint_eq(health().exposed_bytes, 10000);
	ck_assert_ptr_nonnull(strstr(warnings, "will not end an exposure"));
	bytes_of(it)[0] = 1;

	refuse(call, 0);
	if (_i / 2)
		destroy_wrapper();
	else
		tend_until(none_exposed);
	ck_assert(!key_works(it.rkey));
}
END_TEST

START_TEST(a_failed_allocation_leaks_nothing)
{
	struct dca_verbs_exposure it;
	uint64_t exposed = 0;
	bool has_failed = true;

	start(kinds[_i % 2], DEFAULTS);
	for (unsigned int nth = 1; has_failed; nth++) {
		const uint32_t length = _i / 2 ? 10000 : 100;
		int ret;

		failing_allocation = nth;
		ret = dca_verbs_expose(qp, length, READ_WRITE, &it);
		has_failed = !failing_allocation;
		failing_allocation = 0;
		ck_assert(!ret || ret == -ENOMEM);
		exposed += ret ? 0 : length;
		settle();
		ck_assert(ret || peer_writes(it.addr, it.rkey));
		ck_assert_uint_eq(health().exposed_bytes, exposed);
	}
}
END_TEST

START_TEST(all_can_be_closed_once_the_device_is_gone)
{
	struct dca_verbs_exposure it;
	uint64_t id;

	start(kinds[_i], DEFAULTS);
	id = expose_bytes(10000).id;
	expose_bytes(100);
	remove_device();
	ck_assert_int_eq(dca_verbs_expose(qp, MIB, READ_WRITE, &it), -ENODEV);
	assert_ok(dca_verbs_unexpose(qp, id));
}
END_TEST

static int close_in_child(void)
{
	struct dca_verbs_exposure it;

	return dca_verbs_expose(qp, 1, READ_WRITE, &it) != -ENODEV ||
	       dca_verbs_qp_destroy(qp) || dca_verbs_cq_destroy(near_cq) ||
	       dca_pool_destroy(pool) || dca_backend_destroy(backend);
}

START_TEST(a_forked_child_can_close_what_it_inherited)
{
	struct dca_verbs_exposure it;

	start(kinds[_i], DEFAULTS);
	expose_bytes(100);
	it = expose_bytes(10000);
	assert_ok(dca_verbs_unexpose(qp, expose_bytes(10000).id));
	settle();
	assert_child_succeeds(close_in_child);
	ck_assert(peer_writes(it.addr, it.rkey));
	ck_assert_uint_eq(bytes_of(it)[0], 1);
}
END_TEST

static struct ibv_mw *(*real_alloc_mw)(struct ibv_pd *pd,
				       enum ibv_mw_type type);
static int (*real_dealloc_mw)(struct ibv_mw *mw);

/* A real provider may reach the kernel with write(), a cancellation point. */
static struct ibv_mw *cancellable_alloc_mw(struct ibv_pd *pd,
					   enum ibv_mw_type type)
{
	pthread_testcancel();
	return real_alloc_mw(pd, type);
}

static int cancellable_dealloc_mw(struct ibv_mw *mw)
{
	pthread_testcancel();
	return real_dealloc_mw(mw);
}

static void *call_while_cancelled(void *result)
{
	struct dca_verbs_exposure it;
	struct ibv_send_wr bind, flush;
	struct dca_lease lease;

	pthread_cancel(pthread_self());
	*(int *)result =
		dca_verbs_expose(qp, 10000, READ_WRITE, &it) ||
		dca_verbs_unexpose(qp, it.id) ||
		dca_lease_get(pool, 100, &lease) ||
		dca_windows_expose(windows, far, lease.id, READ_WRITE, &bind) ||
		dca_windows_cancel(windows, bind.wr_id) ||
		dca_windows_expose(windows, far, lease.id, READ_WRITE, &bind) ||
		dca_windows_release(windows, bind.wr_id) ||
		dca_windows_flush_qp(windows, far, DCA_WINDOWS_FLUSH_ALL, 1,
				     &flush) != 1 ||
		dca_windows_drop_qp(windows, far) ||
		dca_windows_maintain(windows, 0, NULL) ||
		dca_windows_expose(windows, far, lease.id, READ_WRITE, &bind) ||
		dca_lease_put(pool, lease.id) || dca_windows_destroy(windows);
	windows = NULL;
	pthread_testcancel();
	return NULL;
}

START_TEST(no_call_is_a_cancellation_point)
{
	pthread_t thread;
	int result = -1;
	void *ending;

	start(_i ? "rxe" : "mlx5", DEFAULTS);
	open_windows((struct dca_windows_attr){ 0 });
	real_alloc_mw = device->ops.alloc_mw;
	real_dealloc_mw = device->ops.dealloc_mw;
	device->ops.alloc_mw = cancellable_alloc_mw;
	device->ops.dealloc_mw = cancellable_dealloc_mw;
	assert_ok(pthread_create(&thread, NULL, call_while_cancelled, &result));
	assert_ok(pthread_join(thread, &ending));
	ck_assert_ptr_eq(ending, PTHREAD_CANCELED);
	ck_assert_int_eq(result, 0);
}
END_TEST

START_TEST(on_soft_roce_a_window_has_a_region_of_exactly_its_lease)
{
	struct dca_lease lease;
	struct ibv_send_wr bind;

	start("rxe", DEFAULTS);
	open_windows((struct dca_windows_attr){ 0 });
	lease = get_lease(1000);
	refuse(DCA_NIC_REG_MR, ENOMEM);
	ck_assert_int_eq(dca_windows_expose(windows, far, lease.id, READ_WRITE,
					    &bind),
			 -ENOMEM);
	refuse(DCA_NIC_REG_MR, 0);
	assert_ok(
		dca_windows_expose(windows, far, lease.id, READ_WRITE, &bind));
	ck_assert_ptr_eq(bind.bind_mw.bind_info.mr->addr, lease.addr);
	ck_assert_uint_eq(bind.bind_mw.bind_info.mr->length, 1000);
	ck_assert(!dca_nic_is_exposed(lease.addr, lease.length));
	assert_ok(dca_lease_put(pool, lease.id));

	refuse(DCA_NIC_DEREG_MR, EBUSY);
	ck_assert_int_eq(dca_windows_drop_qp(windows, far), -EBUSY);
	refuse(DCA_NIC_DEREG_MR, 0);
	assert_ok(dca_windows_drop_qp(windows, far));
	ck_assert_uint_eq(nic_stats().regions, 1);
	ck_assert_uint_eq(pool_stats().leases, 0);
}
END_TEST

static atomic_int running;

static void *churn(void *mark)
{
	for (uint32_t i = 0; i < 300; i++) {
		struct dca_verbs_exposure it = expose_bytes(512U << i % 7);

		require(!bytes_of(it)[0] && !bytes_of(it)[it.length - 1]);
		memset(bytes_of(it), (int)(uintptr_t)mark, it.length);
		sched_yield();
		require(bytes_of(it)[it.length / 2] == (uintptr_t)mark);
		assert_ok(dca_verbs_unexpose(qp, it.id));
	}
	running--;
	return NULL;
}

START_TEST(threads_expose_beside_polls_upkeep_and_dumps)
{
	FILE *nowhere = fopen("/dev/null", "we");
	pthread_t threads[3];

	start(kinds[_i], (struct dca_pool_attr){ .idle_ns = NS_PER_MS });
	running = 3;
	for (uintptr_t i = 0; i < 3; i++)
		assert_ok(pthread_create(&threads[i], NULL, churn,
					 (void *)(i + 1)));
	while (running) {
		settle();
		assert_ok(dca_pool_dump(pool, DCA_DUMP_JSON, nowhere));
		sched_yield();
	}
	for (int i = 0; i < 3; i++)
		assert_ok(pthread_join(threads[i], NULL));
	tend_until(none_exposed);
	assert_ok(fclose(nowhere));
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = exposing_suite("expose faults", &tests);

	tcase_add_test(tests, bad_input_changes_nothing);
	tcase_add_test(tests, a_qp_that_does_without_the_pool_exposes_nothing);
	tcase_add_loop_test(tests,
			    regions_follow_windows_and_then_the_limit_is_named,
			    0, 2);
	tcase_add_loop_test(tests, a_device_that_refuses_binds_harms_no_qp, 0,
			    2);
	tcase_add_loop_test(tests, an_invalidation_that_fails_is_no_proof, 0,
			    2);
	tcase_add_test(tests, a_stalled_qp_does_not_keep_a_key_alive);
	tcase_add_loop_test(tests,
			    a_key_that_the_device_will_not_end_keeps_its_memory,
			    0, 4);
	tcase_add_loop_test(tests, a_failed_allocation_leaks_nothing, 0, 4);
	tcase_add_loop_test(tests, all_can_be_closed_once_the_device_is_gone, 0,
			    2);
	tcase_add_loop_test(tests, a_forked_child_can_close_what_it_inherited,
			    0, 2);
	tcase_add_loop_test(tests, no_call_is_a_cancellation_point, 0, 2);
	tcase_add_test(tests,
		       on_soft_roce_a_window_has_a_region_of_exactly_its_lease);
	tcase_add_loop_test(tests, threads_expose_beside_polls_upkeep_and_dumps,
			    0, 2);
	tcase_add_test(tests, a_bind_that_fails_is_counted);
	return suite;
}
