/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking the caller's requests: each gets a record, whatever its shape. */
#ifndef DCA_VERBS_TAKE_H
#define DCA_VERBS_TAKE_H

#include <string.h>

#include "backlog.h"
#include "reserve.h"
#include "submit.h"

/* Only binds and TSO use the fields of a request beyond these. */
#define USUAL_WR_SIZE offsetof(struct ibv_send_wr, bind_mw)

#define NO_COPY 1

/* Records that are to be posted together, and the caller's request for the first. */
struct batch {
	struct ibv_send_wr **start; /* the link to them */
	struct ibv_send_wr *callers;
};

/* Takes all of a chain, or stops at *@next. Each record gets @flags. */
int dca__take(struct dca_verbs_qp *qp, struct ibv_send_wr **next,
	      uint32_t flags);
/*
 * Undoes what the provider refused of @batch, and moves *@next back to that. Gives
 * @refusal, or 0 if those can be taken another way.
 */
int dca__take_back(struct dca_verbs_qp *qp, const struct batch *batch,
		   struct ibv_send_wr **next, int refusal);
/* Takes one request of the library's own. */
int dca__take_hidden(struct dca_verbs_qp *qp, struct ibv_send_wr *wr);
/* Ends the QP's tail with an empty write, if that is safe and there is room. */
void dca__end_tail(struct dca_verbs_qp *qp);

/* describe.c. These make a record say what the device is to get. */
int dca__describe_rare(struct dca_verbs_qp *qp, struct record *request,
		       const struct ibv_send_wr *callers, bool now);
/* Gives 0 with a loan for @length inline bytes, NO_COPY, or an error. */
int dca__prepare_copy(struct dca_verbs_qp *qp, struct record *request,
		      uint64_t length);
int dca__copy_entries(struct record *request);

/* How a request is taken. */
enum way {
	USUAL, /* it goes to the device at once, and its entries fit */
	AT_ONCE,
	BACKLOGGED, /* nothing in its record may point to what is the caller's */
};

/* Whether @wr can go to the device with none of the care of dca__take(). */
static always_inline bool is_usual(const struct dca_verbs_cq *cq,
				   const struct dca_verbs_qp *qp,
				   const struct ibv_send_wr *wr)
{
	return last_state(qp->real) != IBV_QPS_ERR &&
	       qp->in_flight < qp->fast_depth &&
	       is_within_share(&cq->room, qp->in_flight) &&
	       needs_no_care(qp, wr->opcode) &&
	       (uint32_t)wr->num_sge <= qp->max_entries;
}

/* The same for one that must wait behind others. */
static always_inline bool joins_backlog(const struct dca_verbs_qp *qp,
					const struct ibv_send_wr *wr)
{
	return qp->backlog && outstanding(qp) < qp->depth &&
	       qp->sig_all == SIG_ALL_KNOWN &&
	       (uint32_t)wr->num_sge <= qp->max_entries;
}

static always_inline uint64_t length_of(const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

static always_inline void gather(char *to, const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *from = &wr->sg_list[i];

		if (likely(from->length))
			to = mempcpy(to, (void *)(uintptr_t)from->addr,
				     from->length);
	}
}

/* Copies an inline request's @length bytes to the pool. */
static always_inline int copy(struct dca_verbs_cq *cq, struct dca_verbs_qp *qp,
			      struct record *request,
			      const struct ibv_send_wr *wr, uint64_t length)
{
	char *to;
	int ret;

	if (unlikely(!record_try_borrow(cq, qp, request, length)) &&
	    (ret = dca__prepare_copy(qp, request, length)))
		return ret == NO_COPY ? 0 : ret;
	request->flags |= HAS_LOAN;
	request->wr.send_flags &= ~(unsigned int)IBV_SEND_INLINE;
	request->wr.sg_list = request->entries;
	request->wr.num_sge = 1;
	cq->stats.copies++;
	cq->stats.copied_bytes += length;
	to = (char *)(uintptr_t)READ_ONCE(request->entries[0].addr);
	if (likely(wr->num_sge == 1))
		memcpy(to, (void *)(uintptr_t)wr->sg_list->addr,
		       (size_t)length);
	else
		gather(to, wr);
	return 0;
}

static always_inline int describe(struct dca_verbs_cq *cq,
				  struct dca_verbs_qp *qp,
				  struct record *request,
				  const struct ibv_send_wr *wr, enum way way)
{
	uint64_t length;
	int ret;

	if (unlikely(wr->opcode >= IBV_WR_RDMA_READ) &&
	    (ret = dca__describe_rare(qp, request, wr, way != BACKLOGGED)))
		return ret;
	if (!(wr->send_flags & IBV_SEND_INLINE))
		return way == BACKLOGGED ? dca__copy_entries(request) : 0;
	length = likely(wr->num_sge == 1) ? wr->sg_list->length : length_of(wr);
	/* A length of 0 wraps, since not every provider takes that inline. */
	if (way != BACKLOGGED && length - 1 < qp->max_inline &&
	    (way == USUAL || (uint32_t)wr->num_sge <= qp->max_entries))
		return 0;
	return copy(cq, qp, request, wr, length);
}

/* Puts a record of @wr at the end of the QP's requests. */
static always_inline int take_one(struct dca_verbs_cq *cq,
				  struct dca_verbs_qp *qp,
				  const struct ibv_send_wr *wr, uint32_t flags,
				  enum way way)
{
	struct record *request;
	uint64_t id;
	int ret;

	if (unlikely(cq->has_reserves) && dca__reserves_spend(qp, wr))
		return -EINVAL;
	request = record_peek(cq);
	if (unlikely(!request))
		return -ENOMEM;
	/* All but wr_id and next, which still links the spare records. */
	memcpy(&request->wr.sg_list, &wr->sg_list,
	       USUAL_WR_SIZE - offsetof(struct ibv_send_wr, sg_list));
	request->wr_id = wr->wr_id;
	request->wr.send_flags = wr->send_flags | qp->forced_signal;
	request->flags = flags | (request->wr.send_flags & ASKED);
	if (way != USUAL && qp->is_unordered)
		request->flags |= MAY_LAG;
	ret = describe(cq, qp, request, wr, way);
	if (unlikely(ret))
		return ret;
	cq->spare = request->wr.next;
	id = cq->next_id++;
	cq->likely_senders[id % LIKELY_SENDERS] = qp;
	request->wr.wr_id = id;
	fifo_push(&qp->requests, &request->wr);
	if (way != BACKLOGGED) {
		qp->in_flight++;
		cq->room.in_flight++;
	}
	return 0;
}

static always_inline int take_later(struct dca_verbs_cq *cq,
				    struct dca_verbs_qp *qp,
				    const struct ibv_send_wr *wr,
				    uint32_t flags)
{
	int ret = take_one(cq, qp, wr, flags, BACKLOGGED);

	if (unlikely(ret))
		return ret;
	qp->backlogged++;
	cq->stats.held++;
	cq->stats.held_back += !(flags & HIDDEN);
	qp->has_rare_backlog = !needs_no_care(qp, wr->opcode) ||
			       (qp->backlog && qp->has_rare_backlog);
	if (qp->backlog)
		return 0;
	qp->backlog = newest_request(qp);
	qp->fast_depth = 0;
	if (!awaits_signal(qp))
		backlog_wake(qp);
	return 0;
}

#endif
