// SPDX-License-Identifier: BSD-2-Clause
/* The caller's memory, which here faults at any touch, as a GPU's does. */
#include <string.h>
#include <sys/mman.h>

#include <libdca/backend.h>

#include "fixture.h"
#include "runner.h"

static struct gpu {
	size_t mapped_bytes;
	int regions;
	int map_error, reg_error;
	struct ibv_mr *only_region; /* if set, reg gives it for every mem */
} gpu;

static int map(void *context, size_t length, void **addr)
{
	ck_assert_ptr_eq(context, &gpu);
	if (gpu.map_error)
		return gpu.map_error;
	*addr = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	gpu.mapped_bytes += length;
	return 0;
}

static void unmap(void *context, void *addr, size_t length)
{
	((struct gpu *)context)->mapped_bytes -= length;
	assert_ok(munmap(addr, length));
}

static struct ibv_mr *reg(void *context, struct ibv_pd *pd, void *addr,
			  size_t length, uint32_t access)
{
	ck_assert_ptr_eq(context, &gpu);
	errno = gpu.reg_error;
	if (gpu.reg_error)
		return NULL;
	gpu.regions++;
	return gpu.only_region ? gpu.only_region :
				 ibv_reg_mr(pd, addr, length, access);
}

static int dereg(void *context, struct ibv_mr *region)
{
	((struct gpu *)context)->regions--;
	return region == gpu.only_region ? 0 : ibv_dereg_mr(region);
}

static struct dca_verbs_attr gpu_attr(void)
{
	gpu = (struct gpu){ 0 };
	return (struct dca_verbs_attr){ .struct_size =
						sizeof(struct dca_verbs_attr),
					.flags = DCA_VERBS_NO_CPU_ACCESS,
					.context = &gpu,
					.map = map,
					.unmap = unmap,
					.reg = reg,
					.dereg = dereg };
}

static void assert_all_comes_back(void)
{
	close_all();
	ck_assert_uint_eq(gpu.mapped_bytes, 0);
	ck_assert_int_eq(gpu.regions, 0);
}

START_TEST(rings_leases_and_windows_never_touch_it)
{
	static const uint32_t kinds[] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE };
	const struct dca_qp_attr ring = { .struct_size = sizeof(ring),
					  .send = { 16, 4096 },
					  .flags = kinds[_i] };
	const struct dca_verbs_attr attr = gpu_attr();
	struct dca_slot slot;
	struct dca_qp *qp;

	reopen(&attr);
	open_windows((struct dca_windows_attr){ 0 });
	assert_ok(dca_qp_create(pool, &ring, &qp));
	for (size_t length = 64; length <= MIB; length *= 4) {
		assert_ok(dca_qp_claim_bytes(qp, DCA_RING_SEND, 100, &slot));
		make_dirty(qps[0], length);
		ck_assert_int_eq(flush(DCA_WINDOWS_FLUSH_ALL), 1);
		assert_ok(dca_qp_complete(qp, DCA_RING_SEND, slot.seq));
	}
	ck_assert_uint_eq(gpu.mapped_bytes, pool_stats().registered_bytes);
	ck_assert_int_eq(gpu.regions, nic_stats().regions);
	assert_ok(dca_qp_destroy(qp));
	assert_all_comes_back();
}
END_TEST

START_TEST(scrubbing_it_is_refused)
{
	const struct dca_pool_attr scrubbed = { .struct_size = sizeof(scrubbed),
						.flags = DCA_POOL_SCRUB };
	const struct dca_verbs_attr attr = gpu_attr();
	struct dca_pool *other = NULL;

	assert_ok(dca_pool_destroy(new_pool(scrubbed)));
	reopen(&attr);
	ck_assert_int_eq(dca_pool_create(backend, &scrubbed, &other),
			 -EOPNOTSUPP);
	ck_assert_ptr_null(other);
}
END_TEST

START_TEST(a_hook_that_fails_leaves_nothing)
{
	const struct dca_verbs_attr attr = gpu_attr();

	reopen(&attr);
	if (_i)
		gpu.reg_error = ENOMEM;
	else
		gpu.map_error = -ENOMEM;
	ck_assert_int_eq(dca_pool_grow(pool, 1), -ENOMEM);
	ck_assert_uint_eq(gpu.mapped_bytes, 0);
	ck_assert_ptr_nonnull(
		strstr(warnings, _i ? "the reg hook refused" : "cannot map"));
}
END_TEST

/* As ibv_reg_mr() answers for a GPU's memory when no driver can pin it. */
START_TEST(nobody_waits_for_memory_that_cannot_be_pinned)
{
	const struct dca_verbs_attr attr = gpu_attr();
	struct dca_lease lease;

	reopen(&attr);
	gpu.reg_error = EFAULT;
	ck_assert_int_eq(dca_lease_get(pool, 1, &lease), -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(warnings, "cannot pin this memory"));
	assert_all_comes_back();
}
END_TEST

START_TEST(mems_may_share_a_region_only_on_one_pd)
{
	struct ibv_pd *const second = pds[1];
	struct dca_verbs_attr attr = gpu_attr();
	struct ibv_mr everything = { .lkey = 5 };

	gpu.only_region = &everything;
	attr.more_pd_count = (uint32_t)_i;
	attr.more_pds = &second;
	reopen(&attr);
	assert_ok(dca_pool_grow(pool, 1));
	ck_assert_int_eq(dca_pool_grow(pool, 1) != 0, _i);
	ck_assert_int_eq(pool_stats().backend_error, _i ? -EINVAL : 0);
	assert_all_comes_back();
}
END_TEST

START_TEST(hooks_that_do_not_go_together_are_refused)
{
	struct dca_verbs_attr bad[] = { gpu_attr(), gpu_attr(), gpu_attr(),
					gpu_attr() };

	bad[0].unmap = NULL;
	bad[1].reg = NULL;
	bad[2].map = bad[3].map = NULL;
	bad[2].flags = 0;
	bad[3].unmap = NULL;
	assert_all_invalid(bad, sizeof(bad) / sizeof(*bad));
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = backend_suite("own memory", &tests);

	tcase_add_loop_test(tests, rings_leases_and_windows_never_touch_it, 0,
			    3);
	tcase_add_test(tests, scrubbing_it_is_refused);
	tcase_add_loop_test(tests, a_hook_that_fails_leaves_nothing, 0, 2);
	tcase_add_loop_test(tests, mems_may_share_a_region_only_on_one_pd, 0,
			    2);
	tcase_add_test(tests, nobody_waits_for_memory_that_cannot_be_pinned);
	tcase_add_test(tests, hooks_that_do_not_go_together_are_refused);
	return suite;
}
