/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The heap: a pool's mems, their free pages, and who is charged for the rest.
 *
 * It never grows or reclaims by itself. What it cannot give, it reports.
 */
#ifndef DCA_CORE_HEAP_H
#define DCA_CORE_HEAP_H

#include "../base/record_cache.h"
#include "account.h"
#include "dest.h"
#include "extents.h"
#include "mem.h"
#include "resize.h"

/* The pool's lock guards all of it. */
struct heap {
	struct device *device;
	struct mems mems;
	struct resizer resizer;
	struct charges charges;
	struct dests dests;
	struct record_cache records;
	/*
	 * Nobody has a page that is free here, so it may be scrubbed and
	 * poisoned. That is not so where the device places pages.
	 */
	bool owns_free_pages;
	/* Pages or room have come free. The waiting queue clears it. */
	bool has_more_room;
};

void dca__heap_init(struct heap *heap, struct device *device);
void dca__heap_free(struct heap *heap);
/* Frees pages that have been used, and refunds them. */
void dca__heap_give(struct account account, struct mem *mem, char *addr,
		    uint32_t pages);
/* Scrubs and poisons memory that is leaving its owner. */
void dca__heap_retire(const struct heap *heap, char *addr, size_t length);

static inline bool heap_is_at_mem_limit(const struct heap *heap)
{
	return mems_count(&heap->mems) >= heap->device->config.max_mems;
}

/* Free pages that are not held for a waiter. */
static inline uint64_t heap_spare_pages(const struct heap *heap)
{
	return min_u64(heap->mems.free_pages,
		       sub_or_zero(heap->mems.live_pages, heap->charges.pages));
}

#endif
