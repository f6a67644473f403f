// SPDX-License-Identifier: BSD-2-Clause
/* Entering and leaving the pool for a public call. */
#include "call.h"
#include "../qp/turns.h"
#include "share.h"

void dca__pool_handle_loss(struct dca_pool *pool)
{
	if (!pool->device.lost || pool->loss_handled || pool->device.torn)
		return;
	pool->loss_handled = true;
	dca__set_lose(&pool->set);
	/* Every service is due, so that it finds out. */
	list_for_each(node, &pool->services)
		container_of(node, struct dca_service, node)->due_ns = 0;
	pool->set.queue.service_has_events |= !list_empty(&pool->services);
}

void dca__pool_leave(struct dca_pool *pool)
{
	struct device *device = &pool->device;
	struct hooks due;

	if (!device->torn) {
		if (!list_empty(&pool->heap.dirty))
			dca__heap_scrub(&pool->heap);
		dca__pool_handle_loss(pool);
		if (turns_are_due(&pool->set))
			dca__turns_give(&pool->set);
		if (CHECKING)
			dca__queue_check(&pool->set);
		if (pool->borrowers)
			WRITE_ONCE(pool->least_share, share_of(pool, 0));
	}
	dca__alarm_update(pool);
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
	dca__pool_leave(qp_pool(qp));
}

bool dca__call_runs_in_pool(struct call *call)
{
	struct dca_pool *pool = call->pool ? call->pool : qp_pool(call->qp);

	if (call->place == CALL_IN_POOL) {
		dca__qp_leave(call->qp);
		return false;
	}
	call->place = CALL_IN_POOL;
	pool_enter(pool);
	if (!pool->device.torn && call->qp->cache) {
		dca__qp_to_slow_path(call->qp);
		return true;
	}
	call->ret = pool->device.torn ? -ENODEV : -ESTALE;
	dca__pool_leave(pool);
	return false;
}
