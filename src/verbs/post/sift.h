/* SPDX-License-Identifier: BSD-2-Clause */
/* Acting on what the real CQ gives, and picking out what the caller is to see. */
#ifndef DCA_VERBS_SIFT_H
#define DCA_VERBS_SIFT_H

#include "post.h"

/*
 * Leaves the caller's completions at the start of @wcs, and returns how many they
 * are. Unless they go @to_caller now, an SRQ's receives stay the SRQ's.
 */
int dca__sift(struct dca_verbs_cq *cq, struct ibv_wc *wcs, int count,
	      bool to_caller);
/* Does what had to wait until all that was on the real CQ had been sifted. */
void dca__sift_finish(struct dca_verbs_cq *cq);

#endif
