// SPDX-License-Identifier: BSD-2-Clause
/* Reserves: what spends one, when it is freed, and what may not name it. */
#include "posting.h"

START_TEST(a_reserve_ends_with_the_request_that_names_it)
{
	struct ibv_sge entries[2];
	struct ibv_send_wr wr = { .num_sge = 1, .opcode = IBV_WR_SEND };
	struct link link;

	open_short();
	link = open_deep(0);
	for (int i = 0; i < 2; i++)
		assert_ok(dca_verbs_reserve(link.qp, 32 * KIB, &entries[i]));
	for (int i = 1; i >= 0; i--) {
		wr.sg_list = &entries[i];
		assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
		nic_run_all(link.real);
		expect_none();
		ck_assert_uint_eq(pool_stats().attached_bytes,
				  i ? 32 * KIB : 0);
	}
	close_link(link);
}
END_TEST

START_TEST(a_reserve_that_is_never_named_stays_until_the_qp_goes)
{
	struct ibv_sge idle, entries[2];
	struct ibv_send_wr wr = { .sg_list = entries,
				  .num_sge = 2,
				  .opcode = IBV_WR_SEND };
	struct link link;

	open_short();
	link = open_deep(16);
	assert_ok(dca_verbs_reserve(link.qp, 4 * KIB, &idle));
	/* Many times the cap, two to a request, and some of those are held. */
	for (int i = 0; i < 120; i++) {
		assert_ok(dca_verbs_reserve(link.qp, 2 * KIB, &entries[1]));
		assert_ok(dca_verbs_reserve(link.qp, 2 * KIB, &entries[0]));
		entries[0].addr += 100;
		entries[0].length -= 100;
		assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
		if (i % 6 == 5)
			drain(link);
	}
	ck_assert_uint_eq(pool_stats().attached_bytes, 4 * KIB);
	close_link(link);
	assert_nothing_attached();
}
END_TEST

START_TEST(a_reserve_may_wait_behind_any_number_of_others)
{
	struct ibv_sge old, entries[NIC_ENTRIES];
	struct ibv_send_wr wr = { .sg_list = entries,
				  .num_sge = NIC_ENTRIES,
				  .opcode = IBV_WR_SEND };
	struct link link;

	open_plain();
	link = open_deep(0);
	assert_ok(dca_verbs_reserve(link.qp, 1, &old));
	for (uint32_t made = 0; made <= DCA_MAX_DEPTH; made += NIC_ENTRIES) {
		for (int i = 0; i < NIC_ENTRIES; i++)
			assert_ok(dca_verbs_reserve(link.qp, 1, &entries[i]));
		assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
		nic_run_all(link.real);
	}
	assert_ok(post_entry(link, 0, IBV_WR_SEND, old));
	ck_assert_uint_eq(drain(link), 1);
	assert_nothing_attached();
	ck_assert_uint_eq(pool_stats().qps, 1);
	close_link(link);
}
END_TEST

START_TEST(an_inline_request_names_a_reserve_too)
{
	struct ibv_send_wr wr;
	struct ibv_sge entry;
	struct link link;

	open_plain();
	link = open_deep(0);
	warm_up(link);
	make_chain(&wr, 1);
	assert_ok(dca_verbs_reserve(link.qp, 8, &entry));
	wr.sg_list = &entry;
	assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
	drain(link);
	assert_nothing_attached();
	close_link(link);
}
END_TEST

START_TEST(an_empty_entry_past_one_reserve_does_not_name_the_next)
{
	struct ibv_sge low, high, entries[2];
	struct ibv_send_wr wr = { .sg_list = entries,
				  .num_sge = 2,
				  .opcode = IBV_WR_SEND };
	struct link link;

	open_short();
	link = open_deep(0);
	assert_ok(dca_verbs_reserve(link.qp, SHORT_CAP / 2, &low));
	assert_ok(dca_verbs_reserve(link.qp, SHORT_CAP / 2, &high));
	ck_assert_uint_eq(low.addr + low.length, high.addr);
	high.length = 0;
	entries[0] = low;
	entries[1] = high;
	assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
	drain(link);
	ck_assert_uint_eq(pool_stats().attached_bytes, SHORT_CAP / 2);

	/* By itself it does, as when there turned out to be nothing to send. */
	assert_ok(post_entry(link, 0, IBV_WR_SEND, high));
	drain(link);
	assert_nothing_attached();
	close_link(link);
}
END_TEST

/* Its own real queue is full, or else another QP has all of max_sends. */
START_TEST(what_is_reserved_can_be_posted_though_it_fills_the_pool)
{
	uint32_t completions = 0;
	struct link link, busy;
	struct ibv_sge entry;

	open_cq((struct dca_pool_attr){ .max_size = SHORT_CAP }, 64,
		_i ? 1 : 0);
	link = open_deep(16);
	busy = _i ? open_deep(0) : link;
	assert_ok(dca_verbs_reserve(link.qp, SHORT_CAP, &entry));
	fill_real_queue(busy);
	assert_ok(post_entry(link, 1, IBV_WR_SEND, entry));
	ck_assert_uint_eq(cq_stats().held, _i ? REAL_DEPTH : 1);
	ck_assert_uint_eq(pool_stats().waiting_qps, 0);
	while (cq_stats().in_flight)
		completions += drain(busy) + drain(link);
	ck_assert_uint_eq(completions, REAL_DEPTH + 1);
	assert_nothing_attached();
	close_link(link);
	if (_i)
		close_link(busy);
}
END_TEST

/* A chain in which each request sends the next 100 bytes of @reserve. */
static void send_in_parts(struct ibv_send_wr *wrs, struct ibv_sge *parts,
			  uint32_t count, struct ibv_sge reserve)
{
	make_chain(wrs, count);
	for (uint32_t i = 0; i < count; i++) {
		parts[i] = (struct ibv_sge){ reserve.addr + i * UINT64_C(100),
					     100, reserve.lkey };
		wrs[i].sg_list = &parts[i];
		wrs[i].send_flags = SIGNALED;
	}
}

START_TEST(a_reserve_lasts_until_its_last_part_has_gone)
{
	struct ibv_sge reserve, parts[6];
	struct ibv_send_wr wrs[6];
	struct link link;

	open_plain();
	link = open_deep(16);
	assert_ok(dca_verbs_reserve(link.qp, 600, &reserve));
	send_in_parts(wrs, parts, 6, reserve);
	assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
	for (uint64_t i = 0; i < 6; i++) {
		ck_assert_uint_eq(qp_stats(link).pool_bytes, 600);
		ck_assert_int_eq(post_entry(link, 0, IBV_WR_SEND, parts[5]),
				 -EINVAL);
		ck_assert_int_eq(dca_verbs_unreserve(link.qp, &reserve),
				 -EINVAL);
		nic_run(link.real, 0, IBV_WC_SUCCESS);
		expect(i, IBV_WC_SUCCESS);
	}
	assert_nothing_attached();
	ck_assert_int_eq(post_entry(link, 0, IBV_WR_SEND, reserve), -EINVAL);
	close_link(link);
}
END_TEST

/* The depth or the provider stops it. The rest is posted, or else given up. */
START_TEST(a_chain_that_stops_halfway_leaves_its_reserve_open)
{
	struct ibv_send_wr wrs[4], *bad;
	struct ibv_sge reserve, parts[4];
	struct link link;

	open_plain();
	link = open_deep(_i & 1 ? 2 : 0);
	assert_ok(dca_verbs_reserve(link.qp, 400, &reserve));
	send_in_parts(wrs, parts, 4, reserve);
	nic.refuse_in = _i & 1 ? 0 : 3;
	ck_assert_int_eq(dca_verbs_post_send(link.qp, wrs, &bad),
			 _i & 1 ? -ENOSPC : -EINVAL);
	ck_assert_ptr_eq(bad, &wrs[2]);
	if (_i & 2) {
		assert_ok(dca_verbs_unreserve(link.qp, &reserve));
	} else {
		ck_assert_uint_eq(drain(link), 2);
		assert_ok(dca_verbs_post_send(link.qp, bad, NULL));
	}
	ck_assert_uint_eq(qp_stats(link).pool_bytes, 400);
	ck_assert_uint_eq(drain(link), 2);
	assert_nothing_attached();
	close_link(link);
}
END_TEST

START_TEST(a_refused_request_spends_no_reserve)
{
	struct ibv_sge entries[2];
	struct ibv_send_wr wr = { .sg_list = entries,
				  .num_sge = 2,
				  .opcode = IBV_WR_SEND };
	struct link link, other;

	open_plain();
	link = open_deep(0);
	other = open_deep(0);
	for (int i = 0; i < 2; i++)
		assert_ok(dca_verbs_reserve(link.qp, 100, &entries[i]));
	/* Past its end by a byte, a read into it, and on another QP. */
	entries[1].addr++;
	ck_assert_int_eq(dca_verbs_post_send(link.qp, &wr, NULL), -EINVAL);
	entries[1].length--;
	ck_assert_int_eq(post_entry(link, 0, IBV_WR_RDMA_READ, entries[0]),
			 -EINVAL);
	ck_assert_int_eq(dca_verbs_post_send(other.qp, &wr, NULL), -EINVAL);
	ck_assert_uint_eq(cq_stats().requests, 0);

	assert_ok(dca_verbs_post_send(link.qp, &wr, NULL));
	ck_assert_uint_eq(drain(link), 0);
	assert_nothing_attached();
	close_link(other);
	close_link(link);
}
END_TEST

START_TEST(only_an_open_reserve_of_its_own_can_be_given_back)
{
	struct ibv_sge reserve, part;
	struct link link, other;

	open_plain();
	link = open_deep(0);
	other = open_deep(0);
	assert_ok(dca_verbs_reserve(link.qp, 100, &reserve));
	part = (struct ibv_sge){ reserve.addr + 100, 1, reserve.lkey };
	ck_assert_int_eq(dca_verbs_unreserve(link.qp, &part), -EINVAL);
	ck_assert_int_eq(dca_verbs_unreserve(other.qp, &reserve), -EINVAL);
	ck_assert_int_eq(dca_verbs_unreserve(NULL, &reserve), -EINVAL);
	ck_assert_int_eq(dca_verbs_unreserve(link.qp, NULL), -EINVAL);
	part.addr--;
	assert_ok(dca_verbs_unreserve(link.qp, &part));
	assert_nothing_attached();
	ck_assert_int_eq(dca_verbs_unreserve(link.qp, &reserve), -EINVAL);
	close_link(other);
	close_link(link);
}
END_TEST

START_TEST(a_lease_is_not_taken_for_a_spent_reserve)
{
	struct dca_lease lease;
	struct ibv_sge reserve;
	struct link link;

	open_plain();
	link = open_deep(0);
	assert_ok(dca_verbs_reserve(link.qp, 100, &reserve));
	lease = get_lease(100);
	for (int i = 0; i < 2; i++)
		assert_ok(post_entry(link, 0,
				     i ? IBV_WR_RDMA_READ : IBV_WR_SEND,
				     (struct ibv_sge){ (uintptr_t)lease.addr,
						       100, lease.lkey }));
	ck_assert_uint_eq(drain(link), 2);
	assert_ok(dca_lease_put(pool, lease.id));
	close_link(link);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("reserves", &tests);

	tcase_add_test(tests, a_reserve_ends_with_the_request_that_names_it);
	tcase_add_test(tests,
		       a_reserve_that_is_never_named_stays_until_the_qp_goes);
	tcase_add_test(tests, a_reserve_may_wait_behind_any_number_of_others);
	tcase_add_test(tests, an_inline_request_names_a_reserve_too);
	tcase_add_test(tests,
		       an_empty_entry_past_one_reserve_does_not_name_the_next);
	tcase_add_loop_test(
		tests, what_is_reserved_can_be_posted_though_it_fills_the_pool,
		0, 2);
	tcase_add_test(tests, a_reserve_lasts_until_its_last_part_has_gone);
	tcase_add_loop_test(tests,
			    a_chain_that_stops_halfway_leaves_its_reserve_open,
			    0, 4);
	tcase_add_test(tests, a_refused_request_spends_no_reserve);
	tcase_add_test(tests,
		       only_an_open_reserve_of_its_own_can_be_given_back);
	tcase_add_test(tests, a_lease_is_not_taken_for_a_spent_reserve);
	return suite;
}
