// SPDX-License-Identifier: BSD-2-Clause
/* Private receives: what is refused, failed allocations, closing and fork. */
#include <string.h>

#include "posting.h"

#define RECEIVES 8
#define SIZE 1024

static const struct dca_verbs_qp_attr usual = { .struct_size = sizeof(usual),
						.receive_size = SIZE };

static void open_receiving(uint64_t cap, int cq_size)
{
	open_cq((struct dca_pool_attr){ .max_size = cap }, cq_size, 0);
	link_init.cap.max_recv_wr = RECEIVES;
	link_init.cap.max_recv_sge = 1;
}

static void take_message(uint32_t text)
{
	struct dca_lease lease;
	struct ibv_wc wc;

	require(dca_verbs_poll_cq(cq, 1, &wc) == 1 && !wc.status);
	assert_ok(dca_lease_find(pool, wc.wr_id, &lease));
	assert_ok(memcmp(lease.addr, &text, sizeof(text)));
	assert_ok(dca_lease_put(pool, lease.id));
}

static void assert_receives(struct link link)
{
	for (uint32_t i = 0; i < 2 * RECEIVES; i++) {
		require(nic_receive(link.real, i));
		take_message(i);
	}
}

/* The QP is as it was, and can be wrapped without them. */
static void assert_refused(struct dca_verbs_qp_attr attr, int error)
{
	const uint64_t leases = pool_stats().leases;
	struct link link = { .real = create_stalled_qp(pds[0], link_init) };

	attr.struct_size = sizeof(attr);
	ck_assert_int_eq(dca_verbs_qp_create(cq, link.real, &attr, &link.qp),
			 error);
	ck_assert_uint_eq(pool_stats().leases, leases);
	ck_assert_int_le(dca_nic_posted_receives(link.real), 0);
	assert_ok(dca_verbs_qp_create(cq, link.real, NULL, &link.qp));
	warm_up(link);
	close_link(link);
}

static const struct {
	struct dca_verbs_qp_attr attr;
	int error;
} wrong[] = {
	{ { .min_receives = 1 }, -EINVAL },
	{ { .max_receives = 1 }, -EINVAL },
	{ { .receive_flags = DCA_VERBS_RECEIVE_FIT }, -EINVAL },
	{ { .receive_size = SIZE, .receive_flags = 2 }, -EINVAL },
	{ { .receive_size = SIZE, .min_receives = 3, .max_receives = 2 },
	  -EINVAL },
	{ { .receive_size = SIZE, .min_receives = RECEIVES + 1 }, -E2BIG },
	{ { .receive_size = SIZE, .max_receives = RECEIVES + 1 }, -E2BIG },
	{ { .receive_size = SHORT_CAP / RECEIVES + 1 }, -E2BIG },
	{ { .receive_size = UINT32_MAX }, -E2BIG },
};

START_TEST(wrong_settings_are_refused)
{
	open_receiving(SHORT_CAP, 64);
	assert_refused(wrong[_i].attr, wrong[_i].error);
}
END_TEST

/* Rounding and the ends of mems count, whatever the size. */
START_TEST(receives_that_an_empty_pool_accepts_are_all_posted)
{
	struct dca_verbs_qp_attr attr = usual;

	open_receiving(4 * SHORT_CAP, 1024);
	for (attr.receive_size = 1100; attr.receive_size < 3 * SHORT_CAP;
	     attr.receive_size += attr.receive_size / 7) {
		for (uint32_t eighths = 5; eighths <= 8; eighths++) {
			struct link link;

			link_init.cap.max_recv_wr =
				1 +
				4 * SHORT_CAP / 8 * eighths / attr.receive_size;
			attr.max_receives = link_init.cap.max_recv_wr;
			link.real = create_stalled_qp(pds[0], link_init);
			if (dca_verbs_qp_create(cq, link.real, &attr,
						&link.qp) == -E2BIG) {
				require(eighths > 5 ||
					attr.receive_size > 8 * KIB);
				destroy_stalled_qp(link.real);
				continue;
			}
			ck_assert_int_eq(dca_nic_posted_receives(link.real),
					 attr.max_receives);
			close_link(link);
			while (dca_pool_shrink(pool, 0, NULL) > 0)
				;
		}
	}
}
END_TEST

START_TEST(a_qp_can_be_connected_after_its_wrap)
{
	struct link link;

	open_receiving(0, 64);
	link.real = ibv_create_qp(pds[0], &link_init);
	assert_ok(dca_verbs_qp_create(cq, link.real, &usual, &link.qp));
	assert_ok(dca_nic_connect(link.real, link.real));
	ck_assert_int_eq(dca_nic_posted_receives(link.real), RECEIVES);
	assert_ok(dca_verbs_qp_destroy(link.qp));
	assert_ok(ibv_destroy_qp(link.real));
}
END_TEST

START_TEST(they_need_a_queue_of_their_own_and_a_wrapped_cq)
{
	struct dca_verbs_srq *srq;

	open_receiving(0, 512);
	link_init.recv_cq = ibv_create_cq(device, 64, NULL, NULL, 0);
	assert_refused(usual, -EINVAL);
	assert_ok(ibv_destroy_cq(link_init.recv_cq));
	link_init.recv_cq = real_cq;
	link_init.cap.max_recv_wr = 0;
	assert_refused(usual, -EINVAL);
	assert_ok(dca_verbs_srq_create(pool, NULL, &srq));
	link_init.srq = dca_verbs_srq_handle(srq);
	assert_refused(usual, -EINVAL);
	assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(a_cq_that_is_too_small_grows_or_is_named)
{
	struct link link;

	set_nic_flag(DCA_NIC_NO_RESIZE_CQ, _i);
	open_receiving(0, RECEIVES);
	if (_i) {
		assert_refused(usual, -E2BIG);
		ck_assert_ptr_nonnull(strstr(warnings, "needs 9 entries"));
		return;
	}
	link = open_link(usual);
	ck_assert_int_gt(real_cq->cqe, RECEIVES);
	assert_receives(link);
	close_link(link);
}
END_TEST

START_TEST(a_pool_that_others_fill_has_room_once_they_go)
{
	const struct dca_verbs_qp_attr large = { .receive_size =
							 SHORT_CAP / RECEIVES };
	struct link link;

	open_receiving(SHORT_CAP, 64);
	for (int i = 0; i < 2; i++) {
		link = open_link(large);
		ck_assert_uint_eq(qp_stats(link).receives_posted, RECEIVES);
		ck_assert_int_eq(post_bytes(link, 0, 8, 0), -E2BIG);
		link_init.cap.max_inline_data = 8;
		assert_refused(usual, -ENOMEM);
		link_init.cap.max_inline_data = 0;
		close_link(link);
	}
}
END_TEST

START_TEST(a_provider_that_refuses_the_first_receive_refuses_the_wrap)
{
	open_receiving(0, 64);
	assert_ok(dca_nic_fail(DCA_NIC_POST_RECV, 1, 1, -EPERM));
	assert_refused(usual, -EPERM);
}
END_TEST

START_TEST(a_refill_that_is_refused_is_made_later)
{
	struct link link;

	open_receiving(0, 64);
	link = open_link(usual);
	refuse(DCA_NIC_POST_RECV, EPERM);
	ck_assert(nic_receive(link.real, 1));
	take_message(1);
	ck_assert_uint_eq(pool_stats().leases, RECEIVES - 1);
	refuse(DCA_NIC_POST_RECV, 0);
	while (dca_nic_posted_receives(link.real) < RECEIVES)
		await_and_dispatch();
	assert_receives(link);
	close_link(link);
}
END_TEST

/* The second time short messages are moved. */
START_TEST(any_allocation_may_fail)
{
	struct dca_verbs_qp_attr attr = usual;
	bool failed = true;

	attr.receive_flags = _i ? DCA_VERBS_RECEIVE_FIT : 0;
	open_receiving(0, 64);
	for (unsigned int nth = 1; failed; nth++) {
		struct link link = { .real = create_stalled_qp(pds[0],
							       link_init) };
		int ret;

		shrink_fully(pool);
		failing_allocation = nth;
		ret = dca_verbs_qp_create(cq, link.real, &attr, &link.qp);
		require(!ret || (ret == -ENOMEM && !pool_stats().leases));
		if (ret)
			assert_ok(dca_verbs_qp_create(cq, link.real, &attr,
						      &link.qp));
		while (dca_nic_posted_receives(link.real) < RECEIVES)
			await_and_dispatch();
		assert_receives(link);
		close_link(link);
		failed = !failing_allocation;
		failing_allocation = 0;
		ck_assert_uint_eq(pool_stats().leases, 0);
	}
}
END_TEST

/* One message is unpolled, and one is arriving. The second device flushes none. */
START_TEST(a_close_puts_all_that_the_caller_has_not_seen)
{
	struct dca_verbs_cq *receives;
	struct link link;
	struct ibv_wc wc;

	open_receiving(0, 64);
	set_nic_flag(DCA_NIC_DROPS_FLUSHES, _i);
	link_init.recv_cq = ibv_create_cq(device, 64, NULL, NULL, 0);
	assert_ok(
		dca_verbs_cq_create(pool, link_init.recv_cq, NULL, &receives));
	link = open_link(usual);
	ck_assert_int_eq(dca_verbs_cq_destroy(receives), -EBUSY);
	for (uint32_t i = 0; i < 2; i++)
		ck_assert(nic_receive(link.real, i));
	ck_assert(nic_begin_receive(link.real, 2));
	ck_assert_int_eq(dca_verbs_poll_cq(receives, 1, &wc), 1);

	assert_ok(dca_verbs_qp_destroy(link.qp));
	ck_assert_int_eq(dca_nic_posted_receives(link.real), 0);
	ck_assert_uint_eq(pool_stats().leases, 1);
	assert_ok(dca_lease_put(pool, wc.wr_id));
	assert_ok(dca_verbs_poll_cq(receives, 1, &wc));
	destroy_stalled_qp(link.real);
	assert_ok(dca_verbs_cq_destroy(receives));
	assert_ok(ibv_destroy_cq(link_init.recv_cq));
}
END_TEST

START_TEST(each_is_flushed_once_and_a_reset_qp_gets_new_ones)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct ibv_wc wcs[2 * RECEIVES];
	struct link link;

	open_receiving(0, 64);
	link = open_link(usual);
	break_link(link);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, 2 * RECEIVES, wcs), RECEIVES);
	expect_none();
	ck_assert_uint_eq(qp_stats(link).receives_posted + pool_stats().leases,
			  0);

	assert_ok(dca_verbs_qp_destroy(link.qp));
	assert_ok(ibv_modify_qp(link.real, &reset, IBV_QP_STATE));
	assert_ok(dca_verbs_qp_create(cq, link.real, &usual, &link.qp));
	ck_assert_int_eq(link.real->state, IBV_QPS_INIT);
	ck_assert_int_eq(dca_nic_posted_receives(link.real), RECEIVES);
	close_link(link);
}
END_TEST

static struct dca_verbs_srq *inherited_srq;
static struct link inherited[2];

static int tear_down_in_child(void)
{
	for (int i = 0; i < 2; i++) {
		if (dca_verbs_qp_destroy(inherited[i].qp) ||
		    inherited[i].real->state != IBV_QPS_RTS)
			return 1;
	}
	return dca_verbs_srq_destroy(inherited_srq) ||
	       dca_verbs_cq_destroy(cq) || dca_pool_destroy(pool) ||
	       dca_backend_destroy(backend);
}

/* Each has a message that the CQ keeps. */
START_TEST(a_child_destroys_its_receives_and_the_parents_go_on)
{
	open_receiving(0, 512);
	inherited[0] = open_link(usual);
	assert_ok(dca_verbs_srq_create(pool, NULL, &inherited_srq));
	link_init.srq = dca_verbs_srq_handle(inherited_srq);
	inherited[1] = open_deep(0);
	for (uint32_t i = 0; i < 2; i++)
		ck_assert(nic_receive(inherited[i].real, i));
	assert_ok(post_own(inherited[0], 0, IBV_WR_SEND));
	ck_assert_int_eq(dca_verbs_qp_drain(inherited[0].qp, 0), -ETIMEDOUT);
	ck_assert_uint_eq(cq_stats().kept, 2);
	assert_child_succeeds(tear_down_in_child);

	for (uint32_t i = 0; i < 2; i++)
		take_message(i);
	for (int i = 0; i < 2; i++) {
		assert_receives(inherited[i]);
		abandon_link(inherited[i]);
	}
	assert_ok(dca_verbs_srq_destroy(inherited_srq));
}
END_TEST

/* A poll takes the lease before upkeep has seen its event. A sanitizer judges. */
START_TEST(a_lease_that_was_awaited_outlives_its_queue)
{
	struct dca_lease_attr attr = { .struct_size = sizeof(attr),
				       .length = SIZE,
				       .flags = DCA_LEASE_CONTROL };
	uint64_t held[SHORT_CAP / SIZE + RECEIVES];
	struct dca_lease lease;
	uint32_t count = 0;
	struct link link;
	struct ibv_wc wc;

	open_receiving(SHORT_CAP, 64);
	link = open_link(usual);
	while (!dca_lease_get(pool, SIZE, &lease) ||
	       !dca_lease_request(pool, &attr, &lease))
		held[count++] = lease.id;
	for (int i = 0; i < 2000; i++)
		require(!dca_verbs_poll_cq(cq, 1, &wc));
	for (int i = 0; i < RECEIVES + 2; i++) {
		require(nic_receive(link.real, 0));
		while (i == 1 && count > 1)
			assert_ok(dca_lease_put(pool, held[--count]));
		require(dca_verbs_poll_cq(cq, 1, &wc) == 1);
		held[count++] = wc.wr_id;
	}
	close_link(link);
	dispatch();
	while (count)
		assert_ok(dca_lease_put(pool, held[--count]));
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("private receives", &tests);

	tcase_add_loop_test(tests, wrong_settings_are_refused, 0,
			    sizeof(wrong) / sizeof(*wrong));
	tcase_add_test(tests, they_need_a_queue_of_their_own_and_a_wrapped_cq);
	tcase_add_loop_test(tests, a_cq_that_is_too_small_grows_or_is_named, 0,
			    2);
	tcase_add_test(tests, a_pool_that_others_fill_has_room_once_they_go);
	tcase_add_test(
		tests,
		a_provider_that_refuses_the_first_receive_refuses_the_wrap);
	tcase_add_test(tests, a_refill_that_is_refused_is_made_later);
	tcase_add_loop_test(tests, any_allocation_may_fail, 0, 2);
	tcase_add_loop_test(
		tests, a_close_puts_all_that_the_caller_has_not_seen, 0, 2);
	tcase_add_test(tests,
		       each_is_flushed_once_and_a_reset_qp_gets_new_ones);
	tcase_add_test(tests,
		       a_child_destroys_its_receives_and_the_parents_go_on);
	tcase_add_test(tests, a_lease_that_was_awaited_outlives_its_queue);
	tcase_add_test(tests,
		       receives_that_an_empty_pool_accepts_are_all_posted);
	tcase_add_test(tests, a_qp_can_be_connected_after_its_wrap);
	return suite;
}
