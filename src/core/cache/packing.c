// SPDX-License-Identifier: BSD-2-Clause
#include "packing.h"

/*
 * A mem is oversized if it is this many times what it needs to be, in this many
 * passes in a row. For one that has expired, twice in one pass is enough.
 */
#define OVERSIZE_FACTOR 4U
#define OVERSIZED_LOOKS 3U

static enum use main_use(const struct mem *mem)
{
	enum use most = USE_RINGS;

	for (enum use use = 0; use < USES; use++) {
		if (mem->pages_by_use[use] > mem->pages_by_use[most])
			most = use;
	}
	return most;
}

static uint64_t used_bytes(const struct mem *mem)
{
	return bytes_in(mem->map.pages - mem->map.free_pages) -
	       mem->unused_bytes;
}

/* The pages that must take the place of @mem, for the floor and the headroom. */
static uint64_t pages_needed_without(const struct mem *mem)
{
	const struct heap *heap = mem->heap;
	const struct pool_config *config = &heap->device->config;
	uint64_t others = heap->mems.live_pages - mem->map.pages;
	uint64_t spare =
		sub_or_zero(heap_spare_pages(heap), mem->map.free_pages);

	return max_u64(sub_or_zero(config->floor_pages, others),
		       sub_or_zero(config->headroom_pages, spare));
}

static void watch_size(struct packing *packing, struct mem *mem)
{
	uint64_t used = mem->expired ? 0 : 2 * (uint64_t)mem->peak_pages;
	uint64_t needed = round_up(used + pages_needed_without(mem),
				   mem->heap->device->config.unit_pages);
	uint32_t factor = mem->expired ? 2 : OVERSIZE_FACTOR;

	/* A mem of which nothing is needed is released without a replacement. */
	if (!needed || mem->bulk_map || factor * needed > mem->map.pages) {
		mem->oversized_looks = 0;
	} else if (mem->expired || ++mem->oversized_looks >= OVERSIZED_LOOKS) {
		packing->oversized_key = mem->region.desc.key;
		packing->replacement_pages = needed;
	}
	mem->peak_pages = mem->map.pages - mem->map.free_pages;
}

/* Sets aside room for what is in @mem, and a quarter more, if there is that. */
static bool find_room_for(struct packing *packing, const struct mem *mem)
{
	uint64_t *room = &packing->room[main_use(mem)];
	uint64_t needed = used_bytes(mem) + used_bytes(mem) / 4;
	uint64_t headroom = bytes_in(mem->heap->device->config.headroom_pages);

	if (needed + headroom > *room + packing->room_for_any)
		return false;
	packing->room_for_any -= sub_or_zero(needed, *room);
	*room = sub_or_zero(*room, needed);
	return true;
}

static void choose_if_emptying(struct store *store, struct packing *packing,
			       struct mem *mem)
{
	uint64_t size = bytes_in(mem->map.pages), used = used_bytes(mem);

	if (!mem->expired && (mem->replaced || (!used && mem_is_emptying(mem))))
		return;
	if (used && !mem->general && !mem->bulk_map && 2 * used <= size &&
	    find_room_for(packing, mem)) {
		dca__mem_set_emptying(mem, true);
		return;
	}
	dca__slabs_reopen(&store->slabs, mem);
	watch_size(packing, mem);
	/* Offer no room in a tailored mem: what moved there would pin it. */
	if (mem->tailored)
		return;
	if (mem->general || !used)
		packing->room_for_any += size - used;
	else
		packing->room[main_use(mem)] += size - used;
}

bool dca__pack_some(struct store *store, struct packing *packing)
{
	const struct memtable *live = &store->heap->mems.live;

	for (uint32_t left = SLICE; packing->slot < live->end;
	     packing->slot++) {
		if (!left--)
			return false;
		if (live->slots[packing->slot])
			choose_if_emptying(store, packing,
					   live->slots[packing->slot]);
	}
	WRITE_ONCE(store->packing_pass, store->packing_pass + 1);
	return true;
}

bool dca__reopen_emptying_mem(struct store *store, uint64_t run)
{
	const struct memtable *live = &store->heap->mems.live;
	/* With no such run, its slabs may still have a free cell. */
	struct mem *mem = dca__memtable_oldest(
		live, SCORE_EMPTYING,
		memtable_has(live, SCORE_EMPTYING, run + 1) ? run + 1 : 1);

	if (mem)
		dca__slabs_reopen(&store->slabs, mem);
	return mem;
}
