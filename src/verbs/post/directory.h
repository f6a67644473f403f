/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding the wrapper of a real CQ or QP, in the backend's verbs_queues. All of
 * these take the locks, and are called with none.
 */
#ifndef DCA_VERBS_DIRECTORY_H
#define DCA_VERBS_DIRECTORY_H

#include "post.h"

/* These two give -EEXIST if the real one is wrapped already. */
int dca__cq_enlist(struct dca_verbs_cq *cq);
int dca__qp_enlist(struct dca_verbs_qp *qp);
/* Gives -EBUSY while a QP sends to it. */
int dca__cq_unlist(struct dca_verbs_cq *cq);
void dca__qp_unlist(struct dca_verbs_qp *qp);
/* Returns it locked, or NULL if it is not wrapped. */
struct dca_verbs_cq *dca__cq_lock_wrapper(struct verbs_queues *queues,
					  const struct ibv_cq *real);

#endif
