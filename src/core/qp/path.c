// SPDX-License-Identifier: BSD-2-Clause
/* Moving a QP between paths and shards. */
#include "qp.h"

void dca__qp_to_slow_path(struct dca_qp *qp)
{
	/* Only a holder of the pool's lock takes a QP out of this path. */
	if (READ_ONCE(qp->path) == PATH_SLOW)
		return;
	shard_lock(qp->cache->shard);
	if (qp->path == PATH_COLD)
		qp->buffer = NULL;
	WRITE_ONCE(qp->path, PATH_SLOW);
	shard_unlock(qp->cache->shard);
}

static enum path best_path(const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);
	const struct buffer *buffer = qp->buffer;
	/* Its attach and drain touch neither its body nor a destination. */
	bool plain = qp_layout(qp)->cacheable && qp_layout(qp)->send_only &&
		     !body->dest;

	if (qp_set(qp)->device->lost || body->quiesced ||
	    body->wait_state != WAIT_NONE)
		return PATH_SLOW;
	if (!buffer)
		return plain ? PATH_COLD : PATH_SLOW;
	if (buffer->is_sparse || buffer->yielding)
		return PATH_SLOW;
	if (buffer->watch)
		return PATH_WATCHED;
	return plain && buffer->cache ? PATH_WARM : PATH_TRACKED;
}

void dca__qp_to_fast_path(struct dca_qp *qp)
{
	enum path path = best_path(qp);

	CHECK(qp->path == PATH_SLOW);
	if (path == PATH_SLOW)
		return;
	shard_lock(qp->cache->shard);
	WRITE_ONCE(qp->path, (uint8_t)path);
	shard_unlock(qp->cache->shard);
}

void dca__qp_move(struct dca_qp *qp, struct cache *cache)
{
	struct shard *from = qp->cache ? qp->cache->shard : NULL;

	if (qp->buffer)
		dca__cache_leave(qp->buffer);
	shard_lock(from);
	__atomic_store_n(&qp->cache, cache, __ATOMIC_RELEASE);
	shard_unlock(from);
}

void dca__qp_rehome(struct dca_qp *qp)
{
	struct cache *cache;

	if (!qp->cache->shard || shard_is_mine(qp->cache->shard))
		return;
	cache = dca__cache_of_thread(qp_layout(qp));
	if (cache)
		dca__qp_move(qp, cache);
}
