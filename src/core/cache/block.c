// SPDX-License-Identifier: BSD-2-Clause
/* Taking and freeing blocks: a record, and a run of pages or a cell of a slab. */
#include "slab.h"

static bool is_run(uint32_t size)
{
	return size % DCA_PAGE_SIZE == 0;
}

/* The pages that a run needs beyond its own, to be sure of an aligned start. */
static uint32_t alignment_slack(const struct block_order *order)
{
	return (uint32_t)sub_or_zero(order->alignment / DCA_PAGE_SIZE, 1);
}

uint64_t dca__order_pages(const struct block_order *order)
{
	uint32_t size = rounded_size(order->length);

	if (is_run(size) || order->count == 1)
		return pages_for(size) * order->count + alignment_slack(order);
	return dca__slab_pages_for(size, order->count);
}

/* Gives a record that is alone, and has no memory yet. */
static int add_record(struct slabs *slabs, enum block_kind kind,
		      uint32_t length, struct block **block)
{
	uint32_t index;
	uint32_t shard = dca__shards_find(&slabs->heap->device->shards);
	int ret = dca__table_add_for(&slabs->blocks[kind], shard, &index);

	if (ret)
		return ret;
	*block = block_at(&slabs->blocks[kind], index);
	(*block)->length = length;
	(*block)->next = (*block)->prev = index;
	/*
	 * A record whose page was given back reads as zero. Start it at a new even
	 * stamp, so that the ids of its old leases do not match again.
	 */
	if (!(*block)->stamp)
		(*block)->stamp = slabs->stamp_seed += 0x9e3779baU;
	block_set_tag(*block, 0, class_of(length));
	return 0;
}

static void remove_record(struct slabs *slabs, enum block_kind kind,
			  struct block *block)
{
	block_set_tag(block, 0, 0);
	dca__table_remove(&slabs->blocks[kind], block->next);
}

/* Gives back the pages before the aligned ones, and after. */
static void trim_to_alignment(const struct block_order *order,
			      struct extent *extent)
{
	struct extent before = *extent, after = *extent;

	before.pages =
		(uint32_t)(-(uintptr_t)extent->addr & (order->alignment - 1)) /
		DCA_PAGE_SIZE;
	after.pages = alignment_slack(order) - before.pages;
	extent->addr += bytes_in(before.pages);
	extent->pages -= alignment_slack(order);
	after.addr = extent->addr + bytes_in(extent->pages);
	if (before.pages)
		dca__heap_give_unused(order->account, &before);
	if (after.pages)
		dca__heap_give_unused(order->account, &after);
}

static int take_run(struct slabs *slabs, const struct block_order *order,
		    struct block *block, struct shortage *shortage)
{
	uint32_t size = rounded_size(order->length), first;
	struct extent extent;
	int ret = dca__heap_take_run(slabs->heap,
				     pages_for(size) + alignment_slack(order),
				     use_of(order->kind, size), order->account,
				     &extent, shortage);

	if (ret)
		return ret;
	if (alignment_slack(order))
		trim_to_alignment(order, &extent);
	first = mem_page_of(extent.mem, extent.addr);
	block->mem = extent.mem;
	block->offset = first * DCA_PAGE_SIZE;
	if (order->kind == BLOCK_LEASE)
		mark_pages(extent.mem, first, extent.pages, USER_STEP,
			   (uintptr_t)block + USER_IS_LEASE);
	return 0;
}

static int take_block(struct slabs *slabs, const struct block_order *order,
		      struct block **block, struct shortage *shortage)
{
	int ret = add_record(slabs, order->kind, order->length, block);

	if (ret)
		return ret;
	ret = is_run(rounded_size(order->length)) ?
		      take_run(slabs, order, *block, shortage) :
		      dca__slab_take(slabs, order, *block, shortage);
	if (ret)
		remove_record(slabs, order->kind, *block);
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
	const struct table *table = &slabs->blocks[order->kind];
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
			dca__blocks_undo(slabs, order->kind, order->account,
					 newest);
		/* Undoing frees nothing that was not free before. */
		slabs->heap->has_more_room = had_more_room;
		if (ret == NO_PAGES && order->count > 1)
			scale_shortage(slabs->heap, order, taken, shortage);
		return ret;
	}
	*last = newest;
	return 0;
}

void dca__block_free(struct slabs *slabs, enum block_kind kind,
		     enum account account, struct block *block)
{
	uint32_t size = block_size(block);
	uint32_t first = block->offset / DCA_PAGE_SIZE,
		 pages = size / DCA_PAGE_SIZE;

	CHECK(block_is_alone(&slabs->blocks[kind], block));
	if (is_run(size)) {
		if (kind == BLOCK_LEASE)
			mark_pages(block->mem, first, pages, USER_STEP, 0);
		give_pages(block->mem, first, pages, use_of(kind, size),
			   account);
	} else {
		dca__slab_give(slabs, block);
	}
	remove_record(slabs, kind, block);
}

void dca__blocks_undo(struct slabs *slabs, enum block_kind kind,
		      enum account account, uint32_t index)
{
	const struct table *table = &slabs->blocks[kind];
	struct block *last = block_at(table, index), *block;

	slabs->heap->undoing = true;
	do {
		block = block_at(table, last->next);
		block_unlink(table, block);
		dca__block_free(slabs, kind, account, block);
	} while (block != last);
	slabs->heap->undoing = false;
}

int dca__block_blank(struct slabs *slabs, uint32_t length, struct block **blank)
{
	if (add_record(slabs, BLOCK_LEASE, length, blank))
		return -ENOMEM;
	(*blank)->mem = NULL;
	return 0;
}

void dca__block_drop_blank(struct slabs *slabs, struct block *blank)
{
	remove_record(slabs, BLOCK_LEASE, blank);
}

void dca__block_share(struct slabs *slabs, const struct block *block,
		      struct block *blank)
{
	blank->mem = block->mem;
	blank->offset = block->offset;
	block_set_tag(blank, block_holder(block), block_class(block));
	block_link(&slabs->blocks[BLOCK_LEASE], block->prev, blank);
}

void dca__block_forget(struct slabs *slabs, struct block *block)
{
	uint32_t size = block_size(block), heir = block->next;

	/* Its memory is found by the next record of its circle from now on. */
	if (is_run(size))
		mark_pages(block->mem, block->offset / DCA_PAGE_SIZE,
			   size / DCA_PAGE_SIZE, USER_STEP,
			   (uintptr_t)block_at(&slabs->blocks[BLOCK_LEASE],
					       heir) +
				   USER_IS_LEASE);
	else
		dca__slab_set_lease(block, heir);
	block_unlink(&slabs->blocks[BLOCK_LEASE], block);
	remove_record(slabs, BLOCK_LEASE, block);
}

struct block *dca__lease_block_at(struct slabs *slabs, const void *addr)
{
	struct mem *mem = dca__mem_at(slabs->heap, addr);
	uint32_t page, lowest;
	uintptr_t user;

	if (!mem)
		return NULL;
	page = mem_page_of(mem, addr);
	lowest = (uint32_t)sub_or_zero(page, USER_STEP - 1);
	while (page > lowest && !mem->page_users[page])
		page--;
	user = mem->page_users[page];
	if (user & USER_IS_LEASE)
		return (struct block *)(user - USER_IS_LEASE);
	return user ? dca__slab_lease_at(slabs, (const struct slab *)user,
					 (uint32_t)((const char *)addr -
						    mem_addr(mem, 0))) :
		      NULL;
}

uint32_t dca__block_count_cached(struct slabs *slabs, const struct block *block)
{
	uint32_t size = block_size(block);

	return is_run(size) ? size / DCA_PAGE_SIZE :
			      dca__slab_count_cached(slabs, block);
}
