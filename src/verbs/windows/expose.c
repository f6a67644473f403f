// SPDX-License-Identifier: BSD-2-Clause
/* One exposure, from its bind to whatever ends it. */
#include <errno.h>

#include "windows.h"

static bool can_bind(const struct dca_windows *windows, const struct ibv_qp *qp)
{
	return qp->pd == windows->pd &&
	       (qp->qp_type == IBV_QPT_RC || qp->qp_type == IBV_QPT_UC);
}

struct ibv_send_wr dca__window_bind(const struct window *window,
				    struct ibv_mr *region, void *addr,
				    uint32_t access)
{
	return (struct ibv_send_wr){
		.wr_id = dca__window_id(window),
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw.mw = window->mw,
		.bind_mw.rkey = window->rkey,
		.bind_mw.bind_info.mr = region,
		.bind_mw.bind_info.addr = (uintptr_t)addr,
		.bind_mw.bind_info.length = window->length,
		.bind_mw.bind_info.mw_access_flags = access,
	};
}

/* Gives the lease a region of its own, if only that keeps a peer within it. */
static int register_bounds(const struct dca_windows *windows,
			   const struct dca_lease *lease,
			   const struct dca_mem *mem,
			   struct exact_region *bounds)
{
	if (!windows->ignores_bounds || lease->length == mem->length)
		return 0;
	if (getpid() != windows->owner)
		return -ENODEV;
	return dca__verbs_reg_exact(windows->device, windows->pd, lease->addr,
				    lease->length, IBV_ACCESS_MW_BIND, bounds);
}

int dca_windows_expose(struct dca_windows *windows, struct ibv_qp *qp,
		       uint64_t lease_id, uint32_t access,
		       struct ibv_send_wr *bind)
{
	struct dca_mem mem = { .struct_size = sizeof(mem) };
	struct exact_region bounds = { 0 };
	struct dca_lease lease;
	struct window *window;
	int ret;

	if (!windows || !qp || !bind || !can_bind(windows, qp) || !access ||
	    access & ~REMOTE_ACCESS)
		return -EINVAL;
	ret = dca_lease_share(windows->pool, lease_id, &lease, &mem);
	if (ret)
		return ret;
	ret = register_bounds(windows, &lease, &mem, &bounds);

	pthread_mutex_lock(&windows->lock);
	if (!ret)
		ret = dca__window_take(windows, qp, &lease, &window);
	if (ret) {
		windows->lease_to_put = lease.id;
		/* The device's own limit is as short a supply as ours. */
		windows->pool_short = true;
	} else {
		struct ibv_mr *whole =
			verbs_regions(&mem)->on[windows->attr.pd_index];

		window->bounds = bounds;
		*bind = dca__window_bind(window, bounds.mr ? bounds.mr : whole,
					 lease.addr, access);
	}
	dca__windows_unlock(windows);
	/* Should this fail too, what stays grants a peer nothing. */
	if (ret)
		dca__verbs_dereg_exact(windows->device, &bounds);
	return ret;
}

int dca_windows_release(struct dca_windows *windows, uint64_t wr_id)
{
	struct window *window;
	int ret = -ESTALE;

	if (!windows)
		return -EINVAL;
	pthread_mutex_lock(&windows->lock);
	window = dca__window_by_id(windows, wr_id);
	if (window && window->state == WINDOW_IN_USE) {
		dca__window_move(windows, window, WINDOW_DIRTY);
		ret = 0;
	}
	dca__windows_unlock(windows);
	return ret;
}

int dca_windows_cancel(struct dca_windows *windows, uint64_t wr_id)
{
	struct window *window;

	if (!windows)
		return -EINVAL;
	pthread_mutex_lock(&windows->lock);
	window = dca__window_by_id(windows, wr_id);
	if (window) {
		/* Destroying is safe even if the bind was posted after all. */
		if (!(wr_id & WR_ID_INVALIDATE))
			dca__window_abort(windows, window);
		else if (window->peer_invalidated)
			dca__window_recycle(windows, window);
		else
			dca__window_move(windows, window, WINDOW_DUE);
	}
	dca__windows_unlock(windows);
	return window ? 0 : -ESTALE;
}

int dca_windows_complete(struct dca_windows *windows, uint64_t wr_id,
			 enum ibv_wc_status status)
{
	struct window *window;
	int ret = 0;

	if (!windows)
		return -EINVAL;
	pthread_mutex_lock(&windows->lock);
	window = dca__window_by_id(windows, wr_id);
	if (window && status != IBV_WC_SUCCESS) {
		dca__window_abort(windows, window);
	} else if (window && wr_id & WR_ID_INVALIDATE) {
		windows->counters.local_invalidations++;
		if (windows->flush_destroys && !window->peer_invalidated)
			ret = dca__window_destroy(windows, window);
		else
			dca__window_recycle(windows, window);
	}
	dca__windows_unlock(windows);
	return window ? ret : -ESTALE;
}

int dca_windows_complete_recv(struct dca_windows *windows,
			      const struct ibv_wc *wc)
{
	struct window *window;
	int ret = -ENOENT;

	if (!windows || !wc)
		return -EINVAL;
	if (wc->status != IBV_WC_SUCCESS ||
	    !(wc->wc_flags & windows->invalidate_flags))
		return -ENOENT;

	pthread_mutex_lock(&windows->lock);
	window = dca__window_by_key(windows, wc->invalidated_rkey);
	if (window && !window->peer_invalidated) {
		windows->counters.peer_invalidations++;
		/* Our own invalidation must not meet the window's next use. */
		if (window->state == WINDOW_FLUSHING)
			window->peer_invalidated = true;
		else
			dca__window_recycle(windows, window);
		ret = 0;
	}
	dca__windows_unlock(windows);
	return ret;
}

static struct window *first_of_qp(const struct list *chain,
				  const struct ibv_qp *qp, bool stale)
{
	list_for_each(node, chain) {
		struct window *window =
			container_of(node, struct window, by_qp);

		if (window->qp == qp &&
		    (window->state == WINDOW_STALE) == stale)
			return window;
	}
	return NULL;
}

/* Ends one of a QP's exposures, if it has any left. */
static bool abort_one(struct dca_windows *windows, const struct ibv_qp *qp)
{
	struct window_bucket *bucket;
	struct window *window;

	pthread_mutex_lock(&windows->lock);
	bucket = dca__windows_bucket(windows, qp);
	window = first_of_qp(&bucket->due_by_qp, qp, false);
	if (!window)
		window = first_of_qp(&bucket->by_qp, qp, false);
	if (window)
		dca__window_abort(windows, window);
	dca__windows_unlock(windows);
	return window;
}

/* Returns 1 if a stale window of the QP was destroyed, 0 if it has none. */
static int retry_one(struct dca_windows *windows, const struct ibv_qp *qp)
{
	struct window *window;
	int ret = 0;

	pthread_mutex_lock(&windows->lock);
	window =
		first_of_qp(&dca__windows_bucket(windows, qp)->by_qp, qp, true);
	if (window)
		ret = dca__window_destroy(windows, window);
	dca__windows_unlock(windows);
	return ret ? ret : window != NULL;
}

int dca_windows_drop_qp(struct dca_windows *windows, const struct ibv_qp *qp)
{
	int ret;

	if (!windows || !qp)
		return -EINVAL;
	while (abort_one(windows, qp))
		;
	ret = retry_one(windows, qp);
	if (!ret)
		return 0;

	/* Once the device is reported lost, its refusals no longer count. */
	dca__windows_watch_pool(windows);
	do
		ret = retry_one(windows, qp);
	while (ret > 0);
	return ret;
}
