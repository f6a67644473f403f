/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The pool and its lock.
 *
 * The lock guards everything here, and comes before any shard's. Functions of
 * the core expect it held unless they say otherwise. It is dropped around every
 * backend op.
 */
#ifndef DCA_CORE_POOL_H
#define DCA_CORE_POOL_H

#include <libdca/dca.h>

#include "../base/record_cache.h"
#include "../base/shard.h"
#include "../cache/buffer.h"
#include "../cache/cache.h"
#include "../device/backend.h"
#include "../device/config.h"
#include "../device/hooks.h"
#include "../heap/account.h"
#include "../heap/dest.h"
#include "../heap/mem.h"
#include "../heap/resize.h"
#include "../qp/device_placer.h"
#include "../qp/qptable.h"
#include "../qp/wait.h"
#include "lease.h"

/* Times on the caller's clock, which only dca_pool_maintain() reads. */
struct schedule {
	uint64_t now_ns;
	uint64_t retry_ns;
	uint64_t repack_ns;
	uint64_t regrow_ns;
};

struct dca_pool {
	/* Set at creation, and read without the lock. */
	struct pool_config config;
	struct dca_backend *backend;
	struct shards *shards;
	struct worker *worker;
	pid_t pid;
	bool threaded;
	bool forked; /* this is a child's copy */
	bool torn; /* and another thread was changing it at the fork */
	struct qptable qps;

	_Alignas(SHARD_SIZE) pthread_mutex_t lock;
	pthread_cond_t changed;
	uint32_t ops_running;
	bool lost;
	bool maintaining;
	struct mems mems;
	struct resizer resizer;
	struct quota quota;
	struct record_cache records;
	struct hash layouts;
	struct buffers buffers;
	struct caches caches;
	struct waiters waiters;
	struct dests dests;
	struct leases leases;
	struct placer placer;
	struct schedule schedule;
	struct dca_pool_stats stats; /* only what cannot be derived */
	struct hooks hooks;
	struct list backend_node;
	char name[];
};

/* Takes over a forked child's copy. The lock is not held. */
void dca__pool_adopt(struct dca_pool *pool);
/* Gives -ENODEV if no backend op may start. */
int dca__pool_check_device(struct dca_pool *pool);
void dca__pool_lose(struct dca_pool *pool);
/* Records an op's failure, and gives the errno that it amounts to. */
int dca__pool_op_failed(struct dca_pool *pool, const char *op, int ret);

/* These two bracket a backend op, and drop the lock for it. */
void dca__pool_op_begin(struct dca_pool *pool);
void dca__pool_op_end(struct dca_pool *pool);
/* Drops the lock until an op ends or pool_notify() is called. */
void dca__pool_sleep(struct dca_pool *pool);

static inline void pool_notify(struct dca_pool *pool)
{
	if (pool->threaded)
		pthread_cond_broadcast(&pool->changed);
}

static inline void pool_lock(struct dca_pool *pool)
{
	if (unlikely(!pool->shards->intact))
		dca__pool_adopt(pool);
	if (pool->threaded)
		pthread_mutex_lock(&pool->lock);
}

static inline void pool_unlock_quietly(struct dca_pool *pool)
{
	if (pool->threaded)
		pthread_mutex_unlock(&pool->lock);
}

/* Ends a call: gives waiters what it freed, then runs the hooks. */
static inline void pool_unlock(struct dca_pool *pool)
{
	if (unlikely(pool->waiters.queued))
		dca__waiters_serve(pool);
	if (unlikely(pool->hooks.due))
		dca__hooks_unlock_and_run(pool);
	else
		pool_unlock_quietly(pool);
}

/* Counts a refusal in one of pool->stats, and gives -EAGAIN. */
static inline int refuse(uint64_t *counter)
{
	(*counter)++;
	return -EAGAIN;
}

static inline bool pool_defers_growth(const struct dca_pool *pool)
{
	return pool->config.flags & DCA_POOL_DEFERRED_GROWTH;
}

/* Free pages that are not held for a waiter. */
static inline uint64_t pool_spare_pages(const struct dca_pool *pool)
{
	return min_u64(pool->mems.free_pages,
		       sub_or_zero(pool->mems.live_pages, pool->quota.pages));
}

#endif
