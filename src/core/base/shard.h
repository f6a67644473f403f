/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shards: the spin locks under which QPs send. Each thread comes to have its
 * own, so threads that work on separate QPs share no cache line.
 */
#ifndef DCA_CORE_SHARD_H
#define DCA_CORE_SHARD_H

#include <pthread.h>

#include "util.h"

#define SHARDS 30
/* Processors fetch lines in pairs. */
#define SHARD_SIZE (2 * CACHE_LINE)

struct shard {
	/* 0 is locked, so that a wiped shard sends a child to the slow path. */
	_Alignas(SHARD_SIZE) uint32_t unlocked;
	uintptr_t thread;
};

/* One page, which the kernel wipes in a forked child. */
struct shards {
	struct shard of_threads[SHARDS];
	struct shard of_qp_nums;
	_Alignas(SHARD_SIZE) bool intact;
	uint32_t assigned;
};

struct shards *dca__shards_new(void);
void dca__shards_free(struct shards *shards);
void dca__shards_reset(struct shards *shards);
/* Gives the calling thread's index. Needs the pool's lock. */
uint32_t dca__shards_assign(struct shards *shards);
bool dca__shard_spin(struct shard *shard);

static inline bool shard_is_mine(const struct shard *shard)
{
	return READ_ONCE(shard->thread) == (uintptr_t)pthread_self();
}

static always_inline bool shard_trylock(struct shard *shard)
{
	return __atomic_exchange_n(&shard->unlocked, 0, __ATOMIC_ACQUIRE);
}

/*
 * A single-threaded pool's shards are NULL. This fails only in a forked child
 * that has not yet taken the pool's lock.
 */
static inline bool shard_lock(struct shard *shard)
{
	return !shard || shard_trylock(shard) || dca__shard_spin(shard);
}

static always_inline void shard_unlock(struct shard *shard)
{
	if (shard)
		__atomic_store_n(&shard->unlocked, 1, __ATOMIC_RELEASE);
}

#endif
