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

/* For a request that has completed, well or not. */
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
	if (unlikely(!qp->fast_depth)) {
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

/* If it @hands_over, the caller is to see a receive at once. */
static always_inline enum outcome complete(struct dca_verbs_cq *cq,
					   struct ibv_wc *wc, bool hands_over)
{
	enum outcome outcome;

	/* Only a success has a valid opcode. */
	if (unlikely(wc->status)) {
		/* No guess will do. */
	} else if (wc->opcode & IBV_WC_RECV) {
		struct recv_queue *queue =
			arrive(&cq->visitor, cq->likely_srq, wc);

		if (likely(queue)) {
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
