/* SPDX-License-Identifier: BSD-2-Clause */
/* How a public call on a QP finds the lock that it needs. */
#ifndef DCA_CORE_CALL_H
#define DCA_CORE_CALL_H

#include "../qp/ring.h"
#include "pool.h"

/* QPs that a batch fetches together: about as many misses as a core can overlap. */
#define FETCH_AHEAD 16U

enum call_place {
	CALL_OUTSIDE,
	CALL_IN_SHARD,
	CALL_IN_POOL
};

/* The caller sets @qp, and @pool if that QP may be dead. @place starts as zero. */
struct call {
	struct dca_qp *qp;
	struct dca_pool *pool;
	struct shard *shard;
	enum call_place place;
	int ret; /* starts as NEEDS_SLOW_PATH in the shard */
};

/* For a claim in the QP's shard: false if the QP is to move to this thread's. */
bool dca__stays_on_shard(struct dca_qp *qp);

/* The half of call_runs() that is under the pool's lock. */
bool dca__call_runs_in_pool(struct call *call);

/*
 * Takes and drops the locks for "while (call_runs(&call)) call.ret = ...;". That runs
 * in the QP's shard if it is on a fast path. If it is not, or the result there is
 * NEEDS_SLOW_PATH, it runs under the pool's lock. A dead QP gives -ESTALE.
 */
static always_inline bool call_runs(struct call *call)
{
	const struct cache *cache;

	if (call->place == CALL_OUTSIDE && qp_is_on_fast_path(call->qp) &&
	    (cache = qp_lock_shard(call->qp))) {
		call->place = CALL_IN_SHARD;
		call->shard = cache->shard;
		call->ret = NEEDS_SLOW_PATH;
		if (likely(qp_is_on_fast_path(call->qp) &&
			   !call->shard->closed))
			return true;
	}
	if (call->place == CALL_IN_SHARD) {
		shard_unlock(call->shard);
		if (likely(call->ret != NEEDS_SLOW_PATH))
			return false;
	}
	return dca__call_runs_in_pool(call);
}

/*
 * Enters the shard of a QP that was at @cache a moment ago, if that takes no lock.
 * Leave it with gate_leave().
 */
static always_inline bool enter_by_gate(const struct dca_qp *qp,
					const struct cache *cache,
					struct shard *shard)
{
	if (shard_is_open_to_all(shard))
		return true;
	if (unlikely(!gate_enter(shard)))
		return false;
	if (likely(READS_AS(qp->cache, cache)))
		return true;
	gate_leave(shard);
	return false;
}

#endif
