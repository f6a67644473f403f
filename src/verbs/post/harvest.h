/* SPDX-License-Identifier: BSD-2-Clause */
/* Polling in the caller's stead, and the completions that are kept for it. */
#ifndef DCA_VERBS_HARVEST_H
#define DCA_VERBS_HARVEST_H

#include "post.h"

struct harvest {
	bool found; /* any completion */
	bool emptied; /* the real CQ, or all that was on it at the start */
};

typedef bool kept_filter_fn(const struct kept_wc *kept, const void *key);

/* Polls until the real CQ is empty, or @most_kept completions are kept. */
struct harvest dca__harvest(struct dca_verbs_cq *cq, uint32_t most_kept);
/* Hands over up to @max kept completions, and gives how many. */
int dca__harvest_take(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc);
/* Drops those that match, and puts their leases. */
void dca__harvest_purge(struct dca_verbs_cq *cq, kept_filter_fn *matches,
			const void *key);

#endif
