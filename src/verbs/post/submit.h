/* SPDX-License-Identifier: BSD-2-Clause */
/* Handing a batch of requests to the provider, and choosing which to signal. */
#ifndef DCA_VERBS_SUBMIT_H
#define DCA_VERBS_SUBMIT_H

#include "post.h"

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
	return qp->opcodes >> opcode % 32 & 1;
}

static always_inline void add_signal(struct dca_verbs_cq *cq,
				     struct ibv_send_wr *wr)
{
	if (wr->send_flags & IBV_SEND_SIGNALED)
		return;
	wr->send_flags |= IBV_SEND_SIGNALED;
	cq->stats.own_signals++;
	if (unlikely(!cq->room.has_own_signals))
		dca__room_for_own_signals(&cq->room);
}

/* Lets the QP's next requests skip all that is rare, if nothing rare is going on. */
static inline void allow_fast_path(struct dca_verbs_qp *qp)
{
	if (qp->signal_every == UINT32_MAX && !qp->backlog && !qp->unsignaled &&
	    qp->sig_all == SIG_ALL_KNOWN && !qp->has_failed &&
	    !qp->wants_write && !qp->awaited)
		qp->fast_depth = min_u32(qp->depth, qp->proven_depth);
}

#endif
