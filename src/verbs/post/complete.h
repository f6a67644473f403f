/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Acting on one completion, for a poll or a harvest.
 *
 * A run of completions is often of one receive queue. That is then *visited*: it
 * stays locked, and is refilled once. *@visited is that queue, or NULL.
 */
#ifndef DCA_VERBS_COMPLETE_H
#define DCA_VERBS_COMPLETE_H

#include "../recv/refill.h"
#include "backlog.h"
#include "reserve.h"

enum outcome {
	CONSUMED, /* the caller is not to see it */
	REPORTED, /* the caller is, with the wr_id that it now has */
	RECEIVED, /* likewise, once the visited queue has handed it over */
};

/* For a completion that the CQ's guesses do not explain. */
enum outcome dca__complete_by_qp(struct dca_verbs_cq *cq, struct ibv_wc *wc,
				 struct recv_queue **visited);
void dca__visit_end(struct dca_verbs_cq *cq, struct recv_queue *queue);

static always_inline void visit_end(struct dca_verbs_cq *cq,
				    struct recv_queue *queue)
{
	if (unlikely(queue->least < queue->ceiling))
		dca__recv_note_load(queue, cq->empties);
	refill(queue);
	if (likely(queue->srq))
		lock_drop(&srq_of(queue)->lock);
}

static always_inline void visit(struct dca_verbs_cq *cq,
				struct recv_queue **visited,
				struct recv_queue *queue, bool is_shared)
{
	if (*visited == queue)
		return;
	if (unlikely(*visited))
		dca__visit_end(cq, *visited);
	if (is_shared)
		lock_take(&srq_of(queue)->lock);
	*visited = queue;
}

static always_inline void retire(struct dca_verbs_cq *cq,
				 struct dca_verbs_qp *qp,
				 struct ibv_send_wr **link)
{
	qp->in_flight--;
	cq->in_flight--;
	record_free(cq, qp, fifo_remove(&qp->requests, link));
}

/* Whether a success of @id retires only the oldest request, and says no more. */
static always_inline bool is_oldest(const struct dca_verbs_qp *qp, uint64_t id)
{
	const struct ibv_send_wr *oldest = qp->requests.first;

	return oldest != qp->backlog && oldest->wr_id == id &&
	       !(request_of(oldest)->flags & RARE_FLAGS);
}

static always_inline enum outcome complete_oldest(struct dca_verbs_cq *cq,
						  struct dca_verbs_qp *qp,
						  struct ibv_wc *wc)
{
	const struct request *request = request_of(qp->requests.first);
	enum outcome outcome = request->flags & ASKED ? REPORTED : CONSUMED;

	wc->wr_id = request->wr_id;
	qp->progress_ns = cq->now_ns;
	retire(cq, qp, &qp->requests.first);
	if (qp->may_have_spent)
		reserves_release(cq, qp);
	if (unlikely(qp->awaited || qp->failed || qp->backlog))
		dca__follow_up(qp);
	return outcome;
}

/* Gives the lease of a receive that has succeeded; or 0, if that takes more care. */
static always_inline uint64_t arrive(struct dca_verbs_cq *cq,
				     const struct ibv_wc *wc,
				     struct recv_queue **visited)
{
	struct dca_verbs_srq *srq = cq->likely_srq;
	struct dca_verbs_qp *qp;

	if (srq && likely(!((wc->wr_id - srq->queue.first_id) >> 48))) {
		visit(cq, visited, &srq->queue, true);
		if (unlikely(*known_slot(srq, wc->qp_num) != wc->qp_num))
			return 0;
	} else {
		qp = qp_of_name(map_find(&cq->qps, cq->name_base + wc->qp_num));
		if (!qp || !qp->receives || qp->receives->srq)
			return 0;
		visit(cq, visited, qp->receives, false);
	}
	return recv_arrive(*visited, wc->wr_id);
}

static always_inline enum outcome complete(struct dca_verbs_cq *cq,
					   struct ibv_wc *wc,
					   struct recv_queue **visited)
{
	uint64_t id = wc->wr_id, lease_id;
	struct recv_queue *queue;
	enum outcome outcome;

	/* Only a success has a valid opcode. */
	if (unlikely(wc->status)) {
		/* No guess will do. */
	} else if (wc->opcode & IBV_WC_RECV) {
		lease_id = arrive(cq, wc, visited);
		if (likely(lease_id)) {
			wc->wr_id = lease_id;
			return RECEIVED;
		}
	} else {
		struct dca_verbs_qp *qp =
			cq->likely_senders[id % LIKELY_SENDERS];

		if (likely(qp && is_oldest(qp, id)))
			return complete_oldest(cq, qp, wc);
	}
	/* A copy, so that the caller's can stay in a register. */
	queue = *visited;
	outcome = dca__complete_by_qp(cq, wc, &queue);
	*visited = queue;
	return outcome;
}

#endif
