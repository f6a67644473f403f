// SPDX-License-Identifier: BSD-2-Clause
/* A kernel that refuses, fails, lies, or answers just as another thread acts. */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"

#define ALWAYS UINT32_MAX

static struct conn *a, *b;
static uint64_t mems_tried;

static void deny_pages(void *context, enum hns_model_point point,
		       struct wire_call *call)
{
	(void)context;
	if (point != HNS_MODEL_AFTER || call->method != STANDIN_ATTACH)
		return;
	hns_model_drop_buffer(model, a->handle);
	call->out[0] = call->out[1] = 0;
	mems_tried = kernel().mems;
}

START_TEST(attach_that_never_finds_pages_grows_within_bounds)
{
	open_pool(NULL, NULL);
	a = new_conn();
	hns_model_set_hook(model, deny_pages, NULL);
	ck_assert_int_eq(claim(a), -ENOMEM);
	ck_assert_uint_ge(kernel().mems, 1);
	ck_assert_uint_le(kernel().mems, 4);
	ck_assert_uint_eq(mems_tried, kernel().mems);
	pass(10 * SECOND);
	ck_assert_uint_eq(kernel().mems, 0);
}
END_TEST

static pthread_t rival;
static int rival_result;

static void *claim_b(void *unused)
{
	rival_result = claim(b);
	return unused;
}

static void *shrink(void *unused)
{
	rival_result = dca_pool_shrink(pool, 0, NULL);
	return unused;
}

/* The rival may have to wait for this very call, so give up after a while. */
static void start_rival(void *(*run)(void *), enum standin_method until)
{
	const uint64_t before = calls(until);

	ck_assert_int_eq(pthread_create(&rival, NULL, run, NULL), 0);
	for (int i = 0; i < 100 && calls(until) == before; i++)
		usleep(1000);
}

static void let_b_attach(struct wire_call *call)
{
	(void)call;
	start_rival(claim_b, STANDIN_QUERY);
}

static void let_another_shrink(struct wire_call *call)
{
	(void)call;
	start_rival(shrink, STANDIN_SHRINK);
}

static void assert_books_agree(void)
{
	ck_assert_uint_eq(pool_stats().registered_bytes, kernel().pinned_bytes);
	ck_assert_uint_eq(pool_stats().stale_mems, 0);
}

START_TEST(an_attach_just_after_reg_finds_the_key_known)
{
	struct dca_qp_attr small = { sizeof(small), .send = { 64, 64 } };

	open_pool(NULL, NULL);
	/* The pool has room for B, so B does not wait for the growth. */
	ck_assert_int_eq(dca_pool_grow(pool, UNIT), 0);
	b = new_conn_as(&small, 0, 0);
	once(HNS_MODEL_AFTER, STANDIN_REG, let_b_attach);
	ck_assert_int_eq(dca_pool_grow(pool, UNIT), 0);
	ck_assert_int_eq(pthread_join(rival, NULL), 0);
	ck_assert_int_eq(rival_result, 0);
	assert_books_agree();
	destroy_conn(b);
	pass(10 * SECOND);
	ck_assert_uint_eq(kernel().mems, 0);
}
END_TEST

START_TEST(a_shrink_just_after_reg_strands_no_mem)
{
	open_pool(NULL, NULL);
	send_one(new_connected());
	a = new_connected();
	once(HNS_MODEL_AFTER, STANDIN_REG, let_another_shrink);
	send_one(a);
	ck_assert_int_eq(pthread_join(rival, NULL), 0);
	ck_assert_int_ge(rival_result, 0);
	assert_books_agree();
	pass(10 * SECOND);
	ck_assert_uint_eq(kernel().mems, 0);
}
END_TEST

static void let_others_take_each_mem(void *context, enum hns_model_point point,
				     struct wire_call *call)
{
	(void)context;
	if (point != HNS_MODEL_BEFORE || call->method != STANDIN_ATTACH ||
	    call->handle != a->handle || !kernel().free_bytes)
		return;
	b = new_connected();
	ck_assert_int_eq(pthread_create(&rival, NULL, claim_b, NULL), 0);
	ck_assert_int_eq(pthread_join(rival, NULL), 0);
	ck_assert_int_eq(rival_result, 0);
}

START_TEST(a_claim_whose_growths_go_to_others_may_retry)
{
	open_pool(NULL, NULL);
	a = new_connected();
	hns_model_set_hook(model, let_others_take_each_mem, NULL);
	ck_assert_int_eq(claim(a), -EAGAIN);
	ck_assert_uint_eq(kernel().mems, 4);
	hns_model_set_hook(model, NULL, NULL);
	send_one(a);
}
END_TEST

START_TEST(two_shrinks_never_share_a_handle)
{
	const enum standin_method during = _i ? STANDIN_DEREG : STANDIN_SHRINK;
	uint64_t deregs;

	open_pool(NULL, NULL);
	ck_assert_int_eq(dca_pool_grow(pool, UNIT), 0);
	ck_assert_int_eq(dca_pool_grow(pool, UNIT), 0);
	deregs = calls(STANDIN_DEREG);
	once(HNS_MODEL_BEFORE, during, let_another_shrink);
	ck_assert_int_eq(dca_pool_shrink(pool, 0, NULL), 2);
	ck_assert_int_eq(pthread_join(rival, NULL), 0);
	ck_assert_int_eq(rival_result, 1);
	/* A busy or dead handle would have cost a further call. */
	ck_assert_uint_eq(calls(STANDIN_SHRINK), 2);
	ck_assert_uint_eq(calls(STANDIN_DEREG), deregs + 2);
	ck_assert_uint_eq(kernel().mems, 0);
}
END_TEST

START_TEST(a_failed_query_leaves_no_page_table)
{
	open_pool(NULL, &(struct dca_pool_attr){ .min_size = UNIT });
	a = new_connected();
	if (_i) {
		/* A's old table now points at B's pages. */
		send_one(a);
		pass(5 * SECOND);
		ck_assert_int_eq(claim(new_connected()), 0);
	}
	hns_model_fail(model, STANDIN_QUERY, -ENOMEM, 2);
	ck_assert_int_lt(claim(a), 0);
	ck_assert_int_lt(claim(a), 0);
	send_one(a);
}
END_TEST

START_TEST(pages_whose_query_failed_come_back)
{
	open_pool(NULL, NULL);
	a = new_connected();
	hns_model_fail(model, STANDIN_QUERY, -ENOMEM, 1);
	ck_assert_int_lt(claim(a), 0);
	pass(10 * SECOND);
	ck_assert_uint_eq(kernel().mems, 0);
}
END_TEST

static const struct {
	enum standin_method method;
	int output;
	uint64_t value;
} lies[] = {
	{ STANDIN_QUERY, 0, 0 },
	{ STANDIN_QUERY, 0, 12345678 },
	{ STANDIN_QUERY, 1, UNIT },
	{ STANDIN_QUERY, 1, PAGE },
	{ STANDIN_QUERY, 1, 64 },
	{ STANDIN_QUERY, 1, UINT32_MAX - PAGE + 1 },
	{ STANDIN_QUERY, 2, 0 },
	{ STANDIN_QUERY, 2, UNIT / PAGE + 1 },
	{ STANDIN_QUERY, 2, UINT32_MAX },
	{ STANDIN_ATTACH, 1, UNIT / PAGE - 1 },
	{ STANDIN_ATTACH, 1, UINT32_MAX },
};
static int lie;

static void tell_lie(struct wire_call *call)
{
	call->out[lies[lie].output] = lies[lie].value;
}

START_TEST(an_impossible_answer_gives_no_slot)
{
	struct dca_slot slot = { 0 };

	open_pool(NULL, &(struct dca_pool_attr){ .min_size = UNIT });
	a = new_connected();
	lie = _i;
	once(HNS_MODEL_AFTER, lies[lie].method, tell_lie);
	ck_assert_int_eq(dca_qp_claim(a->qp, DCA_RING_SEND, 1, &slot), -EPROTO);
	ck_assert_ptr_null(slot.addr);
	send_one(a);
}
END_TEST

START_TEST(a_mem_that_will_not_deregister_stays_mapped)
{
	unsigned char resident;
	void *page;

	open_pool(NULL, NULL);
	a = new_connected();
	send_one(a);
	page = (void *)hns_model_page(model, a->handle, 0);
	destroy_conn(a);
	hns_model_fail(model, STANDIN_DEREG, -EINVAL, ALWAYS);
	ck_assert_int_eq(dca_pool_shrink(pool, 0, NULL), -EINVAL);
	pass(5 * SECOND);
	ck_assert_int_eq(dca_pool_destroy(pool), -EINVAL);
	ck_assert_uint_eq(pool_stats().stale_mems, 1);
	ck_assert_int_eq(mincore(page, 1, &resident), 0);

	/* The kernel has withdrawn it, so a claim needs another. */
	send_one(new_connected());
	hns_model_fail(model, STANDIN_DEREG, 0, 0);
	pass(60 * SECOND);
	ck_assert_uint_eq(kernel().mems, 0);
	assert_books_agree();
}
END_TEST

/* Leads the pool to send the method, and gives the error that its user sees. */
static int provoke(enum standin_method method, int error, uint32_t times)
{
	const uint64_t before = calls(method);
	int ret = 0;

	if (method == STANDIN_DETACH)
		send_one(a);
	hns_model_fail(model, method, error, times);
	switch (method) {
	case STANDIN_REG:
		return dca_pool_grow(pool, UNIT);
	case STANDIN_DEREG:
	case STANDIN_SHRINK:
		ret = dca_pool_shrink(pool, 0, NULL);
		return ret < 0 ? ret : 0;
	case STANDIN_DETACH:
		while (!ret && calls(method) == before && now_ns < 10 * SECOND)
			ret = dca_pool_maintain(pool, now_ns += 50 * MS, NULL);
		return ret;
	default:
		return claim(a);
	}
}

static void open_with_a_mem(void)
{
	open_pool(NULL, NULL);
	ck_assert_int_eq(dca_pool_grow(pool, UNIT), 0);
	a = new_connected();
}

START_TEST(a_passing_error_is_retried_at_once)
{
	const enum standin_method method = (enum standin_method)(_i / 2);
	uint64_t before;

	open_with_a_mem();
	before = calls(method);
	ck_assert_int_eq(provoke(method, _i % 2 ? -EINTR : -EBUSY, 3), 0);
	ck_assert_uint_eq(calls(method), before + 4);
	ck_assert_int_eq(pool_stats().backend_error, 0);
}
END_TEST

START_TEST(a_lasting_error_is_told_and_outlived)
{
	static const int errors[] = { -EBUSY, -EINTR, -EINVAL, -EIO };
	const enum standin_method method = (enum standin_method)(_i / 4);
	const int error = errors[_i % 4];
	const bool passing = error == -EBUSY || error == -EINTR;
	/* A DETACH asks whether EIO means that the device has gone. */
	const bool asks = error == -EIO && method == STANDIN_DETACH;
	uint64_t before;
	int ret;

	open_with_a_mem();
	before = calls(method);
	ret = provoke(method, error, ALWAYS);
	ck_assert_uint_eq(calls(method), before + (passing ? 4 : 1) + asks);
	ck_assert_int_eq(pool_stats().backend_error, error);
	if (method == STANDIN_REG)
		ck_assert_int_eq(ret, -ENOMEM);
	else if (method == STANDIN_DETACH)
		ck_assert(!ret && lock_bit(a->dcan));
	else if (method >= STANDIN_ATTACH && passing)
		ck_assert_int_eq(ret, -EAGAIN);
	else
		ck_assert_int_eq(ret, error);

	hns_model_fail(model, method, 0, 0);
	pass(20 * SECOND);
	ck_assert_uint_eq(kernel().mems, 0);
	send_one(a);
}
END_TEST

static void remove_device(struct wire_call *call)
{
	call->result = -EIO;
	hns_model_remove_device(model);
}

START_TEST(eio_from_a_device_that_is_gone_ends_the_pool)
{
	open_with_a_mem();
	once(HNS_MODEL_BEFORE, (enum standin_method)_i, remove_device);
	provoke((enum standin_method)_i, 0, 0);
	ck_assert_uint_eq(pool_stats().device_lost, 1);
	ck_assert_int_eq(claim(a), -ENODEV);
}
END_TEST

static void query_a_too(struct wire_call *call)
{
	struct wire_call query = { STANDIN_QUERY, .handle = a->handle };

	ck_assert_int_eq(wire_execute(hns_model_fd(model),
				      DCA_HNS_NUMBERING_LATER, &query),
			 call->method == STANDIN_QUERY ? 0 : -EBUSY);
}

START_TEST(the_model_lets_only_readers_share_a_handle)
{
	open_with_a_mem();
	once(HNS_MODEL_AFTER, _i ? STANDIN_QUERY : STANDIN_ATTACH, query_a_too);
	send_one(a);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns answers");
	TCase *tcase = pool_case(suite, "answers");

	tcase_add_test(tcase,
		       attach_that_never_finds_pages_grows_within_bounds);
	tcase_add_test(tcase, an_attach_just_after_reg_finds_the_key_known);
	tcase_add_test(tcase, a_shrink_just_after_reg_strands_no_mem);
	tcase_add_test(tcase, a_claim_whose_growths_go_to_others_may_retry);
	tcase_add_loop_test(tcase, two_shrinks_never_share_a_handle, 0, 2);
	tcase_add_loop_test(tcase, a_failed_query_leaves_no_page_table, 0, 2);
	tcase_add_test(tcase, pages_whose_query_failed_come_back);
	tcase_add_loop_test(tcase, an_impossible_answer_gives_no_slot, 0,
			    COUNT(lies));
	tcase_add_test(tcase, a_mem_that_will_not_deregister_stays_mapped);
	tcase_add_loop_test(tcase, a_passing_error_is_retried_at_once, 0,
			    2 * STANDIN_METHODS);
	tcase_add_loop_test(tcase, a_lasting_error_is_told_and_outlived, 0,
			    4 * STANDIN_METHODS);
	tcase_add_loop_test(tcase, eio_from_a_device_that_is_gone_ends_the_pool,
			    0, STANDIN_METHODS);
	tcase_add_loop_test(tcase, the_model_lets_only_readers_share_a_handle,
			    0, 2);
	return suite;
}
