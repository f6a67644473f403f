// SPDX-License-Identifier: BSD-2-Clause
/*
 * Huge pages and NUMA for real, on a backend that pins and on one that does
 * not. The guest has two nodes, 16 huge pages and cgroup2: see ./run.
 */
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libdca/mock.h>

#include "../helpers.h"
#include "runner.h"
#include "seccomp.h"

#define HUGE_PAGE (2 * MIB)
#define CGROUP "/sys/fs/cgroup/limited/"

static struct dca_lease lease;

static void open_backend(bool pins)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	ck_assert_msg(devices && devices[0], "run this with scripts/vm");
	if (pins)
		assert_ok(dca_verbs_backend_create(
			ibv_alloc_pd(ibv_open_device(devices[0])), NULL,
			&backend));
	else
		assert_ok(dca_mock_backend_create(NULL, &backend));
	ibv_free_device_list(devices);
}

/* Writing to it is what a page that is not there would not survive. */
static void use_pool(struct dca_pool_attr attr, size_t length)
{
	pool = new_pool(attr);
	lease = get_lease(length);
	memset(lease.addr, 1, length);
}

static void teardown(void)
{
	assert_ok(dca_lease_put(pool, lease.id));
	close_all();
}

/* One of the kernel's figures for this process's memory, in bytes. */
static uint64_t mapped_as(const char *name)
{
	return proc_bytes("/proc/self/smaps_rollup", name);
}

static void write_number(const char *path, uint64_t number)
{
	FILE *file = fopen(path, "w");

	ck_assert_msg(file, "cannot open %s", path);
	fprintf(file, "%ju", (uintmax_t)number);
	assert_ok(fclose(file));
}

START_TEST(huge_pages_come_from_hugetlb)
{
	open_backend(_i);
	use_pool((struct dca_pool_attr){ .flags = DCA_POOL_HUGE_PAGES },
		 2 * HUGE_PAGE);
	ck_assert_uint_eq(pool_stats().hugetlb_bytes, 2 * HUGE_PAGE);
	ck_assert_uint_eq(mapped_as("Private_Hugetlb:"), 2 * HUGE_PAGE);
}
END_TEST

/* The limit allows none of the mem's two pages, or one. */
START_TEST(over_a_cgroups_limit_they_are_transparent_instead)
{
	write_number(CGROUP "hugetlb.2MB.max", (uint64_t)_i / 2 * HUGE_PAGE);
	write_number(CGROUP "cgroup.procs", (uint64_t)getpid());
	open_backend(_i % 2);
	use_pool((struct dca_pool_attr){ .flags = DCA_POOL_HUGE_PAGES },
		 2 * HUGE_PAGE);
	ck_assert_uint_eq(pool_stats().thp_bytes, 2 * HUGE_PAGE);
	ck_assert_uint_eq(mapped_as("Private_Hugetlb:"), 0);
	ck_assert_uint_ge(mapped_as("AnonHugePages:"), 2 * HUGE_PAGE);
}
END_TEST

START_TEST(a_default_unit_is_one_transparent_huge_page)
{
	uint64_t before;

	open_backend(true);
	before = mapped_as("AnonHugePages:");
	use_pool((struct dca_pool_attr){ 0 }, HUGE_PAGE);
	ck_assert_uint_eq((uintptr_t)lease.addr % HUGE_PAGE, 0);
	ck_assert_uint_ge(mapped_as("AnonHugePages:"), before + HUGE_PAGE);
}
END_TEST

START_TEST(pages_are_on_the_chosen_node)
{
	struct dca_pool_attr attr = {
		.struct_size = sizeof(attr),
		.flags = DCA_POOL_NUMA | (_i / 2 ? DCA_POOL_HUGE_PAGES : 0),
		.numa_node = 2,
	};
	int node;

	open_backend(true);
	ck_assert_int_eq(dca_pool_create(backend, &attr, &pool), -EINVAL);
	attr.numa_node = (uint32_t)_i % 2;
	use_pool(attr, HUGE_PAGE);
	assert_ok(syscall(SYS_get_mempolicy, &node, NULL, 0UL, lease.addr,
			  (unsigned long)(MPOL_F_NODE | MPOL_F_ADDR)));
	ck_assert_int_eq(node, _i % 2);
	ck_assert_uint_eq(pool_stats().hugetlb_bytes, _i / 2 ? HUGE_PAGE : 0);
	ck_assert_str_eq(warnings, "");
}
END_TEST

START_TEST(a_forbidden_mbind_is_a_warning)
{
	open_backend(true);
	ck_assert(refuse_call(SYS_mbind));
	use_pool((struct dca_pool_attr){ .flags = DCA_POOL_NUMA,
					 .numa_node = 1 },
		 HUGE_PAGE);
	ck_assert_ptr_nonnull(strstr(warnings, "mbind is not permitted"));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("pages");
	TCase *tests = tcase_create("pages");

	tcase_add_checked_fixture(tests, NULL, teardown);
	tcase_set_timeout(tests, 0);
	tcase_add_loop_test(tests, huge_pages_come_from_hugetlb, 0, 2);
	tcase_add_loop_test(
		tests, over_a_cgroups_limit_they_are_transparent_instead, 0, 4);
	tcase_add_test(tests, a_default_unit_is_one_transparent_huge_page);
	tcase_add_loop_test(tests, pages_are_on_the_chosen_node, 0, 4);
	tcase_add_test(tests, a_forbidden_mbind_is_a_warning);
	suite_add_tcase(suite, tests);
	return suite;
}
