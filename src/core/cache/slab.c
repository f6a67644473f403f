// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "../base/poison.h"
#include "slab.h"

#define MAX_SLAB_PAGES 16U
#define MAX_SLAB_BLOCKS 64U

/* At least one of its cells is taken. */
struct slab {
	struct list node; /* open or closed, unless it is full */
	struct mem *mem;
	uint64_t free; /* a bit for each cell */
	uint32_t first_page;
	uint32_t census; /* in which @cached was counted */
	uint8_t cached; /* its blocks that were found in bins */
	uint8_t pages;
	uint8_t cells;
	uint8_t class;
	uint8_t account;
	uint8_t kind;
	uint32_t leases[]; /* the record in each cell, if they are leases */
};

static const struct table_kind block_tables[BLOCK_KINDS] = {
	[BLOCK_SLOT] = { .record_size = sizeof(struct block),
			 .max_records = (1U << 30) - 1 },
	[BLOCK_LEASE] = { .record_size = sizeof(struct block) +
					 sizeof(struct lease_view),
			  .max_records = 1U << LEASE_INDEX_BITS },
};

void dca__slabs_init(struct slabs *slabs, struct heap *heap)
{
	slabs->heap = heap;
	for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
		dca__table_init(&slabs->blocks[kind], &block_tables[kind]);
		for (uint32_t i = 0; i < ACCOUNTS * CLASSES; i++)
			list_init(&slabs->open[kind][i / CLASSES][i % CLASSES]);
	}
}

void dca__slabs_free(struct slabs *slabs)
{
	for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++)
		dca__table_free(&slabs->blocks[kind]);
	while (slabs->spare_count)
		free(slabs->spare[--slabs->spare_count]);
}

static struct slab *new_record(struct slabs *slabs, enum block_kind kind,
			       uint32_t cells)
{
	for (uint32_t i = slabs->spare_count; i--;) {
		struct slab *slab = slabs->spare[i];

		if (slab->kind == kind && slab->cells == cells) {
			slabs->spare[i] = slabs->spare[--slabs->spare_count];
			return slab;
		}
	}
	return malloc(sizeof(struct slab) +
		      (kind == BLOCK_LEASE ? cells * sizeof(uint32_t) : 0));
}

static uint32_t waste(uint32_t size, uint32_t pages)
{
	return pages * DCA_PAGE_SIZE % size;
}

/* The fewest pages, up to @most, that waste little; else those that waste least. */
static uint32_t slab_pages(uint32_t size, uint64_t most)
{
	uint32_t best = (uint32_t)pages_for(size);

	for (uint32_t pages = best + 1; pages <= min_u64(most, MAX_SLAB_PAGES);
	     pages++) {
		if (waste(size, best) <= best * DCA_PAGE_SIZE / 32 ||
		    pages * DCA_PAGE_SIZE / size > MAX_SLAB_BLOCKS)
			break;
		if (waste(size, pages) * best < waste(size, best) * pages)
			best = pages;
	}
	return best;
}

/* Blocks of one size must be able to fill the control reserve, so its slabs waste nothing. */
static uint32_t pages_for_slab(const struct heap *heap,
			       const struct block_order *order, uint32_t size,
			       uint64_t most)
{
	uint32_t pages = (uint32_t)pages_for(size);

	if (order->account != ACCOUNT_CONTROL || !heap->reserve.pages)
		return slab_pages(size, most);
	while (pages < most && waste(size, pages))
		pages++;
	return pages;
}

uint64_t dca__slab_pages_for(uint32_t size, uint32_t count)
{
	uint32_t pages = slab_pages(size, MAX_SLAB_PAGES);
	uint32_t cells = pages * DCA_PAGE_SIZE / size;

	return (uint64_t)(count / cells) * pages +
	       pages_for((uint64_t)(count % cells) * size);
}

static struct slab *slab_of(const struct block *block)
{
	return (struct slab *)
		block->mem->page_users[block->offset / DCA_PAGE_SIZE];
}

static uint32_t cell_of(const struct slab *slab, uint32_t offset)
{
	return (offset - slab->first_page * DCA_PAGE_SIZE) /
	       class_size(slab->class);
}

static struct list *open_list(struct slabs *slabs, const struct slab *slab)
{
	return &slabs->open[slab->kind][slab->account][slab->class];
}

/* Takes the best size of slab that there are pages for. */
static int take_slab_pages(struct heap *heap, const struct block_order *order,
			   uint32_t size, struct extent *extent,
			   struct shortage *shortage)
{
	enum use use = use_of(order->kind, size);
	uint64_t most = dca__account_room(heap, order->account);
	uint32_t run, pages;
	int ret = dca__reserve_lay_out(heap);

	/* Runs are measured without the reserve. If it lacks a mem, the heap says so below. */
	if (ret == -ENOMEM)
		return ret;
	run = dca__heap_longest_run(heap, score_for(use), order->account);
	pages = pages_for_slab(heap, order, size, min_u64(most, run));
	/* What is at hand will do if it wastes under a quarter, or is all there is. */
	if (pages > run || waste(size, pages) > pages * DCA_PAGE_SIZE / 4) {
		pages = pages_for_slab(heap, order, size, most);
		if (!heap_may_grow_instead(heap, pages))
			pages = pages_for_slab(
				heap, order, size,
				min_u64(most,
					dca__heap_longest_run(heap, SCORE_RUN,
							      order->account)));
	}
	return dca__heap_take_run(heap, pages, use, order->account, extent,
				  shortage);
}

static int add_slab(struct slabs *slabs, const struct block_order *order,
		    struct shortage *shortage)
{
	uint32_t class = class_of(order->length), size = class_size(class),
		 cells;
	struct extent extent;
	struct slab *slab;
	int ret = take_slab_pages(slabs->heap, order, size, &extent, shortage);

	if (ret)
		return ret;
	cells = extent.pages * DCA_PAGE_SIZE / size;
	slab = new_record(slabs, order->kind, cells);
	if (!slab) {
		dca__heap_give_unused(order->account, &extent);
		return -ENOMEM;
	}
	*slab = (struct slab){
		.mem = extent.mem,
		.free = low_bits(cells),
		.first_page = mem_page_of(extent.mem, extent.addr),
		.pages = (uint8_t)extent.pages,
		.cells = (uint8_t)cells,
		.class = (uint8_t) class,
		.account = (uint8_t)order->account,
		.kind = (uint8_t)order->kind,
	};
	slab->mem->unused_bytes += cells * size;
	mark_pages(slab->mem, slab->first_page, slab->pages, 1,
		   (uintptr_t)slab);
	list_add(open_list(slabs, slab), &slab->node);
	return 0;
}

static void remove_slab(struct slabs *slabs, struct slab *slab)
{
	struct mem *mem = slab->mem;
	uint32_t size = class_size(slab->class);

	list_remove(&slab->node);
	mem->unused_bytes -= slab->cells * size;
	mark_pages(mem, slab->first_page, slab->pages, 1, 0);
	give_pages(mem, slab->first_page, slab->pages, use_of(slab->kind, size),
		   slab->account);
	if (slabs->spare_count < ARRAY_SIZE(slabs->spare))
		slabs->spare[slabs->spare_count++] = slab;
	else
		free(slab);
}

static struct slab *first_open(struct slabs *slabs,
			       const struct block_order *order)
{
	struct list *open = &slabs->open[order->kind][order->account]
					[class_of(order->length)];

	while (!list_empty(open)) {
		struct slab *slab = list_first(open, struct slab, node);

		if (!mem_is_emptying(slab->mem))
			return slab;
		list_move(&slab->mem->closed_slabs, &slab->node);
	}
	return NULL;
}

void dca__slabs_reopen(struct slabs *slabs, struct mem *mem)
{
	dca__mem_set_emptying(mem, false);
	list_for_each_safe(node, &mem->closed_slabs)
		list_move_tail(open_list(slabs,
					 container_of(node, struct slab, node)),
			       node);
}

static void take_cell(struct slab *slab, struct block *block)
{
	uint32_t cell = (uint32_t)__builtin_ctzll(slab->free),
		 size = class_size(slab->class);

	slab->free &= slab->free - 1;
	if (!slab->free)
		list_remove(&slab->node);
	if (slab->kind == BLOCK_LEASE)
		slab->leases[cell] = block->next;
	slab->mem->unused_bytes -= size;
	block->mem = slab->mem;
	block->offset = slab->first_page * DCA_PAGE_SIZE + cell * size;
}

bool dca__slab_has_cell(struct slabs *slabs, const struct block_order *order)
{
	return first_open(slabs, order);
}

int dca__slab_take(struct slabs *slabs, const struct block_order *order,
		   struct block *block, struct shortage *shortage)
{
	int ret = first_open(slabs, order) ? 0 :
					     add_slab(slabs, order, shortage);

	if (!ret)
		take_cell(first_open(slabs, order), block);
	return ret;
}

void dca__slab_give(struct slabs *slabs, const struct block *block)
{
	struct slab *slab = slab_of(block);
	uint32_t size = class_size(slab->class);
	uint64_t bit = UINT64_C(1) << cell_of(slab, block->offset);

	CHECK(slab->mem == block->mem && !(slab->free & bit));
	dca__heap_wipe(slabs->heap, block_addr(block), size);
	if (!slab->free)
		list_add(open_list(slabs, slab), &slab->node);
	slab->free |= bit;
	slab->mem->unused_bytes += size;
	slabs->heap->has_more_room = true;
	if (slab->free == low_bits(slab->cells))
		remove_slab(slabs, slab);
}

void dca__slab_set_lease(const struct block *block, uint32_t index)
{
	struct slab *slab = slab_of(block);

	slab->leases[cell_of(slab, block->offset)] = index;
}

struct block *dca__slab_lease_at(const struct slabs *slabs,
				 const struct slab *slab, uint32_t offset)
{
	uint32_t cell = cell_of(slab, offset);

	if (slab->kind != BLOCK_LEASE || cell >= slab->cells ||
	    slab->free >> cell & 1)
		return NULL;
	return block_at(&slabs->blocks[BLOCK_LEASE], slab->leases[cell]);
}

uint32_t dca__slab_count_cached(struct slabs *slabs, const struct block *block)
{
	struct slab *slab = slab_of(block);

	if (slab->census != slabs->census)
		slab->cached = 0;
	slab->census = slabs->census;
	return ++slab->cached + __builtin_popcountll(slab->free) ==
			       slab->cells ?
		       slab->pages :
		       0;
}
