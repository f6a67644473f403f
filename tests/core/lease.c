// SPDX-License-Identifier: BSD-2-Clause
/* Leases: buffers that belong to no ring. */
#include "loop.h"

static struct dca_lease get(size_t length)
{
	struct dca_lease lease = lease_of(length);

	expect_eq(lease.length, length);
	expect_eq((uintptr_t)lease.addr % 64, 0);
	expect(lease.id && !(lease.id >> DCA_TOKEN_BITS));
	return lease;
}

TEST(leases_of_any_size_go_back_in_any_order)
{
	struct dca_lease out[64] = { 0 };

	open_pool(.unit_size = MIB);
	for (int step = 0; step < 2000 + 64; step++) {
		uint32_t i = step < 2000 ? random_below(64) :
					   (uint32_t)step - 2000;

		if (out[i].id) {
			expect(is_filled(out[i].addr, out[i].length,
					 (uint8_t)i));
			put_lease(out[i]);
			out[i].id = 0;
		} else if (step < 2000) {
			out[i] = get(1 + random_below(2U << random_below(17)));
			memset(out[i].addr, (int)i, out[i].length);
		}
	}
	expect_eq(stats().leases, 0);
	expect_eq(stats().leased_bytes, 0);
	shrink_all();
	expect_eq(device().pinned_bytes, 0);
}

TEST(a_lease_is_found_until_it_is_put_once)
{
	struct dca_lease first, second, found;

	open_4mib_pool();
	first = get(100);
	expect_ok(dca_lease_find(pool, first.id, &found));
	expect(found.addr == first.addr && found.lkey == first.lkey);
	expect(found.id == first.id && found.length == first.length);
	put_lease(first);

	second = get(100);
	expect_eq(dca_lease_put(pool, first.id), -ESTALE);
	expect_eq(dca_lease_find(pool, first.id, &found), -ESTALE);
	expect_eq(dca_lease_put(pool, 0), -ESTALE);
	expect_eq(dca_lease_put(pool, UINT64_MAX), -ESTALE);
	expect_eq(stats().leases, 1);
	put_lease(second);
}

/* A record whose page was given back reads as zeros, and a bin may then adopt it. */
TEST(no_lease_ever_has_the_id_0)
{
	static struct dca_lease old[3000], new[150];

	open_pool();
	for (size_t i = 0; i < COUNT(old); i++)
		old[i] = lease_of(64);
	for (size_t i = 0; i < 1100; i++)
		put_lease(old[i]);
	maintain(0);
	maintain(100 * SECOND);
	for (size_t i = 1500; i < 1510; i++)
		put_lease(old[i]);
	for (size_t i = 0; i < COUNT(new); i++) {
		new[i] = lease_of(64);
		expect_eq(dca_lease_put(pool, 0), -ESTALE);
		expect_eq(dca_lease_find(pool, 0, &old[0]), -ESTALE);
	}
	for (size_t i = 1100; i < COUNT(old); i++) {
		if (i < 1500 || i >= 1510)
			put_lease(old[i]);
	}
	for (size_t i = 0; i < COUNT(new); i++)
		put_lease(new[i]);
}

TEST(leases_and_rings_share_the_cap)
{
	struct dca_lease lease, other;
	struct dca_qp *qp;

	open_ring_pool(1);
	expect_eq(dca_lease_get(pool, 0, &other), -EINVAL);
	expect_eq(dca_lease_get(pool, RING + 1, &other), -E2BIG);
	expect_eq(dca_lease_get(pool, SIZE_MAX, &other), -E2BIG);
	lease = get(RING);
	expect_eq(stats().leased_bytes, RING);
	expect_eq(dca_lease_get(pool, 1, &other), -EAGAIN);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
	expect_eq(dca_pool_destroy(pool), -EBUSY);
	expect(maintain(0) != UINT64_MAX);

	qp = new_qp();
	refuse_and_wait(qp);
	put_lease(lease);
	expect(next_ready() == qp);
	expect_eq(claim(qp, 1).lkey, lease.lkey);
	drain(qp);
	put_lease(get(RING));
}

TEST(a_small_lease_fits_the_smallest_pool)
{
	open_pool(.unit_size = 1, .max_mems = 1);
	put_lease(get(1));
	close_pool();
	open_pool(.max_size = 64 * KIB, .control_size = 60 * KIB);
	put_lease(get(PAGE));
}

TEST(a_refused_registration_fails_the_lease)
{
	struct dca_lease lease = { 0 };

	open_4mib_pool();
	fail_next(DCA_MOCK_OP_REG, -EPERM);
	expect_eq(dca_lease_get(pool, 64, &lease), -ENOMEM);
	expect_eq(lease.id, 0);
	expect_eq(stats().leases, 0);
}

TEST(small_leases_do_not_break_up_large_runs)
{
	struct dca_lease small[48], large[48];

	open_4mib_pool();
	for (int i = 0; i < 48; i++) {
		small[i] = get(2000);
		large[i] = get(RING);
	}
	expect_le(stats().leased_bytes, 48 * RING + 2 * RING);
	for (int i = 0; i < 48; i++)
		put_lease(large[i]);

	large[0] = get(MIB);
	large[1] = get(MIB);
	put_lease(large[0]);
	put_lease(large[1]);
	for (int i = 0; i < 48; i++)
		put_lease(small[i]);
}

TEST_EACH(a_shared_lease_is_freed_by_its_last_put, 2)
{
	struct dca_mem mem = SIZED(dca_mem);
	struct dca_lease first, second;

	open_4mib_pool();
	first = get(_i ? RING : 64);
	expect_eq(dca_lease_share(pool, first.id, &second,
				  &(struct dca_mem){ 0 }),
		  -EINVAL);
	expect_ok(dca_lease_share(pool, first.id, &second, &mem));
	expect(second.addr == first.addr && second.id != first.id);
	expect_eq(mem.lkey, first.lkey);
	expect((uintptr_t)first.addr - (uintptr_t)mem.addr < mem.length);

	put_lease(first);
	expect_eq(dca_lease_share(pool, first.id, &first, NULL), -ESTALE);
	memset(second.addr, 1, second.length);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
	put_lease(second);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 1);
}
