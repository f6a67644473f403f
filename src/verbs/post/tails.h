/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP's *tail* is the unsignaled requests that follow its last signaled one. No
 * completion tells when they have succeeded, so they keep their memory.
 *
 * A QP that may have one is on its CQ's quiet list, and an empty RDMA write ends
 * it. That write kills a connection whose peer grants no remote write, so a tail
 * is left only where one is known to be safe. A provider's refusal in mid-chain
 * can leave one anywhere: that lasts until the QP's next post.
 */
#ifndef DCA_VERBS_TAILS_H
#define DCA_VERBS_TAILS_H

#include "post.h"

/* Decides whether the newest flight stays unsignaled, and if so notes the tail. */
bool dca__tail_leave(struct dca_verbs_qp *qp);
/* Sends empty writes: for every tail, or for those that have stopped growing. */
void dca__tails_end(struct dca_verbs_cq *cq, bool all);
/* Makes sure that the tail of a QP which is in ERR will retire. */
void dca__tail_end_in_error(struct dca_verbs_qp *qp);
/* Retires the tails that could not be ended so. The CQ must be empty. */
void dca__tails_retire_dead(struct dca_verbs_cq *cq);

#endif
