// SPDX-License-Identifier: BSD-2-Clause
/* Moving a QP between paths and shards. */
#include "qp.h"

void dca__qp_to_slow_path(struct dca_qp *qp)
{
	struct cache *cache = qp->cache;

	/* Only a holder of the pool's lock takes a QP off the slow path. */
	if (READ_ONCE(qp->path) == PATH_SLOW)
		return;
	shard_lock(cache->shard);
	qp->buffer = qp_buffer(qp);
	if (cache->last_found.qp == qp)
		cache->last_found.qp = NULL;
	WRITE_ONCE(qp->path, PATH_SLOW);
	shard_unlock(cache->shard);
}

static uint32_t best_path(const struct dca_qp *qp)
{
	const struct layout *layout = qp_layout(qp);
	const struct qp_body *body = qp_body(qp);
	const struct buffer *buffer = qp->buffer;
	uint32_t path = PATH_FAST;

	if (layout->store->device->lost || body->quiesced || body->sleepers ||
	    body->waiter.state != WAIT_NONE)
		return PATH_SLOW;
	if (buffer ? buffer->yielding || buffer->older : body->is_placed)
		return PATH_SLOW;

	if (buffer)
		path |= PATH_ATTACHED |
			(buffer_outlasts_drain(buffer) ? PATH_RETAINED : 0);
	else if (layout_is(layout, DCA_QP_SPARSE))
		path |= PATH_SPARSE;
	if (qp_annex(qp)->dest)
		path |= PATH_DEST;
	if (!layout->send_only)
		path |= PATH_RINGS;
	if (layout_is(layout, DCA_QP_UNORDERED) ||
	    !layout->rings[DCA_RING_SEND].depth)
		path |= PATH_UNUSUAL;
	return path;
}

void dca__qp_to_fast_path(struct dca_qp *qp)
{
	uint32_t path = best_path(qp);

	CHECK(qp->path == PATH_SLOW);
	CHECK(!qp->buffer || qp_claimed(qp) ||
	      buffer_outlasts_drain(qp->buffer));
	CHECK(qp->buffer || !qp_claimed(qp) || qp->cache->slots ||
	      qp_body(qp)->is_placed);
	if (path == PATH_SLOW)
		return;
	shard_lock(qp->cache->shard);
	WRITE_ONCE(qp->path, (uint8_t)path);
	shard_unlock(qp->cache->shard);
}

void dca__qp_set_cache(struct dca_qp *qp, struct cache *cache)
{
	struct cache *from = qp->cache;

	if (from)
		shard_lock(from->shard);
	__atomic_store_n(&qp->cache, cache, __ATOMIC_RELEASE);
	if (from)
		shard_unlock(from->shard);
	if (cache)
		dca__dest_join(qp_annex(qp)->dest, cache->shard);
}

void dca__qp_follow_thread(struct dca_qp *qp)
{
	struct cache *cache;

	qp_body(qp)->remote_claims = 0;
	if (!qp_set(qp)->device->threaded ||
	    qp->cache->shard->owner == this_thread())
		return;
	cache = dca__cache_of_thread(qp_layout(qp));
	if (cache && cache != qp->cache)
		dca__qp_set_cache(qp, cache);
}
