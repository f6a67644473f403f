// SPDX-License-Identifier: BSD-2-Clause
#include <libdca/hns.h>

#include "qp.h"
#include "upkeep.h"

#define MIN_TICK_NS (10 * NS_PER_MS)
#define MAX_TICK_NS (250 * NS_PER_MS)
/* How often the kernel is asked whether the device is still there. */
#define CHECK_NS NS_PER_SEC

/* One look at the watched QPs. */
struct sweep {
	struct rc_context *context;
	uint64_t now_ns;
	/* For sends that have not been seen to complete. */
	uint64_t patience_ns;
};

static void set_left_full(const struct sweep *sweep, struct rc_watch *watch,
			  bool is_left_full)
{
	__atomic_fetch_add(&sweep->context->counts.qps_left_full,
			   (uint64_t)(is_left_full - watch->is_left_full),
			   __ATOMIC_RELAXED);
	watch->is_left_full = is_left_full;
}

/*
 * A last send that is unsignaled, or whose completion nobody polls, never moves
 * the tail. Its QP can be detached all the same: the kernel frees the pages
 * only once the device has reached the index that DETACH gives. That index is
 * modulo the depth, so it cannot tell a full ring from an empty one.
 */
static bool is_done_sending(const struct sweep *sweep, struct rc_qp *qp)
{
	const uint32_t head = qp->sq.head, tail = rc_queue_tail(&qp->sq);
	struct rc_watch *watch = &qp->watch;

	if (!rc_qp_can_send(qp))
		return true;
	if (!watch->quiet_since_ns || head != watch->head ||
	    tail != watch->tail) {
		watch->quiet_since_ns = sweep->now_ns;
		watch->head = head;
		watch->tail = tail;
		set_left_full(sweep, watch, false);
		return false;
	}
	if (head == tail)
		return true;
	if (sweep->now_ns - watch->quiet_since_ns < sweep->patience_ns)
		return false;
	if (head - tail == qp->sq.depth) {
		set_left_full(sweep, watch, true);
		return false;
	}
	rc_count(&sweep->context->counts.tails_ended);
	return true;
}

/* Gives whether any QP is still watched. */
static bool sweep_watched(struct rc_context *context, uint64_t now_ns)
{
	struct rc_watches *watches = &context->watches;
	struct sweep sweep = { context, now_ns, context->settings.idle_ns };
	bool any_left;

	if (__atomic_exchange_n(&watches->is_pressed, false, __ATOMIC_RELAXED))
		sweep.patience_ns = min_u64(sweep.patience_ns, MAX_TICK_NS);
	pthread_mutex_lock(&watches->mutex);
	list_for_each_safe(node, &watches->all) {
		struct rc_qp *qp = container_of(node, struct rc_qp, watch.node);

		if (!rc_trylock(&qp->sq.lock))
			continue;
		rc_check(qp->is_watched);
		rc_qp_check_invariants(qp);
		if (is_done_sending(&sweep, qp)) {
			dca__rc_run_release(&qp->sges, qp->rings);
			dca__rc_run_release(&qp->sq.wqes, qp->rings);
			qp->is_watched = false;
			list_remove(node);
		}
		rc_unlock(&qp->sq.lock);
	}
	any_left = !list_empty(&watches->all);
	pthread_mutex_unlock(&watches->mutex);
	return any_left;
}

/* Gives false once the device has failed. */
static bool check_device(struct rc_context *context, uint64_t now_ns)
{
	if (now_ns < context->next_check_ns &&
	    !rc_device_is_down(&context->device))
		return true;
	context->next_check_ns = now_ns + CHECK_NS;
	return !dca__rc_device_check(&context->device);
}

static uint64_t upkeep(void *arg, uint64_t now_ns)
{
	struct rc_context *context = arg;
	const uint64_t tick_ns =
		max_u64(MIN_TICK_NS,
			min_u64(MAX_TICK_NS, context->settings.idle_ns / 4));

	if (!check_device(context, now_ns)) {
		dca_hns_backend_abandon(context->backend);
		return NEVER;
	}
	return sweep_watched(context, now_ns) ? now_ns + tick_ns :
						context->next_check_ns;
}

int dca__rc_upkeep_start(struct rc_context *context)
{
	static const struct dca_service_ops ops = { .struct_size = sizeof(ops),
						    .upkeep = upkeep };
	struct rc_watches *watches = &context->watches;
	int ret = dca_service_create(context->pool, &ops, context,
				     &watches->upkeep);

	return ret ? ret : dca_service_schedule(watches->upkeep, 0);
}

void dca__rc_upkeep_stop(struct rc_context *context)
{
	if (context->watches.upkeep)
		dca_service_destroy(context->watches.upkeep);
}
