/* SPDX-License-Identifier: BSD-2-Clause */
/* Held requests: those that wait, in order, for room on the device. */
#ifndef DCA_VERBS_BACKLOG_H
#define DCA_VERBS_BACKLOG_H

#include "post.h"

/* Holds @wr, of which @length bytes are to be copied. */
int dca__backlog_add(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
		     uint32_t length);
/* Puts the QP on the ready list if it has a use for room, which may have come. */
void dca__backlog_wake(struct dca_verbs_qp *qp);
/* Posts or flushes what it can for the ready QPs, which take turns. */
void dca__backlog_run(struct dca_verbs_cq *cq);
/* Forgets the QP's, and leaves their slots claimed. */
void dca__backlog_drop(struct dca_verbs_qp *qp);

#endif
