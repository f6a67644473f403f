// SPDX-License-Identifier: BSD-2-Clause
/* The calls that post and reserve, and the fast path for one small send. */
#include <string.h>

#include "../srq/srq.h"
#include "flight.h"
#include "reserve.h"
#include "run.h"
#include "turns.h"
#include "upkeep.h"
#include "wait.h"

/* A send or a write on RC, UC or UD uses no field of a request beyond these. */
#define FAST_FIELDS_START offsetof(struct ibv_send_wr, num_sge)
#define FAST_FIELDS_END \
	(offsetof(struct ibv_send_wr, wr.ud.remote_qkey) + sizeof(uint32_t))

static bool suits_fast_paths(const struct dca_verbs_qp *qp)
{
	enum ibv_qp_type type = qp->real->qp_type;

	return !qp->held && !qp->lacks_record && !qp->failed && !qp->closing &&
	       (qp->turn == TURN_NONE || qp->turn == TURN_DUE) &&
	       !qp->unsignaled && list_empty(&qp->unnamed) && !qp->pd_index &&
	       qp->longest_copy && qp->attr.signal_every <= 1 &&
	       (type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD);
}

/* Every slow call begins here, with the lock. */
static int begin_call(struct dca_verbs_qp *qp)
{
	if (unlikely(qp->closing))
		return -EPIPE;
	if (unlikely(qp->cq->lost))
		return -ENODEV;
	/* A lease that has come goes to its SRQ before a send invites a message. */
	feed_srqs(qp->cq->queues, qp->cq->pool);
	return 0;
}

/* And ends here, which drops the lock. */
static int end_call(struct dca_verbs_qp *qp, int result)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (qp->turn == TURN_FOR_MEMORY && result != -EAGAIN)
		dca__turn_recheck(qp);
	if (!cq->watched)
		dca__cq_watch(cq);
	qp->fast_depth =
		suits_fast_paths(qp) ? min_u32(qp->depth, qp->real_depth) : 0;
	lock_drop(&cq->lock);
	return result;
}

/* Posts any chain, until all is taken or it must stop. It drops the lock. */
static never_inline int post_slowly(struct dca_verbs_qp *qp,
				    struct ibv_send_wr *wr,
				    struct ibv_send_wr **bad_wr)
{
	struct patience patience = { 0 };
	int ret = begin_call(qp);

	while (wr && !ret) {
		ret = dca__take_some(qp, &wr);
		if (unlikely(ret))
			ret = dca__wait(qp, qp->slots, ret, &patience);
	}
	if (ret && bad_wr)
		*bad_wr = wr;
	return end_call(qp, ret);
}

static never_inline int lock_and_post(struct dca_verbs_qp *qp,
				      struct ibv_send_wr *wr,
				      struct ibv_send_wr **bad_wr)
{
	if (!qp) {
		if (bad_wr)
			*bad_wr = wr;
		return -EINVAL;
	}
	lock_take(&qp->cq->lock);
	return post_slowly(qp, wr, bad_wr);
}

static __attribute__((cold, noinline)) int
undo_fast_post(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
	       struct ibv_send_wr **bad_wr, int error)
{
	struct dca_verbs_cq *cq = qp->cq;

	dca__flights_refused(qp, &cq->fast_wr, 1, NULL, &error);
	dca_qp_cancel(qp->slots, DCA_RING_SEND, 1);
	cq->fast_posts--;
	cq->stats.copied_bytes -= cq->fast_entry.length;
	if (bad_wr)
		*bad_wr = wr;
	return end_call(qp, error);
}

/* The fast path takes one send or write, of one inline entry, that has room. */
int dca_verbs_post_send(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr)
{
	struct dca_verbs_cq *cq;
	struct flight *flight;
	uint32_t flags;
	int ret;

	if (unlikely(!qp || !wr || wr->next || wr->num_sge != 1 ||
		     wr->opcode >= IBV_WR_RDMA_READ ||
		     !(wr->send_flags & IBV_SEND_INLINE)))
		return lock_and_post(qp, wr, bad_wr);
	cq = qp->cq;
	if (unlikely(!lock_try(&cq->lock)))
		return lock_and_post(qp, wr, bad_wr);
	/* A spare flight is room on the CQ. */
	if (unlikely(qp->in_flight >= qp->fast_depth || !cq->spare ||
		     !cq->watched || has_hungry_srqs(cq->queues) ||
		     !wr->sg_list->length ||
		     dca_qp_claim_bytes(qp->slots, DCA_RING_SEND,
					wr->sg_list->length, &cq->fast_slot)))
		return post_slowly(qp, wr, bad_wr);

	flags = qp->common_flags | HAS_SLOT | (wr->send_flags & ASKED);
	if (unlikely(!(flags & ASKED))) {
		flags |= OWN_SIGNAL;
		cq->stats.own_signals++;
	}
	flight = cq->spare;
	flight->flags = flags;
	flight->wr_id = wr->wr_id;
	cq->fast_wr.wr_id = flight_append(cq, qp, flight);
	flight->seq = cq->fast_slot.seq;
	qp->in_flight++;
	cq->in_flight++;

	memcpy((char *)&cq->fast_wr + FAST_FIELDS_START,
	       (char *)wr + FAST_FIELDS_START,
	       FAST_FIELDS_END - FAST_FIELDS_START);
	cq->fast_wr.send_flags = (wr->send_flags ^ IBV_SEND_INLINE) |
				 IBV_SEND_SIGNALED;
	cq->fast_entry.addr = (uintptr_t)cq->fast_slot.addr;
	cq->fast_entry.lkey = cq->fast_slot.lkey;
	cq->fast_entry.length = wr->sg_list->length;
	cq->stats.copied_bytes += cq->fast_entry.length;
	memcpy(cq->fast_slot.addr, (void *)(uintptr_t)wr->sg_list->addr,
	       cq->fast_entry.length);
	cq->fast_posts++;

	ret = ibv_post_send(qp->real, &cq->fast_wr, &cq->fast_bad);
	if (unlikely(ret))
		return undo_fast_post(qp, wr, bad_wr, ret);
	lock_drop(&cq->lock);
	return 0;
}

int dca_verbs_reserve(struct dca_verbs_qp *qp, uint32_t length,
		      struct ibv_sge *sge)
{
	struct patience patience = { 0 };
	int ret;

	if (!qp || !sge)
		return -EINVAL;
	lock_take(&qp->cq->lock);
	ret = begin_call(qp);
	while (!ret && (ret = dca__reserve(qp, length, sge)))
		ret = dca__wait(qp, qp->reserves, ret, &patience);
	return end_call(qp, ret);
}
