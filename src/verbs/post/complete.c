// SPDX-License-Identifier: BSD-2-Clause
/* Finding what a completion is for by its QP, which may be unwrapped or gone. */
#include "complete.h"

/* A completion can be late by so many ids, and still be known as the library's. */
#define RECENT_IDS (UINT64_C(1) << 24)

/* Only RC is sure to stay failed. Another QP may return to RTS, so its device decides. */
static void note_failure(struct dca_verbs_qp *qp, enum ibv_wc_status status)
{
	if (qp->real->qp_type == IBV_QPT_RC && status != IBV_WC_GENERAL_ERR)
		fail(qp);
	qp->has_failed |= status == IBV_WC_WR_FLUSH_ERR;
	qp->fast_depth = 0;
}

static void believe_sig_all(struct dca_verbs_qp *qp)
{
	qp->cq->has_had_sig_all = true;
	WRITE_ONCE(qp->cq->hub->has_had_sig_all, true);
	qp->forced_signal = IBV_SEND_SIGNALED;
	qp->unsignaled = 0;
	for (struct ibv_send_wr *wr = qp->requests.first; wr; wr = wr->next) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		if (!(record_of(wr)->flags & HIDDEN))
			record_of(wr)->flags |= ASKED;
	}
}

/* Gives the record of @id, which is spare by now; or NULL if there is none. */
static const struct record *retire_through(struct dca_verbs_qp *qp, uint64_t id)
{
	struct ibv_send_wr **link = &qp->requests.first;
	struct dca_verbs_cq *cq = qp->cq;

	/* A provider may run a request that it said it had refused. */
	while (*link && (*link)->wr_id <= id) {
		struct record *request = record_of(*link);

		if (unlikely(request->flags & (MAY_LAG | RARE_FLAGS))) {
			if (request->flags & MAY_LAG &&
			    request->wr.wr_id != id) {
				link = &request->wr.next;
				continue;
			}
			dca__retire_rare(qp, request->flags);
		}
		retire(cq, qp, link);
		if (request->wr.wr_id == id)
			return request;
	}
	return NULL;
}

static enum outcome complete_send(struct dca_verbs_qp *qp, struct ibv_wc *wc)
{
	const struct record *request = retire_through(qp, wc->wr_id);
	/* With no record, there is nothing to report. */
	uint32_t flags = request ? request->flags : HIDDEN;

	qp->progress_ns = qp->cq->now_ns;
	if (request)
		wc->wr_id = request->wr_id;
	if (request && !wc->status &&
	    !(request->wr.send_flags & IBV_SEND_SIGNALED)) {
		believe_sig_all(qp);
		flags |= ASKED;
	}
	if (flags & UNPROBED && qp->sig_all && has_had_sig_all(qp->cq))
		flags |= ASKED;
	if (!wc->status && flags & PROVES_WRITE) {
		qp->may_write = true;
		qp->wants_write = false;
	}
	if (wc->status)
		note_failure(qp, wc->status);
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

static bool is_recent(uint64_t id, uint64_t next_id)
{
	return next_id - 1 - id < RECENT_IDS;
}

static enum outcome complete_unwrapped(struct dca_verbs_cq *cq,
				       struct ibv_wc *wc)
{
	uint64_t lease_id = dca__visit_srqs(&cq->visitor, cq->hub, wc->wr_id);
	bool wanted = !dca__ghosts_hide(&cq->ghosts, wc, lease_id);

	if (!lease_id) {
		if (!wanted || is_recent(wc->wr_id, cq->next_id))
			return CONSUMED;
		return REPORTED;
	}
	wc->wr_id = lease_id;
	if (!wanted) {
		recv_discard(cq->visitor.queue, wc->wr_id);
		return CONSUMED;
	}
	srq_of(cq->visitor.queue)->has_strangers |= !wc->status;
	dca__room_feed(&cq->room, srq_of(cq->visitor.queue), cq->room.senders);
	return RECEIVED;
}

static bool is_in_flight(const struct dca_verbs_qp *qp, uint64_t id)
{
	return qp->requests.first && id >= qp->requests.first->wr_id &&
	       id < (qp->backlog ? qp->backlog->wr_id : qp->cq->next_id);
}

enum outcome dca__complete_by_qp(struct dca_verbs_cq *cq, struct ibv_wc *wc)
{
	struct dca_verbs_qp *qp =
		cq->likely_senders[wc->wr_id % LIKELY_SENDERS];
	bool may_be_send = wc->status || !(wc->opcode & IBV_WC_RECV);
	uint64_t id = wc->wr_id, lease_id;

	if (!qp || qp->name != cq->name_base + wc->qp_num)
		qp = qp_of_name(map_find(&cq->qps, cq->name_base + wc->qp_num));
	if (unlikely(!qp))
		return complete_unwrapped(cq, wc);
	if (may_be_send) {
		if (qp->cq == cq && is_in_flight(qp, id))
			return complete_send(qp, wc);
		if (is_recent(id, cq->next_id))
			return CONSUMED;
		if (!wc->status || qp->real->recv_cq != cq->real)
			return REPORTED;
	}
	if (!qp->receives) {
		cq->room.has_had_callers_receives = true;
		cq->likely_srq = NULL;
		return REPORTED;
	}
	visit(&cq->visitor, qp->receives, qp->receives->srq);
	lease_id = dca__recv_arrive(qp->receives, id);
	if (unlikely(!lease_id))
		return is_recent(id, qp->receives->next_id) ? CONSUMED :
							      REPORTED;
	qp->receiver.low = id + 1;
	/* While receives are aside, recovery needs to know each message's QP. */
	cq->likely_srq = qp->receives->srq && !qp->receives->stats.set_aside ?
				 srq_of(qp->receives) :
				 NULL;
	wc->wr_id = lease_id;
	return RECEIVED;
}
