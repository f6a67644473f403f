// SPDX-License-Identifier: BSD-2-Clause
#include "sift.h"
#include "../srq/srq.h"
#include "backlog.h"
#include "flight.h"
#include "tails.h"
#include "turns.h"

/* After other errors a QP may live on, and if not the device flushes what comes. */
static bool is_fatal(const struct dca_verbs_qp *qp, enum ibv_wc_status status)
{
	return status == IBV_WC_WR_FLUSH_ERR ||
	       (status && status != IBV_WC_GENERAL_ERR &&
		qp->real->qp_type == IBV_QPT_RC);
}

static void believe_sig_all(struct dca_verbs_qp *qp)
{
	qp->common_flags |= ASKED;
	qp->unsignaled = 0;
	for (struct flight *flight = qp->first_flight; flight;
	     flight = flight->next)
		flight->flags |= ASKED;
}

/* What follows from a completion, for a QP that is off the fast paths. */
static void follow_up(struct dca_verbs_qp *qp, const struct ibv_wc *wc)
{
	if (qp->tails == TAILS_ONCE_A_WRITE_SUCCEEDS && !wc->status &&
	    wc->opcode == IBV_WC_RDMA_WRITE)
		qp->tails = TAILS_ALLOWED;
	qp->failed = (qp->failed || is_fatal(qp, wc->status)) &&
		     (qp->held || qp->in_flight);
	if (qp->failed)
		qp->fast_depth = 0;
	dca__backlog_wake(qp);
	if (room_in_depth(qp))
		dca__turn_give(qp, TURN_FOR_DEPTH);
}

/* Returns whether the caller is to see @wc, which then has the caller's wr_id. */
static bool sift_send(struct dca_verbs_cq *cq, struct ibv_wc *wc)
{
	const struct flight *flight = flight_of(cq, wc->wr_id);
	struct dca_verbs_qp *qp = flight->qp;
	uint32_t flags;

	/* It is late: its QP was destroyed, or the provider said it refused it. */
	if (unlikely(!qp || qp->name.number != wc->qp_num))
		return false;
	/* Only sq_sig_all explains this, and not every provider can be asked. */
	if (unlikely(!wc->status && !(flight->flags & (ASKED | OWN_SIGNAL))))
		believe_sig_all(qp);
	flags = flight->flags;
	wc->wr_id = flight->wr_id;
	dca__flights_retire(qp, flight);
	if (wc->status || !qp->fast_depth)
		follow_up(qp, wc);
	return (wc->status || flags & ASKED) && !(flags & EMPTY_WRITE) &&
	       !qp->closing;
}

static bool is_of_ghost(struct ghosts *ghosts, const struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return dca__ghosts_have(ghosts, wc->qp_num);
	/* A QP in ERR gives only flushes, so its number has a new owner. */
	dca__ghosts_forget(ghosts, wc->qp_num);
	return false;
}

/* For a receive, or a send of a QP that is not wrapped. */
static bool sift_other(struct dca_verbs_cq *cq, struct ibv_wc *wc,
		       struct srq_visit *visit, bool to_caller)
{
	bool wanted = !cq->ghosts.count || !is_of_ghost(&cq->ghosts, wc);

	if (!dca__srq_visit(visit, wc->wr_id))
		return wanted;
	dca__srq_arrive(visit->srq, wc, ++cq->receive_run);
	if (wanted && !to_caller)
		return true;
	return dca__srq_hand_over(visit->srq, wc, wanted) && wanted;
}

int dca__sift(struct dca_verbs_cq *cq, struct ibv_wc *wcs, int count,
	      bool to_caller)
{
	struct srq_visit visit = { .queues = cq->queues };
	struct ibv_wc *out = wcs;

	for (struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		if (is_of_a_flight(cq, wc) ?
			    !sift_send(cq, wc) :
			    !sift_other(cq, wc, &visit, to_caller))
			continue;
		if (out != wc)
			*out = *wc;
		out++;
	}
	dca__srq_leave(&visit);
	return (int)(out - wcs);
}

void dca__sift_finish(struct dca_verbs_cq *cq)
{
	cq->receive_run = 0;
	if (unlikely(!list_empty(&cq->dead_tails)))
		dca__tails_retire_dead(cq);
	if (unlikely(cq->ghosts.count))
		dca__ghosts_expire(&cq->ghosts);
}
