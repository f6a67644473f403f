/* SPDX-License-Identifier: BSD-2-Clause */
/* siw, irdma and others say that every QP has sq_sig_all, so a claim is tested. */
#ifndef DCA_VERBS_SIG_ALL_H
#define DCA_VERBS_SIG_ALL_H

#include "post.h"

/* For a QP that is said to have it. It needs no lock. */
bool dca__sig_all_is_credible(struct dca_verbs_cq *cq,
			      const struct ibv_qp *real);

#endif
