// SPDX-License-Identifier: BSD-2-Clause
/* The rarer parts of taking a request. */
#include "take.h"

static bool may_open_window(const struct dca_verbs_qp *qp)
{
	return qp->signal_every == UINT32_MAX && !qp->unsignaled &&
	       !qp->sig_all && !qp->has_failed && !qp->wants_write &&
	       qp->in_flight < qp->proven_depth;
}

/* A read that may lag must be signaled, so it cannot be the probe itself. */
static bool needs_probe(const struct dca_verbs_qp *qp,
			const struct ibv_send_wr *wr)
{
	return qp->sig_all == SIG_ALL_UNKNOWN && qp->reads_lag &&
	       wr->opcode == IBV_WR_RDMA_READ &&
	       !(wr->send_flags & IBV_SEND_SIGNALED) && !qp->has_empty_write &&
	       qp->real_depth > 1;
}

int dca__admit(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
	       bool in_batch)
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
	if (qp->failed || !has_room(cq, qp))
		return TAKE_LATER;
	/* What has made a batch need care does so until it is posted. */
	qp->window =
		(qp->window || !in_batch) && may_open_window(qp) &&
				needs_no_care(qp, wr->opcode) ?
			(uint16_t)min_u32(min_u32(qp->depth, qp->proven_depth),
					  UINT16_MAX) :
			0;
	return 0;
}

int dca__take_later(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
		    uint32_t flags)
{
	struct dca_verbs_cq *cq = qp->cq;
	int ret = take_one(cq, qp, wr, flags, false);

	if (unlikely(ret))
		return ret;
	qp->backlogged++;
	cq->stats.held++;
	cq->stats.held_back++;
	if (qp->backlog)
		return 0;
	qp->backlog = newest_request(qp);
	qp->window = 0;
	if (!awaits_signal(qp))
		backlog_wake(qp);
	return 0;
}

/* IBV_WR_ATOMIC_WRITE, which older headers lack. */
#define LAST_OPCODE 15

/* Copies what a request points to, behind where dca__own_entries() may put those. */
static void *keep(const struct dca_verbs_qp *qp, struct request *request,
		  const void *bytes, size_t size)
{
	size_t entry_bytes = qp->max_entries * sizeof(struct ibv_sge);
	char *extra = dca__record_extra(request, entry_bytes + size);

	return extra ? memcpy(extra + entry_bytes, bytes, size) : NULL;
}

int dca__describe_rare(struct dca_verbs_qp *qp, struct request *request,
		       const struct ibv_send_wr *callers, bool now)
{
	struct ibv_send_wr *wr = &request->wr;

	if (fetches(wr->opcode) && wr->send_flags & IBV_SEND_INLINE)
		return -EINVAL;
	if (wr->opcode == IBV_WR_RDMA_READ && qp->reads_lag) {
		request->flags |= MAY_LAG;
		add_signal(qp->cq, wr);
	}
	/* An exposure waits for the completion of its bind or invalidation. */
	if (request->flags & HIDDEN)
		add_signal(qp->cq, wr);
	if (wr->opcode >= IBV_WR_BIND_MW)
		memcpy(&wr->bind_mw, &callers->bind_mw,
		       sizeof(*wr) - USUAL_WR_SIZE);
	if (now)
		return 0;
	/* The provider would refuse it only once that fails the QP. */
	if (!uses_pool(qp) && qp->real->qp_type == IBV_QPT_RC &&
	    (wr->opcode == IBV_WR_TSO || wr->opcode > LAST_OPCODE))
		return -EINVAL;
	if (wr->opcode == IBV_WR_TSO && wr->tso.hdr_sz &&
	    !(wr->tso.hdr = keep(qp, request, wr->tso.hdr, wr->tso.hdr_sz)))
		return -ENOMEM;
	/* A provider reads the window's old key, which the caller now replaces. */
	if (wr->opcode == IBV_WR_BIND_MW && wr->bind_mw.mw &&
	    !(wr->bind_mw.mw =
		      keep(qp, request, wr->bind_mw.mw, sizeof(struct ibv_mw))))
		return -ENOMEM;
	return 0;
}

int dca__keep_inline(struct dca_verbs_qp *qp, struct request *request,
		     uint64_t length)
{
	struct ibv_send_wr *wr = &request->wr;
	char *to;

	if (length > qp->max_inline ||
	    (uint32_t)wr->num_sge > qp->max_entries ||
	    wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_TSO)
		return -EINVAL;
	to = dca__record_extra(request, (size_t)length);
	if (!to)
		return -ENOMEM;
	request->entries[0] =
		(struct ibv_sge){ (uintptr_t)to, (uint32_t)length, 0 };
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *from = &wr->sg_list[i];

		if (from->length)
			to = mempcpy(to, (void *)(uintptr_t)from->addr,
				     from->length);
	}
	wr->sg_list = request->entries;
	wr->num_sge = 1;
	return 0;
}

int dca__own_entries(struct request *request)
{
	struct ibv_send_wr *wr = &request->wr;
	struct ibv_sge *entries = request->entries;

	if ((size_t)wr->num_sge > ARRAY_SIZE(request->entries))
		entries = dca__record_extra(request, (size_t)wr->num_sge *
							     sizeof(*entries));
	if (!entries)
		return -ENOMEM;
	for (int i = 0; i < wr->num_sge; i++)
		entries[i] = wr->sg_list[i];
	wr->sg_list = entries;
	return 0;
}

static void untake(struct dca_verbs_qp *qp, struct request *request)
{
	struct dca_verbs_cq_stats *stats = &qp->cq->stats;

	if (request->flags & HAS_LOAN) {
		stats->copies--;
		stats->copied_bytes -= request->loan.length;
	}
	if (request->wr.send_flags & IBV_SEND_SIGNALED &&
	    !(request->flags & ASKED))
		stats->own_signals--;
	qp->cq->ids_unused++;
	record_free(qp->cq, qp, request);
}

int dca__take_back(struct dca_verbs_qp *qp, const struct ibv_send_wr *first,
		   struct ibv_send_wr **next, int error)
{
	struct ibv_send_wr **link = &qp->requests.first;
	bool was_inline;

	for (uint32_t i = 0; i < qp->in_flight; i++, link = &(*link)->next) {
		if ((*link)->wr_id >= first->wr_id && *next)
			*next = (*next)->next;
	}
	was_inline = (*link)->send_flags & IBV_SEND_INLINE;
	while (*link)
		untake(qp, fifo_remove(&qp->requests, link));

	/* The provider had overstated its queue, or how much it takes inline. */
	if (qp->in_flight >= qp->real_depth)
		return TAKE_MORE;
	if (was_inline && !qp->depth_is_trusted &&
	    (error == -EINVAL || error == -ENOMEM)) {
		qp->max_inline = 0;
		qp->real_depth = qp->stated_depth;
		return TAKE_MORE;
	}
	return error;
}

static int take_all(struct dca_verbs_qp *qp, struct ibv_send_wr **next,
		    uint32_t flags)
{
	int ret;

	do
		ret = take_batch(qp->cq, qp, next, flags);
	while (ret == TAKE_MORE);
	return ret;
}

int dca__take_hidden(struct dca_verbs_qp *qp, struct ibv_send_wr *wr)
{
	uint32_t flags =
		wr->opcode == IBV_WR_RDMA_WRITE ? HIDDEN | EMPTY_WRITE : HIDDEN;
	int ret;

	qp->depth++;
	ret = take_all(qp, &wr, flags);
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

int dca__take(struct dca_verbs_qp *qp, struct ibv_send_wr **next)
{
	int ret;

	while ((ret = take_all(qp, next, 0)) == TAKE_PROBE &&
	       (!needs_probe(qp, *next) || !(ret = take_empty_write(qp))))
		;
	if (ret)
		dca__reserves_reopen(qp, *next);
	return ret;
}

void dca__end_tail(struct dca_verbs_qp *qp)
{
	/* One at a time, or a peer that is not ready would get a queue of them. */
	if (qp->unsignaled && qp->may_write && !qp->backlog && !qp->failed &&
	    !qp->has_empty_write && has_room(qp->cq, qp))
		take_empty_write(qp);
}
