/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a hub, and the upkeep that it does for its CQs and SRQs. */
#ifndef DCA_VERBS_UPKEEP_H
#define DCA_VERBS_UPKEEP_H

#include "../post/post.h"

/* Takes a reference to the pool's hub. Gives 0, -EOPNOTSUPP, -ENOMEM or -ENODEV. */
int dca__hub_get(struct dca_pool *pool, struct hub **out);
/* No lock may be held. */
void dca__hub_put(struct hub *hub);
/* Empties every CQ, and then sets aside what is overtaken below @below. */
void dca__sweep(struct dca_verbs_srq *srq, uint64_t below);

static inline struct dca_verbs_cq *cq_of_node(struct list *node)
{
	return container_of(node, struct dca_verbs_cq, node);
}

#endif
