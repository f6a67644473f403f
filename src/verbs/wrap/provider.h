/* SPDX-License-Identifier: BSD-2-Clause */
/* What providers do differently. docs/verbs.md has the table. */
#ifndef DCA_VERBS_PROVIDER_H
#define DCA_VERBS_PROVIDER_H

#include "../post/post.h"

void dca__provider_describe_cq(struct dca_verbs_cq *cq);
/*
 * Sets a QP's sizes and how it signals, from @created if that is given. It gives
 * the depth of its receive queue in *@receives, or 0 if that is unknown.
 */
int dca__provider_describe_qp(struct dca_verbs_qp *qp,
			      const struct ibv_qp_init_attr *created,
			      uint32_t *receives);

#endif
