// SPDX-License-Identifier: BSD-2-Clause
/*
 * usage: hammer [SENDS]
 *
 * Threads with nothing to do but meet in one part of the pool. They take no lock
 * of their own, which would hide a race from ThreadSanitizer.
 */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "dice.h"
#include "rig.h"

#define RINGS 3
/* More than a pool has shards. */
#define CROWD 140
#define BOXES 16
#define DEST_CAP (256 * KIB)
/* A whole unit, whatever the system page. */
#define UNIT (64 * KIB)
/* With no turn for so long, a wake was lost, and SIGALRM ends the program. */
#define STALL_SECONDS 50

struct worker {
	pthread_t thread;
	struct dice dice;
	uint32_t index;
};

/* It belongs to whichever thread has taken it out of its box. */
struct traveller {
	struct rig_qp rig;
	struct dca_slot oldest;
	uint32_t in_flight;
};

static const uint8_t gids[2][DCA_GID_SIZE] = { { 1 }, { 2 } };
static struct rig_qp shared;
static uint64_t sends;
static atomic_uint working;
static _Atomic uint64_t lease_boxes[BOXES];
static struct traveller *_Atomic qp_boxes[BOXES];
static atomic_long leases_out;

static void count(atomic_long *counter, long change)
{
	atomic_fetch_add_explicit(counter, change, memory_order_relaxed);
}

static uint32_t some_length(struct dice *dice)
{
	return 1 + roll(dice, 64U << roll(dice, 9));
}

/* One QP is attached, drained and moved between shards under each of its rings. */
static void use_one_ring(struct worker *worker)
{
	enum dca_ring ring = worker->index;
	struct dca_slot slots[2];

	for (uint32_t seq = 0; seq < sends; seq += LENGTH(slots)) {
		for (uint32_t i = 0; i < LENGTH(slots); i++) {
			require_ok(dca_qp_claim(shared.qp, ring, 1, &slots[i]));
			require_eq(slots[i].seq, seq + i);
			*(uint32_t *)slots[i].addr =
				slots[i].seq * RINGS + ring;
		}
		for (uint32_t i = 0; i < LENGTH(slots); i++) {
			require_eq(*(uint32_t *)slots[i].addr,
				   slots[i].seq * RINGS + ring);
			require_ok(
				dca_qp_complete(shared.qp, ring, slots[i].seq));
		}
	}
}

static void check_and_put(uint64_t id, bool looks_up)
{
	struct dca_lease lease, found;
	const uint8_t *bytes;

	if (!id)
		return;
	require_ok(dca_lease_find(rig.pool, id, &lease));
	bytes = lease.addr;
	require(bytes[0] == (uint8_t)lease.length &&
		bytes[lease.length - 1] == (uint8_t)lease.length);
	if (looks_up) {
		require_ok(dca_lease_lookup(rig.pool, bytes + lease.length / 2,
					    &found));
		require_eq(found.id, id);
	}
	require_ok(dca_lease_put(rig.pool, id));
}

/* A lease is put by the thread that got it, or by any other. */
static void pass_leases(struct worker *worker)
{
	struct dice *dice = &worker->dice;
	struct dca_lease lease;

	for (uint64_t i = 0; i < sends; i++) {
		require_ok(dca_lease_get(rig.pool, some_length(dice), &lease));
		memset(lease.addr, (uint8_t)lease.length, lease.length);
		/* Long spells alone let a thread have its gate back. */
		if (i / 2048 % 2 == 0)
			lease.id = atomic_exchange(&pick(dice, lease_boxes),
						   lease.id);
		check_and_put(lease.id, one_in(dice, 64));
	}
}

static void put_if_out(uint64_t id)
{
	int ret = dca_lease_put(rig.pool, id);

	require(!ret || ret == -ESTALE);
	count(&leases_out, -!ret);
}

/* Of all who put a lease, at once or long after, just one succeeds. */
static void put_twice(struct worker *worker)
{
	struct dca_lease lease;

	for (uint64_t i = 0; i < sends; i++) {
		require_ok(dca_lease_get(rig.pool, some_length(&worker->dice),
					 &lease));
		count(&leases_out, 1);
		put_if_out(atomic_exchange(&lease_boxes[0], lease.id));
		if (one_in(&worker->dice, 64))
			sched_yield();
		put_if_out(lease.id);
	}
}

static void retire_oldest(struct traveller *qp)
{
	require_eq(*(uint8_t *)qp->oldest.addr,
		   (uint8_t)(qp->oldest.seq + qp->rig.attr.user_data));
	require_ok(dca_qp_complete(qp->rig.qp, DCA_RING_SEND, qp->oldest.seq));
	if (--qp->in_flight)
		require_ok(dca_qp_find_slot(qp->rig.qp, DCA_RING_SEND,
					    qp->oldest.seq + 1, &qp->oldest,
					    NULL));
}

static void send_on(struct traveller *qp, struct dice *dice)
{
	uint32_t length = some_length(dice);
	struct dca_slot slot;
	int ret = dca_qp_claim_bytes(qp->rig.qp, DCA_RING_SEND, length, &slot);

	require(!ret || ret == -EAGAIN || ret == -ENOSPC);
	if (!ret) {
		memset(slot.addr, (uint8_t)(slot.seq + qp->rig.attr.user_data),
		       length);
		if (!qp->in_flight++)
			qp->oldest = slot;
	}
	while (qp->in_flight && one_in(dice, 2))
		retire_oldest(qp);
}

/* QPs of two destinations go from shard to shard with their slots in flight. */
static void pass_qps(struct worker *worker)
{
	struct dice *dice = &worker->dice;

	for (uint64_t sent = 0; sent < sends;) {
		struct traveller *_Atomic *box = &pick(dice, qp_boxes);
		struct traveller *qp = atomic_exchange(box, NULL);

		if (!qp) {
			sched_yield();
			continue;
		}
		for (uint32_t left = 1 + roll(dice, 80); left; left--, sent++)
			send_on(qp, dice);
		if (one_in(dice, 16))
			require_ok(dca_qp_set_dest(
				qp->rig.qp,
				qp->in_flight ? qp->rig.attr.dest_gid : NULL));
		*box = qp;
	}
}

/* There is room for one ring, and no timer to make up for a lost wake. */
static void sleep_for_turns(struct worker *worker)
{
	struct dca_slot slot;
	struct rig_qp own;

	require_ok(rig_create_qp(
		&SIZED(dca_qp_attr, .send = { 1, UNIT },
		       .flags = worker->index % 2 ? DCA_QP_SPARSE : 0),
		&own));
	for (uint64_t i = 0; i < sends; i++) {
		require_ok(dca_qp_claim_wait(own.qp, DCA_RING_SEND, UNIT,
					     UINT64_MAX, &slot));
		alarm(STALL_SECONDS);
		*(uint32_t *)slot.addr = worker->index;
		sched_yield();
		require_eq(*(uint32_t *)slot.addr, worker->index);
		require_ok(dca_qp_complete(own.qp, DCA_RING_SEND, slot.seq));
	}
	rig_destroy_qp(&own);
}

static void (*job)(struct worker *worker);

static void *work(void *worker)
{
	job(worker);
	working--;
	return NULL;
}

/* Flushes the bins, packs and shrinks, beside the workers. */
static void tidy(void)
{
	struct dca_pool_stats stats;

	rig_advance(400 * MS);
	require_ok(dca_pool_maintain(rig.pool, rig.now_ns, NULL));
	stats = rig_stats();
	require(stats.free_bytes <= stats.registered_bytes);
	nanosleep(&(struct timespec){ .tv_nsec = 200000 }, NULL);
}

static void run(void (*each)(struct worker *worker), uint32_t threads,
		uint64_t sends_each, bool tidies)
{
	static struct worker workers[CROWD];
	pthread_attr_t small_stack;

	job = each;
	sends = sends_each;
	working = threads;
	require_ok(pthread_attr_init(&small_stack));
	require_ok(pthread_attr_setstacksize(&small_stack, MIB));
	for (uint32_t i = 0; i < threads; i++) {
		workers[i] = (struct worker){ .dice.state = i, .index = i };
		require_ok(pthread_create(&workers[i].thread, &small_stack,
					  work, &workers[i]));
	}
	while (tidies && working)
		tidy();
	for (uint32_t i = 0; i < threads; i++)
		require_ok(pthread_join(workers[i].thread, NULL));
	require_ok(pthread_attr_destroy(&small_stack));
}

static void open_pool(struct dca_pool_attr attr)
{
	require_ok(rig_open_device(RIG_MOCK, 0));
	require_ok(rig_open_pool(&attr));
}

static void close_pool(void)
{
	struct dca_pool_stats stats = rig_stats();

	require_eq(stats.attached_bytes + stats.leased_bytes, 0);
	require_eq(stats.attached_qps + stats.waiting_qps + stats.leases, 0);
	rig_close();
}

static void hammer_rings(uint32_t flags, uint64_t total)
{
	const struct dca_ring_attr ring = { 64, 64 };

	open_pool(SIZED(dca_pool_attr));
	require_ok(rig_create_qp(&SIZED(dca_qp_attr, .send = ring, .sge = ring,
					.recv = ring, .flags = flags),
				 &shared));
	run(use_one_ring, RINGS, total, false);
	require_eq(rig_stats().attached_bytes, 0);
	rig_destroy_qp(&shared);
	close_pool();
}

static void hammer_leases(uint32_t threads, uint64_t total)
{
	open_pool(SIZED(dca_pool_attr));
	run(pass_leases, threads, total / threads + 1, true);
	for (size_t i = 0; i < BOXES; i++)
		check_and_put(atomic_exchange(&lease_boxes[i], 0), true);
	run(put_twice, threads, total / threads + 1, true);
	require_eq(leases_out, 0);
	lease_boxes[0] = 0;
	close_pool();
}

static void check_dest(const struct traveller *qps, const uint8_t *gid)
{
	struct dca_dest_info dest = SIZED(dca_dest_info);
	uint64_t bytes = 0;

	if (dca_pool_query_dest(rig.pool, gid, &dest))
		return;
	for (size_t i = 0; i < BOXES; i++) {
		struct dca_qp_info info = rig_info(qps[i].rig.qp);

		bytes += info.dest_index == dest.index ? info.charged_bytes : 0;
	}
	require_eq(dest.attached_bytes, bytes);
}

static void hammer_qps(uint32_t threads, uint64_t total)
{
	struct traveller qps[BOXES] = { 0 };

	open_pool(SIZED(dca_pool_attr, .unit_size = 4 * UNIT,
			.dest_max_size = DEST_CAP));
	for (uint32_t i = 0; i < BOXES; i++) {
		struct dca_qp_attr attr =
			SIZED(dca_qp_attr, .send = { 4, 16 * KIB },
			      .user_data = UINT64_C(16) * i,
			      .flags = i % 4 ? DCA_QP_SPARSE : 0);

		memcpy(attr.dest_gid, gids[i / 4 % 2], DCA_GID_SIZE);
		require_ok(rig_create_qp(&attr, &qps[i].rig));
		qp_boxes[i] = &qps[i];
	}
	run(pass_qps, threads, total / threads + 1, true);
	check_dest(qps, gids[0]);
	check_dest(qps, gids[1]);
	for (size_t i = 0; i < BOXES; i++) {
		while (qps[i].in_flight)
			retire_oldest(&qps[i]);
		rig_destroy_qp(&qps[i].rig);
	}
	close_pool();
}

static void hammer_turns(uint32_t threads, uint64_t total)
{
	open_pool(SIZED(dca_pool_attr, .unit_size = UNIT, .max_size = UNIT,
			.idle_ns = 3600 * SECOND));
	alarm(STALL_SECONDS);
	run(sleep_for_turns, threads, total / threads + 1, false);
	alarm(0);
	close_pool();
}

int main(int argc, char **argv)
{
	static const uint32_t crowds[] = { 3, CROWD };
	uint64_t total = argument(argc, argv, 1, 400000);

	hammer_rings(0, total);
	hammer_rings(DCA_QP_SPARSE, total);
	for (size_t i = 0; i < LENGTH(crowds); i++) {
		hammer_leases(crowds[i], total / 8);
		hammer_qps(crowds[i], total / 8);
		hammer_turns(crowds[i], total / 200);
	}
	return 0;
}
