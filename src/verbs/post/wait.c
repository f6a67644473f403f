// SPDX-License-Identifier: BSD-2-Clause
#include "wait.h"
#include "events.h"
#include "harvest.h"
#include "records.h"
#include "review.h"
#include "watch.h"

#define FIRST_PAUSE_NS (16 * NS_PER_US)
#define LONGEST_PAUSE_NS NS_PER_MS
#define ASK_DEVICE_NS (100 * NS_PER_MS)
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
	dca__cq_refresh(cq, false);
}

/* Upkeep polls the pool's other CQs, grows it, and passes ignored turns on. */
static int tend(struct dca_verbs_qp *qp, struct patience *patience, bool pause)
{
	struct dca_verbs_cq *cq = qp->cq;

	qp->sleepers++;
	if (pause)
		dca__pause(cq, patience);
	lock_drop(&cq->lock);
	dca_service_tend(cq->hub->service);
	/* Cancellation is deferred already, so there is no state to restore. */
	dca__cq_enter(cq, false);
	qp->sleepers--;
	patience->tended = true;
	if (qp->closing)
		return -EPIPE;
	return READ_ONCE(cq->hub->lost) ? -ENODEV : 0;
}

int dca__sleep_on(struct dca_verbs_qp *qp, struct patience *patience)
{
	uint64_t now_ns;

	if (!patience->timeout_ns)
		return -ETIMEDOUT;
	now_ns = monotonic_ns();
	if (!patience->deadline_ns) {
		patience->deadline_ns =
			time_after(now_ns, patience->timeout_ns);
		patience->ask_device_ns = now_ns + ASK_DEVICE_NS;
	}
	if (now_ns >= patience->deadline_ns)
		return -ETIMEDOUT;
	/* A device that is removed completes nothing, and tells only the caller. */
	if (now_ns >= patience->ask_device_ns) {
		patience->ask_device_ns = now_ns + ASK_DEVICE_NS;
		dca__hub_note_error(qp->cq->hub,
				    dca__verbs_error(qp->real->pd, EIO));
	}
	return tend(qp, patience, true);
}

static int promise_turn(struct dca_verbs_qp *qp, int error)
{
	dca__event_owe(qp,
		       error == -EAGAIN ? AWAITS_MEMORY : AWAITS_COMPLETION);
	if (error == -ENOSPC) {
		qp->cq->stats.refused_full++;
		return -ENOSPC;
	}
	qp->cq->stats.refused_short++;
	return -EAGAIN;
}

static int wait_once(struct dca_verbs_qp *qp, int error,
		     struct patience *patience)
{
	struct dca_verbs_cq *cq = qp->cq;
	int ret;

	if (error != -EAGAIN && error != -ENOSPC && error != OVER_SHARE)
		return error;
	/* What it was to wait for has gone out as a probe, and may never complete. */
	if (error == OVER_SHARE && !will_complete(qp))
		return 0;
	if (error != -ENOSPC)
		dca__end_tails(cq);
	else if (outstanding(qp) < qp->depth)
		return 0;
	if (patience->harvests++ < MOST_HARVESTS &&
	    dca__harvest(cq, DCA_VERBS_MAX_KEPT).found) {
		patience->pause_ns = 0;
		return 0;
	}
	ret = error == -EAGAIN ? dca__borrower_wait(&qp->borrower) : 0;
	if (ret)
		return ret;
	/* Even a call that may not block gives upkeep one chance to find memory. */
	ret = error == -EAGAIN && !patience->tended ?
		      tend(qp, patience, false) :
		      dca__sleep_on(qp, patience);
	return ret == -ETIMEDOUT ? promise_turn(qp, error) : ret;
}

int dca__wait(struct dca_verbs_qp *qp, int error, struct patience *patience)
{
	int cancel_state = defer_cancel();
	int ret = wait_once(qp, error, patience);

	allow_cancel(cancel_state);
	return ret;
}
