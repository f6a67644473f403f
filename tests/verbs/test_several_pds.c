// SPDX-License-Identifier: BSD-2-Clause
/* One pool on three PDs. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "fixture.h"
#include "runner.h"

#define UNIT (64 * KIB)
#define MEMS 60

/* Regions of one PD fail. With EIO, its device has died. */
static struct {
	const struct ibv_pd *pd;
	enum dca_nic_call call;
	int error;
} failing;

static int fail_on_one_pd(void *unused, enum dca_nic_call call,
			  const void *object)
{
	bool is_dead = failing.error == EIO;

	(void)unused;
	if (call == DCA_NIC_QUERY_DEVICE)
		return is_dead ? -EIO : 0;
	if (call == DCA_NIC_DEREG_MR)
		object = ((const struct ibv_mr *)object)->pd;
	return object == failing.pd && (call == failing.call || is_dead) ?
		       -failing.error :
		       0;
}

static void refuse_on(const struct ibv_pd *pd, enum dca_nic_call call,
		      int error)
{
	failing.pd = pd;
	failing.call = call;
	failing.error = error;
	set_nic(before_call, fail_on_one_pd);
}

static void open_on_all(void)
{
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .more_pd_count = PDS - 1,
					     .more_pds = &pds[1] };

	close_all();
	assert_ok(dca_verbs_backend_create(pds[0], &attr, &backend));
	pool = new_pool((struct dca_pool_attr){ .unit_size = UNIT });
}

static void assert_keys_reach(const struct dca_lease *lease)
{
	for (uint32_t i = 0; i < PDS; i++) {
		uint32_t key;

		assert_ok(dca_verbs_lkey(pool, lease->lkey, i, &key));
		assert_ok(!key_reaches(pds[i], key, lease->addr));
	}
}

START_TEST(each_mem_has_a_key_on_each_pd_as_others_come_and_go)
{
	struct dca_lease leases[MEMS];
	uint32_t key;

	open_on_all();
	for (int i = 0; i < MEMS; i++)
		leases[i] = get_lease(UNIT);
	ck_assert_uint_eq(nic_stats().regions, (unsigned int)(PDS * MEMS));
	for (int round = 0; round < 500; round++) {
		struct dca_lease *lease = &leases[round * 7 % MEMS];

		assert_ok(dca_lease_put(pool, lease->id));
		shrink_fully(pool);
		assert_ok(dca_verbs_lkey(pool, lease->lkey, 1, &key) + ENOENT);
		*lease = get_lease(UNIT);
		assert_keys_reach(&leases[round % MEMS]);
	}
	for (int i = 0; i < MEMS; i++) {
		assert_keys_reach(&leases[i]);
		assert_ok(dca_lease_put(pool, leases[i].id));
	}
}
END_TEST

static atomic_bool resizing;

static void *resize(void *other)
{
	for (int round = 1; round < MEMS; round += 4) {
		for (int i = 0; i < round; i++)
			assert_ok(dca_pool_grow(other, UNIT));
		shrink_fully(other);
	}
	resizing = false;
	return NULL;
}

START_TEST(a_key_is_found_while_another_pool_resizes)
{
	struct dca_lease lease;
	struct dca_pool *other;
	pthread_t thread;

	open_on_all();
	lease = get_lease(100);
	other = new_pool((struct dca_pool_attr){ .unit_size = UNIT });
	resizing = true;
	assert_ok(pthread_create(&thread, NULL, resize, other));
	do {
		assert_keys_reach(&lease);
		sched_yield();
	} while (resizing);
	assert_ok(pthread_join(thread, NULL));
	assert_ok(dca_pool_destroy(other));
	assert_ok(dca_lease_put(pool, lease.id));
}
END_TEST

START_TEST(registration_is_all_or_nothing)
{
	char where[] = "on PD ?";

	open_on_all();
	refuse_on(pds[_i], DCA_NIC_REG_MR, ENOMEM);
	ck_assert_int_eq(dca_pool_grow(pool, 1), -ENOMEM);
	ck_assert_uint_eq(nic_stats().regions, 0);
	where[strlen(where) - 1] = (char)('0' + _i);
	ck_assert_ptr_nonnull(strstr(warnings, where));
}
END_TEST

START_TEST(no_host_memory_leaves_no_region)
{
	int ret = -ENOMEM;

	for (unsigned int nth = 1; ret; nth++) {
		ck_assert_int_eq(ret, -ENOMEM);
		ck_assert_uint_eq(nic_stats().regions, 0);
		open_on_all();
		failing_allocation = nth;
		ret = dca_pool_grow(pool, 1);
		failing_allocation = 0;
	}
	ck_assert_uint_eq(nic_stats().regions, PDS);
}
END_TEST

START_TEST(a_failed_deregistration_is_retried_on_that_pd_alone)
{
	open_on_all();
	assert_ok(dca_pool_grow(pool, 1));
	refuse_on(pds[_i], DCA_NIC_DEREG_MR, EBUSY);
	ck_assert_int_eq(dca_pool_shrink(pool, 0, NULL), -EBUSY);
	ck_assert_uint_eq(nic_stats().regions, 1);
	failing.error = 0;
	close_all();
	ck_assert_uint_eq(nic_stats().calls[DCA_NIC_DEREG_MR], PDS + 1);
}
END_TEST

START_TEST(a_dead_device_leaves_nothing_on_the_others)
{
	open_on_all();
	assert_ok(dca_pool_grow(pool, 1));
	refuse_on(pds[1], DCA_NIC_REG_MR, EIO);
	ck_assert_int_eq(dca_pool_grow(pool, 1), -ENODEV);
	ck_assert_uint_eq(pool_stats().device_lost, 1);
	close_all();
	ck_assert_uint_eq(nic_stats().regions, 1);
	remove_device();
}
END_TEST

START_TEST(pds_of_one_device_share_its_regions)
{
	set_nic(max_mr, 2 * PDS + 1);
	open_on_all();
	assert_ok(dca_pool_grow(pool, 1));
	assert_ok(dca_pool_grow(pool, 1));
	ck_assert_int_eq(dca_pool_grow(pool, 1), -EAGAIN);
}
END_TEST

/* The device fails the test if a window, region and QP differ in their PD. */
START_TEST(windows_serve_the_pd_that_they_are_given)
{
	struct ibv_send_wr bind;
	struct dca_lease lease;

	open_on_all();
	open_windows((struct dca_windows_attr){ .pd_index = 2 });
	lease = get_lease(100);
	ck_assert_int_eq(dca_windows_expose(windows, qps[0], lease.id,
					    READ_WRITE, &bind),
			 -EINVAL);
	assert_ok(dca_lease_put(pool, lease.id));
	make_dirty(add_qp(pds[2], IBV_QPT_RC), 100);
	ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 1);
}
END_TEST

static int try_create(uint32_t count, struct ibv_pd *const *more)
{
	const struct dca_verbs_attr attr = { .struct_size = sizeof(attr),
					     .more_pd_count = count,
					     .more_pds = more };
	struct dca_backend *other;

	return dca_verbs_backend_create(pds[0], &attr, &other);
}

START_TEST(bad_pds_and_indexes_are_refused)
{
	uint32_t key = 7;

	ck_assert_int_eq(try_create(1, NULL), -EINVAL);
	ck_assert_int_eq(try_create(1, (struct ibv_pd *[]){ NULL }), -EINVAL);
	ck_assert_int_eq(try_create(2, pds), -EINVAL);
	ck_assert_int_eq(try_create(DCA_VERBS_MAX_PDS, pds), -E2BIG);

	open_on_all();
	ck_assert_int_eq(dca_verbs_lkey(NULL, 1, 0, &key), -EINVAL);
	ck_assert_int_eq(dca_verbs_lkey(pool, 1, PDS, &key), -EINVAL);
	ck_assert_int_eq(dca_verbs_lkey(pool, 1, 0, NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_lkey(pool, 1, 1, &key), -ENOENT);
	ck_assert_uint_eq(key, 7);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = backend_suite("several PDs", &tests);

	tcase_add_test(tests,
		       each_mem_has_a_key_on_each_pd_as_others_come_and_go);
	tcase_add_test(tests, a_key_is_found_while_another_pool_resizes);
	tcase_add_loop_test(tests, registration_is_all_or_nothing, 0, PDS);
	tcase_add_test(tests, no_host_memory_leaves_no_region);
	tcase_add_loop_test(tests,
			    a_failed_deregistration_is_retried_on_that_pd_alone,
			    0, PDS);
	tcase_add_test(tests, a_dead_device_leaves_nothing_on_the_others);
	tcase_add_test(tests, pds_of_one_device_share_its_regions);
	tcase_add_test(tests, windows_serve_the_pd_that_they_are_given);
	tcase_add_test(tests, bad_pds_and_indexes_are_refused);
	return suite;
}
