// SPDX-License-Identifier: BSD-2-Clause
/* Sends take no mutex, however many threads there are and whatever the kernel allows. */
#include <stdlib.h>

#include "loop.h"
#include "seccomp.h"

/* The linker sends the pool's locking through this, as it always starts with a try. */
static _Thread_local uint64_t mutexes;

int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	mutexes++;
	return __real_pthread_mutex_trylock(mutex);
}

/* Messages are 64 bytes long, 128, and so on. */
#define LENGTHS 4

/* Gives how many times it took a mutex. */
static uint64_t send_on(struct dca_qp *qp, int sends, bool two_rings)
{
	uint64_t before = mutexes;

	for (int i = 0; i < sends; i++) {
		struct dca_lease lease = lease_of(64U << i % LENGTHS);
		struct dca_slot slot = claim_bytes(qp, 64U << i % LENGTHS), sge;

		if (two_rings) {
			expect_ok(dca_qp_claim(qp, SGE, 1, &sge));
			expect_ok(dca_qp_complete(qp, SGE, sge.seq));
		}
		(void)dca_qp_should_signal(qp);
		expect_ok(dca_pool_complete(
			pool, dca_qp_token(qp, SEND, slot.seq), NULL));
		expect_ok(lease_state(lease));
		put_lease(lease);
	}
	return mutexes - before;
}

REGISTER_TEST(no_kind_of_send_takes_a_mutex, 16, false)
{
	static const uint32_t kinds[] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE,
					  DCA_QP_CONTROL };
	bool two_rings = _i & 1;

	open_pool(.min_size = 4 * MIB, .dest_max_size = MIB);
	new_qps(100, .send = { DEPTH, SLOT_SIZE },
		.sge = { two_rings * 8U, 64 }, .flags = kinds[_i / 4],
		.dest_gid = { _i & 2 });
	expect(mutexes);
	for (uint32_t i = 0; i < 100; i++)
		send_on(nth_qp(i), 4, two_rings);
	for (uint32_t i = 0; i < 100; i++)
		expect_eq(send_on(nth_qp(i), 100, two_rings), 0);
}

REGISTER_TEST(a_send_with_a_watched_bit_takes_no_mutex, 2, false)
{
	struct dca_qp *qp;
	uint64_t before;

	open_mock(.flags = DCA_MOCK_PLACES_PAGES);
	open_pool(.dest_max_size = MIB);
	qp = new_qp(.dest_gid = { _i & 1 });
	claim(qp, 1);
	drain(qp);
	before = mutexes;
	for (uint32_t i = 0; i < 3 * DEPTH; i++) {
		uint64_t token = dca_qp_token(qp, SEND, claim(qp, 1).seq);

		(void)dca_qp_should_signal(qp);
		if (i % 2)
			drain(qp);
		else
			expect_ok(dca_pool_complete(pool, token, NULL));
	}
	expect_eq(mutexes, before);
}

TEST_ONCE(looking_at_a_pool_empties_no_cache)
{
	FILE *out = fopen("/dev/null", "w");
	struct dca_qp *qp, *stalled;

	open_pool();
	qp = new_qp();
	send_on(qp, 8, false);
	stats();
	expect_ok(dca_pool_dump(pool, DCA_DUMP_JSON, out));
	expect_eq(dca_pool_find_stalled(pool, SECOND, 1, &stalled), 0);
	expect_eq(send_on(qp, 8, false), 0);
	fclose(out);
}

static pthread_barrier_t round_ends;
static atomic_uint all_mutexes;

/*
 * Threads that share a shard need more from its bins when they overlap, which
 * may first happen at any time. So all begin by holding their most at once.
 */
static void fill_bins(struct dca_qp *qp)
{
	struct dca_lease leases[LENGTHS];

	for (uint32_t i = 0; i < LENGTHS; i++)
		leases[i] = lease_of(64U << i);
	claim(qp, 1);
	pthread_barrier_wait(&round_ends);
	drain(qp);
	for (uint32_t i = 0; i < LENGTHS; i++)
		put_lease(leases[i]);
	pthread_barrier_wait(&round_ends);
}

static void *send_in_rounds(void *qp)
{
	fill_bins(qp);
	for (int round = 0; round < 20; round++) {
		all_mutexes += (unsigned int)send_on(qp, 20, false);
		pthread_barrier_wait(&round_ends);
	}
	return NULL;
}

REGISTER_TEST(many_threads_do_not_evict_one_another, 3, false)
{
	uint32_t count = (uint32_t[]){ 31, 100, 200 }[_i];
	pthread_t threads[200];

	open_pool(.min_size = 64 * MIB);
	new_qps(count);
	all_mutexes = 0;
	pthread_barrier_init(&round_ends, NULL, count);
	for (uint32_t i = 0; i < count; i++)
		threads[i] = start_thread(send_in_rounds, nth_qp(i));
	for (uint32_t i = 0; i < count; i++)
		join_thread(threads[i]);
	report("%u threads: %u mutexes", count, all_mutexes);
	expect_eq(all_mutexes, 0);
}

static _Atomic uint64_t handed_over;

/* Each puts the lease that some thread got last, and checks who wrote to it. */
static void *swap_leases(void *qp)
{
	for (int i = 0; i < 100000; i++) {
		struct dca_lease lease = lease_of(64);
		uint64_t id;

		memcpy(lease.addr, &lease.id, sizeof(lease.id));
		id = atomic_exchange(&handed_over, lease.id);
		expect_ok(dca_lease_find(pool, id, &lease));
		expect(!memcmp(lease.addr, &id, sizeof(id)));
		put_lease(lease);
		send_on(qp, 1, false);
	}
	return NULL;
}

/* A filter stays with its thread, and passes to those that it starts. */
static void *run_without_membarrier(void *comes_late)
{
	pthread_t threads[3];
	struct dca_lease first;

	if (!refuse_call(SYS_membarrier))
		report("membarrier is not refused: this system has no seccomp");
	if (!comes_late) {
		open_pool();
		new_qps(3);
	}
	first = lease_of(64);
	memcpy(first.addr, &first.id, sizeof(first.id));
	handed_over = first.id;
	for (uint32_t i = 0; i < 3; i++)
		threads[i] = start_thread(swap_leases, nth_qp(i));
	for (uint32_t i = 0; i < 3; i++)
		join_thread(threads[i]);
	expect_ok(dca_lease_put(pool, handed_over));
	pass_time(20 * SECOND);
	return NULL;
}

REGISTER_TEST(the_lock_serves_where_membarrier_is_refused, 2, false)
{
	if (_i) {
		open_pool();
		new_qps(3);
		send_on(nth_qp(0), 10, false);
	}
	join_thread(start_thread(run_without_membarrier, pool));
	expect_eq(device().pinned_bytes, 0);
}
