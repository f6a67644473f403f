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
	bool plain = body->layout->cacheable && body->layout->send_only &&
		     !body->dest;

	if (body->layout->pool->lost || body->quiesced ||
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
	cache = dca__cache_of_thread(qp_body(qp)->layout);
	if (cache)
		dca__qp_move(qp, cache);
}

struct dca_pool *dca__qp_enter(struct dca_qp *qp)
{
	struct dca_pool *pool = qp_pool(qp);

	pool_lock(pool);
	dca__qp_to_slow_path(qp);
	return pool;
}

void dca__qp_leave(struct dca_qp *qp)
{
	dca__qp_to_fast_path(qp);
	pool_unlock(qp_pool(qp));
}

void dca__qp_await_ops(struct dca_qp *qp)
{
	struct dca_pool *pool = qp_pool(qp);
	struct placed *placed = qp_placed(qp);

	while (placed && placed->busy && !pool->forked) {
		dca__pool_sleep(pool);
		dca__qp_to_slow_path(qp);
	}
}
