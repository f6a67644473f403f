// SPDX-License-Identifier: BSD-2-Clause
/* Raw calls, run on the model and on the real dispatcher: both must agree. */
#include <errno.h>
#include <sys/mman.h>

#include "rig/rig.h"
#include "runner.h"

#define PAGE STANDIN_PAGE_SIZE
#define MEM_SIZE (16 * PAGE)
#define KEY 0x1122334455667788ULL

static struct hns_model_qp qp;
static uint64_t mem_handle;
static void *memory;

static int execute(struct wire_call *call)
{
	return wire_execute(rig.fd, rig_numbering(), call);
}

static int call_on(enum standin_method method, uint64_t handle)
{
	return execute(&(struct wire_call){ method, .handle = handle });
}

static struct wire_call reg_call(void)
{
	return (struct wire_call){ STANDIN_REG,
				   .in = { MEM_SIZE, (uintptr_t)memory, KEY } };
}

static void setup(void)
{
	struct wire_call reg;

	rig_open();
	memory = mmap(NULL, MEM_SIZE, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ck_assert_ptr_ne(memory, MAP_FAILED);
	reg = reg_call();
	ck_assert_int_eq(execute(&reg), 0);
	mem_handle = reg.handle;
	/* A page of WQEs, and a page of extended SGEs. */
	ck_assert_int_eq(rig_create_qp(64, 3, &qp), 0);
}

static void teardown(void)
{
	rig_close();
	munmap(memory, MEM_SIZE);
}

static struct wire_request *attach_request(void)
{
	static struct wire_request request;

	wire_encode(&(struct wire_call){ STANDIN_ATTACH, .handle = qp.handle },
		    rig_numbering(), &request);
	return &request;
}

/* Spoils a good ATTACH with a statement on `request`, and sends it. */
#define assert_spoiled(statement, error)                             \
	do {                                                         \
		struct wire_request *request = attach_request();     \
		statement;                                           \
		ck_assert_int_eq(wire_send(rig.fd, request), error); \
	} while (0)

START_TEST(bad_headers_are_refused)
{
	assert_spoiled(request->header.driver_id++, -EINVAL);
	assert_spoiled(request->header.length--, -EINVAL);
	assert_spoiled(request->header.num_attrs--, -EINVAL);
	assert_spoiled(request->header.reserved1++, -EPROTONOSUPPORT);
	assert_spoiled(request->header.reserved2++, -EPROTONOSUPPORT);
	assert_spoiled(request->header.object_id = 0x1005, -EPROTONOSUPPORT);
	assert_spoiled(request->header.method_id = 0x1006, -EPROTONOSUPPORT);
	ck_assert_int_eq(wire_send(rig.fd, NULL), -EFAULT);
	ck_assert_int_eq(call_on(STANDIN_QUERY, qp.handle), -ENOMEM);
}
END_TEST

START_TEST(bad_attributes_are_refused)
{
	assert_spoiled(wire_add(request, 0x1009, 4, 0), -EPROTONOSUPPORT);
	assert_spoiled(wire_add(request, 0x1001, 4, 0), -EINVAL);
	assert_spoiled(request->attrs[0].len = 8, -EINVAL);
	assert_spoiled(request->attrs[1].len = 8, -EINVAL);
	assert_spoiled(request->attrs[4].len = 2, -EINVAL);
	for (int i = 0; i < 6; i++) {
		assert_spoiled(request->attrs[i].attr_data.reserved++, -EINVAL);
		assert_spoiled(
			request->attrs[i] =
				(struct ib_uverbs_attr){ .attr_id = 0x1009 },
			-EINVAL);
	}
	ck_assert_int_eq(call_on(STANDIN_QUERY, qp.handle), -ENOMEM);
	assert_spoiled(wire_add(request, 0x1009, 4, 0)->flags = 0, 0);
}
END_TEST

START_TEST(a_bad_output_pointer_fails_after_the_effect)
{
	assert_spoiled(request->attrs[5].data = 0, -EFAULT);
	ck_assert_int_eq(call_on(STANDIN_QUERY, qp.handle), 0);
}
END_TEST

START_TEST(outputs_are_marked_valid)
{
	struct wire_request *request = attach_request();

	ck_assert_int_eq(wire_send(rig.fd, request), 0);
	for (int i = 0; i < 6; i++)
		ck_assert_uint_eq(request->attrs[i].flags &
					  UVERBS_ATTR_F_VALID_OUTPUT,
				  i < 4 ? 0 : UVERBS_ATTR_F_VALID_OUTPUT);
}
END_TEST

START_TEST(handles_are_typed_and_reused)
{
	struct wire_call reg = reg_call();

	ck_assert_int_eq(call_on(STANDIN_ATTACH, mem_handle), -EINVAL);
	ck_assert_int_eq(call_on(STANDIN_DEREG, qp.handle), -EINVAL);
	ck_assert_int_eq(call_on(STANDIN_DEREG, UINT32_MAX), -ENOENT);
	ck_assert_int_eq(call_on(STANDIN_DEREG, UINT64_MAX), -EINVAL);
	ck_assert_int_eq(call_on(STANDIN_DEREG, mem_handle), 0);
	ck_assert_int_eq(call_on(STANDIN_SHRINK, mem_handle), -ENOENT);
	ck_assert_int_eq(execute(&reg), 0);
	ck_assert_uint_eq(reg.handle, mem_handle);
}
END_TEST

START_TEST(a_refused_reg_pins_nothing)
{
	const bool early = rig_numbering() == DCA_HNS_NUMBERING_2021;
	struct wire_call reg = reg_call();

	ck_assert_int_eq(wire_execute(rig.fd,
				      early ? DCA_HNS_NUMBERING_LATER :
					      DCA_HNS_NUMBERING_2021,
				      &reg),
			 early ? -EINVAL : -EPROTONOSUPPORT);
	reg.in[1] = 0;
	ck_assert_int_eq(execute(&reg), -ENOMEM);
	reg = reg_call();
	reg.in[0] = 0;
	ck_assert_int_eq(execute(&reg), -EINVAL);
	ck_assert_uint_eq(rig_pinned_bytes(), MEM_SIZE);
}
END_TEST

START_TEST(offsets_are_checked_for_a_new_buffer_only)
{
	struct wire_call attach = { STANDIN_ATTACH, .handle = qp.handle };
	struct wire_call query = { STANDIN_QUERY, .handle = qp.handle,
				   .in = { 1 } };

	attach.in[0] = PAGE;
	ck_assert_int_eq(execute(&attach), -EINVAL);
	attach.in[0] = 0;
	attach.in[1] = 2 * PAGE;
	ck_assert_int_eq(execute(&attach), -EINVAL);
	attach.in[1] = PAGE;
	ck_assert_int_eq(execute(&attach), 0);
	ck_assert_uint_eq(attach.out[0], STANDIN_NEW_BUFFER);
	attach.in[0] = PAGE;
	ck_assert_int_eq(execute(&attach), 0);
	ck_assert_uint_eq(attach.out[0], 0);
	ck_assert_uint_eq(attach.out[1], 2);

	ck_assert_int_eq(execute(&query), 0);
	ck_assert_uint_eq(query.out[0], KEY);
	ck_assert_uint_eq(query.out[1], PAGE);
	ck_assert_uint_eq(query.out[2], 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns dispatch");
	TCase *tcase = tcase_create("dispatch");

	tcase_add_checked_fixture(tcase, setup, teardown);
	tcase_set_timeout(tcase, 60);
	tcase_add_test(tcase, bad_headers_are_refused);
	tcase_add_test(tcase, bad_attributes_are_refused);
	tcase_add_test(tcase, a_bad_output_pointer_fails_after_the_effect);
	tcase_add_test(tcase, outputs_are_marked_valid);
	tcase_add_test(tcase, handles_are_typed_and_reused);
	tcase_add_test(tcase, a_refused_reg_pins_nothing);
	tcase_add_test(tcase, offsets_are_checked_for_a_new_buffer_only);
	suite_add_tcase(suite, tcase);
	return suite;
}
