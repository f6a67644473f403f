/* SPDX-License-Identifier: BSD-2-Clause */
/* Acting on one completion, for a poll or a harvest. */
#ifndef DCA_VERBS_COMPLETE_H
#define DCA_VERBS_COMPLETE_H

#include "../recv/visit.h"
#include "backlog.h"
#include "reserve.h"

enum outcome {
	CONSUMED, /* the caller is not to see it */
	REPORTED, /* the caller is, with the wr_id that it now has */
	RECEIVED, /* likewise, once the visited queue has handed it over */
};

/* For a completion that the CQ's guesses do not explain. */
enum outcome dca__complete_by_qp(struct dca_verbs_cq *cq, struct ibv_wc *wc);

static always_inline void retire(struct dca_verbs_cq *cq,
				 struct dca_verbs_qp *qp,
				 struct ibv_send_wr **link)
{
	qp->in_flight--;
	cq->room.in_flight--;
	free_with_spent(cq, qp, fifo_remove(&qp->requests, link));
}

/* Whether a success of @id retires only the oldest request, and says no more. */
static always_inline bool is_oldest(const struct dca_verbs_qp *qp, uint64_t id)
{
	return qp->in_flight && qp->requests.first->wr_id == id &&
	       !(record_of(qp->requests.first)->flags & RARE_FLAGS);
}

static always_inline enum outcome complete_oldest(struct dca_verbs_cq *cq,
						  struct dca_verbs_qp *qp,
						  struct ibv_wc *wc)
{
	const struct record *request = record_of(qp->requests.first);

	qp->progress_ns = cq->now_ns;
	retire(cq, qp, &qp->requests.first);
	if (unlikely(!qp->window)) {
		if (unlikely(qp->awaited || qp->failed))
			dca__follow_up(qp);
		else if (qp->backlog)
			backlog_wake(qp);
	}
	if (!(request->flags & ASKED))
		return CONSUMED;
	wc->wr_id = request->wr_id;
	return REPORTED;
}

/* Gives the queue that a receive is most likely of, which it visits; or NULL. */
static always_inline struct recv_queue *visit_likely(struct dca_verbs_cq *cq,
						     const struct ibv_wc *wc)
{
	struct dca_verbs_srq *srq = cq->likely_srq;
	struct dca_verbs_qp *qp;

	if (likely(srq)) {
		visit(&cq->visitor, &srq->queue, true);
		return &srq->queue;
	}
	qp = qp_of_name(map_find(&cq->qps, cq->name_base + wc->qp_num));
	if (!qp || !qp->receives || qp->receives->srq)
		return NULL;
	visit(&cq->visitor, qp->receives, false);
	return qp->receives;
}

/* Returns whether @wc is of the queue, and if so gives it its lease's id. */
static always_inline bool arrive(struct recv_queue *queue, struct ibv_wc *wc)
{
	uint64_t lease_id;

	if (likely(wc->wr_id == queue->first_posted))
		lease_id = recv_arrive_in_order(queue);
	else if (!(lease_id = dca__recv_arrive(queue, wc->wr_id)))
		return false;
	wc->wr_id = lease_id;
	return true;
}

/* If it @hands_over, the caller is to see a receive at once. */
static always_inline enum outcome complete(struct dca_verbs_cq *cq,
					   struct ibv_wc *wc, bool hands_over)
{
	enum outcome outcome;

	/* Only a success has a valid opcode. */
	if (unlikely(wc->status)) {
		/* No guess will do. */
	} else if (wc->opcode & IBV_WC_RECV) {
		struct recv_queue *queue = visit_likely(cq, wc);

		if (likely(queue) && likely(arrive(queue, wc))) {
			if (hands_over)
				recv_hand_over(queue, wc, false);
			return RECEIVED;
		}
	} else {
		struct dca_verbs_qp *qp =
			cq->likely_senders[wc->wr_id % LIKELY_SENDERS];

		if (likely(qp && is_oldest(qp, wc->wr_id)))
			return complete_oldest(cq, qp, wc);
	}
	outcome = dca__complete_by_qp(cq, wc);
	if (hands_over && outcome == RECEIVED)
		recv_hand_over(cq->visitor.queue, wc, true);
	return outcome;
}

#endif
