// SPDX-License-Identifier: BSD-2-Clause
#include "first_fit.h"

/* Where the oldest mem of @rank has @pages in a row. NULL if none has. */
static struct mem *find_run(const struct heap *heap,
			    const struct demand *demand, enum rank rank,
			    uint64_t pages, uint32_t *first)
{
	struct mem *mem = dca__memtable_oldest(&heap->mems.live, rank, pages);

	/* Small leases keep to the far end, out of the way of long runs. */
	if (mem)
		*first = dca__pagemap_find(&mem->map, (uint32_t)pages,
					   demand->use == USE_SMALL_LEASES);
	return mem;
}

/* Gives the pages for which there was no place, or -ENOMEM. */
static int64_t place_runs(struct heap *heap, const struct demand *demand,
			  struct page_runs runs, enum rank rank,
			  struct extents *extents)
{
	uint64_t left = (uint64_t)runs.pages_each * runs.count;

	while (left) {
		uint32_t first, pages = runs.pages_each;
		struct mem *mem = find_run(heap, demand, rank, pages, &first);

		if (!mem)
			break;
		if (left > pages) {
			pages = dca__pagemap_run(&mem->map, first,
						 (uint32_t)left);
			pages -= pages % runs.pages_each;
		}
		if (dca__extents_take(heap, extents, mem, first, pages,
				      demand->use))
			return -ENOMEM;
		left -= pages;
	}
	return (int64_t)left;
}

/* As above, for a whole demand. What was placed stays so even on failure. */
static int64_t place_some(struct heap *heap, const struct demand *demand,
			  enum rank rank, struct extents *extents)
{
	struct page_runs whole = { (uint32_t)demand->pages, 1 };
	int64_t missing = 0;

	/* One run makes every slot's address a single addition. */
	if (memtable_has(&heap->mems.live, rank, demand->pages))
		return place_runs(heap, demand, whole, rank, extents);

	for (int part = 0; part < DCA_RING_COUNT; part++) {
		int64_t left = place_runs(heap, demand, demand->parts[part],
					  rank, extents);

		if (left < 0)
			return left;
		missing += left;
	}
	/* Fail now rather than after a growth. The room stays in the record cache. */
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

/* Only a new mem keeps the uses apart, so they mix if none can be had. */
static bool may_mix_uses(const struct heap *heap, uint64_t missing)
{
	return !dca__heap_grows_freely(heap) || missing > dca__heap_room(heap);
}

static struct need need_of(const struct heap *heap, uint64_t missing)
{
	uint64_t pages =
		min_u64(missing, heap->device->config.largest_mem_pages);

	return (struct need){ pages ? pages : NO_MEM_HELPS, pages };
}

static int report(const struct heap *heap, const struct demand *demand,
		  uint64_t missing, uint64_t missing_if_emptied,
		  struct shortage *shortage)
{
	*shortage = (struct shortage){
		.beside_empty_mems = need_of(heap, missing),
		.instead_of_empty_mems = need_of(heap, missing_if_emptied),
		.run = demand->pages,
		.pages_each = max_u32(demand->parts[0].pages_each, 1),
		.over_cap = !missing,
		.has_fallback = missing && !may_mix_uses(heap, missing) &&
				heap->mems.free_pages >= demand->pages,
	};
	return NO_PLACE;
}

static int charge(struct heap *heap, const struct demand *demand)
{
	dca__account_charge(heap, demand->account, demand->pages);
	heap_note_peak(heap);
	return 0;
}

int dca__heap_take(struct heap *heap, const struct demand *demand,
		   struct extents *extents, struct shortage *shortage)
{
	int64_t missing, missing_if_emptied;

	if (demand->pages > dca__account_room(heap, demand->account))
		return report(heap, demand, 0, 0, shortage);
	missing = place(heap, demand, rank_for(demand->use), extents);
	if (missing > 0 && may_mix_uses(heap, (uint64_t)missing))
		missing = place(heap, demand, RANK_RUN, extents);
	if (missing <= 0)
		return missing ? (int)missing : charge(heap, demand);

	missing_if_emptied = missing;
	if (heap->mems.empty_count &&
	    (uint64_t)missing > dca__heap_room(heap)) {
		missing_if_emptied =
			place_some(heap, demand, RANK_RUN_IF_USED, extents);
		dca__extents_undo(heap, extents);
	}
	if (missing_if_emptied < 0)
		return (int)missing_if_emptied;
	return report(heap, demand, (uint64_t)missing,
		      (uint64_t)missing_if_emptied, shortage);
}

int dca__heap_take_run(struct heap *heap, const struct demand *demand,
		       struct extent *extent, struct shortage *shortage)
{
	uint64_t pages = demand->pages;
	struct mem *mem;
	uint32_t first;

	if (pages > dca__account_room(heap, demand->account))
		return report(heap, demand, 0, 0, shortage);
	mem = find_run(heap, demand, rank_for(demand->use), pages, &first);
	if (!mem && may_mix_uses(heap, pages))
		mem = find_run(heap, demand, RANK_RUN, pages, &first);
	if (!mem)
		return report(heap, demand, pages, pages, shortage);
	*extent = dca__mem_take(mem, first, (uint32_t)pages, demand->use);
	return charge(heap, demand);
}
