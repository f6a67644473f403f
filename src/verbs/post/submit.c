// SPDX-License-Identifier: BSD-2-Clause
#include "submit.h"
#include "records.h"

static bool is_share(struct dca_verbs_qp *qp, uint32_t times)
{
	return !qp->borrower.held ||
	       dca__is_fair_share(qp->cq->hub->pool, times * qp->borrower.held,
				  0);
}

/* There must be room for the empty write, and nobody may need what it holds. */
static bool may_leave_tail(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (qp->attr.signal_every <= 1 || !qp->may_write ||
	    qp->in_flight >= qp->proven_depth || qp->backlogged ||
	    outstanding(qp) >= qp->depth ||
	    cq->room.in_flight > cq->room.size / 2 ||
	    record_of(newest_request(qp))->flags & HIDDEN || !is_share(qp, 2))
		return false;
	cq->may_have_tails = true;
	return true;
}

/*
 * Signals one request in @every, and the last unless a tail may stay. A refusal
 * in mid-batch would leave a tail too, so it signals before an opcode that is new.
 * Returns whether none is.
 */
static bool add_signals(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			uint32_t every)
{
	bool are_known = needs_no_care(qp, wr->opcode);
	uint32_t tail = qp->unsignaled;

	for (; wr->next; wr = wr->next) {
		if (unlikely(!needs_no_care(qp, wr->next->opcode))) {
			are_known = false;
			if (wr->next->opcode != wr->opcode)
				add_signal(qp->cq, wr);
		}
		if (++tail >= every || wr->send_flags & IBV_SEND_SIGNALED) {
			add_signal(qp->cq, wr);
			tail = 0;
		}
	}
	if (++tail >= every || !may_leave_tail(qp))
		add_signal(qp->cq, wr);
	qp->unsignaled = wr->send_flags & IBV_SEND_SIGNALED ? 0 : tail;
	return are_known;
}

static void count_tail(struct dca_verbs_qp *qp)
{
	const struct ibv_send_wr *wr = qp->requests.first;

	qp->unsignaled = 0;
	for (uint32_t i = 0; i < qp->in_flight; i++, wr = wr->next)
		qp->unsignaled = wr->send_flags & IBV_SEND_SIGNALED ?
					 0 :
					 qp->unsignaled + 1;
}

int dca__submit_refused(struct dca_verbs_qp *qp, struct ibv_send_wr *first,
			const struct ibv_send_wr *bad, int error)
{
	error = dca__verbs_error(qp->real->pd, verbs_errno(error));
	/* rxe and siw name no request when it is the doorbell that fails. */
	for (bad = bad ? bad : first; bad; bad = bad->next) {
		qp->in_flight--;
		qp->cq->room.in_flight--;
	}
	count_tail(qp);
	qp->fast_depth = 0;
	if (error == -ENOMEM && !qp->depth_is_trusted && qp->in_flight) {
		qp->real_depth = qp->in_flight;
		qp->proven_depth = min_u32(qp->proven_depth, qp->in_flight);
	}
	/* These would promise a turn. */
	if (error == -ENOSPC || error == -EAGAIN || error == -EDQUOT)
		return -ENOMEM;
	return dca__hub_note_error(qp->cq->hub, error);
}

/*
 * Only a request that is not signaled can show whether the QP has sq_sig_all. If
 * it has not, that request may stay a tail. So a herd whose probes stay silent
 * stops probing before they hold the whole pool, and goes by what those show.
 */
static struct ibv_send_wr *choose_probe(struct dca_verbs_qp *qp,
					struct ibv_send_wr *wr)
{
	if (qp->sig_all != SIG_ALL_UNKNOWN || qp->real_depth < 2)
		return NULL;
	while (wr && record_of(wr)->flags & (ASKED | MAY_LAG | HIDDEN) &&
	       !(record_of(wr)->flags & EMPTY_WRITE))
		wr = wr->next;
	if (!wr)
		return NULL;
	if (!wr->next && !qp->may_write && !has_had_sig_all(qp->cq) &&
	    !is_share(qp, READ_ONCE(qp->cq->hub->probes) / 2)) {
		record_of(wr)->flags |= UNPROBED;
		return NULL;
	}
	qp->cq->stats.own_signals -= !!(wr->send_flags & IBV_SEND_SIGNALED);
	wr->send_flags &= ~(unsigned int)IBV_SEND_SIGNALED;
	count_tail(qp);
	return wr;
}

/* The provider has taken @wr. */
static void note_taken(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
		       bool is_probe)
{
	struct record *request = record_of(wr);

	if (wr->opcode < IBV_WR_BIND_MW &&
	    !(wr->opcode == IBV_WR_RDMA_READ && qp->reads_lag))
		qp->opcodes |= 1U << wr->opcode;
	if (wr->opcode == IBV_WR_RDMA_WRITE && qp->wants_write)
		request->flags |= PROVES_WRITE;
	if (is_in_error(qp)) {
		request->flags |= DOOMED;
		qp->checked_ns = 0;
	}
	if (is_probe) {
		request->flags |= PROBE;
		qp->sig_all = SIG_ALL_PROBING;
		/* Or no later request could end it. */
		qp->depth += qp->attr.depth == 1;
		qp->cq->room.in_flight--;
		qp->cq->probes++;
		__atomic_add_fetch(&qp->cq->hub->probes, 1, __ATOMIC_RELAXED);
		qp->cq->may_have_tails = true;
	}
}

int dca__submit(struct dca_verbs_qp *qp, struct ibv_send_wr *first,
		uint32_t signal_every)
{
	struct ibv_send_wr *probe, *bad = NULL;
	bool is_usual, are_known;
	int ret;

	qp->fast_depth = 0;
	/* Beyond the proven depth, any request may be the last that fits. */
	if (qp->in_flight > qp->proven_depth)
		signal_every = 1;
	/* A whole backlog, if it needs no care, needs no look at any but its last. */
	is_usual = signal_every == UINT32_MAX && first == qp->backlog &&
		   !qp->has_rare_backlog;
	are_known = add_signals(qp, is_usual ? newest_request(qp) : first,
				signal_every);
	probe = choose_probe(qp, first);
	ret = qp->cq->ops->post_send(qp->real, first, &bad);
	if (ret)
		ret = dca__submit_refused(qp, first, bad = bad ? bad : first,
					  ret);
	if (!are_known || probe || qp->wants_write || is_in_error(qp)) {
		for (; first != (ret ? bad : NULL); first = first->next)
			note_taken(qp, first, first == probe);
	}
	qp->proven_depth = max_u32(qp->proven_depth, qp->in_flight);
	/* The next review must not take long to reach it. */
	if (qp->unsignaled || is_in_error(qp))
		list_move(&qp->cq->active, &qp->active_node);
	return ret;
}
