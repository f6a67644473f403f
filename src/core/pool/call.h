/* SPDX-License-Identifier: BSD-2-Clause */
/* How a public call on a QP finds the lock that it needs. */
#ifndef DCA_CORE_CALL_H
#define DCA_CORE_CALL_H

#include "../qp/ring.h"
#include "pool.h"

/* QPs that a batch fetches together: about as many misses as a core can overlap. */
#define FETCH_AHEAD 16U

typedef int qp_call_fn(struct dca_qp *qp, void *args);

/* For a claim in the QP's shard: false if the QP is to move to this thread's. */
bool dca__stays_on_shard(struct dca_qp *qp);

/* Gives -ESTALE if the QP is dead. */
int dca__call_on_slow_path(struct dca_pool *pool, struct dca_qp *qp,
			   qp_call_fn *call, void *args);

/*
 * Runs a call in the QP's shard if it is on a fast path. If it is not, or that
 * gives NEEDS_SLOW_PATH, runs the second form under the pool's lock.
 */
static always_inline int call_on_qp(struct dca_pool *pool, struct dca_qp *qp,
				    qp_call_fn *on_fast_path,
				    qp_call_fn *on_slow_path, void *args)
{
	struct cache *cache = qp_is_on_fast_path(qp) ? qp_lock_shard(qp) : NULL;
	int ret = NEEDS_SLOW_PATH;

	if (likely(cache)) {
		if (likely(qp_is_on_fast_path(qp) && !cache->shard->closed))
			ret = on_fast_path(qp, args);
		shard_unlock(cache->shard);
	}
	return likely(ret != NEEDS_SLOW_PATH) ?
		       ret :
		       dca__call_on_slow_path(pool, qp, on_slow_path, args);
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
