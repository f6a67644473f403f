// SPDX-License-Identifier: BSD-2-Clause
/* The pages that the kernel loses when it moves a QP to ERR by itself. */
#include <string.h>

#include "fixture.h"
#include "last_log.h"

enum moment {
	WHILE_SENDING,
	WHILE_DRAINED,
	WHILE_AGEING,
	WITHOUT_A_BIT,
	MOMENTS,
};

static struct conn *conn_at(enum moment moment)
{
	struct conn *conn = new_conn();

	/* A buffer that is attached before RTR never gets its bit. */
	if (moment == WITHOUT_A_BIT)
		ck_assert_int_eq(claim(conn), 0);
	ck_assert_int_eq(claim(connect_conn(conn)), 0);
	if (moment == WHILE_DRAINED || moment == WHILE_AGEING)
		finish(conn);
	if (moment == WHILE_AGEING)
		pass_until_detached();
	return conn;
}

static struct conn *fail_conn(struct conn *conn)
{
	ck_assert_int_eq(hns_model_fail_qp(model, conn->handle), 0);
	return conn;
}

static void assert_stranded(uint64_t qps)
{
	ck_assert_uint_eq(pool_stats().stranded_qps, qps);
	ck_assert_uint_eq(pool_stats().stranded_bytes, qps * UNIT);
}

START_TEST(stranded_pages_are_counted_and_logged_once)
{
	struct conn *conn;

	open_pool(NULL, &(struct dca_pool_attr){ .log = keep_log });
	conn = fail_conn(conn_at((enum moment)(_i / 2)));
	if (_i % 2)
		pass(10 * SECOND);
	ck_assert(attached_bit(0) == (_i / 2 != WITHOUT_A_BIT));
	ck_assert_int_eq(dca_qp_quiesce(conn->qp), 0);
	assert_stranded(1);
	ck_assert_ptr_nonnull(strstr(last_log, "lost the 65536 bytes"));

	reset_conn(conn);
	send_one(connect_conn(conn));
	ck_assert_uint_eq(conn->dcan, 1);
	destroy_conn(conn);
	pass(10 * SECOND);
	assert_stranded(1);
	ck_assert_uint_eq(kernel().pinned_bytes, UNIT);
	ck_assert_uint_eq(kernel().free_bytes, 0);
}
END_TEST

START_TEST(an_ordinary_end_strands_nothing)
{
	open_pool(NULL, NULL);
	destroy_conn(conn_at((enum moment)_i));
	assert_stranded(0);
}
END_TEST

static void age(struct wire_call *call)
{
	(void)call;
	hns_model_age(model);
}

START_TEST(ageing_during_the_check_strands_nothing)
{
	struct conn *conn;

	open_pool(NULL, NULL);
	conn = conn_at(WHILE_AGEING);
	once(HNS_MODEL_BEFORE, STANDIN_QUERY, age);
	ck_assert_int_eq(dca_qp_quiesce(conn->qp), 0);
	ck_assert(!has_pages(conn));
	assert_stranded(0);
}
END_TEST

START_TEST(a_qp_that_failed_with_no_pages_strands_nothing)
{
	struct conn *conn;

	open_pool(NULL, NULL);
	conn = conn_at(WHILE_AGEING);
	pass(5 * SECOND);
	destroy_conn(fail_conn(conn));
	assert_stranded(0);
}
END_TEST

START_TEST(a_claim_finds_that_a_detached_qp_has_failed)
{
	struct conn *conn;

	/* The ATTACH gives it other pages, or finds none. */
	open_pool(NULL,
		  &(struct dca_pool_attr){ .min_size = _i ? 2 * UNIT : 0 });
	conn = fail_conn(conn_at(WHILE_AGEING));
	ck_assert_int_eq(claim(conn), -EPIPE);
	ck_assert_int_eq(claim(conn), -EPIPE);
	destroy_conn(conn);
	assert_stranded(1);
	ck_assert_uint_eq(kernel().free_bytes, _i ? UNIT : 0);
}
END_TEST

START_TEST(a_cap_that_is_stranded_refuses_for_good)
{
	struct conn *holder, *waiter;
	struct dca_qp *ready;

	open_pool(NULL, &(struct dca_pool_attr){ .max_size = 2 * UNIT });
	destroy_conn(fail_conn(conn_at(WHILE_SENDING)));
	holder = conn_at(WHILE_SENDING);
	waiter = new_connected();
	ck_assert_int_eq(claim(waiter), -EAGAIN);
	ck_assert_int_eq(dca_qp_wait(waiter->qp), 0);
	destroy_conn(fail_conn(holder));
	assert_stranded(2);
	pass(50 * MS);
	ck_assert_int_eq(dca_pool_next_ready(pool, &ready), 0);
	ck_assert_ptr_eq(ready, waiter->qp);
	ck_assert_int_eq(claim(waiter), -E2BIG);
	ck_assert_uint_eq(pool_stats().waiting_qps, 0);
	ck_assert_int_eq(claim(new_connected()), -E2BIG);
	ck_assert_uint_eq(kernel().pinned_bytes, 2 * UNIT);
}
END_TEST

START_TEST(a_stranded_mem_is_seldom_asked_for)
{
	uint64_t shrinks;

	open_pool(NULL, &(struct dca_pool_attr){ .idle_ns = 100 * MS });
	destroy_conn(fail_conn(conn_at(WHILE_SENDING)));
	pass(80 * SECOND);
	shrinks = calls(STANDIN_SHRINK);
	ck_assert_uint_le(shrinks, 8);
	pass(800 * SECOND);
	ck_assert_uint_le(calls(STANDIN_SHRINK) - shrinks, 11);

	/* Other mems still go as soon as ever. */
	send_one(new_connected());
	ck_assert_uint_eq(kernel().mems, 2);
	pass(3 * SECOND);
	ck_assert_uint_eq(kernel().mems, 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns stranded");
	TCase *tcase = pool_case(suite, "stranded");

	tcase_add_loop_test(tcase, stranded_pages_are_counted_and_logged_once,
			    0, 2 * MOMENTS);
	tcase_add_loop_test(tcase, an_ordinary_end_strands_nothing, 0, MOMENTS);
	tcase_add_test(tcase, ageing_during_the_check_strands_nothing);
	tcase_add_test(tcase, a_qp_that_failed_with_no_pages_strands_nothing);
	tcase_add_loop_test(tcase, a_claim_finds_that_a_detached_qp_has_failed,
			    0, 2);
	tcase_add_test(tcase, a_cap_that_is_stranded_refuses_for_good);
	tcase_add_test(tcase, a_stranded_mem_is_seldom_asked_for);
	return suite;
}
