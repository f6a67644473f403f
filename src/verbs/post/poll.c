// SPDX-License-Identifier: BSD-2-Clause
/* The calls that poll. */
#include "complete.h"
#include "harvest.h"
#include "review.h"
#include "room.h"
#include "watch.h"

/* So many empty polls in a row show a caller that spins, with time to spare. */
#define SPIN_POLLS 16
#define TEND_PERIOD_NS NS_PER_MS

/*
 * Ends a poll that found nothing. A caller that spins may never dispatch, and then
 * a pool with no thread would neither poll its other CQs nor shrink.
 */
static never_inline int end_spin(struct dca_verbs_cq *cq, int cancel_state)
{
	struct dca_service *service = cq->hub->service;
	uint64_t now_ns = monotonic_ns();
	bool tends = now_ns >= cq->tend_ns;

	/* A caller that naps between polls tends at each of them. */
	cq->empty_polls = tends ? SPIN_POLLS - 1 : 0;
	if (tends)
		cq->tend_ns = now_ns + TEND_PERIOD_NS;
	dca__cq_leave(cq, cancel_state);
	if (tends) {
		cancel_state = defer_cancel();
		dca_service_tend(service);
		allow_cancel(cancel_state);
	}
	return 0;
}

/* Acts on the completions from @wc to @end. Gives the end of those to report. */
static always_inline struct ibv_wc *complete_all(struct dca_verbs_cq *cq,
						 struct ibv_wc *wc,
						 const struct ibv_wc *end)
{
	struct recv_queue *visited = NULL;
	struct ibv_wc *out = wc;

	do {
		enum outcome outcome = complete(cq, wc, &visited);

		if (outcome == CONSUMED) {
			cq->stats.hidden++;
			continue;
		}
		if (outcome == RECEIVED)
			recv_hand_over(visited, wc);
		if (unlikely(out != wc))
			*out = *wc;
		out++;
	} while (++wc != end);
	if (visited)
		visit_end(cq, visited);
	return out;
}

/*
 * Polls until @wc is full or nothing is left. It has @count already, and @emptied
 * says whether the real CQ was empty after those.
 */
static never_inline int poll_rest(struct dca_verbs_cq *cq, int max,
				  struct ibv_wc *wc, int count, bool emptied)
{
	for (;;) {
		int polled;

		if (!list_empty(&cq->ready))
			dca__backlog_run(cq);
		if (unlikely(cq->review_is_due) && (emptied || count == max))
			dca__review(cq, emptied);
		if (cq->kept.count)
			count += dca__harvest_take(cq, max - count, wc + count);
		if (count == max || emptied)
			break;
		polled = cq->ops->poll_cq(cq->real, max - count, wc + count);
		if (unlikely(polled < 0))
			return count ? count : -EIO;
		emptied = polled < max - count;
		if (!polled && !count && !list_empty(&cq->ready))
			dca__room_lend(cq);
		if (polled)
			count = (int)(complete_all(cq, wc + count,
						   wc + count + polled) -
				      wc);
	}
	cq->empties += emptied;
	WRITE_ONCE(cq->polled, true);
	WRITE_ONCE(cq->polls_fast, cq->may_poll_fast && !cq->kept.count &&
					   list_empty(&cq->ready));
	return count;
}

static never_inline int enter_and_poll(struct dca_verbs_cq *cq, int max,
				       struct ibv_wc *wc)
{
	int cancel_state, count;

	if (!cq || max <= 0 || !wc)
		return cq && !max ? 0 : -EINVAL;
	cancel_state = dca__cq_enter(cq, false);
	count = poll_rest(cq, max, wc, 0, false);
	cq->stats.polled += count > 0 ? (uint32_t)count : 0;
	cq->empty_polls = count ? 0 : cq->empty_polls + 1;
	if (cq->empty_polls >= SPIN_POLLS)
		return end_spin(cq, cancel_state);
	dca__cq_leave(cq, cancel_state);
	return count;
}

int dca_verbs_poll_cq(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	int polled, count = 0;

	if (unlikely(!cq) || unlikely(max <= 0) || unlikely(!wc) ||
	    unlikely(!cq_enter_fast(cq, &cq->polls_fast)))
		return enter_and_poll(cq, max, wc);
	polled = cq->ops->poll_cq(cq->real, max, wc);
	if (likely(polled > 0)) {
		cq->empty_polls = 0;
		count = (int)(complete_all(cq, wc, wc + polled) - wc);
	} else if (unlikely(polled || ++cq->empty_polls >= SPIN_POLLS ||
			    READ_ONCE(cq->hub->hungry))) {
		lock_drop(&cq->lock);
		return polled ? -EIO : enter_and_poll(cq, max, wc);
	}
	if (likely(polled < max && list_empty(&cq->ready)))
		cq->empties++;
	else
		count = poll_rest(cq, max, wc, count, polled < max);
	if (likely(count > 0))
		cq->stats.polled += (uint32_t)count;
	lock_drop_seat(&cq->lock);
	return count;
}

int dca_verbs_cq_collect(struct dca_verbs_cq *cq)
{
	int cancel_state;

	if (!cq)
		return -EINVAL;
	cancel_state = dca__cq_enter(cq, false);
	dca__harvest(cq, DCA_VERBS_MAX_KEPT);
	dca__cq_leave(cq, cancel_state);
	return 0;
}
