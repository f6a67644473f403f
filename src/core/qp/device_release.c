// SPDX-License-Identifier: BSD-2-Clause
/* Getting pages and mems back from a device that places them. */
#include <inttypes.h>

#include "device_placer.h"

/* The longest rest between shrinks that find nothing, in batch gaps. */
#define MAX_SHRINK_REST 64U

static uint64_t free_delay_ns(const struct qp_set *set)
{
	uint64_t delay_ns = set->device->backend->ops.free_delay_ns;

	return delay_ns ? delay_ns : NS_PER_SEC;
}

/* How often QPs that hold pages are looked at. */
static uint64_t sample_ns(const struct qp_set *set)
{
	return div_round_up(free_delay_ns(set), 4);
}

/* Each detach restarts the device's timer, so batches must let it fire. */
static uint64_t batch_gap_ns(const struct qp_set *set)
{
	return time_after(free_delay_ns(set), sample_ns(set));
}

static uint32_t activity_of(const struct dca_qp *qp)
{
	return READ_ONCE(qp_cursor(qp, DCA_RING_SEND)->head) +
	       READ_ONCE(qp_cursor(qp, DCA_RING_SGE)->head);
}

static bool is_drained(const struct placed *placed)
{
	const struct dca_qp *qp = placed->qp;

	return dca__placed_can_detach(qp) && !placed->busy && !qp_claimed(qp) &&
	       !(qp->buffer && qp->buffer->held);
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
	       qp_set(placed->qp)->device->config.idle_ns;
}

static void find_due(struct qp_set *set, uint64_t now_ns)
{
	struct device_placer *placer = &set->device_placer;
	bool pressed = placer->pressed || set->queue.queued;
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
static bool detach(struct qp_set *set, struct placed *placed)
{
	struct dca_qp *qp = placed->qp;
	uint32_t depth = qp_layout(qp)->rings[DCA_RING_SEND].depth;
	uint32_t send_index = qp->send.head & (depth - 1);
	int ret;

	/* The lock was dropped for earlier QPs, and this one may have sent. */
	if (!is_drained(placed) || activity_of(qp) != placed->activity ||
	    dca__placed_dropped(qp) || dca__device_check(set->device))
		return false;

	dca__qp_drop_buffer(qp);
	dca__placed_op_begin(qp);
	ret = set->device->backend->ops.detach(set->device->backend->priv,
					       placed->state, send_index);
	dca__placed_op_end(qp);
	if (ret)
		dca__op_failed(set->device, "detach", ret);
	else
		list_remove(&placed->node);
	return true;
}

static void expect_empty_mems(struct device_placer *placer)
{
	placer->freeing_since_ns = placer->upkeep_ns;
	placer->next_shrink_ns = 0;
}

/*
 * A mem that is empty to the core may hold pages that have yet to age, or that
 * are stranded. Ask again once ageing is due, and then ever more seldom.
 */
static void rest_from_shrinking(struct qp_set *set)
{
	struct device_placer *placer = &set->device_placer;
	const uint64_t waited_ns = placer->upkeep_ns - placer->freeing_since_ns;
	const uint64_t gap_ns = batch_gap_ns(set);
	uint64_t rest_ns = waited_ns;

	if (waited_ns < gap_ns)
		rest_ns = gap_ns - waited_ns;
	else if (waited_ns / MAX_SHRINK_REST > gap_ns)
		rest_ns = MAX_SHRINK_REST * gap_ns;
	placer->next_shrink_ns = time_after(placer->upkeep_ns, rest_ns);
}

uint64_t dca__placer_detach_idle(struct qp_set *set, uint64_t now_ns)
{
	struct device_placer *placer = &set->device_placer;

	placer->upkeep_ns = now_ns;
	if (placer->stopped_a_qp ||
	    placer->mems_added != set->heap->resizer.mems_added)
		expect_empty_mems(placer);
	placer->stopped_a_qp = false;
	placer->mems_added = set->heap->resizer.mems_added;

	find_due(set, now_ns);
	while (!list_empty(&placer->due)) {
		struct placed *placed =
			list_first(&placer->due, struct placed, node);
		struct dca_qp *qp = placed->qp;

		list_move_tail(&placer->attached, &placed->node);
		dca__qp_to_slow_path(qp);
		if (detach(set, placed)) {
			placer->next_batch_ns =
				time_after(now_ns, batch_gap_ns(set));
			expect_empty_mems(placer);
		}
		dca__qp_to_fast_path(qp);
	}
	placer->sampling = !list_empty(&placer->attached) ||
			   now_ns < placer->next_batch_ns;
	return placer->sampling ? time_after(now_ns, sample_ns(set)) : NEVER;
}

int dca__placer_withdraw(struct qp_set *set, uint64_t reserved_size,
			 struct mem **mem)
{
	struct dca_backend *backend = set->device->backend;
	uint64_t key = 0;
	int ret;

	dca__op_begin(set->device);
	ret = backend->ops.shrink(backend->priv, &(*mem)->region.desc,
				  reserved_size, &key);
	dca__op_end(set->device);
	if (ret < 0 || ret > 2)
		return dca__op_failed(set->device, "shrink", ret);
	if (!ret) {
		/* If the caller asked to keep more free, that may be why the device refused. */
		if (reserved_size <= set->device->config.reserved_size)
			rest_from_shrinking(set);
		return 0;
	}

	*mem = dca__mem_find(set->heap, key);
	if (*mem && (*mem)->state == MEM_LIVE) {
		dca__mem_withdraw(*mem);
		set->device_placer.fruitless_growths = 0;
		if (!mem_is_empty(*mem))
			dca__placer_audit(set, NULL);
		/* If not, it is stale until the QPs that use it let go. */
		if (mem_is_empty(*mem))
			return ret;
	}
	device_log(set->device, DCA_LOG_ERROR,
		   "the device withdrew mem %" PRIu64
		   ", which is unknown or in use",
		   key);
	return dca__op_failed(set->device, "shrink", -EPROTO);
}
