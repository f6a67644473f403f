// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "extents.h"

int dca__extents_make_room(struct extents *extents, uint32_t more)
{
	uint32_t room = 1U << log2_round_up(extents->count + more);
	struct extent *items;

	if (room <= extents->room)
		return 0;
	items = realloc(extents->items, room * sizeof(*items));
	if (!items)
		return -ENOMEM;
	extents->items = items;
	extents->room = room;
	return 0;
}

int dca__extents_take(struct extents *extents, struct mem *mem, uint32_t first,
		      uint32_t pages, enum use use)
{
	struct extent *extent;

	if (dca__extents_make_room(extents, 1))
		return -ENOMEM;
	extent = &extents->items[extents->count];
	*extent = dca__mem_take(mem, first, pages, use);
	if (extents->count++)
		extent->start = extent[-1].start + extent[-1].pages;
	return 0;
}

void dca__extents_undo(struct extents *extents)
{
	for (uint32_t i = 0; i < extents->count; i++)
		dca__mem_give(&extents->items[i]);
	extents->count = 0;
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
