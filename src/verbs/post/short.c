// SPDX-License-Identifier: BSD-2-Clause
/* What a call does when the queue is full or the pool is short. */
#include "../srq/srq.h"
#include "post.h"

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
		smaller(larger(2 * patience->pause_ns, FIRST_PAUSE_NS),
			LONGEST_PAUSE_NS);
	patience->harvests = 0;
	lock_drop(&cq->lock);
	nanosleep(&(struct timespec){ .tv_nsec = (long)patience->pause_ns },
		  NULL);
	lock_take(&cq->lock);
}

static bool has_time_left(const struct dca_verbs_qp *qp,
			  struct patience *patience)
{
	uint64_t now_ns;

	if (!qp->attr.timeout_ns)
		return false;
	now_ns = clock_ns();
	if (!patience->deadline_ns)
		patience->deadline_ns = later_by(now_ns, qp->attr.timeout_ns);
	return now_ns < patience->deadline_ns;
}

/* Upkeep polls the pool's other CQs, grows it, and passes ignored turns on. */
static void tend(struct dca_verbs_qp *qp, struct patience *patience, bool pause)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (!cq->watched)
		dca__cq_watch(cq);
	qp->fast_depth = 0;
	qp->sleepers++;
	if (pause)
		dca__pause(cq, patience);
	lock_drop(&cq->lock);
	dca_service_tend(cq->service);
	lock_take(&cq->lock);
	qp->sleepers--;
	patience->tended = true;
}

bool dca__await(struct dca_verbs_qp *qp, struct dca_qp *claimer, int *error,
		struct patience *patience)
{
	struct dca_verbs_cq *cq = qp->cq;
	bool full = *error == -ENOSPC;
	int ret = cq->lost ? -ENODEV : 0;
	bool pause;

	if (!full && *error != -EAGAIN)
		return false;
	if (!full)
		dca__end_tails(cq, true);
	if (patience->harvests++ < MOST_HARVESTS &&
	    dca__harvest(cq, DCA_VERBS_MAX_KEPT)) {
		patience->pause_ns = 0;
		return true;
	}
	if (!ret && !full)
		ret = dca_qp_wait(claimer);
	if (ret) {
		*error = ret;
		return false;
	}

	pause = full || patience->tended;
	if (pause && !has_time_left(qp, patience)) {
		dca__turn_owe(qp, full ? TURN_FOR_ROOM : TURN_FOR_MEMORY);
		++*(full ? &cq->stats.refused_full : &cq->stats.refused_short);
		return false;
	}
	tend(qp, patience, pause);
	feed_srqs(cq->queues, cq->pool);
	if (qp->closing)
		*error = -EPIPE;
	return !qp->closing;
}
