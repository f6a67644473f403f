// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "heap.h"

void dca__mems_init(struct mems *mems)
{
	dca__hash_init(&mems->by_key, sizeof(uint64_t));
	list_init(&mems->emptied);
	list_init(&mems->idle);
	list_init(&mems->stale);
}

void dca__mems_free(struct mems *mems)
{
	dca__memtable_free(&mems->live);
	dca__hash_free(&mems->by_key);
}

void dca__mems_age(struct heap *heap, uint64_t now_ns)
{
	struct mems *mems = &heap->mems;

	list_for_each_safe(node, &mems->emptied) {
		container_of(node, struct mem, node)->empty_since_ns = now_ns;
		list_move_tail(&mems->idle, node);
	}
	list_for_each_safe(node, &mems->idle) {
		struct mem *mem = container_of(node, struct mem, node);

		if (now_ns - mem->empty_since_ns < heap->device->config.idle_ns)
			break;
		list_remove(node);
		mem->expired = true;
		dca__mem_rank(mem);
	}
}

struct mem *dca__mem_new(struct heap *heap, uint32_t pages)
{
	struct mem *mem;

	if (dca__memtable_reserve(&heap->mems.live) ||
	    dca__hash_reserve(&heap->mems.by_key))
		return NULL;
	mem = calloc(1, sizeof(*mem) + pages * sizeof(mem->page_refs[0]));
	if (!mem)
		return NULL;
	if (dca__pagemap_init(&mem->map, pages)) {
		free(mem);
		return NULL;
	}

	mem->region.desc.struct_size = sizeof(mem->region.desc);
	mem->region.desc.length = (size_t)bytes_in(pages);
	mem->region.desc.key = backend_new_key(heap->device->backend);
	mem->region.device = heap->device;
	mem->heap = heap;
	list_init(&mem->node);
	return mem;
}

void dca__mem_free(struct mem *mem)
{
	dca__pagemap_free(&mem->map);
	free(mem);
}

struct mem *dca__mem_find(struct heap *heap, uint64_t key)
{
	struct hash_node *node = dca__hash_find(&heap->mems.by_key, &key);

	return node ? container_of(node, struct mem, key_node) : NULL;
}

void dca__mem_rank(struct mem *mem)
{
	uint32_t run = pagemap_longest(&mem->map);
	uint32_t size = rank_of_size(mem->map.pages);
	bool empty = mem_is_empty(mem);
	/* One unit serves one kind of lease; a larger mem, one at each end. */
	bool roomy = mem->map.pages > mem->heap->device->config.unit_pages;
	struct ranks ranks = { {
		[RANK_RUN] = run,
		[RANK_RUN_IF_USED] = empty ? 0 : run,
		[RANK_RUN_FOR_SLAB] = roomy || !mem->large_leases ? run : 0,
		[RANK_RUN_FOR_LARGE] = roomy || !mem->slabs ? run : 0,
		[RANK_EMPTY] = empty ? size : 0,
		[RANK_EXPIRED] = mem->expired ? size : 0,
	} };

	if (mem->state == MEM_LIVE)
		dca__memtable_rank(&mem->heap->mems.live, mem, &ranks);
}

/* Every change to a mem lies between uncount() and count(). */
static void uncount(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	if (mem->state != MEM_LIVE)
		return;
	mems->free_pages -= mem->map.free_pages;
	if (mem_is_empty(mem)) {
		mems->empty_count--;
		mems->empty_pages -= mem->map.pages;
		mem->expired = false;
		list_remove(&mem->node);
	}
}

static void count(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	if (mem->state != MEM_LIVE)
		return;
	mems->free_pages += mem->map.free_pages;
	if (mem_is_empty(mem)) {
		mems->empty_count++;
		mems->empty_pages += mem->map.pages;
		list_add_tail(&mems->emptied, &mem->node);
	}
	dca__mem_rank(mem);
}

void dca__mem_enlist(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	mem->state = MEM_LIVE;
	mems->registered_pages += mem->map.pages;
	mems->pages_by_backing[mem->region.backing] += mem->map.pages;
	mems->live_pages += mem->map.pages;
	dca__memtable_add(&mems->live, mem);
	count(mem);
}

void dca__mem_withdraw(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	uncount(mem);
	dca__memtable_remove(&mems->live, mem);
	mems->live_pages -= mem->map.pages;
	mem->state = MEM_STALE;
	mems->stale_count++;
	list_add_tail(&mems->stale, &mem->node);
}

void dca__mem_delist(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	list_remove(&mem->node);
	mems->stale_count--;
	mems->registered_pages -= mem->map.pages;
	mems->pages_by_backing[mem->region.backing] -= mem->map.pages;
}

struct extent dca__mem_take(struct mem *mem, uint32_t first, uint32_t pages)
{
	uncount(mem);
	dca__pagemap_mark(&mem->map, first, pages, false);
	mem->heap->mems.taken_pages += pages;
	count(mem);

	return (struct extent){
		.addr = mem_addr(mem, (size_t)bytes_in(first)),
		/* A device may hand out pages before reg_mem has returned. */
		.lkey = mem->state == MEM_PENDING ? 0 : mem->region.desc.lkey,
		.mem = mem,
		.pages = pages,
	};
}

void dca__mem_give(struct mem *mem, uint32_t first, uint32_t pages)
{
	uncount(mem);
	dca__pagemap_mark(&mem->map, first, pages, true);
	mem->heap->mems.taken_pages -= pages;
	count(mem);
}
