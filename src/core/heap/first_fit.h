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
	enum use use;
	enum account account;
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
	/* What the new mem will be cut into, or 1 if any page is of use. */
	uint32_t pages_each;
	/* The account has no room, so no mem would help. */
	bool over_cap;
	/* There is a place after all, should growth be refused. */
	bool has_fallback;
};

/* A result beside 0 and -errno: there is no place, and a shortage says why. */
#define NO_PLACE 2

static inline struct demand demand_of_run(uint64_t pages, enum use use,
					  enum account account)
{
	return (struct demand){ .parts = { { (uint32_t)pages, 1 } },
				.pages = pages,
				.use = use,
				.account = account };
}

/* The longest free run that @account may have, as @score measures it. */
uint32_t dca__heap_longest_run(const struct heap *heap, enum score score,
			       enum account account);
/* Takes and charges all of a demand, or nothing. Gives 0, NO_PLACE or -ENOMEM. */
int dca__heap_take(struct heap *heap, const struct demand *demand,
		   struct extents *extents, struct shortage *shortage);
/* The same for a demand of one run, which needs no list. */
int dca__heap_take_run(struct heap *heap, const struct demand *demand,
		       struct extent *extent, struct shortage *shortage);

#endif
