// SPDX-License-Identifier: BSD-2-Clause
/* Entering and leaving the pool for a public call. */
#include "../qp/ring.h"
#include "pool.h"
#include "worker.h"

void dca__pool_handle_loss(struct dca_pool *pool)
{
	if (!pool->device.lost || pool->loss_handled || pool->device.torn)
		return;
	pool->loss_handled = true;
	dca__set_lose(&pool->set);
}

static void ask_for_upkeep(struct dca_pool *pool)
{
	pool->device.upkeep_wanted = false;
	if (pool->upkeep_asked || pool->device.forked)
		return;
	pool->upkeep_asked = true;
	if (pool->worker)
		dca__worker_kick(pool->worker);
	else
		hooks_wake(&pool->device.hooks);
}

void dca__pool_leave(struct dca_pool *pool)
{
	struct device *device = &pool->device;
	struct hooks due;

	dca__pool_handle_loss(pool);
	if (pool->set.waiters.queued && !device->torn)
		dca__waiters_serve(&pool->set);
	if (device->upkeep_wanted)
		ask_for_upkeep(pool);
	if (!hooks_are_due(&device->hooks)) {
		device_unlock(device);
		return;
	}
	dca__hooks_take(&device->hooks, &due);
	device_unlock(device);
	dca__hooks_run(&due);
}

struct dca_pool *dca__qp_enter(struct dca_qp *qp)
{
	struct dca_pool *pool = qp_pool(qp);

	pool_enter(pool);
	dca__qp_to_slow_path(qp);
	return pool;
}

void dca__qp_leave(struct dca_qp *qp)
{
	dca__qp_to_fast_path(qp);
	pool_leave(qp_pool(qp));
}

int dca__qp_call(struct dca_pool *pool, struct dca_qp *qp,
		 const struct qp_call *call, void *args)
{
	int ret = NEEDS_SLOW_PATH;
	struct shard *shard;

	if (call->on_fast_path && READ_ONCE(qp->path) != PATH_SLOW &&
	    qp_lock_shard(qp, &shard)) {
		if (qp_is_on_fast_path(qp))
			ret = call->on_fast_path(qp, args);
		shard_unlock(shard);
	}
	if (ret != NEEDS_SLOW_PATH)
		return ret;

	pool_enter(pool);
	ret = -ESTALE;
	if (qp->cache) {
		dca__qp_to_slow_path(qp);
		ret = call->on_slow_path(qp, args);
		dca__qp_to_fast_path(qp);
	}
	pool_leave(pool);
	return ret;
}
