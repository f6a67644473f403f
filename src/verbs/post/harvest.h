/* SPDX-License-Identifier: BSD-2-Clause */
/* Polling in the caller's stead, and what becomes of the completions so kept. */
#ifndef DCA_VERBS_HARVEST_H
#define DCA_VERBS_HARVEST_H

#include "post.h"

/* Polls while fewer than @most_kept are kept. Returns whether anything came. */
bool dca__harvest(struct dca_verbs_cq *cq, uint32_t most_kept);
/* Gives the caller the oldest @max that are kept, and returns how many. */
int dca__harvest_take(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc);
/* Drops the kept completions that @matches, and puts their SRQ leases. */
void dca__harvest_purge(struct dca_verbs_cq *cq,
			bool (*matches)(const struct ibv_wc *wc,
					const void *key),
			const void *key);

#endif
