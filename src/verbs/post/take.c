// SPDX-License-Identifier: BSD-2-Clause
/* Taking requests that need more care than send.c takes. */
#include "take.h"

/* Results beside 0 and -errno. */
#define TAKE_LATER 1 /* the request must go to the backlog */
#define TAKE_PROBE 2 /* a probe must go before it */

/* A read that may lag must be signaled, so it cannot be the probe itself. */
static bool needs_probe(const struct dca_verbs_qp *qp,
			const struct ibv_send_wr *wr)
{
	return qp->sig_all == SIG_ALL_UNKNOWN && qp->reads_lag &&
	       wr->opcode == IBV_WR_RDMA_READ &&
	       !(wr->send_flags & IBV_SEND_SIGNALED) && !qp->has_empty_write &&
	       qp->real_depth > 1;
}

/* Gives 0 if @wr can go to the device now. */
static always_inline int admit(struct dca_verbs_qp *qp,
			       const struct ibv_send_wr *wr)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (unlikely((uint32_t)wr->num_sge > qp->max_entries) &&
	    (wr->num_sge < 0 || !(wr->send_flags & IBV_SEND_INLINE)))
		return -EINVAL;
	if (unlikely(outstanding(qp) >= qp->depth))
		return -ENOSPC;
	if (unlikely(qp->sig_all) && needs_probe(qp, wr))
		return TAKE_PROBE;
	if (qp->backlog)
		return TAKE_LATER;
	if (!will_complete(qp))
		qp->progress_ns = cq->now_ns;
	if (list_empty(&qp->active_node))
		list_add_tail(&cq->active, &qp->active_node);
	return qp->failed || !has_room(cq, qp,
				       (wr->send_flags | qp->forced_signal) &
					       ASKED) ?
		       TAKE_LATER :
		       0;
}

static void untake(struct dca_verbs_qp *qp, struct record *request)
{
	struct dca_verbs_cq_stats *stats = &qp->cq->stats;

	if (request->flags & HAS_LOAN) {
		stats->copies--;
		stats->copied_bytes -= request->entries[0].length;
	}
	if (request->wr.send_flags & IBV_SEND_SIGNALED &&
	    !(request->flags & ASKED))
		stats->own_signals--;
	qp->cq->ids_unused++;
	record_free(qp->cq, qp, request);
}

int dca__take_back(struct dca_verbs_qp *qp, const struct batch *batch,
		   struct ibv_send_wr **next, int refusal)
{
	struct ibv_send_wr **link = &qp->requests.first;
	uint64_t first_id = (*batch->start)->wr_id;
	bool was_inline;

	*next = batch->callers;
	for (uint32_t i = 0; i < qp->in_flight; i++, link = &(*link)->next) {
		if ((*link)->wr_id >= first_id)
			*next = (*next)->next;
	}
	was_inline = (*link)->send_flags & IBV_SEND_INLINE;
	while (*link)
		untake(qp, fifo_remove(&qp->requests, link));

	/* The provider had overstated its queue, or how much it takes inline. */
	if (qp->in_flight >= qp->real_depth)
		return 0;
	if (!was_inline || qp->depth_is_trusted ||
	    (refusal != -EINVAL && refusal != -ENOMEM))
		return refusal;
	qp->max_inline = 0;
	qp->real_depth = qp->stated_depth;
	return 0;
}

/* Takes those that can go to the device together, of which *@next is one. */
static never_inline int take_batch(struct dca_verbs_qp *qp,
				   struct ibv_send_wr **next, uint32_t flags)
{
	const struct batch batch = { qp->requests.end, *next };
	int ret, refusal;

	while (!(ret = take_one(qp->cq, qp, *next, flags, AT_ONCE)) &&
	       (*next = (*next)->next) && !admit(qp, *next))
		;
	if (!*batch.start)
		return ret;
	refusal = dca__submit(qp, *batch.start, qp->signal_every);
	if (unlikely(refusal))
		return dca__take_back(qp, &batch, next, refusal);
	allow_fast_path(qp);
	return ret;
}

static int take_empty_write(struct dca_verbs_qp *qp);

int dca__take(struct dca_verbs_qp *qp, struct ibv_send_wr **next,
	      uint32_t flags)
{
	int ret = 0;

	while (*next && !ret) {
		ret = admit(qp, *next);
		if (!ret)
			ret = take_batch(qp, next, flags);
		else if (unlikely(ret == TAKE_PROBE))
			ret = take_empty_write(qp);
		else if (ret == TAKE_LATER &&
			 !(ret = take_later(qp->cq, qp, *next, flags)))
			*next = (*next)->next;
	}
	if (unlikely(ret))
		dca__reserves_reopen(qp, *next);
	return ret;
}

int dca__take_hidden(struct dca_verbs_qp *qp, struct ibv_send_wr *wr)
{
	uint32_t flags =
		wr->opcode == IBV_WR_RDMA_WRITE ? HIDDEN | EMPTY_WRITE : HIDDEN;
	int ret;

	qp->depth++;
	ret = dca__take(qp, &wr, flags);
	if (ret)
		dca__retire_rare(qp, flags);
	else
		qp->cq->ids_unused++;
	return ret;
}

static int take_empty_write(struct dca_verbs_qp *qp)
{
	struct ibv_send_wr write = { .opcode = IBV_WR_RDMA_WRITE };
	struct dca_verbs_cq *cq = qp->cq;
	uint64_t own_signals = cq->stats.own_signals;
	int ret;

	qp->has_empty_write = true;
	ret = dca__take_hidden(qp, &write);
	if (ret)
		return ret;
	cq->stats.own_signals = own_signals;
	cq->stats.empty_writes++;
	return 0;
}

void dca__end_tail(struct dca_verbs_qp *qp)
{
	/* One at a time, or a peer that is not ready would get a queue of them. */
	if (qp->unsignaled && qp->may_write && !qp->backlog && !qp->failed &&
	    !qp->has_empty_write && has_room(qp->cq, qp, false))
		take_empty_write(qp);
}
