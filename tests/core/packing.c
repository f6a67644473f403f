// SPDX-License-Identifier: BSD-2-Clause
/* Memory follows what is in use, though a burst's survivors never let go. */
#include <stdlib.h>

#include "loop.h"

enum {
	SURVIVORS = 50
};

static const struct burst {
	uint64_t unit;
	uint32_t size, count;
} bursts[] = {
	{ 2 * MIB, 64 * KIB, 2000 }, { 256 * KIB, 8 * KIB, 3000 },
	{ 0, 20 * KIB, 1500 },	     { MIB, 200, 100000 },
	{ 0, 1500, 20000 },	     { 4 * MIB, 300 * KIB, 1000 },
};

static void expect_packed(uint64_t live)
{
	report("%d KiB pinned for %d KiB, after a peak of %d KiB",
	       (int)(device().pinned_bytes / KIB), (int)(live / KIB),
	       (int)(device().peak_bytes / KIB));
	expect_le(device().pinned_bytes, 2 * live + 2 * stats().unit_size);
}

/* Paged, paged with a destination and a second ring, and sparse. */
REGISTER_TEST(qps_that_never_drain_move_together, 3 * COUNT(bursts), false)
{
	const struct burst *burst = &bursts[_i / 3];
	uint32_t stride = burst->count / SURVIVORS;
	bool sparse = _i % 3 == 2, full = _i % 3 == 1;

	open_pool(.unit_size = burst->unit, .dest_max_size = GIB);
	new_qps(burst->count, .send = { 4, burst->size / (sparse ? 1 : 4) },
		.sge = { full, 64 }, .dest_gid = { full },
		.flags = sparse ? DCA_QP_SPARSE : 0);
	claim_each(0, burst->count);
	for (uint32_t i = 0; i < burst->count; i++)
		if (i % stride)
			drain(nth_qp(i));
	for (int tick = 0; tick < 100; tick++) {
		for (uint32_t i = 0; i < 3 * SURVIVORS; i++) {
			struct dca_qp *qp = nth_qp(i % SURVIVORS * stride);

			expect_ok(dca_qp_complete(qp, SEND,
						  claim(qp, 1).seq - 1));
		}
		pass_time(1);
	}
	expect_packed(SURVIVORS * info(nth_qp(0)).charged_bytes);
}

static uint32_t post_receive(struct dca_qp *qp)
{
	struct dca_slot slot;

	expect_ok(dca_qp_claim(qp, RECV, 1, &slot));
	return slot.seq;
}

/* Receives that stay posted would leave a QP with both buffers for good. */
TEST_EACH(qps_with_receives_move_only_if_those_complete, 2)
{
	open_pool(.unit_size = MIB);
	new_qps(20 * SURVIVORS, .send = { 4, 64 }, .recv = { 15, PAGE });
	for (uint32_t i = 0; i < 4 * 20 * SURVIVORS; i++)
		post_receive(nth_qp(i / 4));
	for (uint32_t i = 0; i < 20 * SURVIVORS; i++)
		if (i % 20)
			expect_ok(dca_qp_complete(nth_qp(i), RECV, 3));
	for (int tick = 0; tick < 100; tick++) {
		for (uint32_t i = 0; i < 20 * SURVIVORS; i += 20) {
			struct dca_qp *qp = nth_qp(i);

			claim(qp, 1);
			drain(qp);
			if (_i)
				expect_ok(dca_qp_complete(
					qp, RECV, post_receive(qp) - 4));
		}
		pass_time(1);
	}
	expect_eq(stats().attached_bytes, SURVIVORS * RING);
	if (_i)
		expect_packed(SURVIVORS * RING);
}

REGISTER_TEST(leases_that_are_got_again_move_together, COUNT(bursts), false)
{
	const struct burst *burst = &bursts[_i];
	uint32_t stride = burst->count / SURVIVORS;
	static struct dca_lease leases[100000];

	open_pool(.unit_size = burst->unit);
	for (uint32_t i = 0; i < burst->count; i++)
		leases[i] = lease_of(burst->size);
	for (uint32_t i = 0; i < burst->count; i++)
		if (i % stride)
			put_lease(leases[i]);
	for (int tick = 0; tick < 100; tick++) {
		for (uint32_t i = 0; i < burst->count; i += stride) {
			put_lease(leases[i]);
			leases[i] = lease_of(burst->size);
		}
		pass_time(1);
	}
	expect_packed(SURVIVORS * burst->size);
	for (uint32_t i = 0; i < burst->count; i += stride)
		put_lease(leases[i]);
}

REGISTER_TEST(kept_leases_pin_no_burst_of_sends, 2 * COUNT(bursts), false)
{
	const struct burst *burst = &bursts[_i / 2];
	uint32_t stride = burst->count / SURVIVORS;
	struct dca_lease kept[SURVIVORS];

	open_pool(.unit_size = burst->unit);
	new_qps(burst->count, .send = { 1, burst->size },
		.flags = _i % 2 ? DCA_QP_SPARSE : 0);
	for (uint32_t i = 0; i < SURVIVORS; i++) {
		claim_each(i * stride, (i + 1) * stride);
		kept[i] = lease_of(burst->size / 2);
	}
	drain_each(0, burst->count);
	pass_time(10 * SECOND);
	expect_packed(SURVIVORS * burst->size / 2);
	for (uint32_t i = 0; i < SURVIVORS; i++)
		put_lease(kept[i]);
}

/* Of both kinds in a burst of rings, or of one kind in a burst of the other. */
TEST_EACH(kept_leases_of_any_size_stay_together, 4)
{
	static const size_t passing[] = { 0, 2 * KIB, 16 * KIB, MIB - PAGE };
	static const size_t lengths[][2] = { { PAGE, 16 * KIB },
					     { 12 * KIB, 12 * KIB },
					     { PAGE, 300 },
					     { PAGE, PAGE } };
	static struct dca_lease leases[SURVIVORS * 512];
	uint32_t stride = _i ? (uint32_t)(MIB / passing[_i]) : 16;
	struct dca_lease kept[SURVIVORS] = { 0 };

	open_pool(.unit_size = 2 * MIB);
	new_qps(_i ? 0 : SURVIVORS * stride);
	for (uint32_t i = 0; i < SURVIVORS * stride; i++) {
		if (_i)
			leases[i] = lease_of(passing[_i]);
		else
			claim(nth_qp(i), 1);
		if (i % stride == 0)
			kept[i / stride] =
				lease_of(lengths[_i][i / stride % 2]);
	}
	for (uint32_t i = 0; i < SURVIVORS * stride; i++) {
		if (_i)
			put_lease(leases[i]);
		else
			drain(nth_qp(i));
	}
	pass_time(10 * SECOND);
	expect_packed(SURVIVORS / 2 * (lengths[_i][0] + lengths[_i][1]));
	for (uint32_t i = 0; i < SURVIVORS; i++)
		put_lease(kept[i]);
}

/* It comes after the huge lease, or beside it in what that left of its mem. */
TEST_EACH(a_kept_lease_pins_no_mem_that_was_made_for_a_huge_one, 12)
{
	size_t length = (size_t[]){ 100, 20 * KIB, 3 * MIB }[_i % 3];
	bool beside = _i / 3 % 2, reserve = _i / 6;
	struct dca_lease huge, kept;

	open_pool(.unit_size = MIB, .max_size = reserve ? GIB : 0,
		  .control_size = reserve ? RING : 0);
	for (int i = 0; i < 2; i++) {
		huge = lease_of(100 * MIB - 100 * KIB);
		if (beside)
			kept = lease_of(length);
		put_lease(huge);
		if (!beside)
			kept = lease_of(length);
		if (!i)
			put_lease(kept);
		maintain(0);
	}
	pass_time(10 * SECOND);
	expect_packed(length);
	put_lease(kept);
}

TEST(a_huge_mem_serves_leases_of_its_own_order)
{
	struct dca_lease larger, smaller;

	open_pool(.unit_size = MIB);
	larger = lease_of(200 * MIB);
	smaller = lease_of(16 * MIB);
	put_lease(larger);
	put_lease(smaller);
	for (uint64_t eighths = 1; eighths <= 8; eighths++) {
		put_lease(lease_of(eighths * 2 * MIB));
		put_lease(lease_of(eighths * 25 * MIB));
	}
	expect_eq(stats().growths, 2);
}

/* At the cap, when registration fails, and as the floor or the headroom. */
TEST_EACH(a_huge_mem_serves_any_lease_that_has_no_other, 4)
{
	open_pool(.unit_size = MIB, .max_size = _i == 0 ? 32 * MIB : 0,
		  .min_size = _i == 2 ? 32 * MIB : 0,
		  .headroom_size = _i == 3 ? 32 * MIB : 0);
	maintain(0);
	put_lease(lease_of(32 * MIB));
	if (_i == 1)
		fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	put_lease(lease_of(100));
	put_lease(lease_of(MIB));
	expect_eq(stats().growths, 1);
}

/* As the headroom, as the floor, or under light traffic that never stops. */
TEST_EACH(a_huge_mem_does_not_stay, 7)
{
	struct dca_lease huge;

	open_pool(.unit_size = MIB, .headroom_size = _i == 0 ? 3 * MIB : 0,
		  .min_size = _i == 1 ? 3 * MIB : 0);
	new_qp(.flags = _i == 3 ? DCA_QP_SPARSE : 0);
	if (_i == 6)
		expect_ok(dca_pool_grow(pool, 300 * MIB));
	huge = lease_of(200 * MIB);
	shrink_all();
	put_lease(huge);
	if (_i == 2 || _i == 3)
		claim(nth_qp(0), 1);
	for (int tick = 0; tick < 100; tick++) {
		if (_i >= 5)
			put_lease(lease_of(5000));
		else if (_i >= 2)
			expect_ok(dca_qp_complete(nth_qp(0), SEND,
						  claim(nth_qp(0), 1).seq -
							  (_i != 4)));
		pass_time(1);
	}
	expect_le(device().pinned_bytes, _i < 2 ? 6 * MIB : 2 * MIB);
	expect_ge(device().pinned_bytes, _i < 2 ? 3 * MIB : 0);
}

/* Both mems have expired by the second call, and one may go in each. */
TEST(an_idle_huge_mem_is_replaced_on_a_budget_of_one)
{
	struct dca_lease huge;

	open_pool(.unit_size = MIB, .min_size = MIB, .maintain_budget = 1);
	huge = lease_of(20 * MIB);
	shrink_all();
	put_lease(huge);
	for (uint64_t call = 0; call < 10; call++)
		maintain(call * 2 * SECOND);
	expect_eq(device().pinned_bytes, MIB);
	expect_eq(stats().growths, 3);
}

REGISTER_TEST(a_header_does_not_double_a_power_of_two, 3, false)
{
	static struct dca_lease leases[65536];
	double worst = 0;

	for (uint64_t payload = KIB; payload <= 4 * MIB; payload *= 2) {
		uint64_t asked = 0;
		uint32_t count = 0;
		double ratio;

		open_pool(.unit_size = (uint64_t[]){ 0, MIB, 2 * MIB }[_i]);
		for (; asked < 64 * MIB; asked += payload + 40)
			leases[count++] = lease_of(payload + 40);
		ratio = (double)device().pinned_bytes / (double)asked;
		worst = ratio > worst ? ratio : worst;
		while (count)
			put_lease(leases[--count]);
		close_pool();
	}
	report("a payload and its header pin at most %.2f times their bytes",
	       worst);
	expect(worst <= 1.3);
}

TEST_EACH(the_floor_serves_a_first_message_of_every_kind, 3)
{
	struct dca_lease leases[3];

	open_pool(.unit_size = (uint64_t[]){ 0, 256 * KIB, 4 * MIB }[_i],
		  .min_size = 512 * KIB);
	for (int i = 0; i < 3; i++) {
		leases[i] = lease_of(100U << 5 * i);
		claim(new_qp(.flags = qp_kinds[i]), 1);
	}
	expect_eq(device().calls[DCA_MOCK_OP_REG], 1);
	for (int i = 0; i < 3; i++)
		put_lease(leases[i]);
}

TEST_EACH(time_goes_on_after_the_clock_steps_back, 2)
{
	open_pool();
	put_lease(lease_of(MIB));
	maintain(_i ? UINT64_MAX - 1 : 1000 * SECOND);
	pool_clock_ns = 0;
	pass_time(500 * MS);
	expect_eq(device().mems, 1);
	pass_time(SECOND);
	expect_eq(device().mems, 0);
}

TEST_EACH(a_pool_that_keeps_regrowing_lingers_up_to_a_bound, 3)
{
	uint64_t period = (uint64_t[]){ 1300, 1600, 3000 }[_i] * MS;

	open_pool(.unit_size = RING);
	new_qps(20);
	for (int i = 0; i < 100; i++) {
		claim_each(0, 20);
		drain_each(0, 20);
		pass_time(period);
	}
	report("100 bursts of 20 mems, %d ms apart: %d registrations",
	       (int)(period / MS), (int)stats().growths);
	expect_le(stats().growths, 5 * 20);
	expect_le(stats().linger_ns, 8 * SECOND);
	pass_time(8 * SECOND);
	expect_eq(device().pinned_bytes, 0);
}

TEST(a_spike_within_the_floor_shows)
{
	open_pool(.min_size = 32 * MIB);
	new_qps(100);
	claim_each(0, 100);
	put_lease(lease_of(MIB));
	drain_each(0, 100);
	pass_time(5 * SECOND);
	expect_eq(stats().peak_used_bytes, 100 * RING + MIB);
}

static uint64_t take_all(size_t length)
{
	static struct dca_lease leases[4 * MIB / 64 + 1];
	uint64_t count = 0;

	while (!dca_lease_get(pool, length, &leases[count]))
		count++;
	for (uint64_t i = 0; i < count; i++)
		put_lease(leases[i]);
	return count * length;
}

static pthread_barrier_t asleep;

static void *fill_bins_and_sleep(void *qp)
{
	for (size_t length = 64; length <= MIB; length *= 2) {
		put_lease(lease_of(length));
		claim_bytes(qp, (uint32_t)length);
		drain(qp);
	}
	pthread_barrier_wait(&asleep);
	pthread_barrier_wait(&asleep);
	return NULL;
}

TEST_ONCE(any_size_can_have_the_pool_beside_a_sleeping_thread)
{
	static const size_t lengths[] = { 64,	    MIB,      640,    4 * MIB,
					  9 * KIB,  PAGE,     2304,   RING,
					  28 * KIB, 15 * 512, 2 * MIB };
	uint64_t least = UINT64_MAX;

	open_4mib_pool();
	new_qp(.send = { 4, MIB }, .flags = DCA_QP_SPARSE);
	pthread_barrier_init(&asleep, NULL, 2);
	for (int i = 0; i < COUNT(lengths); i++) {
		pthread_t thread = start_thread(fill_bins_and_sleep, nth_qp(0));
		uint64_t got;

		pthread_barrier_wait(&asleep);
		got = take_all(lengths[i]);
		least = got < least ? got : least;
		if (i % 2) {
			pass_time(20 * SECOND);
			expect_eq(device().pinned_bytes, 0);
		}
		pthread_barrier_wait(&asleep);
		join_thread(thread);
	}
	pthread_barrier_destroy(&asleep);
	report("every size had at least %.1f%% of the cap",
	       100.0 * (double)least / (4 * MIB));
	expect_ge(least, 4 * MIB * 9 / 10);
}
