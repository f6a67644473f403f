// SPDX-License-Identifier: BSD-2-Clause
#include "watch.h"

#define FIRST_TICK_NS NS_PER_MS
#define LATE_TICK_NS (64 * NS_PER_MS)
/* As a call's cancel state: it has not changed that. */
#define STAYS_CANCELLABLE (-1)

void dca__cq_set_watch(struct dca_verbs_cq *cq, enum watch watch)
{
	struct hub *hub = cq->hub;
	enum watch before = cq->watch;

	if (watch == before)
		return;
	pthread_mutex_lock(&hub->lock);
	if (before != WATCH_NONE)
		hub->watched_count[before]--;
	list_remove(&cq->watch_node);
	if (watch != WATCH_NONE) {
		list_add_tail(&hub->watched[watch], &cq->watch_node);
		hub->watched_count[watch]++;
	}
	cq->watch = watch;
	pthread_mutex_unlock(&hub->lock);

	WRITE_ONCE(cq->posts_fast, false);
	WRITE_ONCE(cq->polls_fast, false);
	cq->may_poll_fast = false;
	if (watch >= before)
		return;
	cq->now_ns = cq->active_ns = coarse_ns();
	WRITE_ONCE(cq->polled, false);
	dca_service_schedule(hub->service, monotonic_ns() + FIRST_TICK_NS);
}

void dca__cq_read_clock(struct dca_verbs_cq *cq)
{
	uint64_t before_ns = cq->now_ns;

	cq->now_ns = coarse_ns();
	if (cq->watch != WATCH_BUSY || !cq->has_ticks ||
	    cq->now_ns - before_ns < LATE_TICK_NS)
		return;
	/* Upkeep was held up, so what bears the old time may be of a moment ago. */
	list_for_each(node, &cq->active) {
		struct dca_verbs_qp *qp =
			container_of(node, struct dca_verbs_qp, active_node);

		if (qp->progress_ns == before_ns)
			qp->progress_ns = cq->now_ns;
	}
}

void dca__cq_refresh(struct dca_verbs_cq *cq, bool posts)
{
	bool may_be_fast = !cq->posts_by_system_call &&
			   !READ_ONCE(cq->hub->lost);
	bool is_fresh;

	if (posts && cq->watch != WATCH_BUSY)
		dca__cq_set_watch(cq, WATCH_BUSY);
	if (cq->watch != WATCH_NONE) {
		dca__cq_read_clock(cq);
		cq->review_is_due |= cq->now_ns >= cq->review_ns;
	}
	is_fresh = cq->watch == WATCH_BUSY && cq->has_ticks;
	if (posts)
		WRITE_ONCE(cq->posts_fast, may_be_fast && is_fresh &&
						   !READ_ONCE(cq->hub->hungry));
	cq->has_reserves = READ_ONCE(cq->hub->has_reserves);
	cq->may_poll_fast = may_be_fast &&
			    (is_fresh || cq->watch == WATCH_NONE);
}

int dca__cq_enter(struct dca_verbs_cq *cq, bool posts)
{
	/* A system call in the provider is a point of cancellation. */
	int cancel_state = cq->posts_by_system_call ? defer_cancel() :
						      STAYS_CANCELLABLE;

	/* A lease that has come is posted before a send invites a message. */
	if (READ_ONCE(cq->hub->hungry))
		cq->hub->feed_hungry(cq->hub);
	lock_take(&cq->lock);
	if (!(posts ? READ_ONCE(cq->posts_fast) : READ_ONCE(cq->polls_fast)))
		dca__cq_refresh(cq, posts);
	return cancel_state;
}

void dca__cq_leave(struct dca_verbs_cq *cq, int cancel_state)
{
	lock_drop(&cq->lock);
	if (cancel_state != STAYS_CANCELLABLE)
		allow_cancel(cancel_state);
}
