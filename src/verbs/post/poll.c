// SPDX-License-Identifier: BSD-2-Clause
/* The call that polls, and the fast path for one send's completion. */
#include <limits.h>

#include "../srq/srq.h"
#include "backlog.h"
#include "flight.h"
#include "harvest.h"
#include "sift.h"
#include "upkeep.h"

#define NOT_POLLED INT_MAX
/* So many empty polls in a row show a caller that spins, with time to spare. */
#define SPIN_POLLS 16
#define TEND_PERIOD_NS NS_PER_MS

/*
 * Ends a poll that found nothing, and drops the lock. A caller that spins may
 * never dispatch, and then nothing else would poll its other CQs or shrink.
 */
static never_inline int end_empty_poll(struct dca_verbs_cq *cq)
{
	bool tends = false;
	int cancel_state;

	if (++cq->empty_polls == SPIN_POLLS) {
		uint64_t now_ns = monotonic_ns();

		tends = now_ns >= cq->tend_at_ns;
		/* A caller that naps between polls tends at each of them. */
		cq->empty_polls = tends ? SPIN_POLLS - 1 : 0;
		if (tends)
			cq->tend_at_ns = now_ns + TEND_PERIOD_NS;
	}
	lock_drop(&cq->lock);
	if (tends) {
		cancel_state = defer_cancel();
		dca_service_tend(cq->service);
		allow_cancel(cancel_state);
	}
	return 0;
}

/* Whether there is more to report than the real CQ has. */
static bool has_more(const struct dca_verbs_cq *cq)
{
	return cq->kept.count || !list_empty(&cq->dead_tails);
}

static int take_kept(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	int count = dca__harvest_take(cq, max, wc);

	/* Upkeep gives back the room that a burst took. */
	if (!cq->kept.count && cq->kept.capacity > WORTH_TRIMMING &&
	    !cq->watched)
		dca__cq_watch(cq);
	return count;
}

/*
 * Polls until @wc is full or nothing is left, and drops the lock. @polled is what
 * the fast path has already had from the real CQ, into @wc.
 */
static never_inline int poll_slowly(struct dca_verbs_cq *cq, int max,
				    struct ibv_wc *wc, int polled)
{
	int count = 0;

	cq->caller_polled = true;
	feed_srqs(cq->queues, cq->pool);
	for (; count < max; polled = NOT_POLLED) {
		bool emptied;

		if (polled == NOT_POLLED) {
			if (cq->kept.count)
				count += take_kept(cq, max - count, wc + count);
			if (count == max)
				break;
			polled = ibv_poll_cq(cq->real, max - count, wc + count);
		}
		if (polled < 0) {
			count = count ? count : -EIO;
			break;
		}
		emptied = polled < max - count;
		count += dca__sift(cq, wc + count, polled, true);
		if (emptied)
			dca__sift_finish(cq);
		if (!list_empty(&cq->ready))
			dca__backlog_run(cq);
		if (emptied && !has_more(cq))
			break;
	}
	cq->polls_fast = !has_more(cq) && !cq->ghosts.count &&
			 !cq->receive_run && list_empty(&cq->ready);
	if (!count)
		return end_empty_poll(cq);
	cq->empty_polls = 0;
	lock_drop(&cq->lock);
	return count;
}

static never_inline int lock_and_poll(struct dca_verbs_cq *cq, int max,
				      struct ibv_wc *wc)
{
	if (!cq || max < 0 || (max && !wc))
		return -EINVAL;
	lock_take(&cq->lock);
	return poll_slowly(cq, max, wc, NOT_POLLED);
}

/* The fast path takes one success, of a copy that is its QP's oldest request. */
int dca_verbs_poll_cq(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	struct dca_verbs_qp *qp;
	struct flight *flight;
	int polled;

	if (unlikely(!cq || max <= 0 || !wc || !lock_try(&cq->lock)))
		return lock_and_poll(cq, max, wc);
	if (unlikely(!cq->polls_fast || has_hungry_srqs(cq->queues)))
		return poll_slowly(cq, max, wc, NOT_POLLED);
	polled = ibv_poll_cq(cq->real, max, wc);
	if (unlikely(polled != 1)) {
		if (polled)
			return poll_slowly(cq, max, wc, polled);
		return end_empty_poll(cq);
	}
	if (unlikely(wc->status || !is_of_a_flight(cq, wc)))
		return poll_slowly(cq, max, wc, 1);
	flight = flight_of(cq, wc->wr_id);
	qp = flight->qp;
	if (unlikely(!qp || qp->first_flight != flight || !qp->fast_depth ||
		     qp->name.number != wc->qp_num))
		return poll_slowly(cq, max, wc, 1);
	if (unlikely(flight->flags != (HAS_SLOT | ASKED))) {
		/* To return 0 it must know that the CQ is empty. */
		if (flight->flags != (HAS_SLOT | OWN_SIGNAL) || max == 1)
			return poll_slowly(cq, max, wc, 1);
		polled = 0;
	}

	wc->wr_id = flight->wr_id;
	qp->first_flight = flight->next;
	if (!--qp->in_flight)
		qp->flights_end = &qp->first_flight;
	cq->in_flight--;
	cq->empty_polls = 0;
	flight_free(cq, flight);
	dca_qp_complete(qp->slots, DCA_RING_SEND, flight->seq);
	lock_drop(&cq->lock);
	return polled;
}
