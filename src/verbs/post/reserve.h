/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reservations: memory that the caller fills in place. They may be posted in any
 * order, or never, so they come from an unordered ring of their own. Once a
 * request names one, that request's flight or held record is its owner.
 */
#ifndef DCA_VERBS_RESERVE_H
#define DCA_VERBS_RESERVE_H

#include "post.h"

int dca__reserve(struct dca_verbs_qp *qp, uint32_t length, struct ibv_sge *sge);
/* Gives @owner those that @wr names, and returns whether there are any. */
bool dca__reservations_name(struct dca_verbs_qp *qp,
			    const struct ibv_send_wr *wr, const void *owner);
void dca__reservations_pass(struct dca_verbs_qp *qp, const void *owner,
			    const void *heir);
void dca__reservations_free(struct dca_verbs_qp *qp, const void *owner);
/* Frees all of the QP's, named or not. */
void dca__reservations_drop(struct dca_verbs_qp *qp);
/* Frees the CQ's spare records. */
void dca__reservations_trim(struct dca_verbs_cq *cq);

#endif
