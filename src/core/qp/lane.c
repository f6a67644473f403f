// SPDX-License-Identifier: BSD-2-Clause
/* Moving a QP between lanes and shards. */
#include "qp.h"

void dca__qp_seize(struct dca_qp *qp)
{
	/* Only a holder of the pool's lock takes a QP out of this lane. */
	if (READ_ONCE(qp->lane) == LANE_POOL)
		return;
	shard_lock(qp->home->shard);
	if (qp->lane == LANE_COLD)
		qp->buffer = NULL;
	WRITE_ONCE(qp->lane, LANE_POOL);
	shard_unlock(qp->home->shard);
}

static enum lane best_lane(const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);
	const struct buffer *buffer = qp->buffer;
	/* Its attach and drain touch neither its body nor a destination. */
	bool plain = body->shape->cacheable && body->shape->send_only &&
		     !body->dest;

	if (body->shape->pool->lost || body->quiesced ||
	    body->wait_state != WAIT_NONE)
		return LANE_POOL;
	if (!buffer)
		return plain ? LANE_COLD : LANE_POOL;
	if (buffer->is_sparse || buffer->yielding)
		return LANE_POOL;
	if (buffer->watch)
		return LANE_WATCHED;
	return plain && buffer->cache ? LANE_WARM : LANE_TRACKED;
}

void dca__qp_settle(struct dca_qp *qp)
{
	enum lane lane = best_lane(qp);

	CHECK(qp->lane == LANE_POOL);
	if (lane == LANE_POOL)
		return;
	shard_lock(qp->home->shard);
	WRITE_ONCE(qp->lane, (uint8_t)lane);
	shard_unlock(qp->home->shard);
}

void dca__qp_move(struct dca_qp *qp, struct cache *home)
{
	struct shard *from = qp->home ? qp->home->shard : NULL;

	if (qp->buffer)
		dca__cache_leave(qp->buffer);
	shard_lock(from);
	__atomic_store_n(&qp->home, home, __ATOMIC_RELEASE);
	shard_unlock(from);
}

void dca__qp_rehome(struct dca_qp *qp)
{
	struct cache *home;

	if (!qp->home->shard || shard_is_mine(qp->home->shard))
		return;
	home = dca__cache_of_thread(qp_body(qp)->shape);
	if (home)
		dca__qp_move(qp, home);
}

struct dca_pool *dca__qp_enter(struct dca_qp *qp)
{
	struct dca_pool *pool = qp_pool(qp);

	pool_lock(pool);
	dca__qp_seize(qp);
	return pool;
}

void dca__qp_leave(struct dca_qp *qp)
{
	dca__qp_settle(qp);
	pool_unlock(qp_pool(qp));
}

void dca__qp_await_ops(struct dca_qp *qp)
{
	struct dca_pool *pool = qp_pool(qp);
	struct placed *placed = qp_placed(qp);

	while (placed && placed->busy && !pool->forked) {
		dca__pool_sleep(pool);
		dca__qp_seize(qp);
	}
}
