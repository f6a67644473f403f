// SPDX-License-Identifier: BSD-2-Clause
#include "store.h"

struct buffer *dca__buffer_new(struct layout *layout)
{
	struct buffer *buffer =
		dca__record_get(&layout->store->heap->records, sizeof(*buffer));

	if (buffer)
		*buffer = (struct buffer){ .layout = layout };
	return buffer;
}

void dca__buffer_free(struct buffer *buffer)
{
	struct store *store = buffer->layout->store;

	for (int ring = 0; ring < RINGS; ring++)
		slot_queue_free(store->heap, &buffer->sparse.queues[ring]);
	dca__extents_free(store->heap, &buffer->extents);
	dca__record_put(&store->heap->records, buffer, sizeof(*buffer));
}

void dca__buffer_bind(struct buffer *buffer, struct dca_qp *qp)
{
	struct buffers *buffers = &buffer->layout->store->buffers;

	if (!buffer->is_sparse) {
		buffer->addr = buffer->extents.items[0].addr;
		buffer->lkey = buffer->extents.items[0].lkey;
		buffer->pages = (uint32_t)buffer->layout->pages;
	}
	buffer->owner = qp;
	list_add_tail(&buffers->all, &buffer->node);
	buffers->count++;
}

void dca__buffer_release(struct buffer *buffer, struct account account)
{
	for (uint32_t i = 0; i < buffer->extents.count; i++) {
		struct extent *extent = &buffer->extents.items[i];

		dca__heap_give(account, extent->mem, extent->addr,
			       extent->pages);
	}
	dca__cache_leave(buffer);
	list_remove(&buffer->node);
	buffer->layout->store->buffers.count--;
	dca__buffer_free(buffer);
}
