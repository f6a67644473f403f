// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "../base/poison.h"
#include "heap.h"

void dca__heap_init(struct heap *heap, struct device *device)
{
	heap->device = device;
	dca__mems_init(&heap->mems);
	dca__dests_init(&heap->dests);
}

void dca__heap_free(struct heap *heap)
{
	dca__dests_free(&heap->dests);
	dca__mems_free(&heap->mems);
	dca__record_cache_free(&heap->records);
}

void dca__heap_retire(const struct heap *heap, char *addr, size_t length)
{
	/* A forked child does not have the memory. */
	if (!heap->owns_free_pages || heap->device->forked)
		return;
	if (pool_flag(heap->device, DCA_POOL_SCRUB)) {
		unpoison(addr, length);
		memset(addr, 0, length);
	}
	poison(addr, length);
}

void dca__heap_give(struct account account, struct mem *mem, char *addr,
		    uint32_t pages)
{
	struct heap *heap = mem->heap;

	dca__heap_retire(heap, addr, (size_t)bytes_in(pages));
	dca__mem_give(mem, mem_page_of(mem, addr), pages);
	dca__account_refund(heap, account, pages);
	heap->has_more_room = true;
}
