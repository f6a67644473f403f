// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "heap.h"

#define MIN_ROOM 4U

int dca__extents_reserve(struct heap *heap, struct extents *extents,
			 uint32_t more)
{
	struct extents larger = { .count = extents->count };

	if (extents->count + more <= extents->room)
		return 0;
	larger.room =
		max_u32(MIN_ROOM, 1U << log2_round_up(larger.count + more));
	larger.items = dca__record_get(&heap->records,
				       larger.room * sizeof(*larger.items));
	if (!larger.items)
		return -ENOMEM;
	if (larger.count)
		memcpy(larger.items, extents->items,
		       larger.count * sizeof(*larger.items));
	dca__extents_free(heap, extents);
	*extents = larger;
	return 0;
}

int dca__extents_take(struct heap *heap, struct extents *extents,
		      struct mem *mem, uint32_t first, uint32_t pages,
		      enum use use)
{
	struct extent *extent;

	if (dca__extents_reserve(heap, extents, 1))
		return -ENOMEM;
	extent = &extents->items[extents->count];
	*extent = dca__mem_take(mem, first, pages, use);
	if (extents->count++)
		extent->start = extent[-1].start + extent[-1].pages;
	return 0;
}

void dca__extents_free(struct heap *heap, struct extents *extents)
{
	if (extents->room)
		dca__record_put(&heap->records, extents->items,
				extents->room * sizeof(*extents->items));
	*extents = (struct extents){ 0 };
}

void dca__extents_undo(struct heap *heap, struct extents *extents)
{
	for (uint32_t i = 0; i < extents->count; i++)
		dca__mem_give(&extents->items[i]);
	dca__extents_free(heap, extents);
}

const struct extent *dca__extents_find(const struct extents *extents,
				       uint32_t page)
{
	const struct extent *extent = extents->items;

	for (uint32_t left = extents->count; left > 1;) {
		uint32_t half = left / 2;

		extent += extent[half].start <= page ? half : 0;
		left -= half;
	}
	return extent;
}
