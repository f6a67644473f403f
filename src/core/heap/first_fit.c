// SPDX-License-Identifier: BSD-2-Clause
#include "first_fit.h"

uint32_t dca__heap_longest_run(const struct heap *heap, enum score score,
			       enum account account)
{
	uint32_t longest = memtable_best(&heap->mems.live, score);

	if (account == ACCOUNT_CONTROL && heap->reserve.mem)
		return max_u32(longest,
			       pagemap_longest(&heap->reserve.mem->map));
	return longest;
}

/*
 * Finds @pages in a row: in the reserve's mem for a control request, or else in
 * the oldest mem whose @score allows. Gives NULL if there are none. Otherwise
 * @pages becomes the length of the whole run there, up to @most.
 */
static struct mem *find_run(const struct heap *heap,
			    const struct demand *demand, enum score score,
			    uint32_t most, uint32_t *first, uint32_t *pages)
{
	struct mem *mem = heap->reserve.mem;
	const struct pagemap *map;

	if (demand->account == ACCOUNT_CONTROL && mem &&
	    pagemap_longest(&mem->map) >= *pages) {
		map = &mem->map;
		*first = dca__pagemap_find(map, *pages, false);
	} else {
		mem = dca__memtable_oldest(&heap->mems.live, score, *pages);
		if (!mem)
			return NULL;
		map = mem_bulk_map(mem);
		/* Small leases keep to the far end, out of the way of long runs. */
		*first = dca__pagemap_find(map, *pages,
					   demand->use == USE_SMALL_LEASES);
	}
	if (most > *pages)
		*pages = dca__pagemap_run(map, *first, most);
	return mem;
}

/* The same, in the oldest tailored mem that is not too large for so many. */
static struct mem *find_tailored(const struct heap *heap, uint32_t pages,
				 uint32_t *first)
{
	const struct memtable *live = &heap->mems.live;
	uint64_t largest = (uint64_t)TAILORED_RATIO * pages;
	struct mem *mem;

	if (largest < dca__huge_run_pages(heap))
		return NULL;
	mem = dca__memtable_oldest(live, SCORE_RUN_IF_TAILORED, pages);
	while (mem && mem->map.pages > largest)
		mem = dca__memtable_next(live, mem, SCORE_RUN_IF_TAILORED,
					 pages);
	if (mem)
		*first = dca__pagemap_find(mem_bulk_map(mem), pages, false);
	return mem;
}

/* Gives the pages for which there was no place, or -ENOMEM. */
static int64_t place_runs(struct heap *heap, const struct demand *demand,
			  struct page_runs runs, enum score score,
			  struct extents *extents)
{
	uint64_t left = (uint64_t)runs.pages_each * runs.count;

	while (left) {
		uint32_t first, pages = runs.pages_each;
		struct mem *mem = find_run(heap, demand, score, (uint32_t)left,
					   &first, &pages);

		if (!mem)
			break;
		pages -= pages % runs.pages_each;
		if (dca__extents_take(extents, mem, first, pages, demand->use))
			return -ENOMEM;
		left -= pages;
	}
	return (int64_t)left;
}

/* As above, for a whole demand. What was placed stays so even on failure. */
static int64_t place_some(struct heap *heap, const struct demand *demand,
			  enum score score, struct extents *extents)
{
	struct page_runs whole = { (uint32_t)demand->pages, 1 };
	int64_t missing = 0;

	/* One run makes every slot's address a single addition. */
	if (dca__heap_longest_run(heap, score, demand->account) >=
	    demand->pages)
		return place_runs(heap, demand, whole, score, extents);

	for (int part = 0; part < DCA_RING_COUNT; part++) {
		int64_t left = place_runs(heap, demand, demand->parts[part],
					  score, extents);

		if (left < 0)
			return left;
		missing += left;
	}
	/* Get the list's memory now, so that the try after a growth cannot lack it. */
	if (missing && dca__extents_reserve(extents, DCA_RING_COUNT))
		return -ENOMEM;
	return missing;
}

/* All or nothing. */
static int64_t place(struct heap *heap, const struct demand *demand,
		     enum score score, struct extents *extents)
{
	int64_t missing = place_some(heap, demand, score, extents);

	if (missing)
		dca__extents_undo(extents);
	return missing;
}

static struct need need_of(const struct heap *heap, uint64_t missing)
{
	uint64_t pages =
		min_u64(missing, heap->device->config.largest_mem_pages);

	return (struct need){ pages ? pages : NO_MEM_HELPS, pages };
}

static int report(struct heap *heap, const struct demand *demand,
		  uint64_t missing, uint64_t missing_if_emptied,
		  struct shortage *shortage)
{
	uint64_t reserve = heap->reserve.pages, run = demand->pages;

	/* With nothing taken, a mem that replaces all others must hold the reserve too. */
	if (missing && reserve && dca__reserve_lift(heap))
		run = missing_if_emptied = demand->account == ACCOUNT_BULK ?
						   run + reserve :
						   max_u64(run, reserve);
	*shortage = (struct shortage){
		.beside_empty_mems = need_of(heap, missing),
		.instead_of_empty_mems = need_of(heap, missing_if_emptied),
		.run = run,
		.pages_each = max_u32(demand->parts[0].pages_each, 1),
		.over_cap = !missing,
		.has_fallback = missing &&
				heap_may_grow_instead(heap, missing) &&
				heap->mems.free_pages >= demand->pages,
	};
	return NO_PLACE;
}

/* Whether to give the reserve a mem of its own, so that it pins no huge one. */
static bool reserve_goes_apart(const struct heap *heap,
			       const struct demand *demand)
{
	uint64_t unit = heap->device->config.unit_pages;

	return demand->pages >= max_u64(dca__huge_run_pages(heap),
					(uint64_t)TAILORED_RATIO *
						heap->reserve.pages) &&
	       heap_may_grow_instead(heap, round_up(demand->pages, unit) +
						   round_up(heap->reserve.pages,
							    unit));
}

/* What comes before any placing. Gives 0, NO_PLACE or -ENOMEM. */
static int prepare(struct heap *heap, const struct demand *demand,
		   struct shortage *shortage)
{
	int ret;

	if (demand->pages > dca__account_room(heap, demand->account))
		return report(heap, demand, 0, 0, shortage);
	ret = dca__reserve_lay_out(heap);
	if (ret != -ENOSPC)
		return ret;
	report(heap, demand, heap->reserve.pages, 0, shortage);
	if (!reserve_goes_apart(heap, demand))
		shortage->beside_empty_mems.best =
			shortage->instead_of_empty_mems.best;
	shortage->pages_each = heap->reserve.pages;
	shortage->has_fallback =
		memtable_has(&heap->mems.live, SCORE_RUN, heap->reserve.pages);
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
	int ret = prepare(heap, demand, shortage);
	int64_t missing, missing_if_emptied;

	if (ret)
		return ret;
	missing = place(heap, demand, score_for(demand->use), extents);
	/* Only a new mem keeps the uses apart, so they mix if none can be had. */
	if (missing > 0 && !heap_may_grow_instead(heap, (uint64_t)missing))
		missing = place(heap, demand, SCORE_RUN, extents);
	if (missing <= 0)
		return missing ? (int)missing : charge(heap, demand);

	missing_if_emptied = missing;
	if (heap->mems.empty_count &&
	    (uint64_t)missing > dca__heap_room(heap)) {
		missing_if_emptied =
			place_some(heap, demand, SCORE_RUN_IF_USED, extents);
		dca__extents_undo(extents);
	}
	if (missing_if_emptied < 0)
		return (int)missing_if_emptied;
	return report(heap, demand, (uint64_t)missing,
		      (uint64_t)missing_if_emptied, shortage);
}

int dca__heap_take_run(struct heap *heap, const struct demand *demand,
		       struct extent *extent, struct shortage *shortage)
{
	int ret = prepare(heap, demand, shortage);
	uint32_t pages = (uint32_t)demand->pages, first;
	struct mem *mem;

	if (ret)
		return ret;
	mem = find_run(heap, demand, score_for(demand->use), pages, &first,
		       &pages);
	if (!mem && demand->use == USE_LARGE_LEASES)
		mem = find_tailored(heap, pages, &first);
	if (!mem && !heap_may_grow_instead(heap, pages))
		mem = find_run(heap, demand, SCORE_RUN, pages, &first, &pages);
	if (!mem)
		return report(heap, demand, pages, pages, shortage);
	*extent = dca__mem_take(mem, first, pages, demand->use);
	return charge(heap, demand);
}
