// SPDX-License-Identifier: BSD-2-Clause
/* Waiting for memory: order, turns, yielding and the control reserve. */
#include "fixture.h"

static struct dca_qp *a, *b, *c;

/* There is room for one ring. A holds it; B, then C, wait. */
static void open_queue(void)
{
	open_ring_pool(1);
	a = new_qp();
	b = new_qp();
	c = new_qp();
	claim(a, 1);
	refuse_and_wait(b);
	refuse_and_wait(c);
	expect(!next_ready());
	wakes = 0;
}

static void take_turn(struct dca_qp *qp)
{
	expect(atomic_exchange(&wakes, 0));
	expect(next_ready() == qp);
	expect(!next_ready());
	claim(qp, 1);
	expect(!(info(qp).state & DCA_QP_STATE_WAITING));
	drain(qp);
}

TEST(waiters_are_served_in_order)
{
	open_queue();
	expect_ok(dca_qp_wait(b));
	expect_eq(stats().waiting_qps, 2);
	expect_eq(info(b).state, DCA_QP_STATE_WAITING);

	drain(a);
	refuse_and_wait(a);
	expect_eq(try_claim(c, 1), -EAGAIN);
	take_turn(b);
	take_turn(c);
	take_turn(a);
	expect_eq(stats().waiting_qps, 0);
	expect_ge(stats().longest_wait_ns, 1);
}

TEST(freed_memory_is_held_for_the_first_waiter)
{
	struct dca_lease lease;

	open_queue();
	drain(a);
	expect_eq(try_claim(new_qp(), 1), -EAGAIN);
	expect_eq(dca_qp_attach(a), -EAGAIN);
	expect_eq(dca_lease_get(pool, 64, &lease), -EAGAIN);
	expect_ge(stats().refused_turn, 1);
	shrink_all();
	maintain(0);
	maintain(10 * SECOND);
	take_turn(b);
}

TEST_EACH(a_waiter_that_leaves_passes_its_turn_on, 4 * 3)
{
	int (*const ways[])(struct dca_qp *) = { dca_qp_cancel_wait,
						 dca_qp_quiesce, dca_qp_reset };
	int way = _i % 4, moment = _i / 4;

	open_queue();
	if (moment > 0)
		drain(a);
	if (moment > 1) {
		expect(next_ready() == b);
		expect(!next_ready());
		wakes = 0;
	}
	if (way < COUNT(ways))
		expect_ok(ways[way](b));
	else
		destroy_qp(b);
	if (moment == 0)
		drain(a);

	expect_eq(stats().waiting_qps, 1);
	take_turn(c);
	expect_ok(dca_qp_cancel_wait(c));
	expect_eq(stats().free_bytes, RING);
}

TEST_EACH(every_way_of_freeing_memory_gives_a_turn, 4)
{
	open_queue();
	if (_i == 0) {
		expect_ok(dca_qp_cancel(a, SEND, 1));
	} else if (_i == 1) {
		expect_ok(dca_qp_reset(a));
	} else if (_i == 2) {
		destroy_qp(a);
	} else {
		expect_ok(dca_pool_complete(pool, dca_qp_token(a, SEND, 0),
					    NULL));
	}
	take_turn(b);
}

TEST(a_completion_just_before_the_wait_is_not_missed)
{
	open_ring_pool(1);
	new_qps(2);
	claim(nth_qp(0), 1);
	expect_eq(try_claim(nth_qp(1), 1), -EAGAIN);
	drain(nth_qp(0));
	expect_ok(dca_qp_wait(nth_qp(1)));
	take_turn(nth_qp(1));
}

TEST(small_claims_do_not_starve_a_large_waiter)
{
	struct dca_qp *large;

	open_ring_pool(3);
	new_qps(3);
	large = new_qp(.send = { 1, 3 * RING });
	claim_each(0, 3);
	refuse_and_wait(large);
	for (uint32_t i = 0; i < 3; i++) {
		expect(!next_ready());
		drain(nth_qp(i));
		refuse_and_wait(nth_qp(i));
	}
	maintain(0);
	take_turn(large);
	for (uint32_t i = 0; i < 3; i++)
		expect(next_ready() == nth_qp(i));
}

TEST(a_sparse_waiter_is_owed_what_it_asked_for)
{
	struct dca_slot slot;

	open_ring_pool(1);
	a = new_qp(.send = { 16, PAGE }, .flags = DCA_QP_SPARSE);
	b = new_qp(.send = { 16, RING }, .flags = DCA_QP_SPARSE);
	claim(a, 16);
	expect_eq(dca_qp_claim_bytes(b, SEND, 2 * PAGE, &slot), -EAGAIN);
	expect_ok(dca_qp_wait(b));
	expect_ok(dca_qp_complete(a, SEND, 0));
	expect(!next_ready());
	expect_ok(dca_qp_complete(a, SEND, 1));
	expect(next_ready() == b);
	claim_bytes(b, 2 * PAGE);
}

TEST(a_turn_that_is_refused_goes_back_to_the_front)
{
	open_ring_pool(2);
	new_qps(2);
	b = new_qp(.send = { 2, RING }, .flags = DCA_QP_SPARSE);
	c = new_qp();
	claim_each(0, 2);
	refuse_and_wait(b);
	refuse_and_wait(c);
	drain(nth_qp(0));
	expect(next_ready() == b);
	expect_eq(try_claim(b, 2), -EAGAIN);
	expect(!next_ready());

	drain(nth_qp(1));
	expect(next_ready() == b);
	claim(b, 2);
}

TEST(a_qp_that_never_drains_is_made_to_yield)
{
	uint32_t sent = 0;

	open_queue();
	while (!try_claim(a, 1)) {
		expect_ok(dca_qp_complete(a, SEND, sent++));
		expect_le(sent, 2 * DEPTH);
	}
	expect_ge(sent, DEPTH - 1);
	refuse_and_wait(a);
	drain(a);
	take_turn(b);
	take_turn(c);
	take_turn(a);
}

TEST(nobody_yields_once_the_waiters_have_gone)
{
	open_queue();
	expect_ok(dca_qp_cancel_wait(b));
	expect_ok(dca_qp_cancel_wait(c));
	for (uint32_t seq = 0; seq < 5 * DEPTH; seq++) {
		claim(a, 1);
		expect_ok(dca_qp_complete(a, SEND, seq));
	}
}

TEST(control_qps_wait_first)
{
	struct dca_qp *control;

	open_queue();
	control = new_qp(.flags = DCA_QP_CONTROL);
	refuse_and_wait(control);
	drain(a);
	take_turn(control);
	take_turn(b);
}

TEST(bulk_senders_that_need_a_control_message_all_finish)
{
	struct dca_qp *control;

	open_ring_pool(4, .control_size = RING);
	new_qps(4);
	control = new_qp(.flags = DCA_QP_CONTROL);
	claim_each(0, 3);
	refuse_and_wait(nth_qp(3));

	for (uint32_t i = 0; i < 4; i++) {
		struct dca_qp *ready;

		post(control, 64, DCA_MOCK_POST_SIGNALED);
		expect_eq(poll_all(), 1);
		expect_eq(info(nth_qp(i)).claimed[SEND], 1);
		drain(nth_qp(i));
		while ((ready = next_ready()))
			claim(ready, 1);
	}
	expect_eq(stats().attached_bytes, 0);
}

TEST(only_control_qps_may_use_the_reserve)
{
	struct dca_lease lease;

	open_ring_pool(2, .control_size = RING);
	expect_eq(try_qp(.send = { 17, PAGE }), -E2BIG);
	expect_eq(dca_lease_get(pool, RING + 1, &lease), -E2BIG);
	a = new_qp(.send = { 32, PAGE }, .flags = DCA_QP_CONTROL);
	claim(a, 1);
	drain(a);

	claim(new_qp(), 1);
	expect_eq(try_claim(new_qp(), 1), -EAGAIN);
	expect_eq(dca_lease_get(pool, 64, &lease), -EAGAIN);
	claim(new_qp(.flags = DCA_QP_CONTROL), 1);
}

static void claim_from_the_hook(void *context)
{
	struct dca_qp *qp;

	expect(context == &wakes);
	while ((qp = next_ready()))
		claim(qp, 1);
}

TEST(the_wake_hook_may_call_the_pool)
{
	open_ring_pool(1, .wake = claim_from_the_hook, .context = &wakes);
	new_qps(2);
	claim(nth_qp(0), 1);
	refuse_and_wait(nth_qp(1));
	drain(nth_qp(0));
	expect_eq(info(nth_qp(1)).claimed[SEND], 1);
}
