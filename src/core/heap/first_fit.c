// SPDX-License-Identifier: BSD-2-Clause
#include "first_fit.h"

/* Gives the pages for which there was no place, or -ENOMEM. */
static int64_t place_runs(struct heap *heap, struct page_runs runs,
			  enum rank rank, struct extents *extents)
{
	uint64_t left = (uint64_t)runs.pages_each * runs.count;

	while (left) {
		struct mem *mem = dca__memtable_oldest(&heap->mems.live, rank,
						       runs.pages_each);
		uint32_t first, pages = runs.pages_each;

		if (!mem)
			break;
		first = dca__pagemap_find(&mem->map, pages,
					  rank == RANK_RUN_FOR_SLAB);
		if (left > pages) {
			pages = dca__pagemap_run(&mem->map, first,
						 (uint32_t)left);
			pages -= pages % runs.pages_each;
		}
		if (dca__extents_take(heap, extents, mem, first, pages))
			return -ENOMEM;
		left -= pages;
	}
	return (int64_t)left;
}

/* As above, but what was placed stays so even on failure. */
static int64_t place_some(struct heap *heap, const struct demand *demand,
			  enum rank rank, struct extents *extents)
{
	struct page_runs whole = { (uint32_t)demand->pages, 1 };
	int64_t missing = 0;

	/* One run makes every slot's address a single addition. */
	if (memtable_has(&heap->mems.live, rank, demand->pages))
		return place_runs(heap, whole, rank, extents);

	for (int part = 0; part < DCA_RING_COUNT; part++) {
		int64_t left =
			place_runs(heap, demand->parts[part], rank, extents);

		if (left < 0)
			return left;
		missing += left;
	}
	/* Fail now rather than after a growth. The room stays among the records. */
	if (missing && dca__extents_reserve(heap, extents, DCA_RING_COUNT))
		return -ENOMEM;
	return missing;
}

/* All or nothing. */
static int64_t place(struct heap *heap, const struct demand *demand,
		     enum rank rank, struct extents *extents)
{
	int64_t missing = place_some(heap, demand, rank, extents);

	if (missing)
		dca__extents_undo(heap, extents);
	return missing;
}

static struct need need_of(const struct heap *heap, int64_t missing)
{
	uint64_t pages = min_u64((uint64_t)missing,
				 heap->device->config.largest_mem_pages);

	return (struct need){ pages ? pages : NO_MEM_HELPS, pages };
}

static int describe_shortage(struct heap *heap, const struct demand *demand,
			     int64_t missing, struct shortage *shortage)
{
	struct extents trial = { 0 };

	shortage->run = demand->pages;
	shortage->has_fallback =
		memtable_has(&heap->mems.live, RANK_RUN, demand->pages);
	shortage->beside_empty_mems = need_of(heap, missing);
	if (heap->mems.empty_count &&
	    shortage->beside_empty_mems.least > dca__heap_room(heap)) {
		missing = place_some(heap, demand, RANK_RUN_IF_USED, &trial);
		dca__extents_undo(heap, &trial);
	}
	shortage->instead_of_empty_mems = need_of(heap, missing);
	return missing < 0 ? (int)missing : NO_PLACE;
}

int dca__heap_take(struct heap *heap, const struct demand *demand,
		   struct extents *extents, struct shortage *shortage)
{
	int64_t missing = place(heap, demand, demand->rank, extents);

	/* Only a new mem keeps the two kinds of lease apart, if one can be had. */
	if (missing > 0 && demand->rank != RANK_RUN &&
	    (!dca__heap_grows_freely(heap) ||
	     demand->pages > dca__heap_room(heap)))
		missing = place(heap, demand, RANK_RUN, extents);
	return missing <= 0 ?
		       (int)missing :
		       describe_shortage(heap, demand, missing, shortage);
}
