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

/* The oldest mem with @pages in a row that its @score allows, or NULL. */
static struct mem *find_mem(const struct heap *heap, enum score score,
			    uint32_t pages)
{
	const struct memtable *live = &heap->mems.live;
	struct mem *mem = dca__memtable_oldest(live, score, pages);

	if (mem || score != SCORE_RUN_FOR_LARGE_LEASES)
		return mem;
	/* Only the newest is tried: if it is too large, the one grown instead comes next. */
	mem = dca__memtable_newest(live, SCORE_RUN_IF_TAILORED, pages);
	return mem && mem->map.pages <= (uint64_t)TAILORED_RATIO * pages ? mem :
									   NULL;
}

/* Gives the pages that it could not find, or -ENOMEM. */
static int64_t take_runs(struct heap *heap, const struct demand *demand,
			 struct page_runs runs, enum score score)
{
	CHECK(runs.pages_each || !runs.count);
	while (runs.count) {
		struct mem *mem = heap->reserve.mem;
		bool in_reserve = demand->account == ACCOUNT_CONTROL && mem &&
				  pagemap_longest(&mem->map) >= runs.pages_each;
		const struct pagemap *map;
		uint32_t first, count;

		if (!in_reserve)
			mem = find_mem(heap, score, runs.pages_each);
		if (!mem)
			break;
		map = in_reserve ? &mem->map : mem_bulk_map(mem);
		first = dca__pagemap_find(map, runs.pages_each);
		count = dca__pagemap_run(map, first,
					 runs.count * runs.pages_each) /
			runs.pages_each;
		if (dca__extents_take(&heap->found, mem, first,
				      count * runs.pages_each, demand->use))
			return -ENOMEM;
		runs.count -= count;
	}
	return (int64_t)runs.count * runs.pages_each;
}

/* The same for a whole demand, of which it takes all or nothing. */
static int64_t take_all(struct heap *heap, const struct demand *demand,
			enum score score)
{
	struct page_runs whole = { (uint32_t)demand->pages, 1 };
	int64_t missing = 0;

	/* One run makes every slot's address a single addition. */
	if (dca__heap_longest_run(heap, score, demand->account) >=
	    demand->pages)
		return take_runs(heap, demand, whole, score);

	for (int part = 0; part < DCA_RING_COUNT && missing >= 0; part++) {
		int64_t left =
			take_runs(heap, demand, demand->parts[part], score);

		missing = left < 0 ? left : missing + left;
	}
	/* Make room in the list now, so that the try after a growth cannot lack it. */
	if (missing > 0 && dca__extents_make_room(&heap->found, DCA_RING_COUNT))
		missing = -ENOMEM;
	if (missing)
		dca__extents_undo(&heap->found);
	return missing;
}

int dca__heap_take(struct heap *heap, const struct demand *demand,
		   struct shortage *shortage)
{
	int64_t missing;
	int ret;

	*shortage = (struct shortage){
		.missing = NO_MEM_HELPS,
		.pages_each = max_u32(demand->parts[0].pages_each, 1),
		.over_cap = demand->pages >
			    dca__account_room(heap, demand->account),
	};
	if (shortage->over_cap)
		return NO_PAGES;
	ret = dca__reserve_lay_out(heap);
	if (ret == -ENOSPC)
		shortage->missing = shortage->pages_each = heap->reserve.pages;
	if (ret)
		return ret == -ENOSPC ? NO_PAGES : ret;

	missing = take_all(heap, demand, score_for(demand->use));
	/* Only a new mem keeps the uses apart, so they mix if none can be had. */
	if (missing > 0 && !heap_may_grow_instead(heap, (uint64_t)missing))
		missing = take_all(heap, demand, SCORE_RUN);
	shortage->missing = (uint64_t)missing;
	if (missing)
		return missing < 0 ? (int)missing : NO_PAGES;
	dca__account_charge(heap, demand->account, demand->pages);
	heap_note_peak(heap);
	return 0;
}

int dca__heap_take_run(struct heap *heap, uint64_t pages, enum use use,
		       enum account account, struct extent *extent,
		       struct shortage *shortage)
{
	struct demand demand = {
		{ { (uint32_t)pages, 1 } }, pages, use, account
	};
	int ret = dca__heap_take(heap, &demand, shortage);

	if (!ret)
		*extent = heap->found.items[--heap->found.count];
	return ret;
}
