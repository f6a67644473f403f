/* SPDX-License-Identifier: BSD-2-Clause */
/* Tying a wrapped QP to its receives. These expect hub::upkeep_lock and no other. */
#ifndef DCA_VERBS_RECEIVES_H
#define DCA_VERBS_RECEIVES_H

#include "../post/post.h"

/*
 * Sets the QP's receives, and makes room for them on its receive CQ. @depth is
 * that of its real receive queue, or 0 if it is unknown.
 */
int dca__receives_open(struct dca_verbs_qp *qp, uint32_t depth);
/* Posts the first private receives. The CQ must know the QP by now. */
int dca__receives_start(struct dca_verbs_qp *qp);
/* The QP is stopped, and no CQ knows it or keeps a completion of it. */
void dca__receives_close(struct dca_verbs_qp *qp);

#endif
