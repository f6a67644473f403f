// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "../base/poison.h"
#include "heap.h"

#define MOST_PAGES_SCRUBBED_LOCKED 32U

/* A freed run that has yet to be scrubbed. This record lies in its first page. */
struct dirty_run {
	struct list node;
	struct extent extent;
	enum account account;
};

void dca__heap_init(struct heap *heap, struct device *device)
{
	heap->device = device;
	if (!device_places_pages(device))
		heap->reserve.pages =
			(uint32_t)min_u64(device->config.control_pages,
					  device->config.largest_mem_pages);
	list_init(&heap->dirty);
	dca__mems_init(&heap->mems);
	dca__dests_init(&heap->dests, device);
}

void dca__heap_free(struct heap *heap)
{
	dca__memtable_free(&heap->mems.live);
	free(heap->found.items);
}

/*
 * Whether what is being freed is ours to clean. A forked child does not have it,
 * and a device that places pages may not have let go of it yet.
 */
static bool may_touch(const struct heap *heap)
{
	return !device_places_pages(heap->device) && !heap->device->forked &&
	       !heap->undoing;
}

void dca__heap_wipe(const struct heap *heap, char *addr, size_t length)
{
	if (!may_touch(heap))
		return;
	if (pool_flag(heap->device, DCA_POOL_SCRUB)) {
		unpoison(addr, length);
		memset(addr, 0, length);
	}
	poison(addr, length);
}

void dca__heap_give_unused(enum account account, const struct extent *extent)
{
	dca__mem_give(extent);
	dca__account_refund(extent->mem->heap, account, extent->pages);
}

void dca__heap_give(enum account account, const struct extent *extent)
{
	struct heap *heap = extent->mem->heap;

	if (pool_flag(heap->device, DCA_POOL_SCRUB) && may_touch(heap) &&
	    extent->pages > MOST_PAGES_SCRUBBED_LOCKED) {
		struct dirty_run *run = (void *)extent->addr;

		unpoison(run, sizeof(*run));
		*run = (struct dirty_run){ .extent = *extent,
					   .account = account };
		list_add_tail(&heap->dirty, &run->node);
		return;
	}
	dca__heap_wipe(heap, extent->addr, (size_t)bytes_in(extent->pages));
	dca__heap_give_unused(account, extent);
}

void dca__heap_scrub(struct heap *heap)
{
	while (!list_empty(&heap->dirty)) {
		struct dirty_run run =
			*list_first(&heap->dirty, struct dirty_run, node);

		list_remove(heap->dirty.next);
		dca__op_begin(heap->device);
		dca__heap_wipe(heap, run.extent.addr,
			       (size_t)bytes_in(run.extent.pages));
		dca__op_end(heap->device);
		dca__heap_give_unused(run.account, &run.extent);
	}
}
