/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding free pages. The first fit in the oldest mem is taken, so that the
 * newest mems are the ones to empty.
 */
#ifndef DCA_CORE_FIRST_FIT_H
#define DCA_CORE_FIRST_FIT_H

#include "heap.h"

/* So many runs of pages. Each run is contiguous, and they may lie anywhere. */
struct page_runs {
	uint32_t pages_each;
	uint32_t count;
};

/* Pages that are needed together. */
struct demand {
	struct page_runs parts[DCA_RING_COUNT];
	uint64_t pages; /* in all parts */
	enum rank rank; /* RANK_RUN, or that of the mems preferred */
};

/* The size of a mem that would end a shortage. */
struct need {
	uint64_t least; /* NO_MEM_HELPS if none would */
	uint64_t best;
};

#define NO_MEM_HELPS UINT64_MAX

/* Why there was no place. */
struct shortage {
	struct need beside_empty_mems;
	struct need instead_of_empty_mems;
	/* A free run of so many pages would end it too. */
	uint64_t run;
	/* There is a place after all, should growth be refused. */
	bool has_fallback;
};

/* A result beside 0 and -errno: there is no place, and a shortage says why. */
#define NO_PLACE 2

static inline struct demand demand_of_runs(uint64_t pages_each, uint64_t count)
{
	return (struct demand){
		.parts = { { (uint32_t)pages_each, (uint32_t)count } },
		.pages = pages_each * count,
		.rank = RANK_RUN,
	};
}

/* Takes all of a demand or nothing. Gives 0, NO_PLACE or -ENOMEM. */
int dca__heap_take(struct heap *heap, const struct demand *demand,
		   struct extents *extents, struct shortage *shortage);

#endif
