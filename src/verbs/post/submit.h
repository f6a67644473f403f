/* SPDX-License-Identifier: BSD-2-Clause */
/* Handing a batch of requests to the provider, and choosing which to signal. */
#ifndef DCA_VERBS_SUBMIT_H
#define DCA_VERBS_SUBMIT_H

#include "room.h"

/*
 * A batch is the newest requests in flight, from @first to one that has no next.
 * These give 0, or the provider's error. The requests that it refused then no
 * longer count as in flight.
 */
int dca__submit(struct dca_verbs_qp *qp, struct ibv_send_wr *first,
		uint32_t signal_every);
int dca__submit_refused(struct dca_verbs_qp *qp, struct ibv_send_wr *first,
			const struct ibv_send_wr *bad, int error);

static always_inline bool needs_no_care(const struct dca_verbs_qp *qp,
					enum ibv_wr_opcode opcode)
{
	return (uint32_t)qp->opcodes >> opcode % 32 & 1;
}

static always_inline void add_signal(struct dca_verbs_cq *cq,
				     struct ibv_send_wr *wr)
{
	if (wr->send_flags & IBV_SEND_SIGNALED)
		return;
	wr->send_flags |= IBV_SEND_SIGNALED;
	cq->stats.own_signals++;
	if (unlikely(!cq->has_own_signals))
		dca__room_for_own_signals(cq);
}

/* The same as dca__submit(), which has little to do while the window is open. */
static always_inline int submit(struct dca_verbs_cq *cq,
				struct dca_verbs_qp *qp,
				struct ibv_send_wr *first)
{
	struct ibv_send_wr *bad = NULL;
	int ret;

	if (unlikely(!qp->window || last_state(qp->real) == IBV_QPS_ERR))
		return dca__submit(qp, first, qp->signal_every);
	add_signal(cq, newest_request(qp));
	ret = qp->cq->ops->post_send(qp->real, first, &bad);
	return unlikely(ret) ? dca__submit_refused(qp, first, bad, ret) : 0;
}

#endif
