/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking the caller's requests: the one path that they all go. */
#ifndef DCA_VERBS_TAKE_H
#define DCA_VERBS_TAKE_H

#include <string.h>

#include "backlog.h"
#include "reserve.h"
#include "room.h"
#include "submit.h"

/* Results beside 0 and -errno. */
#define TAKE_MORE 1 /* take_batch() must be called again */
#define TAKE_LATER 2 /* the request must go to the backlog */
#define TAKE_PROBE 3 /* dca__take() must put a probe before it */

/* Only binds and TSO use the fields of a request beyond these. */
#define USUAL_WR_SIZE offsetof(struct ibv_send_wr, bind_mw)

/*
 * For a request that the window does not let through: gives 0 if it can go to the
 * device now, TAKE_LATER, or an error. It opens the window for the next, if it can.
 */
int dca__admit(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
	       bool in_batch);
int dca__describe_rare(struct dca_verbs_qp *qp, struct request *request,
		       const struct ibv_send_wr *callers, bool now);
int dca__keep_inline(struct dca_verbs_qp *qp, struct request *request,
		     uint64_t length);
int dca__own_entries(struct request *request);
int dca__take_later(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
		    uint32_t flags);
/*
 * Undoes what the provider refused with @error, of the batch that begins at @first.
 * Moves *@next, the caller's request for that, past the others.
 */
int dca__take_back(struct dca_verbs_qp *qp, const struct ibv_send_wr *first,
		   struct ibv_send_wr **next, int error);
/* Takes all of a chain, or stops at *@next. */
int dca__take(struct dca_verbs_qp *qp, struct ibv_send_wr **next);
/* Takes one request of the library's own. */
int dca__take_hidden(struct dca_verbs_qp *qp, struct ibv_send_wr *wr);
/* Ends the QP's tail with an empty write, if that is safe and there is room. */
void dca__end_tail(struct dca_verbs_qp *qp);

/* Copies an inline request's @length bytes to the pool. */
static always_inline int copy(struct dca_verbs_cq *cq, struct dca_verbs_qp *qp,
			      struct request *request,
			      const struct ibv_send_wr *wr, uint64_t length)
{
	const struct ibv_sge *from = wr->sg_list;
	char *to;
	int ret;

	request->wr.send_flags &= ~(unsigned int)IBV_SEND_INLINE;
	request->wr.sg_list = request->entries;
	request->wr.num_sge = length != 0;
	if (unlikely(length - 1 >= DCA_MAX_MEM_SIZE))
		return length ? -E2BIG : 0;
	ret = record_borrow(qp, request, (uint32_t)length);
	if (unlikely(ret))
		return ret;
	request->flags |= HAS_LOAN;
	to = request->loan.addr;
	request->entries[0].addr = (uintptr_t)to;
	request->entries[0].length = (uint32_t)length;
	request->entries[0].lkey = request->loan.lkey;
	cq->stats.copies++;
	cq->stats.copied_bytes += length;
	for (const char *end = to + length; to != end; to += from++->length) {
		if (likely(from->length))
			memcpy(to, (void *)(uintptr_t)from->addr, from->length);
	}
	return 0;
}

/* Unless it goes @now, nothing in a record may point to what is the caller's. */
static always_inline int describe(struct dca_verbs_cq *cq,
				  struct dca_verbs_qp *qp,
				  struct request *request,
				  const struct ibv_send_wr *wr, bool now)
{
	uint64_t length = 0;

	if (unlikely(wr->opcode >= IBV_WR_RDMA_READ)) {
		int ret = dca__describe_rare(qp, request, wr, now);

		if (ret)
			return ret;
	}
	if (!(wr->send_flags & IBV_SEND_INLINE))
		return likely(now) ? 0 : dca__own_entries(request);
	if (likely(wr->num_sge))
		length = wr->sg_list->length;
	for (int i = 1; unlikely(i < wr->num_sge); i++)
		length += wr->sg_list[i].length;
	if (length - 1 < qp->max_inline && now &&
	    (uint32_t)wr->num_sge <= qp->max_entries)
		return 0;
	if (unlikely(!qp->may_copy) && length)
		return uses_pool(qp) ? -EOPNOTSUPP :
				       dca__keep_inline(qp, request, length);
	return copy(cq, qp, request, wr, length);
}

/* Puts a record of @wr at the end of the QP's requests. */
static always_inline int take_one(struct dca_verbs_cq *cq,
				  struct dca_verbs_qp *qp,
				  const struct ibv_send_wr *wr, uint32_t flags,
				  bool now)
{
	struct request *request = record_peek(cq);
	int ret;

	if (unlikely(!request))
		return -ENOMEM;
	if (cq->has_reserves && unlikely(dca__reserves_spend(qp, wr)))
		return -EINVAL;
	/* All but wr_id and next, which still links the spare records. */
	memcpy(&request->wr.sg_list, &wr->sg_list,
	       USUAL_WR_SIZE - offsetof(struct ibv_send_wr, sg_list));
	request->wr_id = wr->wr_id;
	request->flags = flags | (wr->send_flags & ASKED);
	if (unlikely(qp->forced_flags)) {
		request->flags |= qp->forced_flags;
		request->wr.send_flags |= qp->forced_flags & ASKED;
	}
	ret = describe(cq, qp, request, wr, now);
	if (unlikely(ret))
		return ret;
	cq->spare = request->wr.next;
	cq->likely_senders[cq->next_id % LIKELY_SENDERS] = qp;
	request->wr.wr_id = cq->next_id++;
	fifo_push(&qp->requests, &request->wr);
	return 0;
}

/*
 * Takes requests from *@next on, and moves that past them: those that can go to
 * the device in one batch, or else all of them into the backlog.
 */
static always_inline int take_batch(struct dca_verbs_cq *cq,
				    struct dca_verbs_qp *qp,
				    struct ibv_send_wr **next, uint32_t flags)
{
	struct ibv_send_wr *wr = *next, **start = qp->requests.end;
	int ret, error;

	if (likely(!qp->requests.first))
		qp->progress_ns = cq->now_ns;
	do {
		if (unlikely(qp->in_flight >= qp->window ||
			     !is_within_share(cq, qp) ||
			     !needs_no_care(qp, wr->opcode) ||
			     (uint32_t)wr->num_sge > qp->max_entries) &&
		    (ret = dca__admit(qp, wr, *start))) {
			if (ret != TAKE_LATER)
				break;
			ret = *start ? TAKE_MORE :
				       dca__take_later(qp, wr, flags);
			if (ret)
				break;
			start = qp->requests.end;
			continue;
		}
		ret = take_one(cq, qp, wr, flags, true);
		if (unlikely(ret))
			break;
		qp->in_flight++;
		cq->in_flight++;
	} while (unlikely(wr = wr->next));

	if (likely(*start) && unlikely(error = submit(cq, qp, *start))) {
		struct ibv_send_wr *bad = *next;

		ret = dca__take_back(qp, *start, &bad, error);
		wr = bad;
	}
	*next = wr;
	return ret;
}

#endif
