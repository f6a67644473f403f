// SPDX-License-Identifier: BSD-2-Clause
/* A short pool neither spins, starves nor stalls. */
#include "loop.h"

static void wait_after_refusal(struct dca_qp *qp)
{
	int ret = try_claim(qp, 1);

	expect(ret == -EAGAIN || ret == -ENOMEM);
	expect_ok(dca_qp_wait(qp));
}

TEST_EACH(scattered_free_pages_give_no_turn, 2 * COUNT(qp_kinds))
{
	uint8_t peer = (uint8_t)(_i % 2);

	open_pool(.unit_size = 32 * PAGE, .max_size = 32 * PAGE,
		  .dest_max_size = 3 * PAGE);
	for (uint32_t i = 0; i < 32; i++)
		claim(new_qp(.send = { 1, PAGE },
			     .dest_gid = { i < 6 && i % 2 ? peer : 0 }),
		      1);
	for (int i = 0; i < 5; i++)
		refuse_and_wait(new_qp(.send = { 1, 3 * PAGE },
				       .flags = qp_kinds[_i / 2],
				       .dest_gid = { peer }));
	for (uint32_t i = 1; i < 32; i += 2) {
		drain(nth_qp(i));
		expect(!next_ready());
	}
	drain(nth_qp(8));
	for (uint32_t i = 32; i < 37; i++) {
		expect(next_ready() == nth_qp(i));
		claim(nth_qp(i), 1);
		expect(!next_ready());
		drain(nth_qp(i));
	}
}

static const struct {
	uint64_t limit, unit, flags;
	uint32_t qps, smallest, sizes;
} limits[] = {
	{ 200 * KIB, 0, 0, 60, 16 * KIB, 1 },
	{ 3 * MIB, MIB, 0, 300, 40 * KIB, 1 },
	{ MIB, 0, 0, 120, 8 * KIB, 5 },
	{ MIB, 256 * KIB, DCA_POOL_DEFERRED_GROWTH, 120, 20 * KIB, 3 },
};

/* Every QP always has more to send, and registration is all that stops them. */
TEST_EACH(qps_share_a_limit_on_pinning_equally, COUNT(qp_kinds) * COUNT(limits))
{
	const __typeof__(*limits) *work = &limits[_i / COUNT(qp_kinds)];
	uint32_t sends = 20 * work->qps, head = 0, tail = 0, turns = 0;
	struct dca_qp *flying[300], *qp;

	open_mock(.max_pinned_bytes = work->limit);
	open_pool(.unit_size = work->unit, .flags = work->flags);
	for (uint32_t i = 0; i < work->qps; i++) {
		qp = new_qp(.send = { 1, work->smallest << i % work->sizes },
			    .flags = qp_kinds[_i % COUNT(qp_kinds)]);
		if (try_claim(qp, 1))
			expect_ok(dca_qp_wait(qp));
		else
			flying[head++] = qp;
	}
	for (uint64_t now = 0; tail < sends; now += MS / 20) {
		expect_le(now, sends * MS / 10);
		maintain(now);
		for (; (qp = next_ready()); turns++) {
			if (try_claim(qp, 1))
				expect_ok(dca_qp_wait(qp));
			else
				flying[head++ % work->qps] = qp;
		}
		if (head == tail)
			continue;
		qp = flying[tail++ % work->qps];
		drain(qp);
		wait_after_refusal(qp);
	}
	for (uint32_t i = 0; i < work->qps; i++)
		EXPECT_RANGE("sends", dca_qp_last_seq(nth_qp(i), SEND) + 1, 15,
			     25);
	expect_le(turns, sends * 11 / 10);
}

TEST(one_aside_does_not_hold_the_line_anew_each_time_its_peer_has_room)
{
	struct dca_lease kept, lease;
	int served = 0;

	open_pool(.unit_size = MIB, .max_size = MIB, .dest_max_size = MIB / 2);
	kept = lease_of(MIB / 2 + RING);
	refuse_and_wait(new_qp(.send = { 1, MIB / 2 }, .dest_gid = { 1 }));
	new_qp(.dest_gid = { 1 });
	pass_time(2 * SECOND);
	for (int i = 0; i < 240; i++) {
		bool claimed = !try_claim(nth_qp(1), 1);

		if (!dca_lease_get(pool, PAGE, &lease)) {
			put_lease(lease);
			served++;
		}
		if (claimed)
			drain(nth_qp(1));
		pass_time(1);
	}
	EXPECT_RANGE("served", served, 217, 239);
	put_lease(kept);
	expect(next_ready() == nth_qp(0));
}

#define SMALL_QPS 40

/* Each small QP finishes its send and wants the next. Gives whether @large has claimed. */
static bool tick_with_small_traffic(struct dca_qp *large)
{
	struct dca_qp *qp;

	for (uint32_t i = 0; i < SMALL_QPS; i++) {
		if (info(nth_qp(i)).claimed[SEND])
			drain(nth_qp(i));
	}
	for (uint32_t i = 0; i < SMALL_QPS; i++) {
		if (try_claim(nth_qp(i), 1))
			expect_ok(dca_qp_wait(nth_qp(i)));
	}
	maintain(pool_clock_ns += 20 * MS);
	while ((qp = next_ready()))
		try_claim(qp, 1);
	return info(large).claimed[SEND];
}

/*
 * The waiter is a QP of each kind, then a lease. It is a quarter of the limit or
 * nearly all; and can fit at once, or only after it has stood aside.
 */
TEST_EACH(small_mems_do_not_starve_a_large_waiter_of_a_limit_on_pinning, 32)
{
	uint32_t length = _i & 4 ? 30 * RING : 8 * RING;
	struct dca_lease kept = { 0 }, lease = { 0 };
	struct dca_qp *large;

	open_mock(.max_pinned_bytes = 32 * RING);
	open_pool(.unit_size = RING,
		  .flags = _i & 8 ? DCA_POOL_DEFERRED_GROWTH : 0);
	if (_i & 16) {
		expect_ok(dca_pool_grow(pool, 26 * RING));
		kept = lease_of(26 * RING);
	}
	new_qps(SMALL_QPS);
	large = new_qp(.send = { 1, length }, .flags = qp_kinds[_i % 4 % 3]);
	for (int tick = 0; tick < 100; tick++)
		tick_with_small_traffic(large);
	if (_i % 4 == 3)
		lease = queue_lease(.length = length);
	else
		wait_after_refusal(large);
	if (kept.id) {
		for (int tick = 0; tick < 250; tick++)
			expect(!tick_with_small_traffic(large));
		put_lease(kept);
	}
	for (int tick = 0; !tick_with_small_traffic(large) &&
			   (!lease.id || lease_state(lease));
	     tick++)
		expect_le(tick, kept.id ? 13 * 50 : 50);
	if (lease.id)
		put_lease(lease);
}

TEST(empty_mems_that_a_waiter_counts_on_do_not_make_way)
{
	open_mock(.max_pinned_bytes = RING);
	open_pool(.unit_size = RING);
	put_lease(lease_of(RING));
	wait_after_refusal(new_qp(.send = { 2 * DEPTH, SLOT_SIZE }));
	maintain(0);
	expect_eq(device().calls[DCA_MOCK_OP_REG], 3);
	expect_eq(device().calls[DCA_MOCK_OP_DEREG], 0);
}

TEST(a_waiter_that_cannot_be_served_does_not_keep_the_empty_mems)
{
	open_mock(.max_pinned_bytes = 4 * RING);
	open_pool(.unit_size = RING, .idle_ns = SECOND);
	put_lease(lease_of(RING));
	wait_after_refusal(new_qp(.send = { 1, 8 * RING }));
	pass_time(2 * SECOND);
	claim(new_qp(), 1);
}

TEST(nobody_waits_for_an_empty_mem_that_control_traffic_has_taken)
{
	struct dca_lease bulk, control;
	struct dca_qp *qp;

	open_pool(.unit_size = RING, .max_mems = 1, .idle_ns = AGES);
	put_lease(lease_of(RING));
	/* Its turn is to replace the empty mem, which holds the lease back. */
	qp = new_qp(.send = { 2 * DEPTH, SLOT_SIZE });
	expect_ok(dca_qp_wait(qp));
	expect(next_ready() == qp);
	bulk = queue_lease(.length = PAGE);

	expect_ok(request_lease(&control, .length = PAGE,
				.flags = DCA_LEASE_CONTROL));
	expect_ok(lease_state(bulk));
	expect_eq(event_within(0).lease_id, bulk.id);
	put_lease(bulk);
	put_lease(control);
}

/* The limit is hit by its claim before it waits, or in its first turn. */
TEST_EACH(after_a_refusal_a_turn_comes_only_with_its_memory, 2)
{
	struct dca_qp *qp;

	open_pool(.unit_size = RING, .idle_ns = 10 * SECOND);
	qp = new_qp();
	fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	if (_i) {
		expect_ok(dca_qp_wait(qp));
		expect(next_ready() == qp);
	}
	wait_after_refusal(qp);
	for (uint64_t now = 0; now < SECOND; now = maintain(now))
		expect(!next_ready());
	EXPECT_RANGE("tries", device().calls[DCA_MOCK_OP_REG], 10, 20);

	stop_failing(DCA_MOCK_OP_REG);
	maintain(2 * SECOND);
	expect(next_ready() == qp);
	fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	claim(qp, 1);
}

/* The waiter is a QP of each kind, then a lease; under a cap, then a limit. */
TEST_EACH(one_that_cannot_fit_stands_aside_and_keeps_its_rank, 8)
{
	struct dca_lease kept, large = { 0 };
	int served = 0;

	open_mock(.max_pinned_bytes = _i / 4 ? 2 * MIB : 0);
	open_pool(.unit_size = 2 * MIB, .max_size = _i / 4 ? 0 : 2 * MIB);
	new_qp(.send = { 4, 100 });
	kept = lease_of(MIB + 1);
	if (_i % 4 == 3)
		large = queue_lease(.length = MIB);
	else
		wait_after_refusal(
			new_qp(.send = { 1, MIB }, .flags = qp_kinds[_i % 4]));
	expect_eq(try_claim(nth_qp(0), 1), -EAGAIN);

	pass_time(2 * SECOND);
	for (int i = 0; i < 360; i++) {
		if (!try_claim(nth_qp(0), 1)) {
			drain(nth_qp(0));
			put_lease(lease_of(3000));
			served++;
		}
		pass_time(1);
		/* A turn may come to try registering again. */
		if (next_ready())
			wait_after_refusal(nth_qp(1));
	}
	EXPECT_RANGE("served", served, 325, 359);
	put_lease(kept);
	if (large.id) {
		expect_ok(lease_state(large));
		put_lease(large);
	} else {
		expect(next_ready() == nth_qp(1));
		claim(nth_qp(1), 1);
	}
}

TEST(control_waiters_that_come_and_go_do_not_prolong_the_first_ones_hold)
{
	struct dca_lease kept, large;

	open_ring_pool(4, .min_size = 4 * RING);
	kept = lease_of(2 * RING);
	large = queue_lease(.length = 3 * RING);
	for (int i = 0; i < 4; i++) {
		struct dca_lease control =
			queue_lease(.length = 3 * RING,
				    .flags = DCA_LEASE_CONTROL);

		pass_time(1);
		put_lease(control);
		pass_time(400 * MS);
	}
	put_lease(lease_of(RING));
	put_lease(large);
	put_lease(kept);
}

/* There is room for one, and QP 1 has just been told. 2 and 3 are behind it. */
static void tell_a_turn(int kind)
{
	open_ring_pool(kind & 1 ? 8 : 1, .dest_max_size = RING);
	new_qps(4, .send = { 1, RING }, .flags = qp_kinds[kind / 2],
		.dest_gid = { kind & 1 });
	claim(nth_qp(0), 1);
	for (uint32_t i = 1; i < 4; i++)
		refuse_and_wait(nth_qp(i));
	drain(nth_qp(0));
	expect(next_ready() == nth_qp(1));
}

TEST_EACH(an_unused_turn_passes_on_and_a_late_claim_is_queued_again, 6)
{
	tell_a_turn(_i);
	pass_time(900 * MS);
	expect(!next_ready());
	pass_time(1100 * MS);
	expect(next_ready() == nth_qp(2));
	claim(nth_qp(2), 1);
	expect_eq(try_claim(nth_qp(1), 1), -EAGAIN);
	drain(nth_qp(2));
	expect(next_ready() == nth_qp(1));
}

TEST_EACH(a_claim_that_can_never_succeed_passes_its_turn_on, 6)
{
	struct dca_slot slot;

	tell_a_turn(_i);
	expect_eq(dca_qp_claim_bytes(nth_qp(1), SEND, RING + 1, &slot), -E2BIG);
	expect(next_ready() == nth_qp(2));
	expect_eq(try_claim(nth_qp(2), 2), -E2BIG);
	expect(next_ready() == nth_qp(3));
}

/* Under the pool's cap, a destination's, and a limit on pinning. */
TEST_EACH(a_deep_sparse_qp_signals_before_it_takes_everything, 9)
{
	uint32_t length = (uint32_t[]){ 3000, 20000, 256 * KIB }[_i % 3];
	bool hinted = false;
	struct dca_slot slot;
	struct dca_qp *qp;

	open_mock(.max_pinned_bytes = _i / 3 == 2 ? 8 * MIB : 0);
	open_pool(.max_size = _i / 3 ? 0 : MIB, .dest_max_size = MIB);
	qp = new_qp(.send = { 16384, length }, .flags = DCA_QP_SPARSE,
		    .dest_gid = { _i / 3 == 1 });
	claim(qp, 1);
	expect(length > 100 * KIB || !dca_qp_should_signal(qp));
	while (!dca_qp_claim(qp, SEND, 1, &slot))
		hinted |= dca_qp_should_signal(qp);
	expect(hinted);
}

TEST_EACH(a_quiet_tail_is_found_within_10_ms_while_another_waits, 18)
{
	const uint64_t idle_ns[] = { 0, 3600 * SECOND, UINT64_MAX };
	struct dca_qp *stalled = NULL;

	open_ring_pool(_i & 1 ? 8 : 1, .dest_max_size = RING,
		       .idle_ns = idle_ns[_i / 2 % 3]);
	new_qps(2, .send = { 1, RING }, .flags = qp_kinds[_i / 6],
		.dest_gid = { _i & 1 });
	claim(nth_qp(0), 1);
	refuse_and_wait(nth_qp(1));
	expect_eq(dca_pool_find_stalled(pool, SECOND, 1, &stalled), 0);
	expect_eq(dca_pool_find_stalled(pool, SECOND + 10 * MS, 1, &stalled),
		  1);
	expect(stalled == nth_qp(0));
}

TEST_EACH(a_peer_at_its_own_cap_troubles_no_other, COUNT(qp_kinds))
{
	struct dca_qp *stalled[4];

	open_pool(.dest_max_size = RING);
	new_qps(2, .dest_gid = { 1 });
	new_qp(.flags = qp_kinds[_i], .dest_gid = { 2 });
	new_qp(.flags = qp_kinds[_i]);
	claim(nth_qp(0), 1);
	refuse_and_wait(nth_qp(1));
	claim_each(2, 4);
	expect(dca_qp_should_signal(nth_qp(0)));
	expect(!dca_qp_should_signal(nth_qp(2)));
	expect(!dca_qp_should_signal(nth_qp(3)));
	expect_eq(dca_pool_find_stalled(pool, SECOND, 4, stalled), 0);
	expect_eq(dca_pool_find_stalled(pool, SECOND + 10 * MS, 4, stalled), 1);
}

TEST(no_token_is_zero)
{
	struct dca_qp *qp;

	open_pool();
	qp = new_qp(.send = { 4, 64 }, .sge = { 4, 64 }, .recv = { 4, 64 });
	claim(qp, 1);
	for (enum dca_ring ring = SEND; ring <= RECV; ring++)
		expect(dca_qp_token(qp, ring, 0) << (64 - DCA_TOKEN_BITS));
	expect_eq(dca_pool_complete(pool, 0, NULL), -EINVAL);
	expect_eq(dca_pool_complete(pool, 1ULL << 60, NULL), -EINVAL);
	expect_eq(info(qp).claimed[SEND], 1);
}

TEST_EACH(the_wake_hook_runs_when_a_pool_at_rest_is_used, 10)
{
	open_pool(.min_size = _i % 2 ? MIB : 0);
	new_qp(.flags = qp_kinds[_i / 2 % 3]);
	for (unsigned int round = 0; round < 3; round++) {
		pass_time(20 * SECOND);
		expect(maintain(pool_clock_ns) == UINT64_MAX);
		wakes = 0;
		if (_i / 2 == 3) {
			put_lease(lease_of(100));
		} else if (_i / 2 == 4) {
			expect_ok(dca_pool_grow(pool, 1));
		} else {
			claim(nth_qp(0), 1);
			drain(nth_qp(0));
		}
		expect_eq(wakes, 1);
	}
}
