// SPDX-License-Identifier: BSD-2-Clause
/* What a send path asks before it posts. */
#include "../qp/sparse.h"
#include "pool.h"

uint32_t dca_qp_last_seq(const struct dca_qp *qp, enum dca_ring ring)
{
	if (!qp || !is_ring(ring))
		return UINT32_MAX;
	return READ_ONCE(qp_cursor(qp, ring)->head) - 1;
}

static never_inline bool holds_many_bytes(const struct dca_qp *qp)
{
	struct cache *cache = qp_lock_shard(qp);
	bool many;

	if (!cache)
		return true;
	/* A QP stays on the slow path only while it waits or is stopped. */
	many = !qp_is_on_fast_path(qp) ||
	       (qp->path & PATH_SPARSE &&
		dca__sparse_bytes(qp, DCA_RING_SEND, NULL) >=
			cache->signal_bytes);
	shard_unlock(cache->shard);
	return many;
}

bool dca_qp_should_signal(const struct dca_qp *qp)
{
	const struct queue *queue;
	const struct cache *cache;
	uint32_t claimed;

	if (!qp)
		return false;
	cache = qp_cache(qp);
	queue = &set_of(cache->store)->queue;
	claimed = cursor_claimed(&qp->send);
	if (4 * claimed >= 3 * cache->send.depth || cache->unordered)
		return true;
	if (READ_ONCE(queue->queued) && dca__others_need_its_memory(qp))
		return true;
	return cache->slots &&
	       (uint64_t)claimed * cache->send.slot_size >=
		       cache->signal_bytes &&
	       holds_many_bytes(qp);
}
