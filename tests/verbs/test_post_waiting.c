// SPDX-License-Identifier: BSD-2-Clause
/* What follows a refusal: turns, and polls in the caller's stead. */
#include "../../src/verbs/post/post.h"
#include "posting.h"

START_TEST(a_large_copy_needs_no_more_of_the_pool_for_being_held)
{
	struct dca_lease half;
	struct link link;

	open_short();
	link = open_deep(16);
	half = get_lease(SHORT_CAP / 2);
	fill_real_queue(link);
	assert_ok(post_bytes(link, 0, SHORT_CAP / 2, 0));
	drain(link);
	assert_ok(dca_lease_put(pool, half.id));
	close_link(link);
}
END_TEST

START_TEST(a_full_queue_gives_one_turn)
{
	struct link link;

	open_plain();
	link = open_deep(10);
	for (int i = 0; i < 10; i++)
		assert_ok(post_own(link, 0, IBV_WR_SEND));
	assert_nothing_attached();
	ck_assert_uint_eq(cq_stats().held, 10 - REAL_DEPTH);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(post_bytes(link, 0, 8, 0), -ENOSPC);
	dispatch();
	ck_assert_uint_eq(turns[0], 0);

	/* Nobody polls. */
	while (nic_run_all(link.real) || cq_stats().in_flight)
		await_and_dispatch();
	ck_assert_uint_eq(turns[0], 1);
	ck_assert_uint_eq(cq_stats().kept, 10);
	assert_nothing_attached();
	close_link(link);
	expect_none();
}
END_TEST

enum meanwhile {
	DOES_NOTHING,
	IS_REFUSED_AGAIN,
	POSTS_ITS_OWN_MEMORY,
	POSTS_NONSENSE,
	RETRIES_BEFORE_THE_EVENT,
	MEANWHILES
};

static int ask_for_half(struct link link, bool reserves)
{
	struct ibv_sge entry;
	int ret;

	if (!reserves)
		return post_bytes(link, 0, SHORT_CAP / 2, 0);
	ret = dca_verbs_reserve(link.qp, SHORT_CAP / 2, &entry);
	return ret ? ret : post_entry(link, 0, IBV_WR_SEND, entry);
}

START_TEST(a_short_pool_gives_one_turn_and_not_early)
{
	enum meanwhile meanwhile = (enum meanwhile)(_i / 2);
	struct ibv_send_wr nonsense = { .num_sge = -1 };
	struct dca_lease all;
	struct link link;

	open_short();
	link = open_deep(0);
	all = get_lease(SHORT_CAP);
	ck_assert_int_eq(ask_for_half(link, _i % 2), -EAGAIN);
	ck_assert_uint_eq(cq_stats().refused_short, 1);
	if (meanwhile == IS_REFUSED_AGAIN)
		ck_assert_int_eq(ask_for_half(link, _i % 2), -EAGAIN);
	if (meanwhile == POSTS_ITS_OWN_MEMORY)
		assert_ok(post_own(link, 0, IBV_WR_SEND));
	if (meanwhile == POSTS_NONSENSE)
		ck_assert_int_eq(dca_verbs_post_send(link.qp, &nonsense, NULL),
				 -EINVAL);
	drain(link);
	dispatch();
	ck_assert_uint_eq(turns[0], 0);

	assert_ok(dca_lease_put(pool, all.id));
	while (meanwhile != RETRIES_BEFORE_THE_EVENT && !turns[0])
		await_and_dispatch();
	assert_ok(ask_for_half(link, _i % 2));
	drain(link);
	dispatch_until_shrunk();
	ck_assert_uint_eq(turns[0], 1);
	close_link(link);
}
END_TEST

START_TEST(a_short_pool_takes_what_it_can_of_a_chain)
{
	static const char text[24 * KIB];
	struct ibv_sge entry = { (uintptr_t)text, sizeof(text), 0 };
	struct ibv_send_wr wrs[3], *bad;
	struct dca_lease half;
	struct link link;

	open_short();
	link = open_deep(0);
	half = get_lease(SHORT_CAP / 2);
	make_chain(wrs, 3);
	for (int i = 0; i < 3; i++)
		wrs[i].sg_list = &entry;
	ck_assert_int_eq(dca_verbs_post_send(link.qp, wrs, &bad), -EAGAIN);
	ck_assert_ptr_eq(bad, &wrs[1]);
	/* Nobody polls, and what was taken ends in a signal. */
	nic_run_all(link.real);
	while (!turns[0])
		await_and_dispatch();
	ck_assert_int_eq(dca_verbs_post_send(link.qp, bad, &bad), -EAGAIN);
	ck_assert_ptr_eq(bad, &wrs[2]);
	assert_ok(dca_lease_put(pool, half.id));
	close_link(link);
}
END_TEST

START_TEST(an_ignored_turn_holds_nobody_up)
{
	struct link links[3];

	open_short();
	for (uint64_t i = 0; i < 3; i++) {
		links[i] =
			open_link((struct dca_verbs_qp_attr){ .user_data = i });
		ck_assert_int_eq(post_bytes(links[i], 0, 60 * KIB, 0),
				 i ? -EAGAIN : 0);
	}
	nic_run_all(links[0].real);
	while (!turns[2])
		await_and_dispatch();
	ck_assert_uint_eq(turns[1], 1);
	assert_ok(post_bytes(links[2], 0, 60 * KIB, 0));
	for (int i = 0; i < 3; i++)
		close_link(links[i]);
}
END_TEST

START_TEST(more_turns_than_one_dispatch_takes_all_come)
{
	struct link links[40];
	struct dca_lease all;

	open_short();
	all = get_lease(SHORT_CAP);
	for (int i = 0; i < 40; i++) {
		links[i] = open_deep(0);
		ck_assert_int_eq(post_bytes(links[i], 0, 64, 0), -EAGAIN);
	}
	assert_ok(dca_lease_put(pool, all.id));
	dispatch_until_shrunk();
	ck_assert_uint_eq(turns[0], 40);
	for (int i = 0; i < 40; i++)
		close_link(links[i]);
}
END_TEST

START_TEST(a_destination_has_its_cap_and_control_its_reserve)
{
	struct link bulk, other, control;

	open_cq((struct dca_pool_attr){ .max_size = 3 * SHORT_CAP,
					.dest_max_size = SHORT_CAP,
					.control_size = SHORT_CAP },
		64, 0);
	bulk = open_link((struct dca_verbs_qp_attr){ .dest_gid = { 1 } });
	other = open_deep(0);
	control = open_link(
		(struct dca_verbs_qp_attr){ .flags = DCA_QP_CONTROL });
	ck_assert_int_eq(post_bytes(bulk, 0, SHORT_CAP + 1, 0), -E2BIG);
	assert_ok(post_bytes(bulk, 0, SHORT_CAP, 0));
	ck_assert_int_eq(post_bytes(bulk, 0, 8, 0), -EAGAIN);
	assert_ok(post_bytes(other, 0, SHORT_CAP, 0));
	ck_assert_int_eq(post_bytes(other, 0, 8, 0), -EAGAIN);
	assert_ok(post_bytes(control, 0, 8, 0));
	close_link(control);
	close_link(other);
	close_link(bulk);
}
END_TEST

START_TEST(a_post_that_is_short_polls)
{
	struct link link;

	open_short();
	link = open_deep(0);
	for (uint64_t i = 0; i < 300; i++) {
		assert_ok(post_bytes(link, i, 40 * KIB, SIGNALED));
		nic_run_all(link.real);
	}
	for (uint64_t i = 0; i < 300; i++)
		expect(i, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

START_TEST(a_chain_that_fills_the_depth_goes_on_with_the_room_that_it_finds)
{
	struct ibv_send_wr wrs[8];
	struct link link;

	open_plain();
	link = open_deep(8);
	fill_real_queue(link);
	nic_run_all(link.real);
	make_chain(wrs, 8);
	assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
	ck_assert_uint_eq(nic_pending(link.real), REAL_DEPTH);
	ck_assert_uint_eq(drain(link), REAL_DEPTH);
	assert_nothing_attached();
	close_link(link);
}
END_TEST

START_TEST(what_a_burst_kept_is_given_back)
{
	struct link link;
	size_t before;

	open_plain();
	link = open_deep(0);
	for (uint64_t i = 0; i < 1000; i++) {
		assert_ok(post_own(link, i, IBV_WR_SEND));
		nic_run_all(link.real);
	}
	for (uint64_t i = 0; i < 1000; i++)
		expect(i, IBV_WC_SUCCESS);
	/* The ring is replaced by a small one. */
	before = allocated_bytes;
	while (allocated_bytes == before)
		await_and_dispatch();
	ck_assert_uint_lt(allocated_bytes - before, 4 * KIB);
	close_link(link);
}
END_TEST

/* One request stays, in a record of the last chunk. */
START_TEST(the_records_of_a_burst_are_given_back)
{
	struct link link, slow;
	uint32_t peak;

	open_plain();
	link = open_deep(2000);
	slow = open_deep(0);
	for (uint64_t i = 0; i < 2000; i++)
		assert_ok(post_own(link, i, IBV_WR_SEND));
	assert_ok(post_own(slow, 7, IBV_WR_SEND));
	peak = cq->records;
	ck_assert_uint_gt(peak, 2000);
	ck_assert_uint_eq(drain(link), 2000);
	while (cq->records > peak / 4)
		await_and_dispatch();
	nic_run_all(slow.real);
	expect(7, IBV_WC_SUCCESS);
	while (cq->records > HEAP_RECORDS)
		await_and_dispatch();
	warm_up(link);
	close_link(slow);
	close_link(link);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post waiting", &tests);

	tcase_add_test(tests,
		       a_large_copy_needs_no_more_of_the_pool_for_being_held);
	tcase_add_test(tests, a_full_queue_gives_one_turn);
	tcase_add_loop_test(tests, a_short_pool_gives_one_turn_and_not_early, 0,
			    2 * MEANWHILES);
	tcase_add_test(tests, a_short_pool_takes_what_it_can_of_a_chain);
	tcase_add_test(tests, an_ignored_turn_holds_nobody_up);
	tcase_add_test(tests, more_turns_than_one_dispatch_takes_all_come);
	tcase_add_test(tests,
		       a_destination_has_its_cap_and_control_its_reserve);
	tcase_add_test(tests, a_post_that_is_short_polls);
	tcase_add_test(tests, what_a_burst_kept_is_given_back);
	tcase_add_test(
		tests,
		a_chain_that_fills_the_depth_goes_on_with_the_room_that_it_finds);
	tcase_add_test(tests, the_records_of_a_burst_are_given_back);
	return suite;
}
