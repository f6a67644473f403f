/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a call enters a CQ, and how upkeep comes to know of it.
 *
 * A CQ that has requests outstanding is *watched*. Every few milliseconds a *tick*
 * clears its fast flags, with no lock. The next call then reads the clock and has
 * the CQ reviewed. Only if no poll has come between two ticks does upkeep take the
 * lock and do that itself. So a program that polls never meets it.
 */
#ifndef DCA_VERBS_WATCH_H
#define DCA_VERBS_WATCH_H

#include "post.h"

#define TICK_NS (4 * NS_PER_MS)

void dca__cq_set_watch(struct dca_verbs_cq *cq, enum watch watch);
void dca__cq_read_clock(struct dca_verbs_cq *cq);
/* Readies the CQ for a call, which may be one that @posts. */
void dca__cq_refresh(struct dca_verbs_cq *cq, bool posts);
/* Takes the lock, for any call. Gives what to pass to dca__cq_leave(). */
int dca__cq_enter(struct dca_verbs_cq *cq, bool posts);
void dca__cq_leave(struct dca_verbs_cq *cq, int cancel_state);

/* Takes the lock if it is this thread's and @fast is set, and that is all it takes. */
static always_inline bool cq_enter_fast(struct dca_verbs_cq *cq,
					const bool *fast)
{
	if (unlikely(!lock_take_seat(&cq->lock)))
		return false;
	if (likely(!READS_AS(*fast, false)))
		return true;
	lock_drop_seat(&cq->lock);
	return false;
}

#endif
