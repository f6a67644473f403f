/* SPDX-License-Identifier: BSD-2-Clause */
/* The wrapped QPs in a pool's dump. */
#ifndef DCA_VERBS_DUMP_H
#define DCA_VERBS_DUMP_H

#include "../post/post.h"

/* A QP is listed only while all of it is set up. These need no lock. */
void dca__dump_enlist(struct dca_verbs_qp *qp);
void dca__dump_delist(struct dca_verbs_qp *qp);
/* The hub's dca_service_ops::dump. */
void dca__dump_qps(void *context, struct dca_dump *dump);

#endif
