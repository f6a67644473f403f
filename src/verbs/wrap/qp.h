/* SPDX-License-Identifier: BSD-2-Clause */
/* What wrapping a QP and closing it share. */
#ifndef DCA_VERBS_QP_H
#define DCA_VERBS_QP_H

#include "../post/post.h"

/* Undoes dca_verbs_qp_create(), for a QP that holds nothing. Expects upkeep_lock. */
void dca__qp_unwrap(struct dca_verbs_qp *qp);

/* Frees the wrapper itself. */
void dca__qp_free(struct dca_verbs_qp *qp);

#endif
