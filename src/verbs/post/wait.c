// SPDX-License-Identifier: BSD-2-Clause
#include "wait.h"
#include "../srq/srq.h"
#include "harvest.h"
#include "tails.h"
#include "turns.h"
#include "upkeep.h"

#define FIRST_PAUSE_NS (16 * NS_PER_US)
#define LONGEST_PAUSE_NS NS_PER_MS
/* Other QPs' completions may never stop, and a call must. */
#define MOST_HARVESTS 8

/*
 * What it waits for may be a completion that nobody else polls, and the CQ's
 * channel is the caller's. So it cannot sleep until it is woken.
 */
void dca__pause(struct dca_verbs_cq *cq, struct patience *patience)
{
	patience->pause_ns =
		min_u64(max_u64(2 * patience->pause_ns, FIRST_PAUSE_NS),
			LONGEST_PAUSE_NS);
	patience->harvests = 0;
	lock_drop(&cq->lock);
	nap(patience->pause_ns);
	lock_take(&cq->lock);
}

static bool has_time_left(const struct dca_verbs_qp *qp,
			  struct patience *patience)
{
	uint64_t now_ns;

	if (!qp->attr.timeout_ns)
		return false;
	now_ns = monotonic_ns();
	if (!patience->deadline_ns)
		patience->deadline_ns = later_by(now_ns, qp->attr.timeout_ns);
	return now_ns < patience->deadline_ns;
}

/* Upkeep polls the pool's other CQs, grows it, and passes ignored turns on. */
static void tend(struct dca_verbs_qp *qp, struct patience *patience, bool pause)
{
	struct dca_verbs_cq *cq = qp->cq;
	int cancel_state;

	if (!cq->watched)
		dca__cq_watch(cq);
	/* A thread that was cancelled here would count as a sleeper for ever. */
	cancel_state = defer_cancel();
	qp->sleepers++;
	if (pause)
		dca__pause(cq, patience);
	lock_drop(&cq->lock);
	dca_service_tend(cq->service);
	lock_take(&cq->lock);
	qp->sleepers--;
	allow_cancel(cancel_state);
	patience->tended = true;
}

static int refuse(struct dca_verbs_qp *qp, struct dca_qp *ring, int error)
{
	if (error == -ENOSPC) {
		dca__turn_owe(qp, TURN_FOR_DEPTH);
		qp->cq->stats.refused_full++;
	} else {
		dca__turn_owe(qp, TURN_FOR_MEMORY);
		qp->waiting_ring = ring;
		qp->cq->stats.refused_short++;
	}
	return error;
}

int dca__wait(struct dca_verbs_qp *qp, struct dca_qp *ring, int error,
	      struct patience *patience)
{
	struct dca_verbs_cq *cq = qp->cq;
	bool pool_is_short = error == -EAGAIN, must_sleep;
	int ret;

	if (!pool_is_short && error != -ENOSPC)
		return error;
	if (pool_is_short)
		dca__tails_end(cq, true);
	if (patience->harvests++ < MOST_HARVESTS &&
	    dca__harvest(cq, DCA_VERBS_MAX_KEPT)) {
		patience->pause_ns = 0;
		return 0;
	}
	ret = pool_is_short ? dca_qp_wait(ring) : 0;
	if (ret)
		return ret;

	/* Even a call that may not block gives upkeep one chance to find memory. */
	must_sleep = !pool_is_short || patience->tended;
	if (must_sleep && !has_time_left(qp, patience))
		return refuse(qp, ring, error);
	tend(qp, patience, must_sleep);
	feed_srqs(cq->queues, cq->pool);
	if (qp->closing)
		return -EPIPE;
	return cq->lost ? -ENODEV : 0;
}
