/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests that wait for room on the device: posting them, or flushing them. */
#ifndef DCA_VERBS_BACKLOG_H
#define DCA_VERBS_BACKLOG_H

#include "post.h"

/* Moves the backlogs of the CQ's ready QPs, in turn, as far as there is room. */
void dca__backlog_run(struct dca_verbs_cq *cq);
/*
 * Ends the QP's oldest request, which the device will never read, and keeps a
 * flush for it if @reports. Returns false for want of host memory.
 */
bool dca__flush_oldest(struct dca_verbs_qp *qp, bool reports);
/* What follows for a QP that waits for something, once requests have ended. */
void dca__follow_up(struct dca_verbs_qp *qp);
/* Undoes what the rarer of a request's @flags stood for. */
void dca__retire_rare(struct dca_verbs_qp *qp, uint32_t flags);

static inline void fail(struct dca_verbs_qp *qp)
{
	qp->failed = qp->has_failed = true;
	qp->fast_depth = 0;
}

static inline void backlog_wake(struct dca_verbs_qp *qp)
{
	WRITE_ONCE(qp->cq->polls_fast, false);
	/* A flush needs no room, so it must not queue behind those that do. */
	if (unlikely(qp->failed))
		list_move(&qp->cq->ready, &qp->ready_node);
	else if (list_empty(&qp->ready_node))
		list_add_tail(&qp->cq->ready, &qp->ready_node);
}

#endif
