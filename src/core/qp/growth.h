/* SPDX-License-Identifier: BSD-2-Clause */
/* Which mems to register and which to release. */
#ifndef DCA_CORE_GROWTH_H
#define DCA_CORE_GROWTH_H

#include "set.h"

struct request;

/* Pages of the mem that should end a shortage, or 0 if there is no room. */
uint64_t dca__growth_for(const struct request *request,
			 const struct shortage *shortage);
/* Counts a lack of room under the limit that caused it, and gives -EAGAIN. */
int dca__refuse_growth(struct qp_set *set);
/* Has upkeep register a mem of @pages, unless a free run appears first. */
void dca__defer_growth(const struct request *request, uint64_t pages);
/* Asks for maintain once half of the headroom has gone. */
void dca__watch_headroom(struct qp_set *set);

/* The rest is for the thread that is resizing. */

/* Releases about @pages of empty mems that are too small for a @run. */
void dca__release_small_mems(struct qp_set *set, uint64_t pages, uint32_t run);
/* Registers one mem. Empty ones go first if there is no room. */
int dca__grow(struct qp_set *set, uint64_t pages);
int dca__fill_floor(struct qp_set *set);
/*
 * Releases the newest mem that has a @score and at most @most pages; where the
 * device places pages, the one that it names. Returns as dca_pool_shrink().
 */
int dca__shrink(struct qp_set *set, enum score score, uint64_t most,
		uint64_t reserved_size, uint64_t *key);

#endif
