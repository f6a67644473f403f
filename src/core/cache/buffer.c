// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "store.h"

const struct table_kind dca__buffer_table = {
	.record_size = sizeof(struct buffer),
	.max_records = 1U << 30,
};

static size_t retired_size(const struct layout *layout)
{
	uint64_t positions = 0;

	for (int ring = 0; ring < RINGS; ring++)
		positions += layout->rings[ring].depth;
	return (size_t)div_round_up(positions, 64) * sizeof(uint64_t);
}

struct buffer *dca__buffer_new(struct layout *layout)
{
	struct store *store = layout->store;
	struct buffer *buffer;
	uint32_t index;

	if (table_add(&store->buffers, &index))
		return NULL;
	buffer = store_buffer(store, index);
	*buffer = (struct buffer){ .index = index, .layout = layout };
	if (!layout_is(layout, DCA_QP_UNORDERED))
		return buffer;

	buffer->retired = calloc(1, retired_size(layout));
	if (!buffer->retired) {
		dca__buffer_free(buffer);
		return NULL;
	}
	return buffer;
}

void dca__buffer_free(struct buffer *buffer)
{
	const struct layout *layout = buffer->layout;
	struct store *store = layout->store;

	for (uint32_t i = 0; i < buffer->extents.count; i++)
		dca__heap_give(layout_account(layout),
			       &buffer->extents.items[i]);
	if (buffer->extents.room)
		free(buffer->extents.items);
	free(buffer->retired);
	dca__table_remove(&store->buffers, buffer->index);
}

void dca__buffer_undo(struct buffer *buffer)
{
	struct heap *heap = buffer->layout->store->heap;

	heap->undoing = true;
	dca__buffer_free(buffer);
	heap->undoing = false;
}

void dca__buffer_watch(struct buffer *buffer, const uint32_t *word,
		       uint32_t mask)
{
	static const uint32_t always = USABLE;

	buffer->watch = word ? word : &always;
	buffer->watch_mask = word ? mask : USABLE;
}

void dca__buffer_fill(struct buffer *buffer, struct extents *extents)
{
	struct heap *heap = buffer->layout->store->heap;
	struct extent first = extents->items[0];
	const uint32_t *usable = &first.mem->usable;

	/* A buffer in several mems watches the word that says if any is emptying. */
	for (uint32_t i = 1; i < extents->count; i++) {
		if (extents->items[i].mem != first.mem)
			usable = &heap->mems.usable;
	}
	if (extents->count == 1) {
		buffer->only = first;
		buffer->extents = (struct extents){ &buffer->only, 1, 0 };
		extents->count = 0;
	} else {
		buffer->extents = *extents;
		*extents = (struct extents){ 0 };
	}
	buffer->addr = first.addr;
	buffer->lkey = first.lkey;
	dca__buffer_watch(buffer, usable, USABLE);
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		if (buffer->layout->rings[ring].depth)
			dca__buffer_set_stretch(buffer, ring, 0);
	}
}

int dca__buffer_take(struct layout *layout, struct buffer **buffer,
		     struct shortage *shortage)
{
	struct demand demand = { { { (uint32_t)layout->pages, 1 } },
				 layout->pages,
				 USE_RINGS,
				 layout_account(layout) };
	struct buffer *new = dca__buffer_new(layout);
	int ret;

	if (!new)
		return -ENOMEM;
	for (int ring = 0; ring < RINGS && !layout_is(layout, DCA_QP_DIRECT);
	     ring++)
		demand.parts[ring] = layout->rings[ring].runs;
	ret = dca__heap_take(layout->store->heap, &demand, shortage);
	if (ret) {
		dca__buffer_free(new);
		return ret;
	}
	dca__buffer_fill(new, &layout->store->heap->found);
	*buffer = new;
	return 0;
}

bool dca__buffer_is_in_emptying_mem(const struct buffer *buffer)
{
	if (buffer_is_usable(buffer))
		return false;
	for (uint32_t i = 0; i < buffer->extents.count; i++) {
		if (mem_is_emptying(buffer->extents.items[i].mem))
			return true;
	}
	return false;
}

void dca__buffer_set_stretch(struct buffer *buffer, enum dca_ring which,
			     uint32_t position)
{
	const struct ring_geometry *ring = &buffer->layout->rings[which];
	uint32_t offset = slot_offset(ring, position),
		 page = offset / DCA_PAGE_SIZE;
	const struct extent *extent = dca__extents_find(&buffer->extents, page);
	/* A gap at the end of each page ends the stretch there. */
	uint32_t start = (ring->gap ? page : extent->start) * DCA_PAGE_SIZE;
	uint32_t end = start + (ring->gap ? 1 : extent->pages) * DCA_PAGE_SIZE;
	uint32_t first = position - (offset - start) / ring->stride;

	buffer->stretches[which] = (struct stretch){
		.origin = (uintptr_t)extent->addr +
			  (offset - extent->start * DCA_PAGE_SIZE) -
			  (uintptr_t)position * ring->stride,
		.lkey = extent->lkey,
		.first = first,
		.count = min_u32((end - start) / ring->stride,
				 ring->depth - first),
	};
}
