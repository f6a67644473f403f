// SPDX-License-Identifier: BSD-2-Clause
/* Taking and freeing blocks: a record, and a cell of a slab. */
#include "slab.h"

/*
 * A record whose page was given back reads as zero. It starts at a new odd
 * generation, so that the ids of its old leases do not match again.
 */
static void start_lease(struct slabs *slabs, struct lease *lease)
{
	uint64_t generation = (slabs->last_generation += 0x9e3779baU) | 1;

	if (!lease->id)
		WRITE_ONCE(lease->id, generation << LEASE_INDEX_BITS |
					      (lease->block.next ^ 1));
	WRITE_RELEASE(lease->addr, NULL);
}

int dca__block_blank(struct slabs *slabs, enum block_kind kind, uint32_t length,
		     struct block **block)
{
	uint32_t index;
	uint32_t shard = dca__shards_find(&slabs->heap->device->shards);
	int ret = dca__table_add_for(&slabs->blocks[kind], shard, &index);

	if (ret)
		return ret;
	*block = table_at(&slabs->blocks[kind], index);
	(*block)->mem = NULL;
	(*block)->length = length;
	(*block)->next = (*block)->prev = index;
	block_set_tag(*block, 0, class_of(length));
	if (kind == BLOCK_LEASE)
		start_lease(slabs, (struct lease *)*block);
	return 0;
}

static int take_block(struct slabs *slabs, const struct block_order *order,
		      struct block **block, struct shortage *shortage)
{
	int ret = dca__block_blank(slabs, order->kind, order->length, block);

	if (ret)
		return ret;
	ret = dca__slab_take(slabs, order, *block, shortage);
	if (ret)
		dca__table_remove(&slabs->blocks[order->kind], (*block)->next);
	else if (order->kind == BLOCK_LEASE)
		lease_show_memory((struct lease *)*block);
	return ret;
}

struct block *dca__block_take_spare(struct slabs *slabs,
				    const struct block_order *order)
{
	struct shortage unused;
	struct block *block;

	if (!dca__slab_has_cell(slabs, order) ||
	    take_block(slabs, order, &block, &unused))
		return NULL;
	return block;
}

/* The shortage is of one block; make it that of the rest of the order. */
static void scale_shortage(struct heap *heap, const struct block_order *order,
			   uint32_t taken, struct shortage *shortage)
{
	uint64_t all = dca__order_pages(order), room = dca__heap_room(heap);
	uint64_t most = heap->device->config.largest_mem_pages;
	struct block_order rest = *order;

	/*
	 * Slabs in small mems waste pages, which may be why the cap was reached. One
	 * larger mem in place of several empty ones can then still help.
	 */
	if (shortage->over_cap) {
		dca__reserve_lift(heap);
		shortage->over_cap =
			all > dca__account_room(heap, order->account) ||
			heap->mems.empty_count < 2;
		return;
	}
	/* Free pages in mems of another use can make up for a lack of room. */
	if (heap_prefers_new_mem(heap) && all <= heap->mems.free_pages + room)
		most = room;
	rest.count -= taken;
	shortage->missing = min_u64(
		max_u64(dca__order_pages(&rest), shortage->pages_each), most);
}

int dca__blocks_take(struct slabs *slabs, const struct block_order *order,
		     uint32_t *last, struct shortage *shortage)
{
	const struct table *table = &slabs->blocks[BLOCK_SLOT];
	uint32_t newest = 0;

	for (uint32_t taken = 0; taken < order->count; taken++) {
		bool had_more_room = slabs->heap->has_more_room;
		struct block *block;
		int ret = take_block(slabs, order, &block, shortage);

		if (!ret) {
			newest = taken ? block_link(table, newest, block) :
					 block->next;
			continue;
		}
		if (taken)
			dca__blocks_undo(slabs, newest);
		/* Undoing frees nothing that was not free before. */
		slabs->heap->has_more_room = had_more_room;
		if (ret == NO_PAGES && order->count > 1)
			scale_shortage(slabs->heap, order, taken, shortage);
		return ret;
	}
	*last = newest;
	return 0;
}

void dca__block_free(struct slabs *slabs, struct block *block)
{
	CHECK(block->next == block->prev);
	dca__table_remove(&slabs->blocks[dca__slab_give(slabs, block)],
			  block->next);
}

void dca__blocks_undo(struct slabs *slabs, uint32_t index)
{
	const struct table *table = &slabs->blocks[BLOCK_SLOT];
	struct block *last = block_at(table, index), *block;

	slabs->heap->undoing = true;
	do {
		block = block_at(table, last->next);
		block_unlink(table, block);
		dca__block_free(slabs, block);
	} while (block != last);
	slabs->heap->undoing = false;
}
