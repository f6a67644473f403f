/* SPDX-License-Identifier: BSD-2-Clause */
/* A list of extents that are taken, in the order of the buffer they make up. */
#ifndef DCA_CORE_EXTENTS_H
#define DCA_CORE_EXTENTS_H

#include "mem.h"

/* @items is from malloc(), unless @room is 0. */
struct extents {
	struct extent *items;
	uint32_t count;
	uint32_t room;
};

/* Makes room for @more, so that appending them cannot fail. */
int dca__extents_make_room(struct extents *extents, uint32_t more);
/* Takes free pages of @mem, and appends them. */
int dca__extents_take(struct extents *extents, struct mem *mem, uint32_t first,
		      uint32_t pages, enum use use);
/* Frees the pages, which nobody has used, and empties the list. Its array stays. */
void dca__extents_undo(struct extents *extents);
/* The extent that holds a page of the buffer. Needs no lock of its own. */
const struct extent *dca__extents_find(const struct extents *extents,
				       uint32_t page);

#endif
