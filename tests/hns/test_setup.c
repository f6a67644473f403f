// SPDX-License-Identifier: BSD-2-Clause
/* Opening the backend, creating QPs, and the two helpers. */
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#ifdef HAVE_IBVERBS
#include <infiniband/verbs.h>
#endif

#include "fixture.h"
#include "last_log.h"
#include "standin/standin.h"

#define UNIT_SET (1U << 1)
#define MAX_SET (1U << 2)
#define MIN_SET (1U << 3)

static struct dca_hns_attr attr;

static void create_model(struct hns_model_attr model_attr)
{
	model = hns_model_create(&model_attr);
	ck_assert_ptr_nonnull(model);
	attr = hns_model_backend_attr(model);
	attr.log = keep_log;
	backend = NULL;
}

static int create_backend(void)
{
	return dca_hns_backend_create_fd(hns_model_fd(model), &attr, &backend);
}

static void destroy_model(void)
{
	ck_assert_ptr_null(backend);
	ck_assert_uint_eq(kernel().pinned_bytes, 0);
	hns_model_destroy(model);
}

static void assert_backend_registers(void)
{
	ck_assert_uint_eq(kernel().mems, 0);
	ck_assert_int_eq(dca_pool_create(backend, NULL, &pool), 0);
	ck_assert_int_eq(dca_pool_grow(pool, 1), 0);
	ck_assert_uint_eq(kernel().pinned_bytes, pool_stats().unit_size);
	close_pool();
}

START_TEST(either_numbering_is_found_or_taken_as_given)
{
	const enum dca_hns_numbering numbering =
		_i % 2 ? DCA_HNS_NUMBERING_2021 : DCA_HNS_NUMBERING_LATER;

	create_model((struct hns_model_attr){ .numbering = numbering });
	attr.numbering = _i / 2 ? numbering : DCA_HNS_NUMBERING_PROBE;
	ck_assert_int_eq(create_backend(), 0);
	ck_assert_uint_le(kernel().ioctls, 3);
	assert_backend_registers();
}
END_TEST

#ifdef HAVE_IBVERBS
START_TEST(a_context_lends_its_fd)
{
	struct ibv_context context = { 0 };

	create_model((struct hns_model_attr){ 0 });
	context.cmd_fd = hns_model_fd(model);
	ck_assert_int_eq(dca_hns_backend_create(NULL, &attr, &backend),
			 -EINVAL);
	ck_assert_int_eq(dca_hns_backend_create(&context, &attr, &backend), 0);
	assert_backend_registers();
}
END_TEST
#endif

static const struct {
	struct hns_model_attr kernel;
	uint32_t flags, numbering, regs;
	const char *why;
} refusals[] = {
	{ { .no_dca = true }, DCA_HNS_GRANTED, 0, 0, "has no DCA" },
	{ { .other_driver = true },
	  DCA_HNS_GRANTED,
	  0,
	  0,
	  "not an hns device" },
	{ { 0 }, 0, 0, 0, "not granted" },
	{ { 0 }, DCA_HNS_GRANTED, DCA_HNS_NUMBERING_2021, 1, "numbers" },
};

START_TEST(a_context_without_dca_is_refused_with_the_reason)
{
	create_model(refusals[_i].kernel);
	attr.flags = refusals[_i].flags;
	attr.numbering = refusals[_i].numbering;
	ck_assert_int_eq(create_backend(), -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(last_log, refusals[_i].why));
	ck_assert_uint_eq(calls(STANDIN_REG), refusals[_i].regs);
	ck_assert_int_eq(dca_hns_backend_create_fd(hns_model_fd(model), NULL,
						   &backend),
			 -EOPNOTSUPP);
	destroy_model();
}
END_TEST

START_TEST(other_files_and_dead_devices_are_refused)
{
	const int other = eventfd(0, 0);

	create_model((struct hns_model_attr){ 0 });
	ck_assert_int_eq(dca_hns_backend_create_fd(-1, &attr, &backend),
			 -EBADF);
	ck_assert_int_eq(dca_hns_backend_create_fd(other, &attr, &backend),
			 -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(last_log, "no uverbs"));
	close(other);
	hns_model_remove_device(model);
	ck_assert_int_eq(create_backend(), -ENODEV);
	destroy_model();
}
END_TEST

#define assert_invalid(spoil)                                \
	do {                                                 \
		attr = hns_model_backend_attr(model);        \
		spoil;                                       \
		ck_assert_int_eq(create_backend(), -EINVAL); \
	} while (0)

START_TEST(bad_attributes_send_nothing)
{
	create_model((struct hns_model_attr){ .status_qps = 1 });
	ck_assert_int_eq(dca_hns_backend_create_fd(hns_model_fd(model), &attr,
						   NULL),
			 -EINVAL);
	assert_invalid(attr.struct_size = 0);
	assert_invalid(attr.flags = 3);
	assert_invalid(attr.numbering = 3);
	assert_invalid(attr.reserved = &attr);
	assert_invalid(attr.status = NULL);
	assert_invalid(attr.status = (char *)attr.status + 4);
	assert_invalid(attr.status_size = 0);
	assert_invalid(attr.status_size += 8);
	assert_invalid(attr.status_size = 1ULL << 62);
	assert_invalid(attr.status_qps++);
	assert_invalid((attr.status_size = 1U << 30, attr.status_qps = 0));
	ck_assert_int_eq(dca_hns_backend_abandon(NULL), -EINVAL);
	ck_assert_uint_eq(kernel().ioctls, 0);
	destroy_model();
}
END_TEST

#define assert_qp_refused(spoil, error)                                        \
	do {                                                                   \
		struct dca_qp_attr rings = { sizeof(rings),                    \
					     .send = { 64, 64 } };             \
		struct dca_hns_qp_attr reply = { sizeof(reply),                \
						 STANDIN_CAP_ATTACH, 0, 0 };   \
		spoil;                                                         \
		ck_assert_int_eq(dca_hns_qp_create(pool, &rings, &reply, &qp), \
				 error);                                       \
	} while (0)

START_TEST(a_qp_must_be_one_that_the_kernel_could_have_made)
{
	struct dca_qp *qp = NULL;
	struct dca_pool *second;

	open_pool(NULL, NULL);
	ck_assert_int_eq(dca_pool_create(backend, NULL, &second), -EBUSY);
	assert_qp_refused(reply.cap_flags = STANDIN_CAP_DETACH, -EOPNOTSUPP);
	assert_qp_refused(rings.flags = DCA_QP_DIRECT, -EOPNOTSUPP);
	assert_qp_refused(rings.flags = DCA_QP_SPARSE, -EOPNOTSUPP);
	assert_qp_refused(reply.flags = 2, -EINVAL);
	assert_qp_refused(reply.struct_size = 0, -EINVAL);
	assert_qp_refused(rings.send.depth = 32, -EINVAL);
	assert_qp_refused(rings.send.depth = 96, -EINVAL);
	assert_qp_refused(rings.send.slot_size = 128, -EINVAL);
	assert_qp_refused(rings.sge = ((struct dca_ring_attr){ 128, 16 }),
			  -EINVAL);
	assert_qp_refused(rings.sge = ((struct dca_ring_attr){ 256, 32 }),
			  -EINVAL);
	assert_qp_refused(rings.recv = ((struct dca_ring_attr){ 64, 48 }),
			  -EINVAL);
	assert_qp_refused(rings.recv = ((struct dca_ring_attr){ 96, 16 }),
			  -EINVAL);
	assert_qp_refused(rings.recv = ((struct dca_ring_attr){ 32, 16 }),
			  -EINVAL);
	ck_assert_int_eq(dca_hns_qp_create(pool, NULL, NULL, &qp), -EINVAL);
	ck_assert_int_eq(dca_hns_qp_create(NULL, NULL, NULL, &qp), -EINVAL);
	ck_assert_ptr_null(qp);

	ck_assert_uint_eq(new_conn()->handle, 0);
	close_pool();
}
END_TEST

static const struct {
	uint32_t counts[4];
	int ret;
	struct dca_ring_attr rings[3];
} layouts[] = {
	{ { 0, 0, 0, 999 }, 0, { { 64, 64 } } },
	{ { 65, 1, 3, 0 }, 0, { { 128, 64 }, { 256, 16 }, { 64, 16 } } },
	{ { 65, 65 * 3, 0, 0 }, 0, { { 128, 64 }, { 512, 16 } } },
	{ { 65, 128 * 3, 0, 0 }, 0, { { 128, 64 }, { 512, 16 } } },
	{ { 1, 256, 65, 1 }, 0, { { 64, 64 }, { 256, 16 }, { 128, 16 } } },
	{ { 16385, 16385 * 33, 0, 0 }, -E2BIG, { { 0 } } },
	{ { 128, 257, 64, 5 }, 0, { { 128, 64 }, { 512, 16 }, { 64, 128 } } },
	{ { 1 << 20, 0, 1, 256 }, 0, { { 1 << 20, 64 }, { 0 }, { 64, 4096 } } },
	{ { (1 << 20) + 1, 0, 0, 0 }, -E2BIG, { { 0 } } },
	{ { 1, UINT32_MAX, 0, 0 }, -E2BIG, { { 0 } } },
	{ { 1, 0, UINT32_MAX, 1 }, -E2BIG, { { 0 } } },
	{ { 1, 0, 1, 257 }, -E2BIG, { { 0 } } },
};

START_TEST(layouts_are_rounded_as_the_device_needs)
{
	struct dca_qp_attr got = { sizeof(got), .qp_num = 9 }, expected = got;
	const uint32_t *counts = layouts[_i].counts;

	expected.send = layouts[_i].rings[0];
	expected.sge = layouts[_i].rings[1];
	expected.recv = layouts[_i].rings[2];
	ck_assert_int_eq(dca_hns_fill_qp_rings(counts[0], counts[1], counts[2],
					       counts[3], &got),
			 layouts[_i].ret);
	ck_assert_mem_eq(&got, &expected, sizeof(got));
}
END_TEST

static void assert_rings_are_the_kernels(struct standin_caps caps, bool exsge)
{
	struct dca_qp_attr rings = { .struct_size = sizeof(rings) };
	uint32_t each = caps.send_sges > 2 ? caps.send_sges - 2 : 0;
	struct standin_qp_request ours, derived;
	int ret;

	if (exsge && caps.inline_size > 32 && caps.inline_size / 16 > each)
		each = caps.inline_size / 16;
	ret = dca_hns_fill_qp_rings(caps.send_wqes, caps.send_wqes * each,
				    caps.recv_wqes, caps.recv_sges, &rings);
	ours = hns_model_shape(&rings);
	if (ret || standin_derive_shape(&caps, exsge, &derived) ||
	    memcmp(&ours, &derived, sizeof(ours)) != 0 ||
	    rings.recv.depth != caps.recv_wqes)
		ck_abort_msg("depth %u, %u SGEs, inline %u: the rings differ",
			     caps.send_wqes, caps.send_sges, caps.inline_size);
}

START_TEST(rings_are_sized_as_the_kernel_derives_them)
{
	struct standin_caps caps = { .send_wqes = 65, .send_sges = 5 };
	struct standin_qp_request derived;

	ck_assert_int_eq(standin_derive_shape(&caps, _i, &derived), 0);
	ck_assert_uint_eq(derived.region_size[STANDIN_EXT_SGE], 512 * 16);
	for (uint32_t wqes = 1; wqes <= 600; wqes++) {
		for (uint32_t sges = 1; sges <= STANDIN_MAX_SGES; sges++)
			assert_rings_are_the_kernels(
				(struct standin_caps){ wqes, sges,
						       16U << wqes % 7,
						       wqes - 1, sges },
				_i);
	}
}
END_TEST

static void assert_pool_attr(uint64_t mask, uint32_t unit, uint64_t max,
			     uint64_t min, struct dca_pool_attr expected)
{
	struct dca_pool_attr got = { sizeof(got), .max_size = 1, .idle_ns = 7 };

	expected.struct_size = sizeof(expected);
	expected.idle_ns = 7;
	ck_assert_int_eq(dca_hns_fill_pool_attr(mask, unit, max, min, &got), 0);
	ck_assert_mem_eq(&got, &expected, sizeof(got));
}

START_TEST(hnsdv_settings_keep_their_meaning)
{
	const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	const uint64_t all = UNIT_SET | MAX_SET | MIN_SET;

	assert_pool_attr(1, 5, 5, 5,
			 (struct dca_pool_attr){ .unit_size = 16 * page,
						 .reserved_size = UINT64_MAX });
	assert_pool_attr(MIN_SET, 0, 0, 0,
			 (struct dca_pool_attr){ .unit_size = 16 * page });
	assert_pool_attr(all, (uint32_t)(2 * page + 1), 4 * page, 1,
			 (struct dca_pool_attr){ .unit_size = 3 * page,
						 .max_size = 6 * page,
						 .reserved_size = 3 * page });
	assert_pool_attr(all, 1, UINT64_MAX, UINT64_MAX - 1,
			 (struct dca_pool_attr){ .unit_size = page,
						 .reserved_size = UINT64_MAX });
}
END_TEST

START_TEST(the_helpers_refuse_what_they_cannot_express)
{
	struct dca_pool_attr got = { .struct_size = sizeof(got) }, before = got;
	struct dca_qp_attr rings = { .struct_size = 16 };

	ck_assert_int_eq(dca_hns_fill_pool_attr(UNIT_SET, 0, 1, 1, &got),
			 -EOPNOTSUPP);
	ck_assert_int_eq(dca_hns_fill_pool_attr(MAX_SET, 1, 0, 1, &got),
			 -EOPNOTSUPP);
	ck_assert_int_eq(dca_hns_fill_pool_attr(UNIT_SET, 4294963201U, 0, 0,
						&got),
			 -E2BIG);
	ck_assert_int_eq(dca_hns_fill_pool_attr(16, 0, 0, 0, &got), -EINVAL);
	ck_assert_mem_eq(&got, &before, sizeof(got));
	got.struct_size = 32;
	ck_assert_int_eq(dca_hns_fill_pool_attr(0, 0, 0, 0, &got), -EINVAL);
	ck_assert_int_eq(dca_hns_fill_pool_attr(0, 0, 0, 0, NULL), -EINVAL);
	ck_assert_int_eq(dca_hns_fill_qp_rings(1, 1, 1, 1, &rings), -EINVAL);
	ck_assert_int_eq(dca_hns_fill_qp_rings(1, 1, 1, 1, NULL), -EINVAL);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns setup");
	TCase *tcase = tcase_create("setup");

	tcase_add_loop_test(tcase, either_numbering_is_found_or_taken_as_given,
			    0, 4);
#ifdef HAVE_IBVERBS
	tcase_add_test(tcase, a_context_lends_its_fd);
#endif
	tcase_add_loop_test(tcase,
			    a_context_without_dca_is_refused_with_the_reason, 0,
			    COUNT(refusals));
	tcase_add_test(tcase, other_files_and_dead_devices_are_refused);
	tcase_add_test(tcase, bad_attributes_send_nothing);
	tcase_add_test(tcase, a_qp_must_be_one_that_the_kernel_could_have_made);
	tcase_add_loop_test(tcase, layouts_are_rounded_as_the_device_needs, 0,
			    COUNT(layouts));
	tcase_add_loop_test(tcase, rings_are_sized_as_the_kernel_derives_them,
			    0, 2);
	tcase_add_test(tcase, hnsdv_settings_keep_their_meaning);
	tcase_add_test(tcase, the_helpers_refuse_what_they_cannot_express);
	suite_add_tcase(suite, tcase);
	return suite;
}
