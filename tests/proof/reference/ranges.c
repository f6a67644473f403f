// SPDX-License-Identifier: BSD-2-Clause
/*
 * Live slots and leases. They never move, so a range that is apart from the
 * others and registered when it is taken stays so until a mem is released.
 */
#include <string.h>

#include "reference.h"

#define OWNER_SHIFT 3

static struct range *live[QPS * RINGS * MAX_DEPTH + LEASES];
static uint32_t live_count;

/* A QP may meet what it wrote itself. A lease is always a new owner. */
static void check_scrubbed(const struct range *range, uint32_t owner)
{
	const uint8_t *bytes = (const uint8_t *)range->addr;

	for (uint32_t i = 0; i < range->length; i += 1 + i / 8)
		require(!bytes[i] || (owner != LEASE_OWNER &&
				      bytes[i] >> OWNER_SHIFT == owner + 1));
}

void range_take(struct range *range, uint32_t owner)
{
	const struct spy_mem *mem = spy_mem_at(range->addr);
	uintptr_t start = (uintptr_t)range->addr, end = start + range->length;

	require(mem && !mem->stale && mem->lkey == range->lkey);
	require(end <= (uintptr_t)mem->addr + mem->length);
	for (uint32_t i = 0; i < live_count; i++)
		require((uintptr_t)live[i]->addr >= end ||
			(uintptr_t)live[i]->addr + live[i]->length <= start);
	if (pool_is(DCA_POOL_SCRUB))
		check_scrubbed(range, owner);

	range->tag = (uint8_t)((owner + 1) << OWNER_SHIFT |
			       live_count % (1 << OWNER_SHIFT));
	memset(range->addr, range->tag, range->length);
	range->place = live_count;
	live[live_count++] = range;
}

void range_give(struct range *range)
{
	if (!range->addr)
		return;
	require_eq((uint8_t)*range->addr, range->tag);
	require(!memcmp(range->addr, range->addr + 1, range->length - 1));
	spy_mem_at(range->addr)->used_ns = rig.now_ns;
	live[range->place] = live[--live_count];
	live[range->place]->place = range->place;
	range->addr = NULL;
}

/* Both ends after every step; all between them when the range is given back. */
void check_ranges(void)
{
	for (uint32_t i = 0; i < live_count; i++) {
		const struct range *range = live[i];

		require_eq((uint8_t)range->addr[0], range->tag);
		require_eq((uint8_t)range->addr[range->length - 1], range->tag);
	}
}

/* The end of the gap that starts at @start, which is @start if there is none. */
static uintptr_t end_of_gap(const struct spy_mem *mem, uintptr_t start,
			    uint64_t margin)
{
	uintptr_t end = (uintptr_t)mem->addr + mem->length;

	for (uint32_t i = 0; i < live_count && start < end; i++) {
		uintptr_t first = (uintptr_t)live[i]->addr;
		uint64_t size = block_bytes(live[i]->room);
		uintptr_t keep = (uintptr_t)(size % PAGE ? margin : 0);

		if (first - (uintptr_t)mem->addr < mem->length &&
		    first + size + keep > start && first - keep < end)
			end = first - keep;
	}
	return end > start ? end : start;
}

uint64_t longest_gap(uint64_t margin)
{
	uint64_t longest = 0;

	for (const struct spy_mem *mem = spy.mems;
	     mem < spy.mems + spy.mem_count; mem++) {
		uintptr_t start = (uintptr_t)mem->addr;

		while (!mem->stale &&
		       start < (uintptr_t)mem->addr + mem->length) {
			uint64_t gap =
				(end_of_gap(mem, start, margin) - start) /
				PAGE * PAGE;

			longest = gap > longest ? gap : longest;
			start += (uintptr_t)(gap + PAGE);
		}
	}
	return longest;
}

void check_release(enum spy_op op, bool after, const struct dca_mem *mem)
{
	if (op != SPY_DEREG || after)
		return;
	for (uint32_t i = 0; i < live_count; i++)
		require((uintptr_t)live[i]->addr - (uintptr_t)mem->addr >=
			mem->length);
	/* Maintain may also release a mem early to make way for one that it registers. */
	if (ref.maintaining && !rig_places_pages() && !refused_ever() &&
	    !ref.attr.headroom_size && !pool_is(DCA_POOL_DEFERRED_GROWTH) &&
	    !ref.lease_has_waited && !ref.a_turn_has_failed)
		require(rig.now_ns - spy_mem_at(mem->addr)->used_ns >=
			ref.idle_ns);
}
