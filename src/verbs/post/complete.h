/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Acting on one completion, for a poll or a harvest.
 *
 * A run of completions is often of one receive queue. That is then *visited*: it
 * stays locked, and is refilled once. *@visited is that queue, or NULL.
 */
#ifndef DCA_VERBS_COMPLETE_H
#define DCA_VERBS_COMPLETE_H

#include "backlog.h"
#include "reserve.h"

enum outcome {
	CONSUMED, /* the caller is not to see it */
	REPORTED, /* the caller is, with the wr_id that it now has */
	RECEIVED, /* likewise, once the visited queue has handed it over */
};

enum outcome dca__complete_rare(struct dca_verbs_cq *cq,
				struct dca_verbs_qp *qp, struct ibv_wc *wc,
				struct recv_queue **visited);
/* Retires the request of @wc, which is in flight, and those before it. */
enum outcome dca__complete_send(struct dca_verbs_qp *qp, struct ibv_wc *wc);

static always_inline void visit_end(struct dca_verbs_cq *cq,
				    struct recv_queue *queue)
{
	if (!queue)
		return;
	if (unlikely(queue->least < queue->ceiling))
		dca__recv_note_load(queue, cq->empties);
	dca__recv_refill(queue);
	if (queue->srq)
		lock_drop(&srq_of(queue)->lock);
}

static always_inline void visit(struct dca_verbs_cq *cq,
				struct recv_queue **visited,
				struct recv_queue *queue)
{
	if (*visited == queue)
		return;
	visit_end(cq, *visited);
	if (queue->srq)
		lock_take(&srq_of(queue)->lock);
	*visited = queue;
}

/* Returns whether @wc was of one of the library's receives. */
static always_inline bool complete_receive(struct dca_verbs_cq *cq,
					   struct dca_verbs_qp *qp,
					   struct ibv_wc *wc,
					   struct recv_queue **visited)
{
	uint64_t id = wc->wr_id, lease_id;

	visit(cq, visited, qp->receives);
	lease_id = recv_arrive(*visited, id);
	if (unlikely(!lease_id))
		return false;
	qp->low_receive = id + 1;
	wc->wr_id = lease_id;
	return true;
}

static always_inline bool is_in_flight(const struct dca_verbs_cq *cq,
				       const struct dca_verbs_qp *qp,
				       uint64_t id)
{
	return qp->requests.first && id >= qp->requests.first->wr_id &&
	       id < (qp->backlog ? qp->backlog->wr_id : cq->next_id);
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

	return oldest && oldest->wr_id == id &&
	       oldest->send_flags & IBV_SEND_SIGNALED &&
	       !(request_of(oldest)->flags & RARE_FLAGS) && qp->in_flight;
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
	reserves_release(cq, qp);
	if (unlikely(qp->backlog || qp->awaited || qp->failed))
		dca__follow_up(qp);
	return outcome;
}

static always_inline enum outcome complete(struct dca_verbs_cq *cq,
					   struct ibv_wc *wc,
					   struct recv_queue **visited)
{
	struct dca_verbs_qp *qp =
		qp_of_name(map_find(&cq->qps, cq->name_base + wc->qp_num));
	struct recv_queue *queue;
	enum outcome outcome;

	/* Only a success has a valid opcode. */
	if (likely(qp && !wc->status)) {
		if (wc->opcode & IBV_WC_RECV) {
			if (!qp->receives)
				return REPORTED;
			if (likely(complete_receive(cq, qp, wc, visited)))
				return RECEIVED;
		} else if (likely(is_oldest(qp, wc->wr_id))) {
			return complete_oldest(cq, qp, wc);
		} else if (likely(is_in_flight(cq, qp, wc->wr_id))) {
			return dca__complete_send(qp, wc);
		}
	}
	/* A copy, so that the caller's can stay in a register. */
	queue = *visited;
	outcome = dca__complete_rare(cq, qp, wc, &queue);
	*visited = queue;
	return outcome;
}

#endif
