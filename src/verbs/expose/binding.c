// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "../post/harvest.h"
#include "../post/take.h"
#include "../post/watch.h"
#include "binding.h"

/* Clean windows that outlast a rest. */
#define WINDOWS_AT_REST 16U

static const struct verbs_domain *domain_of(const struct dca_verbs_qp *qp)
{
	return &qp->cq->hub->device->domains[qp->pd_index];
}

/* Soft-RoCE ignores a window's bounds, and mana cannot bind the ones that it has. */
static bool has_sound_windows(const struct verbs_domain *domain)
{
	return domain->max_windows && !domain->soft_roce &&
	       domain->vendor_id != VENDOR_MANA;
}

static bool has_failed(const struct dca_verbs_qp *qp)
{
	return qp->has_failed || qp->hidden_failed;
}

/* Whether it carries out requests, and in order. */
static bool is_running(const struct dca_verbs_qp *qp)
{
	return last_state(qp->real) == IBV_QPS_RTS && !has_failed(qp) &&
	       !qp->closing && qp->real_depth && !qp->is_unordered &&
	       !READ_ONCE(qp->cq->hub->lost);
}

/* A refusal from the backlog would fail the QP, so a first bind must go at once. */
static bool may_bind(const struct binder *binder, struct dca_verbs_qp *qp)
{
	return is_running(qp) &&
	       (binder->binds == BINDS_TAKEN ||
		(!qp->backlog && has_room(qp->cq, qp, false)));
}

bool dca__binding_is_possible(const struct binder *binder,
			      struct dca_verbs_qp *qp)
{
	enum ibv_qp_type type = qp->real->qp_type;
	bool is_possible;

	if (binder->binds == BINDS_REFUSED ||
	    !has_sound_windows(domain_of(qp)) ||
	    (type != IBV_QPT_RC && type != IBV_QPT_UC))
		return false;
	lock_take(&qp->cq->lock);
	is_possible = may_bind(binder, qp);
	lock_drop(&qp->cq->lock);
	return is_possible;
}

/* Expects the CQ's lock. */
static int post_hidden(struct dca_verbs_qp *qp, struct ibv_send_wr wr,
		       struct binding *binding)
{
	int ret;

	wr.send_flags = 0;
	dca__cq_refresh(qp->cq, true);
	ret = dca__take_hidden(qp, &wr);
	if (!ret)
		binding->request_id = newest_request(qp)->wr_id;
	return ret;
}

static int take_window(struct binder *binder, struct dca_verbs_qp *qp,
		       uint32_t length, struct window **window)
{
	uint32_t most = min_u32(domain_of(qp)->max_windows, DCA_MAX_WINDOWS);
	const struct dca_windows_attr attr = {
		.struct_size = sizeof(attr),
		.soft_max_windows = min_u32(most, WINDOWS_AT_REST),
		.max_windows = most,
		.pd_index = qp->pd_index,
	};
	/* It has no id, as the exposure keeps its memory by itself. */
	const struct dca_lease extent = { .length = length };
	int ret = binder->windows ? 0 :
				    dca_windows_create(qp->cq->hub->pool, &attr,
						       &binder->windows);

	if (ret)
		return ret;
	pthread_mutex_lock(&binder->windows->lock);
	ret = dca__window_take(binder->windows, qp->real, &extent, window);
	dca__windows_unlock(binder->windows);
	return ret;
}

/* Only one that is known to be unbound can serve again. */
static int give_window(struct binder *binder, struct window *window,
		       bool is_invalidated)
{
	int ret = 0;

	pthread_mutex_lock(&binder->windows->lock);
	if (is_invalidated)
		dca__window_recycle(binder->windows, window);
	else
		ret = dca__window_destroy(binder->windows, window);
	/* If the device refuses, it stays its exposure's to try again. */
	if (ret)
		dca__window_move(binder->windows, window, WINDOW_IN_USE);
	dca__windows_unlock(binder->windows);
	return ret;
}

int dca__binding_begin(struct binder *binder, struct dca_verbs_qp *qp,
		       const struct backing *backing, uint32_t length,
		       uint32_t access, struct binding *binding)
{
	struct window *window;
	int ret = take_window(binder, qp, length, &window);

	if (ret)
		return ret;
	lock_take(&qp->cq->lock);
	ret = may_bind(binder, qp) ?
		      post_hidden(qp,
				  dca__window_bind(window, backing->region,
						   backing->addr, access),
				  binding) :
		      -EAGAIN;
	lock_drop(&qp->cq->lock);
	if (!ret) {
		binder->binds = BINDS_TAKEN;
		binding->window = window;
		return 0;
	}
	if (binder->binds == BINDS_UNTRIED &&
	    (ret == -EINVAL || ret == -EOPNOTSUPP))
		binder->binds = BINDS_REFUSED;
	give_window(binder, window, false);
	return ret;
}

static bool is_outstanding(const struct dca_verbs_qp *qp, uint64_t id)
{
	return qp->requests.first && qp->requests.first->wr_id <= id;
}

/* Expects the CQ's lock. Gives whether the window must wait for a request. */
static bool awaits_request(struct dca_verbs_qp *qp, struct binding *binding)
{
	const struct ibv_send_wr invalidation = {
		.opcode = IBV_WR_LOCAL_INV,
		.invalidate_rkey = binding->window->rkey,
	};
	struct dca_verbs_cq *cq = qp->cq;
	bool is_stalled;

	dca__cq_refresh(cq, false);
	if (is_outstanding(qp, binding->request_id))
		dca__harvest(cq, DCA_VERBS_MAX_KEPT);
	is_stalled = will_complete(qp) &&
		     cq->now_ns - qp->progress_ns >= STALL_NS;
	/* Behind a stall it is quicker to destroy the window, if its bind is over. */
	if (!binding->invalidating && is_running(qp) &&
	    (!is_stalled || is_outstanding(qp, binding->request_id)))
		binding->invalidating = !post_hidden(qp, invalidation, binding);
	return is_outstanding(qp, binding->request_id);
}

int dca__binding_end(struct binder *binder, struct dca_verbs_qp *qp,
		     bool is_stopped, struct binding *binding)
{
	bool must_wait = false, is_invalidated = false, bind_failed;
	int ret;

	if (!binding->window)
		return 0;
	lock_take(&qp->cq->lock);
	if (!is_stopped) {
		must_wait = awaits_request(qp, binding);
		is_invalidated = binding->invalidating && !has_failed(qp);
	} else if (outstanding(qp)) {
		/* Its backlog may name the window, and must never be posted. */
		fail(qp);
	}
	bind_failed = qp->bind_failed;
	lock_drop(&qp->cq->lock);
	if (bind_failed && binder->binds != BINDS_REFUSED) {
		binder->binds = BINDS_REFUSED;
		dca_service_log(qp->cq->hub->service, DCA_LOG_WARNING,
				"the device failed a bind on QP %" PRIu32
				", so exposures now use regions",
				qp->real->qp_num);
	}
	if (must_wait)
		return -EINPROGRESS;
	ret = give_window(binder, binding->window, is_invalidated);
	if (!ret)
		binding->window = NULL;
	return ret;
}
