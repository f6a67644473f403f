// SPDX-License-Identifier: BSD-2-Clause
/* What only a real kernel can show. It runs in a guest. */
#include <errno.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <linux/capability.h>
#include <sys/syscall.h>

#include <libdca/dca.h>

#include "last_log.h"
#include "rig/rig.h"
#include "runner.h"

#define UNIT_SIZE (64 * 1024)
#define MEMLOCK_UNITS 4
#define SYSLOG_READ_ALL 3

static void assert_unsupported(int fd, const char *why)
{
	const struct dca_hns_attr attr = { .struct_size = sizeof(attr),
					   .flags = DCA_HNS_GRANTED,
					   .log = keep_log };
	struct dca_backend *backend;

	ck_assert_int_eq(dca_hns_backend_create_fd(fd, &attr, &backend),
			 -EOPNOTSUPP);
	ck_assert_str_eq(last_log, why);
	close(fd);
}

START_TEST(another_driver_is_refused)
{
	assert_unsupported(rig_open_device(),
			   "the device is not an hns device");
}
END_TEST

START_TEST(a_driver_without_dca_is_refused)
{
	assert_unsupported(rig_open_device(),
			   "the kernel's hns driver has no DCA");
}
END_TEST

/* Root may pin beyond its limit, so give up every capability. */
static void open_with_memlock(rlim_t bytes)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3,
						   0 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* First, because uverbs takes commands only as the opener. */
	ck_assert_int_eq(syscall(SYS_capset, &header, none), 0);
	rig_open();
	bytes += rig_own_pinned_bytes();
	ck_assert_int_eq(
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }), 0);
}

START_TEST(memlock_refuses_growth_and_the_pool_goes_on)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };
	struct dca_qp_attr attr = { .struct_size = sizeof(attr) };
	struct hns_model_qp kernel[MEMLOCK_UNITS + 1];
	struct dca_qp *qps[MEMLOCK_UNITS + 1];
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct dca_slot slot;

	open_with_memlock(MEMLOCK_UNITS * UNIT_SIZE);
	ck_assert_int_eq(dca_hns_backend_create_fd(rig.fd, &rig.attr, &backend),
			 0);
	ck_assert_int_eq(dca_pool_create(backend, NULL, &pool), 0);
	ck_assert_int_eq(dca_hns_fill_qp_rings(UNIT_SIZE / 64, 0, 0, 0, &attr),
			 0);
	for (int i = 0; i <= MEMLOCK_UNITS; i++) {
		struct dca_hns_qp_attr reply = { .struct_size = sizeof(reply) };

		ck_assert_int_eq(rig_create_qp(attr.send.depth, 1, &kernel[i]),
				 0);
		reply.cap_flags = kernel[i].cap_flags;
		reply.handle = kernel[i].handle;
		ck_assert_int_eq(
			dca_hns_qp_create(pool, &attr, &reply, &qps[i]), 0);
		ck_assert_int_eq(dca_qp_claim(qps[i], DCA_RING_SEND, 1, &slot),
				 i < MEMLOCK_UNITS ? 0 : -ENOMEM);
	}
	ck_assert_int_eq(dca_pool_query(pool, &stats), 0);
	ck_assert_int_eq(stats.backend_error, -ENOMEM);
	ck_assert_uint_eq(stats.registered_bytes, MEMLOCK_UNITS * UNIT_SIZE);
	ck_assert_uint_eq(rig_pinned_bytes(), MEMLOCK_UNITS * UNIT_SIZE);

	for (int i = 0; i <= MEMLOCK_UNITS; i++) {
		ck_assert_int_eq(dca_qp_quiesce(qps[i]), 0);
		ck_assert_int_eq(rig_destroy_qp(kernel[i].handle), 0);
		ck_assert_int_eq(dca_qp_destroy(qps[i]), 0);
		if (!i)
			ck_assert_int_eq(dca_qp_claim(qps[MEMLOCK_UNITS],
						      DCA_RING_SEND, 1, &slot),
					 0);
	}
	ck_assert_int_eq(dca_pool_destroy(pool), 0);
	ck_assert_int_eq(dca_backend_destroy(backend), 0);
	ck_assert_uint_eq(rig_pinned_bytes(), 0);
	rig_close();
}
END_TEST

START_TEST(err_is_refused_without_an_sq_record)
{
	struct hns_model_qp qp;

	rig_open();
	rig.lacks_sq_record = _i;
	ck_assert_int_eq(rig_create_qp(64, 1, &qp), 0);
	ck_assert_int_eq(rig_modify_qp(qp.handle, STANDIN_INIT, NULL), 0);
	ck_assert_int_eq(rig_modify_qp(qp.handle, STANDIN_ERR, NULL),
			 _i ? -EINVAL : 0);
	rig_close();
}
END_TEST

static int count_kernel_errors(void)
{
	static char log[1 << 18];
	const int length = klogctl(SYSLOG_READ_ALL, log, sizeof(log) - 1);
	int count = 0;

	ck_assert_int_ge(length, 0);
	log[length] = '\0';
	for (char *at = log; (at = strstr(at, "REG cannot pin")); at++)
		count++;
	return count;
}

/* As hns.h warns. */
START_TEST(the_probe_makes_the_kernel_log_one_error)
{
	const int before = count_kernel_errors();
	struct dca_backend *backend;

	rig_open();
	ck_assert_int_eq(dca_hns_backend_create_fd(rig.fd, &rig.attr, &backend),
			 0);
	ck_assert_int_eq(count_kernel_errors(), before + 1);
	ck_assert_int_eq(dca_backend_destroy(backend), 0);
	rig_close();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns kernel");
	TCase *dca = tcase_create("dca");
	TCase *no_dca = tcase_create("no_dca");
	TCase *no_hns = tcase_create("no_hns");

	tcase_set_timeout(dca, 60);
	tcase_add_test(dca, memlock_refuses_growth_and_the_pool_goes_on);
	tcase_add_loop_test(dca, err_is_refused_without_an_sq_record, 0, 2);
	tcase_add_test(dca, the_probe_makes_the_kernel_log_one_error);
	suite_add_tcase(suite, dca);
	tcase_set_timeout(no_dca, 60);
	tcase_add_test(no_dca, a_driver_without_dca_is_refused);
	suite_add_tcase(suite, no_dca);
	tcase_set_timeout(no_hns, 60);
	tcase_add_test(no_hns, another_driver_is_refused);
	suite_add_tcase(suite, no_hns);
	return suite;
}
