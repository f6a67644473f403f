// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>

#include "cq.h"
#include "qp.h"
#include "srq.h"

static struct rc_qp *find_qp(struct rc_cq *cq, uint32_t qp_num)
{
	struct dca_qp *rings;

	if (cq->last_qp && cq->last_qp->ibv.qp_num == qp_num)
		return cq->last_qp;
	if (dca_pool_find_qp(cq->context->pool, qp_num, &rings))
		return NULL;
	cq->last_qp = (struct rc_qp *)(uintptr_t)dca_qp_user_data(rings);
	return cq->last_qp;
}

/* Retires the entry at @position, and all before it. Gives its wr_id. */
static uint64_t retire(struct rc_queue *queue, uint32_t position)
{
	const uint64_t wr_id = queue->wr_ids[position & queue->mask];

	__atomic_store_n(&queue->tail, position + 1, __ATOMIC_RELEASE);
	return wr_id;
}

static uint64_t complete(struct rc_qp *qp, const struct hns_cqe *cqe)
{
	const uint32_t index = hns_cqe_wqe_index(cqe);
	struct rc_queue *sq = &qp->sq;

	/* The sends that lie between the tail and this one were unsignaled. */
	if (!hns_cqe_is_receive(cqe))
		return retire(sq, sq->tail + ((index - sq->tail) & sq->mask));
	if (qp->ibv.srq)
		return dca__rc_srq_complete(rc_srq_of(qp->ibv.srq), index);
	return retire(&qp->rq, qp->rq.tail);
}

/* Gives false if the entry is for no queue that exists. */
static bool read_entry(struct rc_cq *cq, const struct hns_cqe *cqe,
		       struct ibv_wc *wc)
{
	struct rc_qp *qp = find_qp(cq, hns_cqe_qp_num(cqe));
	bool is_fatal;

	if (unlikely(!qp || (hns_cqe_is_receive(cqe) && !qp->ibv.srq &&
			     !qp->rq.depth))) {
		dca__rc_log(&cq->context->device, DCA_LOG_ERROR,
			    "dropped a completion for no known queue");
		return false;
	}
	is_fatal = dca__rc_read_cqe(cqe, wc);
	wc->wr_id = complete(qp, cqe);
	if (unlikely(is_fatal))
		dca__rc_qp_fail(qp);
	return true;
}

int dca__rc_poll_cq(struct ibv_cq *ibv, int most, struct ibv_wc *wc)
{
	struct rc_cq *cq = rc_cq_of(ibv);
	int count = 0;
	uint32_t at;

	if (rc_is_inherited(cq->context))
		return -EACCES;
	rc_lock(&cq->lock);
	for (at = cq->consumed; count < most; at++) {
		const struct hns_cqe *cqe = rc_cq_entry(cq, at);

		if (!hns_cqe_is_ready(cqe, at, cq->depth))
			break;
		count += read_entry(cq, cqe, &wc[count]);
	}
	if (at != cq->consumed)
		dca__rc_cq_consume(cq, at);
	rc_unlock(&cq->lock);

	/* Outstanding work will never complete, so nobody may wait for it. */
	return !count && rc_device_is_down(&cq->context->device) ? -EIO : count;
}
