// SPDX-License-Identifier: BSD-2-Clause
/* Growth, the cap, the floor, shrink, stale mems and destruction. */
#include <unistd.h>

#include "fixture.h"

TEST(defaults_are_as_documented)
{
	open_mock();
	expect_ok(dca_pool_create(backend, NULL, &pool));
	expect(dca_pool_backend(pool) == backend);
	expect_eq(stats().unit_size, 16 * getpagesize());
	expect_eq(stats().idle_ns, SECOND);
	expect_eq(stats().registered_bytes, 0);
	close_pool();

	open_pool(.max_size = 2 * (uint64_t)getpagesize());
	expect_eq(stats().unit_size, 2 * getpagesize());
}

TEST(many_qps_with_few_sending_share_one_mem)
{
	open_4mib_pool();
	new_qps(10000);
	expect_eq(device().pinned_bytes, 0);
	for (uint32_t i = 0; i < 10000; i++) {
		post(nth_qp(i), 64, DCA_MOCK_POST_SIGNALED);
		if (i % 8 == 7)
			expect_eq(poll_all(), 8);
	}
	expect_eq(device().peak_bytes, MIB);
	expect_eq(stats().peak_bytes, MIB);
	expect_eq(device().calls[DCA_MOCK_OP_REG], 1);
}

TEST(shrink_follows_completions_down_to_nothing)
{
	void *slots[64];

	open_4mib_pool();
	new_qps(65);
	for (uint32_t i = 0; i < 64; i++)
		slots[i] = claim(nth_qp(i), 1).addr;
	expect_eq(device().pinned_bytes, 4 * MIB);
	expect_eq(try_claim(nth_qp(64), 1), -EAGAIN);
	expect_eq(stats().refused_cap, 1);

	drain_each(0, 63);
	shrink_all();
	expect_eq(device().pinned_bytes, MIB);
	drain(nth_qp(63));
	shrink_all();
	expect_eq(device().pinned_bytes, 0);
	for (int i = 0; i < 64; i++)
		expect(!is_mapped(slots[i]));
	expect_eq(stats().peak_bytes, 4 * MIB);
	expect_eq(stats().shrinks, 4);
}

TEST(a_buffer_may_equal_the_unit_and_the_cap)
{
	open_ring_pool(1);
	expect_ok(dca_qp_attach(new_qp()));
	expect_eq(device().pinned_bytes, RING);
	expect_eq(try_qp(.send = { DEPTH + 1, SLOT_SIZE }), -E2BIG);
}

TEST(growth_is_one_mem_of_the_size_needed)
{
	open_pool(.unit_size = RING);
	claim(new_qp(.send = { 33, PAGE }), 1);
	expect_eq(stats().mems, 1);
	expect_eq(stats().registered_bytes, 3 * RING);
	expect_ok(dca_pool_grow(pool, RING + 1));
	expect_eq(stats().mems, 2);
	expect_eq(stats().registered_bytes, 5 * RING);
}

TEST(only_whole_units_of_the_cap_are_usable)
{
	open_pool(.unit_size = RING, .max_size = 3 * RING - 1);
	expect_eq(try_qp(.send = { 33, PAGE }), -E2BIG);
	expect_eq(dca_pool_grow(pool, 2 * RING + 1), -E2BIG);
	expect_ok(dca_pool_grow(pool, 2 * RING));
	expect_eq(dca_pool_grow(pool, 1), -EAGAIN);
	expect_eq(device().peak_bytes, 2 * RING);
}

TEST(huge_sizes_never_round_to_zero)
{
	expect_eq(try_pool(.unit_size = 4294963201), -E2BIG);
	expect_eq(try_pool(.unit_size = UINT64_MAX), -E2BIG);
	expect_eq(try_pool(.min_size = UINT64_MAX), -E2BIG);
	expect_eq(try_pool(.min_size = UINT64_MAX, .max_size = UINT64_MAX) < 0,
		  true);

	open_pool(.max_size = UINT64_MAX, .reserved_size = UINT64_MAX,
		  .dest_max_size = UINT64_MAX);
	expect_eq(dca_pool_grow(pool, 4294905856), -E2BIG);
	expect_eq(dca_pool_grow(pool, UINT64_MAX), -E2BIG);
	expect_eq(device().calls[DCA_MOCK_OP_REG], 0);
	claim(new_qp(.dest_gid = { 1 }), 1);
}

TEST(counters_equal_a_recount_after_many_cycles)
{
	open_pool(.unit_size = 2 * PAGE);
	new_qps(2, .send = { 1, PAGE });
	for (uint32_t i = 0; i < 1000; i++) {
		struct dca_qp *qp = nth_qp(i / 3 % 2);

		claim(qp, 1);
		expect_eq(stats().attached_bytes, PAGE);
		drain(qp);
		expect_eq(stats().free_bytes, device().pinned_bytes);
	}
	expect_eq(stats().growths, 1);
}

TEST(a_large_system_page_still_holds_small_rings)
{
	uintptr_t lowest = UINTPTR_MAX;

	open_mock(.page_size = 65536);
	open_pool(.unit_size = 100 * KIB);
	for (int i = 0; i < 32; i++) {
		uintptr_t addr =
			(uintptr_t)claim(new_qp(.send = { 64, 64 }), 1).addr;

		if (lowest > addr)
			lowest = addr;
	}
	expect_eq(device().mems, 1);
	expect_eq(device().pinned_bytes, 128 * KIB);
	expect_eq(lowest % 65536, 0);
}

TEST(shrink_takes_the_newest_empty_mem)
{
	uint64_t keys[3] = { 0 };

	open_pool(.unit_size = RING);
	for (uint64_t units = 1; units <= 3; units++)
		expect_ok(dca_pool_grow(pool, units * RING));
	expect_eq(dca_pool_shrink(pool, 6 * RING, &keys[0]), 0);
	expect_eq(keys[0], 0);

	expect_eq(dca_pool_shrink(pool, 6 * RING - 1, &keys[0]), 2);
	expect_eq(device().pinned_bytes, 3 * RING);
	expect_eq(dca_pool_shrink(pool, 0, &keys[1]), 2);
	expect_eq(device().pinned_bytes, RING);
	expect_eq(dca_pool_shrink(pool, 0, &keys[2]), 1);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
	expect(keys[0] && keys[0] != keys[1] && keys[1] != keys[2]);
}

TEST(newest_means_registered_last_not_emptied_last)
{
	open_pool(.unit_size = RING);
	claim(new_qp(), 1);
	claim(new_qp(.send = { 32, PAGE }), 1);
	claim(new_qp(.send = { 48, PAGE }), 1);
	drain(nth_qp(1));
	drain(nth_qp(2));
	drain(nth_qp(0));
	expect_eq(dca_pool_shrink(pool, 0, NULL), 2);
	expect_eq(device().pinned_bytes, 3 * RING);
}

TEST(the_floor_is_registered_at_creation_and_kept)
{
	open_4mib_pool(.min_size = MIB + 1);
	expect_eq(device().pinned_bytes, 2 * MIB);
	new_qps(64);
	claim_each(0, 64);
	drain_each(0, 64);
	shrink_all();
	expect_eq(device().pinned_bytes, 2 * MIB);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
	maintain(0);
	expect_eq(maintain(10 * SECOND), UINT64_MAX);
	expect_eq(device().pinned_bytes, 2 * MIB);
}

TEST(a_refused_floor_leaves_nothing_behind)
{
	open_mock(.max_pinned_bytes = MIB);
	expect_eq(try_pool(.unit_size = MIB, .min_size = 2 * MIB), -ENOMEM);
	expect(!pool);
	expect_eq(device().pinned_bytes, 0);
}

TEST_EACH(empty_mems_are_replaced_when_that_makes_room, 2)
{
	/* In the second case, the mems in the way are the floor's. */
	open_4mib_pool(.min_size = _i ? 2 * MIB : 0);
	while (stats().registered_bytes < 4 * MIB)
		expect_ok(dca_pool_grow(pool, MIB));
	claim(new_qp(.send = { 4, MIB }, .flags = DCA_QP_DIRECT), 4);
	expect_eq(device().mems, 1);
	expect_eq(device().peak_bytes, 4 * MIB);

	drain(nth_qp(0));
	for (uint64_t now = 0; now < 5 * SECOND; now += SECOND)
		maintain(now);
	expect_ge(device().pinned_bytes, _i ? 2 * MIB : 0);
}

TEST(large_slots_fit_once_small_mems_are_replaced)
{
	open_ring_pool(6);
	for (int i = 0; i < 6; i++)
		expect_ok(dca_pool_grow(pool, RING));
	claim(new_qp(), 1);
	claim(new_qp(.send = { 2, 160 * KIB }), 2);
	expect_eq(stats().attached_bytes, 6 * RING);
	expect_eq(device().peak_bytes, 6 * RING);
}

TEST(a_hopeless_claim_replaces_nothing)
{
	open_4mib_pool();
	claim(new_qp(), 1);
	expect_ok(dca_pool_grow(pool, MIB));
	expect_eq(try_claim(new_qp(.send = { 4, MIB }), 1), -EAGAIN);
	expect_eq(device().calls[DCA_MOCK_OP_DEREG], 0);
}

TEST(the_limit_on_mems_is_never_passed)
{
	int ret = 0;

	open_mock(.max_mems = 2);
	open_pool(.unit_size = MIB, .max_size = 64 * MIB, .max_mems = 5);
	for (int i = 0; i < 33 && !ret; i++)
		ret = dca_qp_attach(new_qp());
	expect_eq(device().calls[DCA_MOCK_OP_REG], 2);
	expect(!ret || (ret == -EAGAIN && stats().refused_mems == 1));
	expect_eq(dca_pool_grow(pool, MIB), -EAGAIN);
}

TEST(a_pool_may_have_its_own_limit_on_mems)
{
	open_pool(.unit_size = RING, .max_mems = 1);
	claim(new_qp(), 1);
	expect_eq(try_claim(new_qp(.send = { 256, MIB }), 1), -EAGAIN);
	expect_eq(stats().refused_mems, 1);
	expect(logged("mems"));

	drain(nth_qp(0));
	claim(new_qp(.send = { 4, MIB }), 1);
	expect_eq(device().mems, 1);
}

TEST(a_refused_registration_keeps_the_backends_errno)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp();
	fail_next(DCA_MOCK_OP_REG, -EPERM);
	expect_eq(try_claim(qp, 1), -ENOMEM);
	expect_eq(stats().backend_error, -EPERM);
	expect_eq(stats().refused_backend, 1);
	expect_eq(stats().peak_bytes, 0);
	expect_eq(dca_qp_last_seq(qp, SEND), UINT32_MAX);

	fail_next(DCA_MOCK_OP_REG, -EIO);
	expect_eq(dca_pool_grow(pool, 1), -ENOMEM);
	expect_ok(dca_pool_grow(pool, 4 * MIB));
	expect_eq(claim(qp, 1).seq, 0);
}

TEST(a_stale_mem_is_counted_kept_and_retried)
{
	struct dca_qp *qp;
	void *stale;

	open_ring_pool(2);
	qp = new_qp();
	stale = claim(qp, 1).addr;
	drain(qp);
	fail_all(DCA_MOCK_OP_DEREG, -EIO);
	expect_eq(dca_pool_shrink(pool, 0, NULL), -EIO);
	expect_eq(stats().stale_mems, 1);
	expect_eq(stats().stale_bytes, RING);

	claim(qp, 1);
	expect_eq(stats().mems, 2);
	expect_eq(try_claim(new_qp(), 1), -EAGAIN);
	expect(maintain(0) != UINT64_MAX);
	maintain(10 * SECOND);
	expect(is_mapped(stale));

	stop_failing(DCA_MOCK_OP_DEREG);
	maintain(20 * SECOND);
	expect_eq(stats().stale_mems, 0);
	expect(!is_mapped(stale));
	claim(nth_qp(1), 1);
}

TEST(a_failed_replacement_stays_under_the_cap)
{
	open_ring_pool(2);
	expect_ok(dca_pool_grow(pool, RING));
	fail_next(DCA_MOCK_OP_DEREG, -EIO);
	expect(try_claim(new_qp(.send = { 1, 2 * RING }), 1) < 0);
	expect_eq(device().peak_bytes, RING);
}

TEST(destroy_is_refused_while_anything_is_left)
{
	struct dca_slot slot;

	open_4mib_pool();
	slot = post(new_qp(), 100, DCA_MOCK_POST_SIGNALED);
	expect_ok(dca_pool_grow(pool, MIB));
	expect_eq(dca_pool_destroy(pool), -EBUSY);
	expect_eq(dca_backend_destroy(backend), -EBUSY);
	expect_eq(device().pinned_bytes, 2 * MIB);
	expect_eq(poll_all(), 1);

	/* The mock faults if a mem is unmapped before it is deregistered. */
	close_pool();
	expect_eq(device().calls[DCA_MOCK_OP_DEREG], 2);
	expect(!is_mapped(slot.addr));
}

TEST(destroy_can_be_repeated_after_a_failed_deregistration)
{
	open_4mib_pool();
	expect_ok(dca_pool_grow(pool, MIB));
	expect_ok(dca_pool_grow(pool, MIB));
	fail_next(DCA_MOCK_OP_DEREG, -EIO);
	expect_eq(dca_pool_destroy(pool), -EIO);
	expect_eq(stats().stale_mems, 1);
	expect_eq(stats().registered_bytes, device().pinned_bytes);
}

TEST(pools_share_a_backend_and_nothing_else)
{
	struct dca_pool *other;

	open_ring_pool(1);
	claim(new_qp(), 1);
	expect_ok(dca_pool_create(backend, NULL, &other));
	expect_ok(dca_pool_grow(other, MIB));
	expect_eq(device().pinned_bytes, MIB + RING);
	expect_eq(try_claim(new_qp(), 1), -EAGAIN);
	expect_ok(dca_pool_destroy(other));
	expect_eq(device().pinned_bytes, RING);
}
