// SPDX-License-Identifier: BSD-2-Clause
/* When dirty windows are invalidated, and when spare ones are destroyed. */
#include <errno.h>

#include "windows.h"

/* The refusals that memory behind a dirty window could have prevented. */
static uint64_t count_refusals(const struct dca_pool_stats *stats)
{
	return stats->refused_cap + stats->refused_mems +
	       stats->refused_deferred + stats->refused_turn +
	       stats->refused_map + stats->refused_backend +
	       stats->refused_backoff;
}

void dca__windows_watch_pool(struct dca_windows *windows)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	if (dca_pool_query(windows->pool, &stats))
		return;
	pthread_mutex_lock(&windows->lock);
	if (count_refusals(&stats) > windows->refusals_seen) {
		windows->refusals_seen = count_refusals(&stats);
		windows->pool_short = true;
	}
	if (stats.waiting_qps || stats.waiting_leases)
		windows->pool_short = true;
	if (stats.device_lost)
		windows->device_lost = true;
	dca__windows_unlock(windows);
}

static bool must_flush(const struct dca_windows *windows)
{
	const struct window_queue *dirty = &windows->queues[WINDOW_DIRTY];

	return dirty->count >= windows->attr.flush_count ||
	       dirty->bytes >= windows->attr.flush_bytes ||
	       windows->pool_short ||
	       (windows_total(windows) == windows->attr.max_windows &&
		!windows_in(windows, WINDOW_CLEAN));
}

static void make_due(struct dca_windows *windows)
{
	struct window *window;

	if (!windows_in(windows, WINDOW_DIRTY))
		return;
	while ((window = windows_oldest(windows, WINDOW_DIRTY)))
		dca__window_move(windows, window, WINDOW_DUE);
	windows->pool_short = false;
	windows->counters.flushes++;
}

static void make_qp_due(struct dca_windows *windows, const struct ibv_qp *qp)
{
	uint32_t dirty_before = windows_in(windows, WINDOW_DIRTY);

	list_for_each_safe(node, &dca__windows_bucket(windows, qp)->by_qp) {
		struct window *window =
			container_of(node, struct window, by_qp);

		if (window->qp == qp && window->state == WINDOW_DIRTY)
			dca__window_move(windows, window, WINDOW_DUE);
	}
	if (windows_in(windows, WINDOW_DIRTY) < dirty_before)
		windows->counters.flushes++;
}

/* May drop the lock for a while. */
static void make_due_if_needed(struct dca_windows *windows)
{
	/* The pool is asked only when its answer decides. */
	if (windows_in(windows, WINDOW_DIRTY) && !must_flush(windows)) {
		dca__windows_unlock(windows);
		dca__windows_watch_pool(windows);
		pthread_mutex_lock(&windows->lock);
	}
	if (must_flush(windows))
		make_due(windows);
}

/* If the device refuses one, windows that are due are destroyed to make room. */
static void get_marker_if_needed(struct dca_windows *windows)
{
	while (windows->flush_destroys && windows_in(windows, WINDOW_DUE) &&
	       !dca__windows_get_marker(windows)) {
		dca__window_abort(windows, windows_oldest(windows, WINDOW_DUE));
		dca__windows_unlock(windows);
		pthread_mutex_lock(&windows->lock);
	}
}

static struct ibv_send_wr request_for(struct dca_windows *windows,
				      const struct window *window)
{
	struct ibv_send_wr wr = {
		.wr_id = dca__window_id(window) | WR_ID_INVALIDATE,
		.send_flags = IBV_SEND_SIGNALED,
	};

	if (!windows->flush_destroys) {
		wr.opcode = IBV_WR_LOCAL_INV;
		wr.invalidate_rkey = window->rkey;
		return wr;
	}
	/*
	 * Binding the marker to no bytes under its own key changes nothing and
	 * sends nothing, but completes behind the window's own bind.
	 */
	wr.opcode = IBV_WR_BIND_MW;
	wr.bind_mw.mw = windows->marker;
	wr.bind_mw.rkey = windows->marker->rkey;
	wr.bind_mw.bind_info.mr = &windows->no_region;
	return wr;
}

/* A type 2 window is invalidated through the QP that it is bound to. */
static int build_chain(struct dca_windows *windows, const struct ibv_qp *qp,
		       uint32_t max, struct ibv_send_wr *wrs)
{
	uint32_t count = 0;

	list_for_each_safe(node, &dca__windows_bucket(windows, qp)->due_by_qp) {
		struct window *window =
			container_of(node, struct window, by_qp);

		if (count == max)
			break;
		if (window->qp != qp)
			continue;
		dca__window_move(windows, window, WINDOW_FLUSHING);
		wrs[count] = request_for(windows, window);
		if (count)
			wrs[count - 1].next = &wrs[count];
		count++;
	}
	return (int)count;
}

int dca_windows_flush(struct dca_windows *windows, uint32_t flags, uint32_t max,
		      struct ibv_send_wr *wrs, struct ibv_qp **qp)
{
	struct window *first;
	int count = 0;

	if (!windows || flags & ~DCA_WINDOWS_FLUSH_ALL || !max || !wrs || !qp)
		return -EINVAL;

	pthread_mutex_lock(&windows->lock);
	if (flags)
		make_due(windows);
	else
		make_due_if_needed(windows);
	get_marker_if_needed(windows);
	first = windows_oldest(windows, WINDOW_DUE);
	if (first) {
		*qp = first->qp;
		count = build_chain(windows, first->qp, max, wrs);
	}
	dca__windows_unlock(windows);
	return count;
}

int dca_windows_flush_qp(struct dca_windows *windows, const struct ibv_qp *qp,
			 uint32_t flags, uint32_t max, struct ibv_send_wr *wrs)
{
	int count;

	if (!windows || !qp || flags & ~DCA_WINDOWS_FLUSH_ALL || !max || !wrs)
		return -EINVAL;

	pthread_mutex_lock(&windows->lock);
	if (flags)
		make_qp_due(windows, qp);
	else
		make_due_if_needed(windows);
	get_marker_if_needed(windows);
	count = build_chain(windows, qp, max, wrs);
	dca__windows_unlock(windows);
	return count;
}

/* Each is tried once: one that fails again goes to the back. */
static void retry_stale(struct dca_windows *windows)
{
	uint32_t left = windows_in(windows, WINDOW_STALE);

	for (; left && windows_in(windows, WINDOW_STALE); left--) {
		dca__window_destroy(windows,
				    windows_oldest(windows, WINDOW_STALE));
		dca__windows_unlock(windows);
		pthread_mutex_lock(&windows->lock);
	}
}

static void trim_clean(struct dca_windows *windows)
{
	while (windows_total(windows) > windows->attr.soft_max_windows &&
	       windows_in(windows, WINDOW_CLEAN)) {
		windows->counters.trimmed++;
		if (dca__window_destroy(windows,
					windows_oldest(windows, WINDOW_CLEAN)))
			break;
	}
}

static void age_dirty(struct dca_windows *windows, uint64_t now_ns)
{
	if (!windows_in(windows, WINDOW_DIRTY))
		return;
	if (!windows->dirty_timed || now_ns < windows->dirty_since_ns) {
		windows->dirty_timed = true;
		windows->dirty_since_ns = now_ns;
	}
	if (now_ns - windows->dirty_since_ns >= windows->idle_ns)
		make_due(windows);
}

static uint64_t next_deadline(const struct dca_windows *windows,
			      uint64_t now_ns)
{
	uint64_t from = windows->dirty_timed ? windows->dirty_since_ns : now_ns;

	if (windows_total(windows) == windows_in(windows, WINDOW_CLEAN))
		return UINT64_MAX;
	if (windows->idle_ns >= UINT64_MAX - from)
		return UINT64_MAX - 1;
	return from + windows->idle_ns;
}

int dca_windows_maintain(struct dca_windows *windows, uint64_t now_ns,
			 uint64_t *next_ns)
{
	if (!windows)
		return -EINVAL;
	dca__windows_watch_pool(windows);

	pthread_mutex_lock(&windows->lock);
	retry_stale(windows);
	trim_clean(windows);
	age_dirty(windows, now_ns);
	/* A shortage with nothing exposed is no reason to hurry later. */
	if (windows_total(windows) == windows_in(windows, WINDOW_CLEAN))
		windows->pool_short = false;
	if (next_ns)
		*next_ns = next_deadline(windows, now_ns);
	dca__windows_unlock(windows);
	return 0;
}
