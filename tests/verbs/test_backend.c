// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>
#include <sys/resource.h>

#include "fixture.h"
#include "runner.h"

START_TEST(defaults_are_local_access_and_2_mib)
{
	struct dca_lease lease = get_lease(100);

	ck_assert_uint_eq(pool_stats().registered_bytes, 2 * MIB);
	ck_assert_uint_eq(pool_access(),
			  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	ck_assert_uint_ne(lease.lkey, 0);
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

START_TEST(more_access_can_be_asked_for)
{
	const struct dca_verbs_attr attr = {
		.struct_size = sizeof(attr),
		.access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING,
	};

	reopen(&attr);
	assert_ok(dca_pool_grow(pool, 1));
	ck_assert_uint_eq(pool_access(), attr.access | IBV_ACCESS_LOCAL_WRITE |
						 IBV_ACCESS_MW_BIND);
}
END_TEST

START_TEST(reads_open_the_pool_only_on_iwarp_and_on_request)
{
	const struct dca_verbs_attr attr = {
		.struct_size = sizeof(attr),
		.flags = _i & 1 ? DCA_VERBS_READ_SINK : 0,
	};

	set_nic_flag(DCA_NIC_IWARP, _i & 2);
	reopen(&attr);
	assert_ok(dca_pool_grow(pool, 1));
	ck_assert_uint_eq(pool_access() & READ_WRITE,
			  _i == 3 ? IBV_ACCESS_REMOTE_WRITE : 0);
}
END_TEST

START_TEST(bad_arguments_create_nothing)
{
	const struct dca_verbs_attr bad[] = {
		{ .struct_size = 4 },
		{ .struct_size = sizeof(*bad),
		  .access = IBV_ACCESS_ZERO_BASED },
		{ .struct_size = sizeof(*bad), .reserved = 1 },
		{ .struct_size = sizeof(*bad), .flags = 1U << 31 },
	};
	struct dca_backend *other = NULL;

	ck_assert_int_eq(dca_verbs_backend_create(NULL, NULL, &other), -EINVAL);
	ck_assert_int_eq(dca_verbs_backend_create(pds[0], NULL, NULL), -EINVAL);
	assert_all_invalid(bad, sizeof(bad) / sizeof(*bad));
	ck_assert_ptr_null(other);
}
END_TEST

START_TEST(creation_passes_on_each_failure)
{
	struct dca_backend *other = NULL;

	for (unsigned int nth = 1; nth <= 2; nth++) {
		failing_allocation = nth;
		ck_assert_int_eq(dca_verbs_backend_create(pds[0], NULL, &other),
				 -ENOMEM);
	}
	refuse(DCA_NIC_QUERY_DEVICE, EACCES);
	ck_assert_int_eq(dca_verbs_backend_create(pds[0], NULL, &other),
			 -EACCES);
	refuse(DCA_NIC_QUERY_DEVICE, 0);
	remove_device();
	ck_assert_int_eq(dca_verbs_backend_create(pds[0], NULL, &other),
			 -ENODEV);
	ck_assert_ptr_null(other);
}
END_TEST

START_TEST(the_device_limits_mems)
{
	set_nic(max_mr, 1);
	reopen(NULL);
	assert_ok(dca_pool_grow(pool, 1));
	ck_assert_int_eq(dca_pool_grow(pool, 1), -EAGAIN);
	ck_assert_uint_eq(nic_stats().calls[DCA_NIC_REG_MR], 1);
}
END_TEST

START_TEST(a_refusal_logs_limit_held_and_asked)
{
	struct dca_pool *second = new_pool((struct dca_pool_attr){ 0 });
	struct rlimit before, memlock;

	assert_ok(getrlimit(RLIMIT_MEMLOCK, &before));
	memlock = (struct rlimit){ .rlim_max = before.rlim_max };
	assert_ok(setrlimit(RLIMIT_MEMLOCK, &memlock));
	assert_ok(dca_pool_grow(second, 6 * MIB));
	assert_ok(dca_pool_grow(second, 2 * MIB));
	ck_assert_int_gt(dca_pool_shrink(second, 0, NULL), 0);

	refuse(DCA_NIC_REG_MR, _i ? EPERM : ENOMEM);
	ck_assert_int_eq(dca_pool_grow(pool, 4 * MIB), -ENOMEM);
	ck_assert_int_eq(pool_stats().backend_error, _i ? -EPERM : -ENOMEM);
	ck_assert_ptr_nonnull(strstr(warnings, "refused 4194304 bytes"));
	ck_assert_ptr_nonnull(strstr(warnings, "RLIMIT_MEMLOCK is 0 bytes"));
	ck_assert_ptr_nonnull(strstr(warnings, "holds 6291456 bytes"));

	assert_ok(setrlimit(RLIMIT_MEMLOCK, &before));
	assert_ok(dca_pool_destroy(second));
}
END_TEST

static const struct {
	int error;
	const char *cause;
} other_refusals[] = {
	{ EINVAL, "does not support this size" },
	{ EOPNOTSUPP, "does not support this size" },
	{ EFAULT, "cannot pin this memory" },
	{ EBUSY, "the device is busy" },
	{ EACCES, "no shortage of memory" },
};

START_TEST(another_refusal_keeps_its_errno_and_names_its_cause)
{
	const struct dca_qp_attr attr = { .struct_size = sizeof(attr),
					  .send = { 1, 64 } };
	const struct dca_pool_attr floor = { .struct_size = sizeof(floor),
					     .min_size = 1 };
	int error = other_refusals[_i].error;
	/* Callers wait after -ENOMEM, so only what may pass is given as that. */
	int told = error == EINVAL || error == EOPNOTSUPP ? -error : -ENOMEM;
	struct dca_pool *other;
	struct dca_lease lease;
	struct dca_slot slot;
	struct dca_qp *qp;

	refuse(DCA_NIC_REG_MR, error);
	ck_assert_int_eq(dca_pool_grow(pool, 1), -ENOMEM);
	ck_assert_int_eq(dca_pool_create(backend, &floor, &other), -ENOMEM);
	ck_assert_int_eq(dca_lease_get(pool, 1, &lease), told);
	assert_ok(dca_qp_create(pool, &attr, &qp));
	ck_assert_int_eq(dca_qp_claim(qp, DCA_RING_SEND, 1, &slot), told);
	assert_ok(dca_qp_destroy(qp));
	ck_assert_int_eq(pool_stats().backend_error, -other_refusals[_i].error);
	ck_assert_ptr_nonnull(strstr(warnings, other_refusals[_i].cause));
	ck_assert_ptr_null(strstr(warnings, "MEMLOCK"));
}
END_TEST

START_TEST(an_errno_is_negative_however_the_provider_gives_it)
{
	struct dca_backend *other;

	open_windows((struct dca_windows_attr){ 0 });
	assert_ok(dca_pool_grow(pool, 1));
	set_nic(error_style, (uint32_t)_i);
	refuse(DCA_NIC_QUERY_DEVICE, EACCES);
	refuse(DCA_NIC_DEREG_MR, EBUSY);
	refuse(DCA_NIC_DEALLOC_MW, EBUSY);

	ck_assert_int_eq(dca_verbs_backend_create(pds[0], NULL, &other),
			 -EACCES);
	ck_assert_int_eq(dca_pool_shrink(pool, 0, NULL), -EBUSY);
	expose(qps[0], 100);
	ck_assert_int_eq(dca_windows_drop_qp(windows, qps[0]), -EBUSY);
	refuse(DCA_NIC_DEREG_MR, 0);
	refuse(DCA_NIC_DEALLOC_MW, 0);
}
END_TEST

static const int fatal_errors[] = { ENODEV, ENXIO, EIO };

START_TEST(a_dead_device_gives_enodev)
{
	assert_ok(dca_pool_grow(pool, 1));
	remove_device();
	refuse(DCA_NIC_REG_MR, fatal_errors[_i]);
	ck_assert_int_eq(dca_pool_grow(pool, 1), -ENODEV);
	ck_assert_uint_eq(pool_stats().device_lost, 1);
	close_all();
}
END_TEST

START_TEST(one_eio_from_a_live_device_is_no_loss)
{
	refuse(DCA_NIC_REG_MR, EIO);
	ck_assert_int_eq(dca_pool_grow(pool, 1), -ENOMEM);
	ck_assert_int_eq(pool_stats().backend_error, -EIO);
	ck_assert_uint_eq(pool_stats().device_lost, 0);
}
END_TEST

START_TEST(a_failed_deregistration_is_retried)
{
	assert_ok(dca_pool_grow(pool, 1));
	refuse(DCA_NIC_DEREG_MR, EBUSY);
	ck_assert_int_eq(dca_pool_shrink(pool, 0, NULL), -EBUSY);
	ck_assert_uint_eq(pool_stats().stale_mems, 1);
	refuse(DCA_NIC_DEREG_MR, 0);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = backend_suite("backend", &tests);

	tcase_add_test(tests, defaults_are_local_access_and_2_mib);
	tcase_add_test(tests, more_access_can_be_asked_for);
	tcase_add_loop_test(
		tests, reads_open_the_pool_only_on_iwarp_and_on_request, 0, 4);
	tcase_add_loop_test(tests,
			    another_refusal_keeps_its_errno_and_names_its_cause,
			    0,
			    sizeof(other_refusals) / sizeof(*other_refusals));
	tcase_add_loop_test(tests,
			    an_errno_is_negative_however_the_provider_gives_it,
			    0, ERROR_STYLES);
	tcase_add_test(tests, bad_arguments_create_nothing);
	tcase_add_test(tests, creation_passes_on_each_failure);
	tcase_add_test(tests, the_device_limits_mems);
	tcase_add_loop_test(tests, a_refusal_logs_limit_held_and_asked, 0, 2);
	tcase_add_loop_test(tests, a_dead_device_gives_enodev, 0, 3);
	tcase_add_test(tests, one_eio_from_a_live_device_is_no_loss);
	tcase_add_test(tests, a_failed_deregistration_is_retried);
	return suite;
}
