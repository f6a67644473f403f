// SPDX-License-Identifier: BSD-2-Clause
/* Whatever can be served is, though growth is tight, deferred or refused. */
#include "loop.h"

static struct dca_qp *run_qp(uint32_t pages)
{
	return new_qp(.send = { pages, PAGE }, .flags = DCA_QP_DIRECT);
}

static void wait_after_enomem(struct dca_qp *qp)
{
	expect_eq(try_claim(qp, 1), -ENOMEM);
	expect_ok(dca_qp_wait(qp));
}

/* Answers each turn with a claim, and requires that they come to an end. */
static void answer_turns(void)
{
	struct dca_qp *qp;

	for (int turns = 0; (qp = next_ready()); turns++) {
		expect_le(turns, 8);
		try_claim(qp, 1);
	}
}

static void run_loop(uint64_t from_ns, uint64_t until_ns)
{
	for (uint64_t now_ns = from_ns; now_ns < until_ns; now_ns += 100 * MS) {
		maintain(now_ns);
		answer_turns();
	}
}

TEST(a_batch_of_slots_mixes_with_leases_if_no_mem_holds_it)
{
	struct dca_lease leases[2];

	open_pool(.unit_size = 4 * PAGE, .max_size = 12 * PAGE);
	leases[0] = lease_of(4 * PAGE);
	leases[1] = lease_of(PAGE);
	claim(new_qp(.send = { 8, PAGE }, .flags = DCA_QP_SPARSE), 6);
	for (int i = 0; i < COUNT(leases); i++)
		put_lease(leases[i]);
}

TEST(a_waiting_lease_mixes_with_rings_rather_than_wait_for_a_mem)
{
	struct dca_lease lease;

	open_pool(.unit_size = 4 * PAGE, .max_size = 12 * PAGE);
	claim(run_qp(4), 1);
	claim(run_qp(1), 1);
	refuse_and_wait(run_qp(12));
	lease = queue_lease(.length = PAGE);
	expect_ok(dca_qp_cancel_wait(nth_qp(2)));
	expect_ok(lease_state(lease));
	put_lease(lease);
}

TEST(a_slab_fits_what_the_control_reserve_leaves)
{
	open_pool(.unit_size = 4 * PAGE, .min_size = 32 * PAGE,
		  .max_size = 64 * PAGE, .control_size = 25 * PAGE,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	put_lease(lease_of(2 * PAGE + 1));
}

TEST(a_mem_grown_for_a_claim_is_not_released_in_place_of_an_idle_one)
{
	struct dca_qp *qp;

	open_mock(.flags = DCA_MOCK_PLACES_PAGES);
	open_pool(.unit_size = PAGE, .flags = DCA_POOL_DEFERRED_GROWTH);
	qp = new_qp();
	expect_ok(dca_pool_grow(pool, PAGE));
	maintain(0);
	expect_eq(try_claim(qp, 1), -EAGAIN);
	maintain(2 * SECOND);
	claim(qp, 1);
}

TEST(a_mem_grown_for_a_waiter_is_not_replaced_before_its_turn)
{
	open_pool(.unit_size = PAGE, .max_mems = 1,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	refuse_and_wait(run_qp(4));
	refuse_and_wait(run_qp(3));
	maintain(0);
	expect(next_ready() == nth_qp(0));
	expect_eq(stats().shrinks, 0);
}

TEST(a_deferred_mem_that_is_refused_does_not_keep_out_a_smaller_one)
{
	open_mock(.max_pinned_bytes = 8 * PAGE);
	open_pool(.unit_size = PAGE, .flags = DCA_POOL_DEFERRED_GROWTH);
	expect_eq(try_claim(run_qp(16), 1), -EAGAIN);
	expect_eq(try_claim(run_qp(2), 1), -EAGAIN);
	run_loop(0, 300 * MS);
	claim(nth_qp(1), 1);
}

/* A lease that waited has been put, or a claim was not tried again. */
TEST_EACH(a_refused_mem_that_nobody_waits_for_is_given_up, 2)
{
	uint64_t now_ns = 0;

	open_mock(.max_pinned_bytes = 8 * PAGE);
	open_pool(.unit_size = PAGE,
		  .flags = _i ? DCA_POOL_DEFERRED_GROWTH : 0);
	if (_i) {
		expect_eq(try_claim(run_qp(16), 1), -EAGAIN);
	} else {
		struct dca_lease lease = queue_lease(.length = 16 * PAGE);

		now_ns = maintain(maintain(0));
		put_lease(lease);
	}
	while ((now_ns = maintain(now_ns)) != UINT64_MAX)
		expect_le(now_ns, _i ? 5 * SECOND : SECOND);
}

TEST(a_claim_wakes_the_loop_though_an_earlier_mem_was_refused)
{
	open_pool(.unit_size = PAGE, .min_size = 2 * PAGE,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	claim(run_qp(2), 1);
	expect_eq(try_claim(run_qp(1), 1), -EAGAIN);
	fail_next(DCA_MOCK_OP_REG, -ENOMEM);
	maintain(0);
	drain(nth_qp(0));
	expect(maintain(MS) == UINT64_MAX);

	wakes = 0;
	expect_eq(try_claim(run_qp(4), 1), -EAGAIN);
	expect_eq(wakes, 1);
	maintain(SECOND);
	claim(nth_qp(2), 1);
}

TEST(a_waiter_whose_retries_all_fail_stands_aside)
{
	open_mock(.max_pinned_bytes = 8 * PAGE);
	open_pool(.unit_size = 4 * PAGE);
	claim(run_qp(1), 1);
	wait_after_enomem(run_qp(16));
	run_loop(0, 2 * SECOND);
	claim(run_qp(1), 1);
	expect_eq(stats().waiting_qps, 1);
}

TEST(one_aside_that_is_over_the_cap_does_not_hide_one_that_can_grow)
{
	open_pool(.unit_size = PAGE, .max_size = 16 * PAGE,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	expect_ok(dca_pool_grow(pool, 4 * PAGE));
	claim(run_qp(4), 1);
	refuse_and_wait(run_qp(14));
	fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	refuse_and_wait(run_qp(4));
	run_loop(0, 2 * SECOND);
	stop_failing(DCA_MOCK_OP_REG);
	run_loop(2 * SECOND, 3 * SECOND);
	expect_eq(info(nth_qp(2)).claimed[SEND], 1);
}

TEST(one_aside_that_has_its_buffer_needs_no_free_page)
{
	struct dca_qp *qp;

	open_ring_pool(1);
	qp = new_qp();
	claim(qp, 1);
	refuse_and_wait(new_qp());
	expect_ok(dca_qp_wait(qp));
	maintain(0);
	maintain(SECOND);
	expect(next_ready() == qp);
}

TEST(a_turn_to_replace_empty_mems_keeps_them_empty)
{
	open_pool(.unit_size = 4 * PAGE, .max_mems = 1);
	claim(run_qp(4), 1);
	refuse_and_wait(run_qp(8));
	refuse_and_wait(run_qp(1));
	drain(nth_qp(0));
	expect(next_ready() == nth_qp(1));
	expect(!next_ready());
	claim(nth_qp(1), 1);
	expect(!next_ready());
}

/* They have no destination, or one that has room for either alone. */
TEST_EACH(turns_that_fail_do_not_take_turns_for_ever, 2)
{
	open_mock(.flags = DCA_MOCK_PLACES_PAGES);
	open_ring_pool(2, .min_size = 2 * RING, .dest_max_size = RING);
	fail_all(DCA_MOCK_OP_ATTACH, -EAGAIN);
	refuse_and_wait(new_qp(.dest_gid = { (uint8_t)_i }));
	refuse_and_wait(new_qp(.dest_gid = { (uint8_t)_i }));
	run_loop(0, 3 * SECOND);
	expect_eq(stats().waiting_qps, 2);
}

TEST(a_failed_turn_is_not_given_again_until_time_has_passed)
{
	open_mock(.max_pinned_bytes = 8 * PAGE);
	open_pool(.unit_size = PAGE, .max_size = 16 * PAGE,
		  .headroom_size = PAGE);
	maintain(0);
	wait_after_enomem(run_qp(16));
	for (int calls = 0; calls < 20; calls++) {
		maintain(200 * MS);
		answer_turns();
	}
	expect_le(device().calls[DCA_MOCK_OP_REG], 5);
}

TEST(falling_under_the_floor_ends_the_rest)
{
	open_mock(.max_pinned_bytes = 4 * PAGE);
	open_pool(.unit_size = PAGE, .min_size = 2 * PAGE,
		  .max_size = 5 * PAGE);
	expect_eq(maintain(0), UINT64_MAX);
	wakes = 0;
	expect_eq(try_claim(run_qp(5), 1), -ENOMEM);
	expect(wakes);
	maintain(0);
	expect_eq(stats().registered_bytes, 2 * PAGE);
}

TEST(those_aside_hold_back_nobody_who_came_before_them)
{
	open_pool(.unit_size = 4 * PAGE, .min_size = 4 * PAGE,
		  .max_size = 4 * PAGE);
	claim(run_qp(2), 1);
	expect_ok(dca_qp_wait(run_qp(1)));
	expect(next_ready() == nth_qp(1));
	refuse_and_wait(run_qp(4));
	/* The turn lapses, and in the end the large one holds the line again. */
	for (uint64_t now_ns = 0; now_ns <= 12500 * MS; now_ns += 500 * MS)
		maintain(now_ns);
	expect_eq(try_claim(nth_qp(1), 1), -EAGAIN);
	expect(next_ready() == nth_qp(1));
}

TEST(a_device_that_dies_as_an_empty_mem_makes_way_is_reported)
{
	open_mock(.flags = DCA_MOCK_PLACES_PAGES);
	open_pool(.unit_size = PAGE, .max_mems = 1);
	expect_ok(dca_pool_grow(pool, PAGE));
	fail_next(DCA_MOCK_OP_SHRINK, -ENODEV);
	expect_eq(try_claim(new_qp(), 1), -ENODEV);
}

TEST(deferred_growth_for_a_control_batch_makes_room_for_the_reserve)
{
	struct dca_qp *qp;

	open_pool(.unit_size = PAGE, .min_size = 4 * PAGE,
		  .max_size = 32 * PAGE, .control_size = 8 * PAGE,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	qp = new_qp(.send = { 2, PAGE },
		    .flags = DCA_QP_SPARSE | DCA_QP_CONTROL);
	expect_eq(try_claim(qp, 2), -EAGAIN);
	maintain(0);
	claim(qp, 2);
}

TEST(a_control_turn_takes_no_room_from_its_destination)
{
	open_ring_pool(2, .dest_max_size = RING);
	expect_ok(dca_qp_wait(
		new_qp(.flags = DCA_QP_CONTROL, .dest_gid = { 1 })));
	claim(new_qp(.dest_gid = { 1 }), 1);
}

TEST(a_waiter_stands_aside_though_retries_keep_filling_its_destination)
{
	open_mock(.max_pinned_bytes = 4 * PAGE);
	open_pool(.unit_size = 4 * PAGE, .dest_max_size = RING);
	claim(run_qp(1), 1);
	wait_after_enomem(new_qp(.dest_gid = { 1 }));
	run_loop(0, 2 * SECOND);
	wait_after_enomem(new_qp(.dest_gid = { 1 }));
	run_loop(2 * SECOND, 4 * SECOND);
	claim(run_qp(1), 1);
}
