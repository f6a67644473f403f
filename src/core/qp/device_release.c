// SPDX-License-Identifier: BSD-2-Clause
/* Getting pages and mems back from a device that places them. */
#include <inttypes.h>

#include "qp.h"

/*
 * The device frees detached buffers a second after the latest detach. Batches
 * further apart than that let its timer fire.
 */
#define BATCH_GAP_NS (1250 * NS_PER_MS)
/* How often QPs that hold pages are looked at. */
#define SAMPLE_NS (250 * NS_PER_MS)

static uint32_t activity_of(const struct dca_qp *qp)
{
	return READ_ONCE(qp_cursor(qp, DCA_RING_SEND)->head) +
	       READ_ONCE(qp_cursor(qp, DCA_RING_SGE)->head);
}

static bool is_drained(const struct placed *placed)
{
	const struct dca_qp *qp = placed->qp;

	return dca__placed_can_detach(placed) && !placed->busy &&
	       !qp_claimed(qp) && !(qp->buffer && qp->buffer->held);
}

/* Sends keep no time, so idleness is what two looks find unchanged. */
static bool is_idle(struct placed *placed, uint64_t now_ns)
{
	uint32_t activity = activity_of(placed->qp);

	if (!placed->seen_drained || activity != placed->activity) {
		placed->seen_drained = true;
		placed->activity = activity;
		placed->drained_since_ns = now_ns;
	}
	return now_ns - placed->drained_since_ns >=
	       qp_pool(placed->qp)->config.idle_ns;
}

static void find_due(struct dca_pool *pool, uint64_t now_ns)
{
	struct placer *placer = &pool->placer;
	bool pressed = placer->pressed || pool->waiters.queued;
	bool may_send = now_ns >= placer->next_batch_ns;

	list_for_each_safe(node, &placer->attached) {
		struct placed *placed = container_of(node, struct placed, node);

		if (!is_drained(placed))
			placed->seen_drained = false;
		else if ((is_idle(placed, now_ns) || pressed ||
			  !placed->qp->buffer) &&
			 may_send)
			list_move_tail(&placer->due, node);
	}
	placer->pressed &= !may_send;
}

/* Returns whether the device was told. */
static bool detach(struct dca_pool *pool, struct placed *placed)
{
	struct dca_qp *qp = placed->qp;
	uint32_t depth = qp_body(qp)->layout->rings[DCA_RING_SEND].depth;
	uint32_t send_index = qp->send.head & (depth - 1);
	int ret;

	/* The lock was dropped for earlier QPs, and this one may have sent. */
	if (!is_drained(placed) || activity_of(qp) != placed->activity ||
	    dca__placed_dropped(qp) || dca__pool_check_device(pool))
		return false;

	dca__qp_drop_buffer(qp);
	dca__placed_op_begin(qp);
	ret = pool->backend->ops.detach(pool->backend->priv, placed->state,
					send_index);
	dca__placed_op_end(qp);
	if (ret)
		dca__pool_op_failed(pool, "detach", ret);
	else
		list_remove(&placed->node);
	return true;
}

uint64_t dca__placer_detach_idle(struct dca_pool *pool, uint64_t now_ns)
{
	struct placer *placer = &pool->placer;

	find_due(pool, now_ns);
	while (!list_empty(&placer->due)) {
		struct placed *placed =
			list_first(&placer->due, struct placed, node);
		struct dca_qp *qp = placed->qp;

		list_move_tail(&placer->attached, &placed->node);
		dca__qp_to_slow_path(qp);
		if (detach(pool, placed))
			placer->next_batch_ns =
				time_after(now_ns, BATCH_GAP_NS);
		dca__qp_to_fast_path(qp);
	}
	if (list_empty(&placer->attached) && now_ns >= placer->next_batch_ns)
		return UINT64_MAX;
	return time_after(now_ns, SAMPLE_NS);
}

int dca__placer_withdraw(struct dca_pool *pool, uint64_t reserved_size,
			 struct mem **mem)
{
	struct dca_backend *backend = pool->backend;
	uint64_t key = 0;
	int ret;

	dca__pool_op_begin(pool);
	ret = backend->ops.shrink(backend->priv, &(*mem)->desc, reserved_size,
				  &key);
	dca__pool_op_end(pool);
	if (ret < 0 || ret > 2)
		return dca__pool_op_failed(pool, "shrink", ret);
	if (!ret)
		return 0;

	*mem = dca__mem_find(pool, key);
	if (*mem && (*mem)->state == MEM_LIVE) {
		dca__mem_withdraw(*mem);
		pool->placer.fruitless_growths = 0;
		if (!mem_is_empty(*mem))
			dca__placer_audit(pool, NULL);
		/* If not, it is stale until the QPs that use it let go. */
		if (mem_is_empty(*mem))
			return ret;
	}
	dca__log(pool, DCA_LOG_ERROR,
		 "the device withdrew mem %" PRIu64
		 ", which is unknown or in use",
		 key);
	return dca__pool_op_failed(pool, "shrink", -EPROTO);
}
