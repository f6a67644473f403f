// SPDX-License-Identifier: BSD-2-Clause
/* The calls that poll. */
#include "complete.h"
#include "harvest.h"
#include "review.h"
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

/* A call's arguments, and how many completions it has for the caller. */
struct poll {
	struct ibv_wc *wc;
	int max, count;
	bool emptied; /* the real CQ */
};

/* Acts on @polled completions at @wc, and leaves there those that it counts. */
static always_inline void complete_all(struct dca_verbs_cq *cq,
				       struct poll *poll, struct ibv_wc *wc,
				       int polled)
{
	for (struct ibv_wc *out = wc;;) {
		if (complete(cq, out, true) == CONSUMED) {
			cq->stats.hidden++;
			poll->count--;
		} else {
			out++;
		}
		if (!--polled)
			return;
		/* Before its wr_id changes, or the copy would wait for that store. */
		if (unlikely(out != ++wc))
			*out = *wc;
	}
}

static void take_kept(struct dca_verbs_cq *cq, struct poll *poll)
{
	if (cq->kept.count)
		poll->count += dca__harvest_take(cq, poll->max - poll->count,
						 poll->wc + poll->count);
}

/*
 * Polls until the caller's array is full or the real CQ is empty, since a caller
 * takes a short count to mean that. Then does what follows from it, and from the time.
 */
static never_inline int poll_rest(struct dca_verbs_cq *cq, struct poll *poll)
{
	int polled = 0;

	while (poll->count < poll->max && !poll->emptied) {
		struct ibv_wc *wc = poll->wc + poll->count;

		polled =
			cq->ops->poll_cq(cq->real, poll->max - poll->count, wc);
		if (unlikely(polled < 0))
			break;
		poll->count += polled;
		poll->emptied = poll->count < poll->max;
		if (polled)
			complete_all(cq, poll, wc, polled);
	}
	dca__visit_end(&cq->visitor);
	if (poll->emptied && !list_empty(&cq->ready))
		dca__room_lend(&cq->room);
	dca__backlog_run(cq);
	if (unlikely(cq->review_is_due))
		dca__review(cq, poll->emptied);
	take_kept(cq, poll);
	cq->visitor.empties += poll->emptied;
	cq->stats.polled += (uint32_t)poll->count;
	WRITE_ONCE(cq->polled, true);
	WRITE_ONCE(cq->polls_fast, cq->may_poll_fast && !cq->kept.count &&
					   list_empty(&cq->ready));
	return poll->count || polled >= 0 ? poll->count : -EIO;
}

static never_inline int enter_and_poll(struct dca_verbs_cq *cq, int max,
				       struct ibv_wc *wc)
{
	struct poll poll = { .wc = wc, .max = max };
	int cancel_state, count;

	if (!wc)
		return -EINVAL;
	cancel_state = dca__cq_enter(cq, false);
	take_kept(cq, &poll);
	count = poll_rest(cq, &poll);
	cq->empty_polls = count ? 0 : cq->empty_polls + 1;
	if (cq->empty_polls >= SPIN_POLLS)
		return end_spin(cq, cancel_state);
	dca__cq_leave(cq, cancel_state);
	return count;
}

/* The real CQ has given nothing, or an error. This drops the lock. */
static never_inline int end_empty_poll(struct dca_verbs_cq *cq,
				       const struct poll *poll, int polled)
{
	bool is_done = !polled && ++cq->empty_polls < SPIN_POLLS &&
		       !READ_ONCE(cq->hub->hungry);

	cq->visitor.empties += is_done;
	lock_drop_seat(&cq->lock);
	if (likely(is_done))
		return 0;
	return polled ? -EIO : enter_and_poll(cq, poll->max, poll->wc);
}

/* Ends a poll to which the real CQ has given @polled. This drops the lock. */
static always_inline int end_poll(struct dca_verbs_cq *cq, struct poll *poll,
				  int polled, bool emptied)
{
	cq->empty_polls = 0;
	poll->count = polled;
	complete_all(cq, poll, poll->wc, polled);
	if (unlikely(!(emptied || poll->count == poll->max) ||
		     !list_empty(&cq->ready))) {
		poll->emptied = emptied;
		poll->count = poll_rest(cq, poll);
	} else {
		visit_end(&cq->visitor);
		cq->visitor.empties += emptied;
		cq->stats.polled += (uint32_t)poll->count;
	}
	lock_drop_seat(&cq->lock);
	return poll->count;
}

int dca_verbs_poll_cq(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	struct poll poll;
	int polled;

	if (unlikely(max <= 0))
		return cq && !max ? 0 : -EINVAL;
	if (unlikely(!cq))
		return -EINVAL;
	if (unlikely(!wc) || unlikely(!cq_enter_fast(cq, &cq->polls_fast)))
		return enter_and_poll(cq, max, wc);
	poll.wc = wc;
	poll.max = max;
	polled = cq->ops->poll_cq(cq->real, max, wc);
	if (unlikely(polled <= 0))
		return end_empty_poll(cq, &poll, polled);
	return likely(polled < poll.max) ? end_poll(cq, &poll, polled, true) :
					   end_poll(cq, &poll, polled, false);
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
