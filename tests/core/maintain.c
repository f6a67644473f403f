// SPDX-License-Identifier: BSD-2-Clause
/* What time does: idle release, packing, deferred growth and back-off. */
#include "loop.h"

TEST(idleness_starts_when_maintain_first_sees_it)
{
	open_4mib_pool(.idle_ns = 100);
	expect_eq(maintain(0), UINT64_MAX);
	claim(new_qp(), 1);
	expect(maintain(500) != UINT64_MAX);
	drain(nth_qp(0));

	expect_le(maintain(1000) - 1000, 100);
	expect_eq(maintain(1099), 1100);
	expect_eq(device().pinned_bytes, MIB);
	expect_eq(maintain(1100), UINT64_MAX);
	expect_eq(device().pinned_bytes, 0);
	expect_ok(dca_pool_maintain(pool, 2000, NULL));
}

TEST(use_between_two_calls_restarts_idleness)
{
	struct dca_qp *qp;

	open_4mib_pool(.idle_ns = 100);
	qp = new_qp();
	for (uint64_t now = 0; now <= 1000; now += 100) {
		claim(qp, 1);
		drain(qp);
		maintain(now);
	}
	maintain(1099);
	expect_eq(device().calls[DCA_MOCK_OP_DEREG], 0);
	maintain(1100);
	expect_eq(device().pinned_bytes, 0);
}

TEST(a_step_back_counts_as_no_time)
{
	open_4mib_pool();
	expect_ok(dca_pool_grow(pool, MIB));
	maintain(10 * SECOND);
	maintain(0);
	expect_eq(device().pinned_bytes, MIB);
	maintain(11 * SECOND);
	expect_eq(device().pinned_bytes, 0);
}

TEST(extreme_times_do_not_overflow)
{
	open_4mib_pool(.idle_ns = UINT64_MAX);
	expect_ok(dca_pool_grow(pool, MIB));
	expect(maintain(5) > 5);
	expect(maintain(UINT64_MAX - 1) != UINT64_MAX);
	expect_eq(device().pinned_bytes, MIB);
}

TEST(time_goes_on_after_a_leap_to_its_end)
{
	open_4mib_pool();
	for (int leaps = 0; leaps < 3; leaps++) {
		expect_ok(dca_pool_grow(pool, MIB));
		expect(maintain(0) > 0);
		maintain(UINT64_MAX);
		expect_eq(device().pinned_bytes, 0);
	}
}

TEST(following_next_ns_reaches_the_floor)
{
	uint64_t now = 0;
	int calls = 0;

	open_4mib_pool(.min_size = MIB);
	new_qps(64);
	claim_each(0, 64);
	drain_each(0, 64);
	while (now != UINT64_MAX) {
		now = maintain(now);
		expect_le(++calls, 4);
	}
	expect_eq(device().pinned_bytes, MIB);
}

TEST(reserved_bytes_stay_free)
{
	open_4mib_pool(.reserved_size = 2 * MIB);
	for (int i = 0; i < 4; i++)
		expect_ok(dca_pool_grow(pool, MIB));
	maintain(0);
	expect(maintain(SECOND) > SECOND);
	expect(maintain(9 * SECOND) != UINT64_MAX);
	expect_eq(device().pinned_bytes, 2 * MIB);
}

TEST(light_traffic_does_not_keep_a_bursts_memory)
{
	open_pool(.unit_size = MIB);
	new_qps(4096);
	claim_each(0, 4096);
	for (uint32_t i = 0; i < 4096; i++)
		if (i % 64)
			drain(nth_qp(i));

	for (uint64_t now = 0; now <= 10 * SECOND; now += 100 * MS) {
		for (uint32_t i = 0; i < 4096; i += 64) {
			drain(nth_qp(i));
			claim(nth_qp(i), 1);
		}
		maintain(now);
	}
	report("after a burst: %.2f times the live rings pinned",
	       (double)device().pinned_bytes / (64 * RING));
	expect_le(device().pinned_bytes, 2 * (64 * RING) + MIB);
}

TEST(deferred_growth_happens_in_maintain_alone)
{
	struct dca_lease lease;
	struct dca_qp *qp;

	open_4mib_pool(.flags = DCA_POOL_DEFERRED_GROWTH);
	qp = new_qp(.send = { 2, MIB }, .flags = DCA_QP_DIRECT);
	expect_eq(try_claim(qp, 1), -EAGAIN);
	expect_eq(stats().refused_deferred, 1);
	expect_eq(device().calls[DCA_MOCK_OP_REG], 0);
	expect_ge(wakes, 1);
	maintain(0);
	claim(qp, 1);

	expect_eq(dca_lease_get(pool, MIB, &lease), -EAGAIN);
	expect_eq(device().calls[DCA_MOCK_OP_REG], 1);
	maintain(1);
	lease = lease_of(MIB);
	put_lease(lease);
}

TEST(deferred_growth_serves_every_waiter)
{
	uint32_t served = 0;

	open_ring_pool(8, .flags = DCA_POOL_DEFERRED_GROWTH);
	for (int i = 0; i < 8; i++)
		refuse_and_wait(new_qp());
	while (served < 8) {
		struct dca_qp *qp;

		expect(atomic_exchange(&wakes, 0));
		maintain(0);
		while ((qp = next_ready())) {
			expect(qp == nth_qp(served++));
			claim(qp, 1);
		}
	}
}

TEST(headroom_is_kept_ready_up_to_the_cap)
{
	open_4mib_pool(.flags = DCA_POOL_DEFERRED_GROWTH, .headroom_size = MIB);
	new_qps(64);
	for (uint32_t i = 0; i < 64; i++) {
		maintain(i);
		expect(stats().free_bytes >= MIB ||
		       stats().registered_bytes == 4 * MIB);
		claim(nth_qp(i), 1);
	}
	drain_each(0, 64);
	for (uint64_t now = SECOND; now < 9 * SECOND; now += SECOND)
		maintain(now);
	expect_eq(device().pinned_bytes, MIB);
	expect_eq(device().calls[DCA_MOCK_OP_REG], 4);
}

TEST(the_budget_bounds_the_work_of_one_call)
{
	open_pool(.unit_size = RING, .maintain_budget = 3);
	for (int i = 0; i < 8; i++)
		expect_ok(dca_pool_grow(pool, RING));
	maintain(0);
	expect_le(maintain(SECOND), SECOND + MS);
	expect_eq(device().mems, 5);
	maintain(SECOND);
	expect_eq(device().mems, 2);
	expect_eq(maintain(SECOND), UINT64_MAX);
	close_pool();

	open_pool(.unit_size = RING, .maintain_budget = 1,
		  .headroom_size = 8 * RING);
	for (uint64_t calls = 1; stats().free_bytes < 8 * RING; calls++) {
		maintain(0);
		expect_eq(device().mems, calls);
	}
}

TEST(a_refused_registration_is_not_retried_at_every_claim)
{
	struct dca_qp *holder, *qp;
	uint64_t attempts;

	open_mock(.max_pinned_bytes = RING);
	open_ring_pool(4);
	holder = new_qp();
	qp = new_qp();
	claim(holder, 1);
	for (int i = 0; i <= 1000; i++)
		expect_eq(try_claim(qp, 1), -ENOMEM);
	attempts = device().calls[DCA_MOCK_OP_REG] - 1;
	report("1,001 refused claims: %d attempts to register", (int)attempts);
	expect_le(attempts, 50);
	expect_eq(stats().refused_backoff, 1001 - attempts);
	expect(logged("65536"));

	/* Back-off never delays a claim that free memory can serve. */
	drain(holder);
	claim(qp, 1);
}

TEST_EACH(back_off_ends_with_retries_or_with_time, 2)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp();
	fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	for (int i = 0; i < 1000; i++)
		expect_eq(try_claim(qp, 1), -ENOMEM);
	stop_failing(DCA_MOCK_OP_REG);

	if (_i) {
		maintain(0);
		maintain(10 * SECOND);
		claim(qp, 1);
	} else {
		for (int retries = 0; try_claim(qp, 1); retries++)
			expect_le(retries, 10000);
	}
}

TEST(maintain_retries_a_registration_for_a_waiter)
{
	struct dca_qp *qp;
	uint64_t now = 0, next = 0;

	open_4mib_pool();
	qp = new_qp();
	expect_ok(dca_mock_fail(backend, DCA_MOCK_OP_REG, 1, 3, -ENOMEM));
	expect_eq(try_claim(qp, 1), -ENOMEM);
	expect_ok(dca_qp_wait(qp));
	for (int calls = 0; calls < 100; calls++) {
		/* An event loop runs only when woken, or when the time comes. */
		if (!atomic_exchange(&wakes, 0))
			now = next;
		expect(now != UINT64_MAX);
		next = maintain(now);
		if (next_ready() && !try_claim(qp, 1))
			break;
	}
	expect_eq(info(qp).claimed[SEND], 1);
}

TEST(a_deferred_pool_replaces_its_last_mem_for_a_waiter)
{
	struct dca_qp *small, *large;

	open_pool(.unit_size = RING, .min_size = RING, .max_mems = 1,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	small = new_qp();
	large = new_qp(.send = { 2 * DEPTH, SLOT_SIZE });
	claim(small, 1);
	refuse_and_wait(large);
	drain(small);

	maintain(0);
	expect(next_ready() == large);
	claim(large, 1);
	expect_eq(stats().mems, 1);
}

TEST(shrinking_alone_packs_light_traffic)
{
	open_4mib_pool();
	new_qps(64);
	claim_each(0, 64);
	for (uint32_t i = 0; i < 64; i++)
		if (i % 16)
			drain(nth_qp(i));

	for (int round = 0; round < 4; round++) {
		for (uint32_t i = 0; i < 64; i += 16) {
			drain(nth_qp(i));
			claim(nth_qp(i), 1);
			shrink_all();
		}
	}
	expect_eq(device().pinned_bytes, MIB);
}

TEST(a_waiter_that_comes_to_need_deferred_growth_wakes_the_loop)
{
	struct dca_lease lease;
	struct dca_qp *qp;

	open_pool(.unit_size = RING, .min_size = RING, .max_mems = 1,
		  .flags = DCA_POOL_DEFERRED_GROWTH);
	qp = new_qp(.send = { 2 * DEPTH, SLOT_SIZE });
	lease = lease_of(64);
	refuse_and_wait(qp);
	expect(maintain(0) != UINT64_MAX);

	wakes = 0;
	put_lease(lease);
	expect_eq(wakes, 1);
	maintain(1);
	ck_assert_ptr_eq(next_ready(), qp);
	claim(qp, 1);
}
