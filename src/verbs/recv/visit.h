/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A run of completions is often of one receive queue. That is then *visited*: it
 * stays locked, and is refilled once. These expect the CQ's lock, which is also
 * that of a private queue. Every visit ends before that lock is dropped.
 */
#ifndef DCA_VERBS_VISIT_H
#define DCA_VERBS_VISIT_H

#include "refill.h"
#include "srq.h"

void dca__visit_end(struct visitor *visitor);
/* Gives the lease of @id if any of the hub's SRQs has it, and visits that; or 0. */
uint64_t dca__visit_srqs(struct visitor *visitor, struct hub *hub, uint64_t id);

static inline void visitor_init(struct visitor *visitor)
{
	*visitor = (struct visitor){ 0 };
	link_receive(&visitor->receive, NULL);
}

/* The same as dca__visit_end(), whose call is worth its cost only for several. */
static always_inline void visit_end(struct visitor *visitor)
{
	struct recv_queue *queue = visitor->queue;

	if (unlikely(!queue))
		return;
	if (unlikely(queue->pending + 1 != queue->steady) ||
	    unlikely(!describe_cached(queue, &visitor->receive, 1, false))) {
		dca__visit_end(visitor);
		return;
	}
	visitor->queue = NULL;
	if (likely(queue->srq)) {
		post_receives(queue, &visitor->receive, true);
		lock_drop(&srq_of(queue)->lock);
	} else {
		post_receives(queue, &visitor->receive, false);
	}
}

static always_inline void visit(struct visitor *visitor,
				struct recv_queue *queue, bool is_shared)
{
	if (visitor->queue == queue)
		return;
	if (unlikely(visitor->queue))
		dca__visit_end(visitor);
	visitor->queue = queue;
	if (is_shared)
		lock_take(&srq_of(queue)->lock);
}

#endif
