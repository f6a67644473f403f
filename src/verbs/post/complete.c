// SPDX-License-Identifier: BSD-2-Clause
/* Finding what a completion is for by its QP, which may be unwrapped or gone. */
#include "complete.h"
#include "room.h"

/* A completion can be late by so many ids, and still be known as the library's. */
#define RECENT_IDS (UINT64_C(1) << 24)

/* After other errors a QP may live on, and if not the device flushes what comes. */
static bool is_fatal(const struct dca_verbs_qp *qp, enum ibv_wc_status status)
{
	return status == IBV_WC_WR_FLUSH_ERR ||
	       (status && status != IBV_WC_GENERAL_ERR &&
		qp->real->qp_type == IBV_QPT_RC);
}

static void believe_sig_all(struct dca_verbs_qp *qp)
{
	qp->cq->has_had_sig_all = true;
	qp->forced_flags |= ASKED;
	qp->unsignaled = 0;
	for (struct ibv_send_wr *wr = qp->requests.first; wr; wr = wr->next) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		if (!(request_of(wr)->flags & HIDDEN))
			request_of(wr)->flags |= ASKED;
	}
}

/* Gives the record of @id, which is spare by now; or NULL if there is none. */
static const struct request *retire_through(struct dca_verbs_qp *qp,
					    uint64_t id)
{
	struct ibv_send_wr **link = &qp->requests.first;

	/* A provider may run a request that it said it had refused. */
	while (*link && (*link)->wr_id <= id) {
		struct request *request = request_of(*link);

		if (unlikely(request->flags & MAY_LAG) &&
		    request->wr.wr_id != id) {
			link = &request->wr.next;
			continue;
		}
		if (unlikely(request->flags & RARE_FLAGS))
			dca__retire_rare(qp, request->flags);
		retire(qp->cq, qp, link);
		if (request->wr.wr_id == id)
			return request;
	}
	return NULL;
}

static enum outcome complete_send(struct dca_verbs_qp *qp, struct ibv_wc *wc)
{
	const struct request *request = retire_through(qp, wc->wr_id);
	uint32_t flags = request ? request->flags : HIDDEN;

	qp->progress_ns = qp->cq->now_ns;
	if (request)
		wc->wr_id = request->wr_id;
	if (request && !wc->status &&
	    !(request->wr.send_flags & IBV_SEND_SIGNALED)) {
		believe_sig_all(qp);
		flags |= ASKED;
	}
	if (flags & UNPROBED && qp->sig_all && qp->cq->has_had_sig_all)
		flags |= ASKED;
	if (!wc->status && flags & PROVES_WRITE) {
		qp->may_write = true;
		qp->wants_write = false;
	}
	if (is_fatal(qp, wc->status))
		fail(qp);
	if (flags & REFUSED)
		wc->status = IBV_WC_LOC_QP_OP_ERR;
	/* A failure may be of a request within the tail. */
	qp->unsignaled = min_u32(qp->unsignaled, qp->in_flight);
	dca__follow_up(qp);
	if (flags & HIDDEN) {
		qp->hidden_failed |= wc->status != IBV_WC_SUCCESS;
		if (wc->status == IBV_WC_MW_BIND_ERR) {
			qp->bind_failed = true;
			qp->failures++;
		}
		return CONSUMED;
	}
	qp->failures += wc->status != IBV_WC_SUCCESS;
	return wc->status || flags & ASKED ? REPORTED : CONSUMED;
}

void dca__visit_end(struct dca_verbs_cq *cq, struct recv_queue *queue)
{
	if (queue)
		visit_end(cq, queue);
}

/* While receives are aside, recovery needs to know which QP each message is of. */
static void guess_again(struct dca_verbs_cq *cq, struct recv_queue *queue)
{
	if (queue->srq && !queue->stats.set_aside)
		cq->likely_srq = srq_of(queue);
}

static bool is_recent(uint64_t id, uint64_t next_id)
{
	return next_id - 1 - id < RECENT_IDS;
}

static bool is_of_ghost(struct ghosts *ghosts, const struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return dca__ghosts_have(ghosts, wc->qp_num);
	/* A QP in ERR gives only flushes, so its number has a new owner. */
	dca__ghosts_forget(ghosts, wc->qp_num);
	return false;
}

/* Returns whether @wc is of an SRQ, which is then visited. */
static bool complete_shared(struct dca_verbs_cq *cq, struct ibv_wc *wc,
			    struct recv_queue **visited)
{
	struct hub *hub = cq->hub;
	uint64_t lease_id = 0;

	if (*visited && (*visited)->srq)
		lease_id = recv_arrive(*visited, wc->wr_id);
	if (!lease_id && READ_ONCE(hub->has_srqs)) {
		dca__visit_end(cq, *visited);
		*visited = NULL;
		pthread_mutex_lock(&hub->srqs_lock);
		list_for_each(node, &hub->srqs) {
			struct dca_verbs_srq *srq =
				container_of(node, struct dca_verbs_srq, node);

			lock_take(&srq->lock);
			lease_id = recv_arrive(&srq->queue, wc->wr_id);
			if (lease_id) {
				*visited = &srq->queue;
				break;
			}
			lock_drop(&srq->lock);
		}
		pthread_mutex_unlock(&hub->srqs_lock);
	}
	if (!lease_id)
		return false;
	wc->wr_id = lease_id;
	return true;
}

static enum outcome complete_unwrapped(struct dca_verbs_cq *cq,
				       struct ibv_wc *wc,
				       struct recv_queue **visited)
{
	bool wanted = !is_of_ghost(&cq->ghosts, wc);

	if (!complete_shared(cq, wc, visited)) {
		if (!wanted || is_recent(wc->wr_id, cq->next_id))
			return CONSUMED;
		return REPORTED;
	}
	if (!wanted) {
		recv_discard(*visited, wc->wr_id);
		return CONSUMED;
	}
	srq_of(*visited)->has_strangers |= !wc->status;
	dca__room_feed(cq, srq_of(*visited), cq->stats.qps);
	return RECEIVED;
}

static bool is_in_flight(const struct dca_verbs_qp *qp, uint64_t id)
{
	return qp->requests.first && id >= qp->requests.first->wr_id &&
	       id < (qp->backlog ? qp->backlog->wr_id : qp->cq->next_id);
}

enum outcome dca__complete_by_qp(struct dca_verbs_cq *cq, struct ibv_wc *wc,
				 struct recv_queue **visited)
{
	struct dca_verbs_qp *qp =
		qp_of_name(map_find(&cq->qps, cq->name_base + wc->qp_num));
	bool may_be_send = wc->status || !(wc->opcode & IBV_WC_RECV);
	uint64_t id = wc->wr_id, lease_id;

	if (unlikely(!qp))
		return complete_unwrapped(cq, wc, visited);
	if (may_be_send) {
		if (qp->cq == cq && is_in_flight(qp, id))
			return complete_send(qp, wc);
		if (is_recent(id, cq->next_id))
			return CONSUMED;
		if (!wc->status || qp->real->recv_cq != cq->real)
			return REPORTED;
	}
	if (!qp->receives) {
		cq->has_had_callers_receives = true;
		return REPORTED;
	}
	visit(cq, visited, qp->receives, qp->receives->srq);
	lease_id = recv_arrive(qp->receives, id);
	if (unlikely(!lease_id))
		return is_recent(id, qp->receives->next_id) ? CONSUMED :
							      REPORTED;
	if (qp->receives->srq) {
		qp->receiver.low = id + 1;
		*known_slot(srq_of(qp->receives), wc->qp_num) = wc->qp_num;
		guess_again(cq, qp->receives);
	}
	wc->wr_id = lease_id;
	return RECEIVED;
}
