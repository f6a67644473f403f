// SPDX-License-Identifier: BSD-2-Clause
#include "heap.h"

int dca__reserve_lay_out(struct heap *heap)
{
	struct reserve *reserve = &heap->reserve;
	const struct memtable *live = &heap->mems.live;
	struct mem *mem;

	if (!reserve->pages || reserve->mem)
		return 0;
	CHECK(!heap->mems.taken_pages);
	/* The reserve is long-lived, so avoid a mem that was sized for one huge run. */
	mem = dca__memtable_oldest(live, SCORE_RUN_FOR_SMALL_LEASES,
				   reserve->pages);
	if (!mem && !heap_may_grow_instead(heap, reserve->pages))
		mem = dca__memtable_oldest(live, SCORE_RUN, reserve->pages);
	if (!mem)
		return -ENOSPC;
	if (dca__pagemap_init(&reserve->bulk_map, mem->map.pages))
		return -ENOMEM;
	dca__pagemap_mark(&reserve->bulk_map, 0, reserve->pages, false);
	dca__mem_set_bulk_map(mem, &reserve->bulk_map);
	reserve->mem = mem;
	return 0;
}

bool dca__reserve_lift(struct heap *heap)
{
	struct reserve *reserve = &heap->reserve;

	if (reserve->mem && !heap->mems.taken_pages) {
		dca__mem_set_bulk_map(reserve->mem, NULL);
		dca__pagemap_free(&reserve->bulk_map);
		reserve->mem = NULL;
	}
	return !reserve->mem;
}
