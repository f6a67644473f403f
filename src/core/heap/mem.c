// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>
#include <stdlib.h>

#include "heap.h"

/* However small the unit, a mem under this size is not worth keeping apart. */
#define MIN_HUGE_RUN (4U << 20)

void dca__mems_init(struct mems *mems)
{
	mems->usable = USABLE;
	map_init(&mems->by_key);
	list_init(&mems->registered);
	list_init(&mems->emptied);
	list_init(&mems->idle);
	list_init(&mems->stale);
}

/* The most pages that @use may take here, while uses keep apart. */
static uint32_t share_of(const struct mem *mem, enum use use)
{
	const struct mems *mems = &mem->heap->mems;
	const uint32_t *pages = mem->pages_by_use;
	uint32_t others = mem->map.pages - mem->map.free_pages - pages[use];
	uint32_t half = mem->map.pages / 2;

	if (mem->general || !others)
		return UINT32_MAX;
	if (use == USE_RINGS || pages[USE_RINGS])
		return 0;
	/*
	 * While rings have most of the pool, small and large leases may share a mem.
	 * Each gets half of it, so that a burst of one leaves room for the other.
	 */
	if (2 * mems->pages_by_use[USE_RINGS] <= mems->taken_pages ||
	    others > half)
		return 0;
	return (uint32_t)sub_or_zero(half, pages[use]);
}

static void update_scores(struct mem *mem)
{
	uint32_t longest = pagemap_longest(mem_bulk_map(mem));
	uint32_t run = mem_is_emptying(mem) ? 0 : longest;
	uint32_t size = score_of_size(mem->map.pages);
	bool empty = mem_is_empty(mem);
	struct scores scores = { {
		[SCORE_RUN] = run,
		[SCORE_EMPTYING] = mem_is_emptying(mem) ? longest + 1 : 0,
		[SCORE_NOT_GENERAL] = !mem->general && !mem->replaced,
		[SCORE_EMPTY] = empty ? size : 0,
		[SCORE_EXPIRED] = mem->expired ? size : 0,
	} };

	for (enum use use = 0; use < USES; use++)
		scores.of[score_for(use)] = min_u32(run, share_of(mem, use));
	if (mem->tailored) {
		scores.of[SCORE_RUN_IF_TAILORED] =
			scores.of[SCORE_RUN_FOR_LARGE_LEASES];
		scores.of[SCORE_RUN_FOR_LARGE_LEASES] = 0;
		scores.of[SCORE_RUN_FOR_SMALL_LEASES] = 0;
	}
	if (mem->state == MEM_LIVE)
		dca__memtable_score(&mem->heap->mems.live, mem, &scores);
}

bool dca__mems_age(struct mems *mems, uint64_t now_ns, uint64_t linger_ns,
		   uint32_t most)
{
	list_for_each_safe(node, &mems->emptied) {
		if (!most--)
			return false;
		container_of(node, struct mem, node)->empty_since_ns = now_ns;
		list_move_tail(&mems->idle, node);
	}
	list_for_each_safe(node, &mems->idle) {
		struct mem *mem = container_of(node, struct mem, node);

		if (now_ns - mem->empty_since_ns < linger_ns)
			break;
		if (!most--)
			return false;
		list_remove(node);
		mem->expired = true;
		update_scores(mem);
	}
	return true;
}

struct mem *dca__mem_new(struct heap *heap, uint32_t pages)
{
	struct mem *mem;

	if (dca__memtable_make_room(&heap->mems.live))
		return NULL;
	mem = calloc(1, sizeof(*mem) + pages * sizeof(struct slab *));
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
	mem->usable = USABLE;
	list_init(&mem->age_node);
	list_init(&mem->node);
	list_init(&mem->closed_slabs);
	return mem;
}

void dca__mem_free(struct mem *mem)
{
	dca__pagemap_free(&mem->map);
	free(mem);
}

/* Ranges that overlap are equal, so a single byte finds its mem. */
static int compare_ranges(const void *left, const void *right)
{
	const struct dca_mem *a = left, *b = right;
	uintptr_t a_start = (uintptr_t)a->addr, b_start = (uintptr_t)b->addr;

	if (a_start < b_start)
		return b_start - a_start < a->length ? 0 : -1;
	return a_start - b_start >= b->length;
}

int dca__mem_publish(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	if (map_add(&mems->by_key, &mem->region.desc.key))
		return -ENOMEM;
	if (tsearch(&mem->region.desc, &mems->by_address, compare_ranges))
		return 0;
	map_remove(&mems->by_key, &mem->region.desc.key);
	return -ENOMEM;
}

void dca__mem_unpublish(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	tdelete(&mem->region.desc, &mems->by_address, compare_ranges);
	map_remove(&mems->by_key, &mem->region.desc.key);
}

struct mem *dca__mem_at(struct heap *heap, const void *addr)
{
	struct dca_mem byte = { .addr = (void *)addr, .length = 1 };
	struct dca_mem **found =
		tfind(&byte, &heap->mems.by_address, compare_ranges);

	return found ? container_of(*found, struct mem, region.desc) : NULL;
}

struct mem *dca__mem_find(struct heap *heap, uint64_t key)
{
	uint64_t *found = map_find(&heap->mems.by_key, key);

	return found ? container_of(found, struct mem, region.desc.key) : NULL;
}

bool dca__mem_seek(struct heap *heap, uint64_t *key)
{
	const struct list *all = &heap->mems.registered;
	const struct mem *last = dca__mem_find(heap, *key - 1);
	/* If that one has been released, the search starts again. */
	const struct list *start =
		last && !list_empty(&last->age_node) ? &last->age_node : all;

	for (struct list *node = start->next; node != all; node = node->next) {
		struct mem *mem = container_of(node, struct mem, age_node);

		if (mem->region.desc.key >= *key) {
			*key = mem->region.desc.key;
			return true;
		}
	}
	return false;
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
	update_scores(mem);
}

static void set_general(struct mem *mem, bool general)
{
	struct mems *mems = &mem->heap->mems;

	if (mem->general)
		mems->general_pages -= mem->map.pages;
	mem->general = general;
	if (mem->general)
		mems->general_pages += mem->map.pages;
	update_scores(mem);
}

/* The oldest mems are general: at least one, and all that the floor keeps. */
static void choose_general(struct heap *heap)
{
	struct mems *mems = &heap->mems;

	while (mems->general_pages <
		       max_u64(heap->device->config.floor_pages, 1) &&
	       memtable_has(&mems->live, SCORE_NOT_GENERAL, 1))
		set_general(dca__memtable_oldest(&mems->live, SCORE_NOT_GENERAL,
						 1),
			    true);
}

void dca__mem_set_emptying(struct mem *mem, bool emptying)
{
	struct mems *mems = &mem->heap->mems;

	if (emptying == mem_is_emptying(mem))
		return;
	mems->emptying_count += emptying ? 1 : -1U;
	WRITE_ONCE(mem->usable, emptying ? 0 : USABLE);
	WRITE_ONCE(mems->usable, mems->emptying_count ? 0 : USABLE);
	mem->replaced = false;
	mem->oversized_looks = 0;
	update_scores(mem);
}

void dca__mem_replace(struct mem *mem)
{
	dca__mem_set_emptying(mem, true);
	mem->replaced = true;
	set_general(mem, false);
	choose_general(mem->heap);
}

void dca__mem_enlist(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	mem->state = MEM_LIVE;
	list_add_tail(&mems->registered, &mem->age_node);
	mems->registered_pages += mem->map.pages;
	mems->pages_by_backing[mem->region.backing] += mem->map.pages;
	mems->live_pages += mem->map.pages;
	dca__memtable_add(&mems->live, mem);
	count(mem);
	choose_general(mem->heap);
}

void dca__mem_withdraw(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	dca__mem_set_emptying(mem, false);
	set_general(mem, false);
	uncount(mem);
	dca__memtable_remove(&mems->live, mem);
	mems->live_pages -= mem->map.pages;
	mem->state = MEM_STALE;
	mems->stale_count++;
	list_add_tail(&mems->stale, &mem->node);
	choose_general(mem->heap);
}

void dca__mem_delist(struct mem *mem)
{
	struct mems *mems = &mem->heap->mems;

	list_remove(&mem->age_node);
	list_remove(&mem->node);
	mems->stale_count--;
	mems->registered_pages -= mem->map.pages;
	mems->pages_by_backing[mem->region.backing] -= mem->map.pages;
}

void dca__mem_set_bulk_map(struct mem *mem, struct pagemap *bulk_map)
{
	uncount(mem);
	mem->bulk_map = bulk_map;
	count(mem);
}

static void mark(struct mem *mem, uint32_t first, uint32_t pages, bool free)
{
	uint32_t end = first + pages;

	dca__pagemap_mark(&mem->map, first, pages, free);
	if (!mem->bulk_map)
		return;
	/* The reserve's own pages are never free in the bulk map. */
	first = max_u32(first, mem->heap->reserve.pages);
	if (first < end)
		dca__pagemap_mark(mem->bulk_map, first, end - first, free);
}

/* A mem that the floor, the headroom or the reserve needs is never tailored. */
static bool is_tailored_to(const struct mem *mem, uint32_t pages)
{
	const struct pool_config *config = &mem->heap->device->config;

	return mem->map.pages - pages < config->unit_pages &&
	       pages >= TAILORED_RATIO * config->unit_pages &&
	       pages >= pages_for(MIN_HUGE_RUN) && !mem->bulk_map &&
	       mem->map.pages >=
		       max_u64(config->floor_pages, config->headroom_pages) +
			       config->unit_pages;
}

struct extent dca__mem_take(struct mem *mem, uint32_t first, uint32_t pages,
			    enum use use)
{
	struct mems *mems = &mem->heap->mems;

	uncount(mem);
	mark(mem, first, pages, false);
	mem->pages_by_use[use] += pages;
	mem->tailored |= is_tailored_to(mem, pages);
	mem->peak_pages =
		max_u32(mem->peak_pages, mem->map.pages - mem->map.free_pages);
	mems->pages_by_use[use] += pages;
	mems->taken_pages += pages;
	count(mem);

	return (struct extent){
		.addr = mem_addr(mem, (size_t)bytes_in(first)),
		/* A device may hand out pages before reg_mem has returned. */
		.lkey = mem->state == MEM_PENDING ? 0 : mem->region.desc.lkey,
		.mem = mem,
		.pages = pages,
		.use = use,
	};
}

void dca__mem_give(const struct extent *extent)
{
	struct mem *mem = extent->mem;
	struct mems *mems = &mem->heap->mems;

	CHECK(mem->pages_by_use[extent->use] >= extent->pages);
	uncount(mem);
	mark(mem, mem_page_of(mem, extent->addr), extent->pages, true);
	mem->pages_by_use[extent->use] -= extent->pages;
	mems->pages_by_use[extent->use] -= extent->pages;
	mems->taken_pages -= extent->pages;
	count(mem);
}

void dca__mems_check(const struct mems *mems)
{
	uint64_t live = 0, free = 0, empty = 0, general = 0, emptying = 0;

	for (uint32_t slot = 0; slot < mems->live.end; slot++) {
		const struct mem *mem = mems->live.slots[slot];
		uint32_t taken = 0;

		if (!mem)
			continue;
		for (enum use use = 0; use < USES; use++)
			taken += mem->pages_by_use[use];
		CHECK(mem->slot == slot && mem->state == MEM_LIVE);
		CHECK(taken + mem->map.free_pages == mem->map.pages);
		CHECK(mem->unused_bytes <= bytes_in(taken));
		CHECK(!mem->expired || !taken);
		CHECK(mem_is_emptying(mem) || list_empty(&mem->closed_slabs));
		live += mem->map.pages;
		free += mem->map.free_pages;
		empty += mem_is_empty(mem) ? mem->map.pages : 0;
		general += mem->general ? mem->map.pages : 0;
		emptying += mem_is_emptying(mem);
	}
	CHECK(live == mems->live_pages && free == mems->free_pages);
	CHECK(empty == mems->empty_pages && general == mems->general_pages);
	CHECK(emptying == mems->emptying_count);
}
