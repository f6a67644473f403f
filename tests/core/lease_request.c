// SPDX-License-Identifier: BSD-2-Clause
/* Leases that wait, are aligned, or are found by address. */
#include "loop.h"

static const uint64_t lengths[] = { 1, 700, PAGE, 5000, 40000, MIB };

TEST(a_bad_request_changes_nothing)
{
	struct dca_lease lease;

	open_4mib_pool();
	expect_eq(dca_lease_request(pool, NULL, &lease), -EINVAL);
	expect_eq(request_lease(NULL, .length = 1), -EINVAL);
	expect_eq(request_lease(&lease, .length = 0), -EINVAL);
	expect_eq(request_lease(&lease, .length = 1, .flags = 4), -EINVAL);
	expect_eq(request_lease(&lease, .length = 1, .alignment = 96), -EINVAL);
	expect_eq(request_lease(&lease, .length = 1, .reserved = pool),
		  -EINVAL);
	expect_eq(request_lease(&lease, .length = 4 * MIB + 1,
				.flags = DCA_LEASE_WAIT),
		  -E2BIG);
	expect_eq(request_lease(&lease, .length = UINT64_MAX, .alignment = 128),
		  -E2BIG);
	expect_eq(request_lease(&lease, .length = 1, .alignment = 1U << 31,
				.flags = DCA_LEASE_WAIT),
		  -E2BIG);
	expect_eq(stats().leases + stats().growths, 0);
}

TEST_EACH(a_lease_waits_and_is_told_once, COUNT(lengths))
{
	struct dca_lease all, waiting, found;
	struct dca_event event;

	open_pool(.unit_size = MIB, .max_size = MIB);
	expect_ok(request_lease(&all, .length = MIB, .flags = DCA_LEASE_WAIT));
	expect_eq(request_lease(&found, .length = lengths[_i]), -EAGAIN);
	waiting = queue_lease(.length = lengths[_i], .user_data = UINT64_MAX);
	expect_eq(lease_state(waiting), -EINPROGRESS);
	expect_eq(stats().waiting_leases, 1);
	expect_eq(stats().leases, 2);
	expect_eq(next_event().kind, 0);

	put_lease(all);
	event = await_event(DCA_EVENT_LEASE);
	expect(event.lease_id == waiting.id && event.user_data == UINT64_MAX);
	expect_ok(dca_lease_find(pool, waiting.id, &found));
	expect(found.id == waiting.id && found.length == lengths[_i]);
	memset(found.addr, 1, found.length);
	expect_ok(dca_lease_lookup(pool, found.addr, &found));
	expect_eq(found.id, waiting.id);
	expect_eq(stats().waiting_leases, 0);
	expect_eq(next_event().kind, 0);
	expect_eq(dca_pool_destroy(pool), -EBUSY);
	put_lease(waiting);
	expect_eq(dca_lease_put(pool, waiting.id), -ESTALE);
	expect_eq(stats().leased_bytes, 0);
}

TEST_EACH(a_lease_that_is_put_before_its_event_has_none, 2 * COUNT(lengths))
{
	struct dca_lease all, waiting;

	open_pool(.unit_size = MIB, .max_size = MIB);
	put_lease(lease_of(lengths[_i / 2]));
	all = lease_of(MIB);
	waiting = queue_lease(.length = lengths[_i / 2]);
	if (_i % 2) {
		put_lease(all);
		expect_ok(lease_state(waiting));
	}
	put_lease(waiting);
	expect_eq(next_event().kind, 0);
	expect_eq(lease_state(waiting), -ESTALE);
	expect_eq(dca_lease_put(pool, waiting.id), -ESTALE);
	if (_i % 2 == 0)
		put_lease(all);
	expect_eq(stats().leases, 0);
	put_lease(lease_of(MIB));
}

TEST(leases_and_qps_stand_in_one_line_with_control_first)
{
	struct dca_lease bulk, control, first, urgent;

	open_ring_pool(2, .control_size = RING);
	bulk = lease_of(RING);
	expect_ok(request_lease(&control, .length = RING,
				.flags = DCA_LEASE_CONTROL));
	first = queue_lease(.length = RING);
	refuse_and_wait(new_qp());
	urgent = queue_lease(.length = RING, .flags = DCA_LEASE_CONTROL);

	put_lease(bulk);
	expect_eq(await_event(DCA_EVENT_LEASE).lease_id, urgent.id);
	put_lease(control);
	expect_eq(next_event().kind, 0);
	put_lease(urgent);
	expect_eq(await_event(DCA_EVENT_LEASE).lease_id, first.id);
	expect(!next_ready());
	put_lease(first);
	await_event(DCA_EVENT_TURN);
}

TEST(small_leases_do_not_starve_a_large_one)
{
	struct dca_lease small[64], large, refused;

	open_ring_pool(1);
	for (int i = 0; i < 64; i++)
		small[i] = lease_of(KIB);
	large = queue_lease(.length = RING);
	for (int i = 0; i < 64; i++) {
		put_lease(small[i]);
		expect_eq(dca_lease_get(pool, KIB, &refused), -EAGAIN);
	}
	expect_ok(lease_state(large));
	put_lease(large);
}

/* Deferred growth, then one refusal, then several: nothing is ever freed. */
TEST_EACH(the_loop_registers_memory_for_waiting_leases, 3)
{
	struct dca_lease leases[20];

	open_pool(.unit_size = RING, .idle_ns = AGES,
		  .flags = _i ? 0 : DCA_POOL_DEFERRED_GROWTH);
	if (_i)
		fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	for (int i = 0; i < 20; i++)
		leases[i] = queue_lease(.length = lengths[i % COUNT(lengths)]);
	expect_ok(dca_mock_fail(backend, DCA_MOCK_OP_REG, 1, _i == 2 ? 2 : 0,
				-ENOMEM));
	for (int i = 0; i < 20; i++) {
		expect_eq(await_event(DCA_EVENT_LEASE).lease_id, leases[i].id);
		expect_ok(lease_state(leases[i]));
	}
	for (int i = 0; i < 20; i++)
		put_lease(leases[i]);
}

TEST_EACH(a_refusal_that_cannot_pass_reaches_every_waiter, 6)
{
	int error = (int[]){ -EINVAL, -EOPNOTSUPP, -ENOSYS }[_i / 2];
	struct dca_lease leases[2];
	struct dca_slot slot;

	open_pool(.flags = _i % 2 ? DCA_POOL_DEFERRED_GROWTH : 0);
	fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	new_qps(2);
	for (uint32_t i = 0; i < 2; i++) {
		leases[i] = queue_lease(.length = i ? 100 : MIB);
		expect(try_claim(nth_qp(i), 1));
		expect_ok(dca_qp_wait(nth_qp(i)));
	}
	fail_all(DCA_MOCK_OP_REG, error);
	for (int told = 0; told < 4;) {
		struct dca_event event;

		expect(readable_within(PATIENCE));
		event = next_event();
		told += event.kind != 0;
		if (event.kind == DCA_EVENT_TURN)
			expect_eq(try_claim(nth_qp(event.user_data), 1), error);
	}
	for (int i = 0; i < 2; i++) {
		expect_eq(lease_state(leases[i]), error);
		put_lease(leases[i]);
	}
	expect_eq(dca_qp_claim_wait(nth_qp(0), SEND, 1, PATIENCE, &slot),
		  error);
	expect_eq(stats().waiting_qps + stats().leases, 0);
}

TEST(a_length_keeps_its_own_alignment)
{
	open_pool();
	for (size_t length = 512; length < 600 * KIB; length += 512) {
		struct dca_lease leases[3];

		for (int i = 0; i < 3; i++) {
			leases[i] = lease_of(length);
			expect_eq((uintptr_t)leases[i].addr %
					  (length % PAGE ? 512 : PAGE),
				  0);
		}
		for (int i = 0; i < 3; i++)
			put_lease(leases[i]);
	}
}

TEST_EACH(any_alignment_is_given_at_once_or_after_a_wait, 2)
{
	open_pool(.max_size = 8 * MIB, .unit_size = _i ? 8 * MIB : 0);
	for (uint32_t alignment = 1; alignment <= 2 * MIB; alignment *= 2) {
		for (int i = 0; i < COUNT(lengths); i++) {
			struct dca_lease other = lease_of(_i ? 8 * MIB : 64);
			struct dca_lease lease;

			expect_eq(request_lease(&lease, .length = lengths[i],
						.alignment = alignment,
						.flags = DCA_LEASE_WAIT),
				  _i ? -EINPROGRESS : 0);
			put_lease(other);
			expect_ok(dca_lease_find(pool, lease.id, &lease));
			expect_eq(lease.length, lengths[i]);
			expect_eq((uintptr_t)lease.addr % alignment, 0);
			expect_eq((uintptr_t)lease.addr % 64, 0);
			memset(lease.addr, 1, lease.length);
			put_lease(lease);
		}
	}
}

TEST(the_pages_around_an_aligned_lease_are_free_at_once_under_scrubbing)
{
	struct dca_lease other, lease;

	open_pool(.unit_size = 4 * MIB, .max_size = 4 * MIB,
		  .flags = DCA_POOL_SCRUB);
	other = lease_of(4 * MIB);
	lease = queue_lease(.length = PAGE, .alignment = MIB);
	put_lease(other);
	expect_eq(stats().leased_bytes, PAGE);
	put_lease(lease);
}

static uint64_t id_at(const struct dca_lease *lease, size_t offset)
{
	struct dca_lease found = { 0 };
	int ret = dca_lease_lookup(pool, (char *)lease->addr + offset, &found);

	expect_eq(ret, found.id ? 0 : -ENOENT);
	expect(found.id != lease->id || !memcmp(&found, lease, sizeof(found)));
	return found.id;
}

TEST(lookup_finds_exactly_the_bytes_of_leases_that_are_out)
{
	struct dca_lease leases[300], found;

	open_pool();
	expect_eq(dca_lease_lookup(pool, NULL, &found), -ENOENT);
	expect_eq(dca_lease_lookup(pool, leases, NULL), -EINVAL);
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < COUNT(leases); i++)
			leases[i] = lease_of(1 + random_below(2U << i % 20));
		for (int i = 0; i < COUNT(leases); i++) {
			const struct dca_lease *lease = &leases[i];

			expect_eq(id_at(lease, 0), lease->id);
			expect_eq(id_at(lease, lease->length / 2), lease->id);
			expect_eq(id_at(lease, lease->length - 1), lease->id);
			expect(id_at(lease, lease->length) != lease->id);
			put_lease(*lease);
			expect_eq(id_at(lease, 0), 0);
		}
	}
	expect_eq(dca_lease_lookup(pool, leases, &found), -ENOENT);
	expect_eq(dca_lease_lookup(pool, claim(new_qp(), 1).addr, &found),
		  -ENOENT);
	expect_eq(dca_lease_lookup(
			  pool, claim(new_qp(.flags = DCA_QP_SPARSE), 1).addr,
			  &found),
		  -ENOENT);
}

static struct dca_lease shared[2000];
static atomic_int puts_done;

static void *put_all_shared(void *arg)
{
	for (int i = 0; i < COUNT(shared); i++) {
		int ret = dca_lease_put(pool, shared[i].id);

		expect(!ret || ret == -ESTALE);
		puts_done += !ret;
	}
	return arg;
}

TEST_ONCE(of_two_threads_that_put_one_lease_one_is_refused)
{
	open_pool();
	puts_done = 0;
	for (int round = 1; round <= 5; round++) {
		pthread_t thread;

		for (int i = 0; i < COUNT(shared); i++)
			shared[i] = lease_of(64U << i % 8);
		thread = start_thread(put_all_shared, NULL);
		put_all_shared(NULL);
		join_thread(thread);
		expect_eq(puts_done, round * COUNT(shared));
	}
	expect_eq(stats().leases, 0);
}

TEST(an_old_id_does_not_free_the_next_lease_of_its_block)
{
	struct dca_lease old;

	open_pool();
	old = lease_of(100);
	put_lease(old);
	for (int i = 0; i < 5000; i++) {
		struct dca_lease lease = lease_of(100);

		expect_eq(dca_lease_put(pool, old.id), -ESTALE);
		put_lease(lease);
		if (i % 1000 == 0)
			pass_time(10 * SECOND);
	}
}
