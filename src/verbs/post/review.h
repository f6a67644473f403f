/* SPDX-License-Identifier: BSD-2-Clause */
/* All that happens to a CQ's QPs because time has passed. */
#ifndef DCA_VERBS_REVIEW_H
#define DCA_VERBS_REVIEW_H

#include "post.h"

/* Follows a poll or a harvest, which may have @emptied the real CQ. */
void dca__review(struct dca_verbs_cq *cq, bool emptied);
/* Ends every tail that can be ended, so that its memory comes back. */
void dca__end_tails(struct dca_verbs_cq *cq);
/* Checks the invariants of post.h. Only for debug builds. */
void dca__qp_check(const struct dca_verbs_qp *qp);

#endif
