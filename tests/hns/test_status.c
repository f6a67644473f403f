// SPDX-License-Identifier: BSD-2-Clause
/* The status bits: whose they are, and what they guard against. */
#include "fixture.h"

static struct conn *a, *b;

static void assert_a_is_locked(struct wire_call *call)
{
	(void)call;
	ck_assert(lock_bit(a->dcan));
}

START_TEST(the_lock_is_held_from_before_attach_until_after_detach)
{
	open_pool(NULL, NULL);
	a = new_connected();
	ck_assert(!lock_bit(a->dcan));
	once(HNS_MODEL_BEFORE, STANDIN_ATTACH, assert_a_is_locked);
	send_one(a);
	assert_once_ran();
	once(HNS_MODEL_AFTER, STANDIN_DETACH, assert_a_is_locked);
	pass_until_detached();
	ck_assert(!lock_bit(a->dcan));
}
END_TEST

START_TEST(a_refused_attach_lets_the_old_buffer_age)
{
	open_pool(NULL, NULL);
	a = new_connected();
	send_one(a);
	pass_until_detached();
	hns_model_fail(model, STANDIN_ATTACH, -EINVAL, 1);
	ck_assert_int_lt(claim(a), 0);
	ck_assert(!lock_bit(a->dcan));
	pass(2 * SECOND);
	ck_assert(!has_pages(a));
}
END_TEST

START_TEST(a_qp_with_no_dcan_leaves_dcan_0_alone)
{
	const bool a_is_locked = _i;

	open_pool(NULL, NULL);
	/* B is the first to have dcan 0, and must forget it. */
	b = new_connected();
	send_one(b);
	reset_conn(b);
	a = new_connected();
	ck_assert_uint_eq(a->dcan, 0);
	if (a_is_locked)
		ck_assert_int_eq(claim(a), 0);

	for (int i = 0; i < 2; i++) {
		struct conn *other = i ? new_conn() : b;

		send_one(other);
		ck_assert(lock_bit(0) == a_is_locked);
		pass(5 * SECOND);
		ck_assert(has_pages(other));
		reset_conn(other);
		ck_assert(lock_bit(0) == a_is_locked);
		ck_assert(attached_bit(0) == a_is_locked);
	}
	ck_assert_uint_eq(calls(STANDIN_DETACH), 0);
}
END_TEST

static void use_a_under_the_kernels_lock(struct wire_call *call)
{
	const uint64_t attaches = calls(STANDIN_ATTACH);

	(void)call;
	ck_assert_int_eq(claim(a), -EAGAIN);
	ck_assert_int_eq(dca_qp_attach(a->qp), -EAGAIN);
	ck_assert_int_eq(dca_hns_qp_set_dcan(a->qp, a->dcan), 0);
	ck_assert_int_eq(dca_qp_quiesce(a->qp), 0);
	ck_assert(lock_bit(a->dcan));
	ck_assert_uint_eq(calls(STANDIN_ATTACH), attaches);
}

START_TEST(the_kernels_lock_is_never_cleared)
{
	open_pool(NULL, NULL);
	a = new_connected();
	send_one(a);
	once(HNS_MODEL_AGEING, STANDIN_METHODS, use_a_under_the_kernels_lock);
	pass(5 * SECOND);
	ck_assert(!lock_bit(a->dcan));
}
END_TEST

static void assert_a_must_wait(struct wire_call *call)
{
	(void)call;
	ck_assert_int_eq(claim(a), -EAGAIN);
}

START_TEST(a_claim_between_check_and_free_shares_no_page)
{
	open_pool(NULL, &(struct dca_pool_attr){ .min_size = UNIT });
	a = new_connected();
	b = new_connected();
	send_one(a);
	once(HNS_MODEL_AGEING, STANDIN_METHODS, assert_a_must_wait);
	pass(5 * SECOND);
	ck_assert_int_eq(claim(b), 0);
	ck_assert_int_eq(claim(a), 0);
	ck_assert_ptr_ne(hns_model_page(model, a->handle, 0),
			 hns_model_page(model, b->handle, 0));
}
END_TEST

START_TEST(a_claim_after_detach_cancels_the_ageing)
{
	uint64_t attaches;

	open_pool(NULL, NULL);
	a = new_connected();
	send_one(a);
	pass_until_detached();
	attaches = calls(STANDIN_ATTACH);
	ck_assert(attached_bit(a->dcan));
	ck_assert_int_eq(claim(a), 0);
	ck_assert_uint_eq(calls(STANDIN_ATTACH), attaches + 1);
	pass(5 * SECOND);
	ck_assert_int_eq(claim(a), 0);
}
END_TEST

START_TEST(the_lock_is_retaken_after_rtr)
{
	uint64_t ioctls;

	open_pool(NULL, NULL);
	a = new_conn();
	send_one(a);
	connect_conn(a);
	ck_assert(lock_bit(a->dcan));
	ck_assert(!attached_bit(a->dcan));
	ioctls = kernel().ioctls;
	for (int i = 0; i < 3 * DEPTH; i++)
		send_one(a);
	ck_assert_uint_eq(kernel().ioctls, ioctls);

	/* The kernel keeps the buffer, whose bit is still clear. */
	pass_until_detached();
	send_one(a);
	send_one(a);
	pass(5 * SECOND);
	ck_assert(!has_pages(a));
}
END_TEST

START_TEST(an_err_without_a_quiesce_is_noticed)
{
	open_pool(NULL, NULL);
	a = new_connected();
	ck_assert_int_eq(claim(a), 0);
	if (_i)
		finish(a);
	move_to(a, STANDIN_ERR);
	ck_assert_int_eq(claim(a), -EPIPE);
	finish(a);
	reset_conn(a);
	send_one(connect_conn(a));
}
END_TEST

START_TEST(an_unwatched_dead_qp_shares_no_page)
{
	open_pool(NULL, NULL);
	a = new_conn();
	b = new_connected();
	ck_assert_int_eq(claim(a), 0);
	move_to(connect_conn(a), STANDIN_ERR);
	ck_assert_int_eq(claim(b), -EPROTO);
	ck_assert_int_eq(dca_qp_quiesce(a->qp), 0);
	ck_assert_int_eq(claim(b), 0);
}
END_TEST

START_TEST(a_dead_qp_does_not_take_its_heirs_bits_for_its_own)
{
	open_pool(NULL, NULL);
	a = new_connected();
	send_one(a);
	if (_i)
		pass_until_detached();
	move_to(a, STANDIN_ERR);
	b = new_connected();
	ck_assert_uint_eq(b->dcan, 0);
	ck_assert_int_eq(claim(b), 0);

	ck_assert_int_eq(claim(a), -EPIPE);
	ck_assert_int_eq(dca_hns_qp_set_dcan(a->qp, 0), -EPIPE);
	pass(5 * SECOND);
	destroy_conn(a);
	ck_assert(lock_bit(0));
	ck_assert_int_eq(claim(b), 0);
}
END_TEST

START_TEST(an_heir_takes_over_a_lock_that_the_dead_qp_set)
{
	struct dca_slot slot;

	open_pool(NULL, NULL);
	a = new_connected();
	b = new_conn();
	move_to(a, STANDIN_ERR);
	move_to(b, STANDIN_RTR);
	/* Nothing yet tells A that dcan 0 has gone. */
	ck_assert_int_eq(dca_qp_claim(a->qp, DCA_RING_SEND, 1, &slot), 0);
	ck_assert(lock_bit(0));
	ck_assert_int_eq(dca_hns_qp_set_dcan(b->qp, b->dcan), 0);
	send_one(b);
	pass(5 * SECOND);
	ck_assert(!has_pages(b));
}
END_TEST

static void tell_b_its_dcan(struct wire_call *call)
{
	struct dca_slot slot;

	(void)call;
	ck_assert_int_eq(dca_qp_claim(b->qp, DCA_RING_SEND, 1, &slot), 0);
	ck_assert_int_eq(dca_hns_qp_set_dcan(b->qp, b->dcan), -EAGAIN);
}

static void assert_b_must_wait(struct wire_call *call)
{
	(void)call;
	ck_assert_int_eq(claim(b), -EAGAIN);
}

/* Only an unguarded QP can be ageing as it reaches RTR. */
START_TEST(a_qp_that_ages_through_rtr_respects_the_kernels_lock)
{
	open_pool(NULL, NULL);
	a = new_connected();
	b = new_conn_as(NULL, DCA_HNS_QP_UNGUARDED_DETACH, 0);
	send_one(b);
	pass_until_detached();
	if (_i) {
		/* A dies holding the lock bit that B is about to get. */
		send_one(a);
		move_to(a, STANDIN_ERR);
		connect_conn(b);
	} else {
		move_to(b, STANDIN_RTR);
	}
	once(HNS_MODEL_AGEING, STANDIN_METHODS,
	     _i ? assert_b_must_wait : tell_b_its_dcan);
	hns_model_age(model);
	ck_assert_int_eq(dca_hns_qp_set_dcan(b->qp, b->dcan), 0);
	ck_assert(lock_bit(b->dcan) == !_i);
}
END_TEST

static uint32_t count_lock_bits(void)
{
	const struct dca_hns_attr attr = hns_model_backend_attr(model);
	const uint8_t *bytes = attr.status;
	uint32_t count = 0;

	for (uint64_t i = attr.status_size / 2; i < attr.status_size; i++)
		count += (uint32_t)__builtin_popcount(bytes[i]);
	return count;
}

START_TEST(each_dcan_has_its_own_bits)
{
	static const uint32_t dcans[] = { 0,  31,    32,    63,
					  64, 16383, 16384, MAX_CONNS - 1 };

	open_pool(NULL, NULL);
	do
		a = new_connected();
	while (a->dcan < dcans[_i]);
	send_one(a);
	ck_assert(lock_bit(dcans[_i]));
	ck_assert_uint_eq(count_lock_bits(), 1);
	move_to(a, STANDIN_ERR);
	ck_assert_int_eq(claim(a), -EPIPE);
}
END_TEST

START_TEST(a_dcan_beyond_the_area_has_no_bits)
{
	open_pool(NULL, NULL);
	a = new_conn();
	ck_assert_int_eq(dca_hns_qp_set_dcan(
				 a->qp,
				 _i ? UINT32_MAX :
				      hns_model_backend_attr(model).status_qps),
			 0);
	send_one(a);
	ck_assert_uint_eq(count_lock_bits(), 0);
	pass(5 * SECOND);
	ck_assert_uint_eq(calls(STANDIN_DETACH), 0);
}
END_TEST

START_TEST(a_qp_has_one_dcan_until_it_is_reset)
{
	open_pool(NULL, NULL);
	a = new_connected();
	send_one(a);
	ck_assert_int_eq(dca_hns_qp_set_dcan(a->qp, a->dcan), 0);
	ck_assert_int_eq(dca_hns_qp_set_dcan(a->qp, a->dcan + 1), -EINVAL);
	ck_assert_int_eq(dca_hns_qp_set_dcan(NULL, 0), -EINVAL);
	ck_assert_int_eq(dca_qp_quiesce(a->qp), 0);
	ck_assert_uint_eq(count_lock_bits(), 0);
	ck_assert_int_eq(dca_hns_qp_set_dcan(a->qp, a->dcan), -EPIPE);
	reset_conn(a);
	connect_conn(a);
	ck_assert_uint_eq(count_lock_bits(), 0);
}
END_TEST

START_TEST(the_context_closes_under_live_qps)
{
	struct dca_slot slot;
	uint64_t ioctls;

	open_pool(NULL, NULL);
	a = new_connected();
	b = new_connected();
	send_one(a);
	ck_assert_int_eq(claim(b), 0);
	ioctls = kernel().ioctls;
	ck_assert_int_eq(dca_hns_backend_abandon(backend), 0);
	hns_model_close(model);

	ck_assert_int_eq(claim(a), -ENODEV);
	ck_assert_int_eq(claim(b), -ENODEV);
	dca_qp_find_slot(b->qp, DCA_RING_SEND, 0, &slot, NULL);
	ck_assert_int_eq(dca_qp_complete(b->qp, DCA_RING_SEND, 0), 0);
	ck_assert_int_eq(dca_hns_qp_set_dcan(a->qp, 0), -ENODEV);
	ck_assert_int_eq(dca_pool_maintain(pool, 9 * SECOND, NULL), -ENODEV);
	ck_assert_uint_eq(pool_stats().device_lost, 1);
	ck_assert_int_eq(dca_qp_reset(a->qp), 0);
	ck_assert_int_eq(dca_hns_backend_abandon(backend), 0);
	ck_assert_uint_eq(kernel().ioctls, ioctls);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns status");
	TCase *tcase = pool_case(suite, "status");

	tcase_add_test(tcase,
		       the_lock_is_held_from_before_attach_until_after_detach);
	tcase_add_test(tcase, a_refused_attach_lets_the_old_buffer_age);
	tcase_add_loop_test(tcase, a_qp_with_no_dcan_leaves_dcan_0_alone, 0, 2);
	tcase_add_test(tcase, the_kernels_lock_is_never_cleared);
	tcase_add_test(tcase, a_claim_between_check_and_free_shares_no_page);
	tcase_add_test(tcase, a_claim_after_detach_cancels_the_ageing);
	tcase_add_test(tcase, the_lock_is_retaken_after_rtr);
	tcase_add_loop_test(tcase, an_err_without_a_quiesce_is_noticed, 0, 2);
	tcase_add_loop_test(tcase,
			    a_dead_qp_does_not_take_its_heirs_bits_for_its_own,
			    0, 2);
	tcase_add_test(tcase, an_unwatched_dead_qp_shares_no_page);
	tcase_add_test(tcase, an_heir_takes_over_a_lock_that_the_dead_qp_set);
	tcase_add_loop_test(
		tcase, a_qp_that_ages_through_rtr_respects_the_kernels_lock, 0,
		2);
	tcase_add_loop_test(tcase, each_dcan_has_its_own_bits, 0, 8);
	tcase_add_loop_test(tcase, a_dcan_beyond_the_area_has_no_bits, 0, 2);
	tcase_add_test(tcase, a_qp_has_one_dcan_until_it_is_reset);
	tcase_add_test(tcase, the_context_closes_under_live_qps);
	return suite;
}
