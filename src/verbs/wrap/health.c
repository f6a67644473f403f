// SPDX-License-Identifier: BSD-2-Clause
/* Asking how a connection is doing, and waiting until it has drained. */
#include <inttypes.h>

#include "../post/events.h"
#include "../post/harvest.h"
#include "../post/take.h"
#include "../post/wait.h"
#include "../post/watch.h"

int dca_verbs_qp_query(struct dca_verbs_qp *qp,
		       struct dca_verbs_qp_stats *stats)
{
	struct dca_verbs_qp_stats now;
	struct dca_verbs_cq *cq;
	int cancel_state;

	if (!qp || !stats)
		return -EINVAL;
	cq = qp->cq;
	cancel_state = defer_cancel();
	lock_take(&cq->lock);
	/* A QP whose completions only wait for a poll is not stalled. */
	dca__cq_refresh(cq, false);
	if (awaits_signal(qp) && cq->now_ns - qp->progress_ns > TICK_NS)
		dca__harvest(cq, DCA_VERBS_MAX_KEPT);
	now = (struct dca_verbs_qp_stats){
		.in_flight = qp->in_flight,
		.held = qp->backlogged,
		.pool_bytes = qp->borrower.held,
		.stalled_ns =
			will_complete(qp) ?
				max_u64(coarse_ns() - qp->progress_ns, 1) :
				0,
		.failures = qp->failures,
		.exposed_bytes = READ_ONCE(qp->exposed_bytes),
	};
	lock_drop(&cq->lock);
	allow_cancel(cancel_state);
	if (qp->attr.receive_size) {
		lock_take(qp->receives->lock);
		now.receives_posted = recv_posted(qp->receives);
		lock_drop(qp->receives->lock);
	}
	return dca_struct_write(&now, sizeof(now), stats);
}

/* Gives -EINPROGRESS while the QP may yet drain. */
static int look_at(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	dca__end_tail(qp);
	if (outstanding(qp))
		dca__harvest(cq, UINT32_MAX);
	if (!outstanding(qp))
		return qp->failures ? -EIO : 0;
	if (READ_ONCE(cq->hub->lost))
		return -ENODEV;
	if (will_complete(qp) || qp->may_write ||
	    cq->now_ns - qp->progress_ns < STALL_NS)
		return -EINPROGRESS;
	dca_service_log(cq->hub->service, DCA_LOG_WARNING,
			"nothing can show that the last request of QP %" PRIu32
			" has completed, until it posts another",
			qp->real->qp_num);
	return -EOPNOTSUPP;
}

int dca_verbs_qp_drain(struct dca_verbs_qp *qp, uint64_t timeout_ns)
{
	struct patience patience = { .timeout_ns = timeout_ns };
	struct dca_verbs_cq *cq;
	int cancel_state, ret;

	if (!qp)
		return -EINVAL;
	cq = qp->cq;
	cancel_state = defer_cancel();
	dca__cq_enter(cq, false);
	while ((ret = look_at(qp)) == -EINPROGRESS &&
	       !(ret = dca__sleep_on(qp, &patience)))
		;
	if (ret == -ETIMEDOUT && qp->failures)
		ret = -EIO;
	if (ret == -ETIMEDOUT)
		dca__event_owe(qp, AWAITS_DRAIN);
	lock_drop(&cq->lock);
	allow_cancel(cancel_state);
	return ret;
}
