/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The heap: a pool's mems, their free pages, and who is charged for the rest.
 *
 * It never grows or reclaims by itself. What it cannot give, it reports.
 */
#ifndef DCA_CORE_HEAP_H
#define DCA_CORE_HEAP_H

#include "account.h"
#include "dest.h"
#include "extents.h"
#include "mem.h"
#include "reserve.h"
#include "resize.h"

/* The pool's lock guards all of it. */
struct heap {
	struct device *device;
	struct mems mems;
	struct resizer resizer;
	uint64_t charges[ACCOUNTS]; /* in pages */
	/* Freed runs that are too long to scrub under the lock. */
	struct list dirty;
	struct reserve reserve;
	/* The result of dca__heap_take(). Its array is reused, so that seldom allocates. */
	struct extents found;
	struct dests dests;
	/* Pages or room have come free. The waiting queue clears it. */
	bool has_more_room;
	/* What is being freed was only granted to a waiter, and is still clean. */
	bool undoing;
	/* A waiter is being served, so it may have pages in a mem of another use. */
	bool serving;
};

void dca__heap_init(struct heap *heap, struct device *device);
void dca__heap_free(struct heap *heap);
/* Frees pages that have been used, and refunds them. */
void dca__heap_give(enum account account, const struct extent *extent);
/* The same for pages that nobody has seen, which need no scrubbing. */
void dca__heap_give_unused(enum account account, const struct extent *extent);
/* Scrubs and frees the dirty runs, dropping the pool's lock for each. */
void dca__heap_scrub(struct heap *heap);
/* Scrubs and poisons a little memory that is leaving its owner. */
void dca__heap_wipe(const struct heap *heap, char *addr, size_t length);

static inline uint64_t heap_charged_pages(const struct heap *heap)
{
	return heap->charges[ACCOUNT_BULK] + heap->charges[ACCOUNT_CONTROL];
}

static inline void heap_note_peak(struct heap *heap)
{
	struct dca_pool_stats *stats = &heap->device->stats;

	stats->peak_used_bytes = max_u64(stats->peak_used_bytes,
					 bytes_in(heap->mems.taken_pages));
}

/* Whether to grow the pool rather than put two uses in one mem. */
static inline bool heap_prefers_new_mem(const struct heap *heap)
{
	return !heap->serving && dca__heap_grows_freely(heap);
}

/* The same, where that mem would need so many @pages. */
static inline bool heap_may_grow_instead(const struct heap *heap,
					 uint64_t pages)
{
	return heap_prefers_new_mem(heap) && pages <= dca__heap_room(heap);
}

static inline bool heap_is_at_mem_limit(const struct heap *heap)
{
	return mems_count(&heap->mems) >= heap->device->config.max_mems;
}

/* Free pages that are not granted to a waiter. */
static inline uint64_t heap_spare_pages(const struct heap *heap)
{
	return min_u64(heap->mems.free_pages,
		       sub_or_zero(heap->mems.live_pages,
				   heap_charged_pages(heap)));
}

#endif
