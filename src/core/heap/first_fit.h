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

/* Why the pages could not be had. */
struct shortage {
	/* The pages of one more mem that would end it, or NO_MEM_HELPS. */
	uint64_t missing;
	/* What that mem will be cut into, or 1 if any page is of use. */
	uint32_t pages_each;
	/* The account has no room. */
	bool over_cap;
};

#define NO_MEM_HELPS UINT32_MAX

/* A result beside 0 and -errno: the pages are lacking, and a shortage says why. */
#define NO_PAGES 2

/* The longest free run that @account may have, as @score measures it. */
uint32_t dca__heap_longest_run(const struct heap *heap, enum score score,
			       enum account account);
/*
 * Takes and charges all of a demand, or nothing. Gives 0, NO_PAGES or -ENOMEM.
 * The pages are left in heap::found, which the caller must empty.
 */
int dca__heap_take(struct heap *heap, const struct demand *demand,
		   struct shortage *shortage);
/* The same for one run, which it gives in @extent. */
int dca__heap_take_run(struct heap *heap, uint64_t pages, enum use use,
		       enum account account, struct extent *extent,
		       struct shortage *shortage);

#endif
