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
	map_init(&visitor->queues);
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

/* Returns whether @wc is of the queue, and if so gives it its lease's id. */
static always_inline bool arrive_at(struct visitor *visitor,
				    struct recv_queue *queue, bool is_shared,
				    struct ibv_wc *wc)
{
	uint64_t lease_id;

	visit(visitor, queue, is_shared);
	/* So compared, the ring can be read before the completion has been. */
	if (likely(READS_AS(queue->first_posted, wc->wr_id)))
		lease_id = recv_arrive_in_order(queue);
	else if (!(lease_id = dca__recv_arrive(queue, wc->wr_id)))
		return false;
	/* It was posted long ago, and the program is about to ask for it. */
	if (!is_shared)
		__builtin_prefetch(lease_at(queue->store, lease_id));
	wc->wr_id = lease_id;
	return true;
}

/* The same for @srq, or without one for the QP's own queue. Gives that, or NULL. */
static always_inline struct recv_queue *
arrive(struct visitor *visitor, struct dca_verbs_srq *srq, struct ibv_wc *wc)
{
	struct recv_queue *queue;
	uint64_t *key;

	if (likely(srq))
		return likely(arrive_at(visitor, &srq->queue, true, wc)) ?
			       &srq->queue :
			       NULL;
	key = map_find(&visitor->queues, wc->qp_num);
	if (unlikely(!key))
		return NULL;
	queue = container_of(key, struct recv_queue, qp_num);
	return likely(arrive_at(visitor, queue, false, wc)) ? queue : NULL;
}

#endif
