// SPDX-License-Identifier: BSD-2-Clause
#include "sparse.h"
#include "../base/poison.h"
#include "host_placer.h"

#define SLOT_ALIGNMENT 64U
#define MIN_QUEUE_SIZE 4U

static uint32_t padded(uint32_t length)
{
	return (uint32_t)round_up(length, SLOT_ALIGNMENT);
}

static uint32_t room_after(uint32_t offset)
{
	return -offset % DCA_PAGE_SIZE;
}

static uint32_t open_room(const struct sparse *sparse)
{
	return sparse->open_mem ? room_after(sparse->open_offset) : 0;
}

static struct sparse_slot *queue_slot(const struct slot_queue *queue,
				      uint32_t seq)
{
	return &queue->slots[seq & (queue->size - 1)];
}

static int resize_queue(struct qp_set *set, struct slot_queue *queue,
			const struct cursor *cursor, uint32_t least)
{
	struct slot_queue resized = {
		.size = max_u32(MIN_QUEUE_SIZE, 1U << log2_round_up(least)),
	};

	resized.slots = dca__record_get(&set->heap->records,
					resized.size * sizeof(*resized.slots));
	if (!resized.slots)
		return -ENOMEM;
	for (uint32_t seq = cursor->tail; seq != cursor->head; seq++)
		*queue_slot(&resized, seq) = *queue_slot(queue, seq);
	slot_queue_free(set->heap, queue);
	*queue = resized;
	return 0;
}

static struct demand demand_of_slots(uint32_t count, uint32_t length)
{
	uint32_t per_page = DCA_PAGE_SIZE / padded(length);

	return per_page ? demand_of_runs(1, div_round_up(count, per_page)) :
			  demand_of_runs(pages_for(length), count);
}

uint64_t dca__sparse_pages(uint32_t count, uint32_t length)
{
	return demand_of_slots(count, length).pages;
}

/* The slots of one claim that are still to be given a place. */
struct batch {
	struct sparse *sparse;
	struct slot_queue *queue;
	uint32_t seq;
	uint32_t left;
	uint32_t length;
};

/* Only the last page of a slot is ever shared, so only that one is counted. */
static uint32_t last_page(const struct sparse_slot *slot)
{
	return (slot->offset + slot->length - 1) / DCA_PAGE_SIZE;
}

/* Lays slots end to end from @offset, and keeps the roomiest remainder open. */
static void fill(struct batch *batch, struct mem *mem, uint32_t offset,
		 uint32_t room)
{
	struct sparse *sparse = batch->sparse;
	uint32_t size = padded(batch->length);

	for (; batch->left && size <= room; batch->left--) {
		struct sparse_slot *slot =
			queue_slot(batch->queue, batch->seq++);

		*slot = (struct sparse_slot){ mem, offset, batch->length };
		mem->page_refs[last_page(slot)]++;
		unpoison((char *)mem->region.desc.addr + offset, batch->length);
		offset += size;
		room -= size;
	}
	if (room > open_room(sparse)) {
		sparse->open_mem = mem;
		sparse->open_offset = offset;
	}
}

static void fill_all(struct batch *batch, const struct extents *extents)
{
	struct sparse *sparse = batch->sparse;
	struct mem *open_mem = sparse->open_mem;
	uint32_t block = (uint32_t)pages_for(batch->length);

	if (open_mem) {
		sparse->open_mem = NULL;
		fill(batch, open_mem, sparse->open_offset,
		     room_after(sparse->open_offset));
	}
	for (uint32_t i = 0; i < extents->count; i++) {
		const struct extent *extent = &extents->items[i];
		uint32_t first = mem_page_of(extent->mem, extent->addr);

		for (uint32_t page = 0; page < extent->pages; page += block)
			fill(batch, extent->mem, (first + page) * DCA_PAGE_SIZE,
			     block * DCA_PAGE_SIZE);
	}
}

static int back(struct dca_qp *qp, struct buffer *buffer, enum dca_ring ring,
		uint32_t count, uint32_t length)
{
	struct qp_set *set = qp_set(qp);
	const struct cursor *cursor = qp_cursor(qp, ring);
	struct sparse *sparse = &buffer->sparse;
	struct slot_queue *queue = &sparse->queues[ring];
	uint32_t claimed = cursor_claimed(cursor) + count;
	uint32_t shared = min_u32(count, open_room(sparse) / padded(length));
	struct demand demand = demand_of_slots(count - shared, length);
	struct extents extents = { 0 };
	int ret = 0;

	/* The pages come last, as they are the one step that may grow. */
	if (claimed > queue->size)
		ret = resize_queue(set, queue, cursor, claimed);
	if (!ret && demand.pages)
		ret = dca__host_take(qp, &demand, &extents);
	if (ret)
		return ret;

	fill_all(&(struct batch){ sparse, queue, cursor->head, count, length },
		 &extents);
	buffer->pages += (uint32_t)demand.pages;
	dca__extents_free(set->heap, &extents);
	return 0;
}

int dca__sparse_back(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
		     uint32_t length)
{
	struct buffer *buffer = qp->buffer;
	int ret;

	if (buffer)
		return back(qp, buffer, ring, count, length);

	buffer = dca__buffer_new(qp_layout(qp));
	if (!buffer)
		return -ENOMEM;
	buffer->is_sparse = true;
	ret = back(qp, buffer, ring, count, length);
	if (ret) {
		dca__buffer_free(buffer);
		return ret;
	}
	dca__buffer_bind(buffer, qp);
	qp->buffer = buffer;
	return 0;
}

static void free_slot(struct dca_qp *qp, const struct sparse_slot *slot)
{
	struct sparse *sparse = &qp->buffer->sparse;
	struct mem *mem = slot->mem;
	uint32_t first = slot->offset / DCA_PAGE_SIZE, last = last_page(slot);
	uint32_t pages = last - first;

	poison((char *)mem->region.desc.addr + slot->offset, slot->length);
	CHECK(mem->page_refs[last]);
	if (!--mem->page_refs[last]) {
		pages++;
		if (sparse->open_mem == mem &&
		    sparse->open_offset / DCA_PAGE_SIZE == last)
			sparse->open_mem = NULL;
	}
	if (pages)
		dca__heap_give(qp_account(qp), mem,
			       (char *)mem->region.desc.addr + bytes_in(first),
			       pages);
	qp->buffer->pages -= pages;
}

void dca__sparse_retire(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
			uint32_t count)
{
	struct slot_queue *queue = &qp->buffer->sparse.queues[ring];
	const struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t claimed = cursor_claimed(cursor);

	for (uint32_t i = 0; i < count; i++)
		free_slot(qp, queue_slot(queue, seq + i));
	/* If this fails, the queue only stays larger than it need be. */
	if (claimed && queue->size > 8 * claimed)
		resize_queue(qp_set(qp), queue, cursor, 2 * claimed);
}

uint32_t dca__sparse_slot(const struct sparse *sparse, enum dca_ring ring,
			  uint32_t seq, struct dca_slot *slot)
{
	const struct sparse_slot *found =
		queue_slot(&sparse->queues[ring], seq);

	*slot = (struct dca_slot){
		.addr = (char *)found->mem->region.desc.addr + found->offset,
		.lkey = found->mem->region.desc.lkey,
		.seq = seq,
	};
	return found->length;
}
