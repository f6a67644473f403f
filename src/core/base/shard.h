/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shards: the locks under which QPs send and leases are got and put.
 *
 * Each is a biased lock. A sending thread has one of its own, and enters
 * through its *gate*, with plain loads and stores. Any other thread takes the
 * shard's spin lock, shuts the gate, calls membarrier() and waits for the owner to
 * leave. From then on the owner takes the lock too, until it has been alone for a while.
 * tests/proof/shard.pml is a model of this protocol: change the two together.
 */
#ifndef DCA_CORE_SHARD_H
#define DCA_CORE_SHARD_H

#include "util.h"

/* Threads after these share the shards of earlier ones. */
#define SHARDS 128U
/* Processors fetch lines in pairs. */
#define SHARD_SIZE (2 * CACHE_LINE)

/* Values of shard::gate, beside this_thread() of the owner. */
#define GATE_SHUT ((uintptr_t)0)
#define GATE_OPEN_TO_ALL ((uintptr_t)1) /* in a single-threaded pool */

/* The kernel zeroes it in a forked child, which leaves it shut and locked. */
struct shard {
	/* Changed under the spin lock, and only ever opened to @owner. */
	_Alignas(SHARD_SIZE) uintptr_t gate;
	bool inside; /* the owner came through the gate; it alone writes this */
	bool intact; /* false in a forked child */
	/* For good: every call must go to the pool. The shard guards it. */
	bool closed;
	uintptr_t owner; /* these two are constant */
	struct shards *shards;

	/* Only this line passes to and fro between two threads that take the lock. */
	_Alignas(CACHE_LINE) uint32_t unlocked;
	bool entered_by_lock; /* the shard guards these two */
	uint32_t owner_streak; /* times in a row that the owner took the lock */
};

/* The pool's lock guards it, but @owners up to @count, and the flags, are read without. */
struct shards {
	struct shard *all; /* the first has no owner: see shards_spare() */
	uint32_t count; /* of those that have an owner */
	bool threaded;
	bool has_membarrier;
	bool used_by_several; /* threads, so a fork may have caught one */
	uintptr_t owners[SHARDS];
};

int dca__shards_init(struct shards *shards, bool threaded);
void dca__shards_free(struct shards *shards);
/* Gives the number of the calling thread's shard, which never changes. */
uint32_t dca__shards_assign(struct shards *shards);
/* The same with no lock, or SHARDS if it has none yet. */
uint32_t dca__shards_find(const struct shards *shards);
/* Closes them all. On return no thread is left in one. */
void dca__shards_close(struct shards *shards);
/* In a forked child: makes them all usable again, and closed. */
void dca__shards_revive(struct shards *shards);
bool dca__shard_lock(struct shard *shard);

static inline struct shard *shard_at(const struct shards *shards,
				     uint32_t number)
{
	return &shards->all[1 + number];
}

/* In a forked child: whether another thread may have been in one of them. */
static inline bool shards_may_be_torn(const struct shards *shards)
{
	return shards->used_by_several || (shards->threaded && shards->count &&
					   shards->owners[0] != this_thread());
}

/* A plain spin lock, for what belongs to no thread. */
static inline struct shard *shards_spare(const struct shards *shards)
{
	return shards->all;
}

static always_inline bool shard_is_open_to_all(const struct shard *shard)
{
	return READS_AS(shard->gate, GATE_OPEN_TO_ALL);
}

static always_inline void gate_leave(struct shard *shard)
{
	__atomic_store_n(&shard->inside, false, __ATOMIC_RELEASE);
}

/* Enters if this thread owns the shard and its gate is open. */
static always_inline bool gate_enter(struct shard *shard)
{
	uintptr_t self = this_thread();

	if (unlikely(!READS_AS(shard->gate, self)))
		return false;
	WRITE_ONCE(shard->inside, true);
	/* A thread that shuts the gate supplies the processor's barrier. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (likely(READS_AS(shard->gate, self))) {
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		return true;
	}
	gate_leave(shard);
	return false;
}

/* Enters if that takes no lock. Leave with gate_leave(). */
static always_inline bool gate_try(struct shard *shard)
{
	return likely(gate_enter(shard)) || shard_is_open_to_all(shard);
}

/*
 * Enters by whichever way is open. It fails only in a forked child that has not
 * yet taken the pool's lock. A thread is in at most one shard at a time.
 */
static always_inline bool shard_lock(struct shard *shard)
{
	return gate_enter(shard) || shard_is_open_to_all(shard) ||
	       dca__shard_lock(shard);
}

static always_inline void shard_unlock(struct shard *shard)
{
	if (likely(!shard->entered_by_lock)) {
		gate_leave(shard);
		return;
	}
	shard->entered_by_lock = false;
	__atomic_store_n(&shard->unlocked, 1, __ATOMIC_RELEASE);
}

/* Whether the calling thread, which is in the shard, is not its owner. */
static inline bool shard_is_anothers(const struct shard *shard)
{
	return shard->entered_by_lock && shard->owner != this_thread();
}

/* Spreads threads over 2^@bits places. */
static always_inline uint32_t thread_hash(unsigned int bits)
{
	return (uint32_t)(this_thread() >> 12) * 0x9e3779b1U >> (32 - bits);
}

#endif
