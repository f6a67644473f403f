// SPDX-License-Identifier: BSD-2-Clause
#include "slab.h"

#define MAX_SLAB_PAGES 16U
#define MAX_SLAB_BLOCKS 64U
#define NARROW_CELLS 4U
#define MAX_SMALL_LEASE (8U << 10)

/*
 * A slab of one cell may be huge. So it is in mem::slabs only at each step of this
 * many pages, from which a search backwards is still short.
 */
#define MARK_STEP 64U

/* At least one of its cells is taken. */
struct slab {
	struct list node; /* open or closed, unless it is full */
	struct extent extent;
	uint64_t free; /* a bit for each cell */
	uint32_t size; /* of each cell */
	uint32_t index; /* in its table */
	uint32_t census; /* in which @cached was counted */
	uint8_t cached; /* its blocks that were found in bins */
	uint8_t cells;
	uint8_t account;
	uint8_t kind;
	uint32_t leases[]; /* the record in each cell, if they are leases */
};

static const struct table_kind slab_tables[SLAB_WIDTHS] = {
	[SLAB_NARROW] = { .record_size = sizeof(struct slab) +
					 NARROW_CELLS * sizeof(uint32_t),
			  .max_records = 1U << 31 },
	[SLAB_WIDE] = { .record_size = sizeof(struct slab) +
				       MAX_SLAB_BLOCKS * sizeof(uint32_t),
			.max_records = 1U << 31 },
};

static const struct table_kind block_tables[BLOCK_KINDS] = {
	[BLOCK_SLOT] = { .record_size = sizeof(struct block),
			 .max_records = (1U << 30) - 1 },
	[BLOCK_LEASE] = { .record_size = sizeof(struct lease),
			  .max_records = 1U << LEASE_INDEX_BITS },
};

void dca__slabs_init(struct slabs *slabs, struct heap *heap)
{
	slabs->heap = heap;
	for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
		dca__device_add_table(heap->device, &slabs->blocks[kind],
				      &block_tables[kind]);
		for (uint32_t i = 0; i < ACCOUNTS * (CLASSES + 1); i++)
			list_init(
				&slabs->open[kind][i % ACCOUNTS][i / ACCOUNTS]);
	}
	for (enum slab_width width = 0; width < SLAB_WIDTHS; width++)
		dca__device_add_table(heap->device, &slabs->records[width],
				      &slab_tables[width]);
}

static struct table *table_for(struct slabs *slabs, enum block_kind kind,
			       uint32_t cells)
{
	bool wide = kind == BLOCK_LEASE && cells > NARROW_CELLS;

	return &slabs->records[wide ? SLAB_WIDE : SLAB_NARROW];
}

static enum use use_of(enum block_kind kind, uint32_t size)
{
	if (kind == BLOCK_SLOT)
		return USE_RINGS;
	return size <= MAX_SMALL_LEASE ? USE_SMALL_LEASES : USE_LARGE_LEASES;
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

/* The pages that a block needs beyond its own, to be sure of an aligned start. */
static uint32_t alignment_slack(const struct block_order *order)
{
	return (uint32_t)sub_or_zero(order->alignment / DCA_PAGE_SIZE, 1);
}

uint64_t dca__order_pages(const struct block_order *order)
{
	uint32_t size = rounded_size(order->length), pages, cells;

	if (order->count == 1)
		return pages_for(size) + alignment_slack(order);
	pages = slab_pages(size, MAX_SLAB_PAGES);
	cells = pages * DCA_PAGE_SIZE / size;
	return (uint64_t)(order->count / cells) * pages +
	       pages_for((uint64_t)(order->count % cells) * size);
}

static struct slab *slab_of(const struct block *block)
{
	return block->mem->slabs[block->offset / DCA_PAGE_SIZE];
}

static uint32_t cell_of(const struct slab *slab, const char *addr)
{
	return (uint32_t)(addr - slab->extent.addr) / slab->size;
}

static struct list *open_list(struct slabs *slabs, const struct slab *slab)
{
	return &slabs->open[slab->kind][slab->account][class_of(slab->size)];
}

/* Has the pages of @slab lead to @mark, which is the slab or NULL. */
static void mark_pages(const struct slab *slab, struct slab *mark)
{
	const struct extent *extent = &slab->extent;
	uint32_t first = mem_page_of(extent->mem, extent->addr);
	uint32_t step = slab->cells == 1 ? MARK_STEP : 1;

	for (uint32_t page = 0; page < extent->pages; page += step)
		extent->mem->slabs[first + page] = mark;
}

/* The best size of slab that there are pages for, once the reserve is laid out. */
static uint32_t pages_at_hand(const struct heap *heap,
			      const struct block_order *order, uint32_t size)
{
	uint64_t most = dca__account_room(heap, order->account);
	uint32_t run = dca__heap_longest_run(
		heap, score_for(use_of(order->kind, size)), order->account);
	uint32_t pages = pages_for_slab(heap, order, size, min_u64(most, run));

	/* What is at hand will do if it wastes under a quarter, or is all there is. */
	if (pages <= run && waste(size, pages) <= pages * DCA_PAGE_SIZE / 4)
		return pages;
	pages = pages_for_slab(heap, order, size, most);
	if (heap_may_grow_instead(heap, pages))
		return pages;
	run = dca__heap_longest_run(heap, SCORE_RUN, order->account);
	return pages_for_slab(heap, order, size, min_u64(most, run));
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

static int take_slab_pages(struct heap *heap, const struct block_order *order,
			   uint32_t size, struct extent *extent,
			   struct shortage *shortage)
{
	uint32_t pages = size / DCA_PAGE_SIZE + alignment_slack(order);
	int ret;

	if (size % DCA_PAGE_SIZE) {
		/* If the reserve lacks a mem, the heap says so below. */
		if (dca__reserve_lay_out(heap) == -ENOMEM)
			return -ENOMEM;
		pages = pages_at_hand(heap, order, size);
	}
	ret = dca__heap_take_run(heap, pages, use_of(order->kind, size),
				 order->account, extent, shortage);
	if (!ret && alignment_slack(order))
		trim_to_alignment(order, extent);
	return ret;
}

static int add_slab(struct slabs *slabs, const struct block_order *order,
		    struct shortage *shortage)
{
	uint32_t size = rounded_size(order->length), cells, index;
	struct extent extent;
	struct table *table;
	struct slab *slab;
	int ret = take_slab_pages(slabs->heap, order, size, &extent, shortage);

	if (ret)
		return ret;
	cells = extent.pages * DCA_PAGE_SIZE / size;
	table = table_for(slabs, order->kind, cells);
	if (table_add(table, &index)) {
		dca__heap_give_unused(order->account, &extent);
		return -ENOMEM;
	}
	slab = table_at(table, index);
	*slab = (struct slab){
		.extent = extent,
		.free = low_bits(cells),
		.size = size,
		.index = index,
		.cells = (uint8_t)cells,
		.account = (uint8_t)order->account,
		.kind = (uint8_t)order->kind,
	};
	extent.mem->unused_bytes += cells * size;
	mark_pages(slab, slab);
	list_add(open_list(slabs, slab), &slab->node);
	return 0;
}

static void remove_slab(struct slabs *slabs, struct slab *slab)
{
	list_remove(&slab->node);
	slab->extent.mem->unused_bytes -= slab->cells * slab->size;
	mark_pages(slab, NULL);
	dca__heap_give(slab->account, &slab->extent);
	dca__table_remove(table_for(slabs, slab->kind, slab->cells),
			  slab->index);
}

static struct slab *first_open(struct slabs *slabs,
			       const struct block_order *order)
{
	struct list *open = &slabs->open[order->kind][order->account]
					[class_of(order->length)];

	while (!list_empty(open)) {
		struct slab *slab = list_first(open, struct slab, node);

		if (!mem_is_emptying(slab->extent.mem))
			return slab;
		list_move(&slab->extent.mem->closed_slabs, &slab->node);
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
	uint32_t cell = (uint32_t)__builtin_ctzll(slab->free);
	struct mem *mem = slab->extent.mem;

	slab->free &= slab->free - 1;
	if (!slab->free)
		list_remove(&slab->node);
	if (slab->kind == BLOCK_LEASE)
		slab->leases[cell] = block->next;
	mem->unused_bytes -= slab->size;
	block->mem = mem;
	block->offset = (uint32_t)(slab->extent.addr - mem_addr(mem, 0)) +
			cell * slab->size;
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

enum block_kind dca__slab_give(struct slabs *slabs, const struct block *block)
{
	struct slab *slab = slab_of(block);
	uint64_t bit = UINT64_C(1) << cell_of(slab, block_addr(block));
	enum block_kind kind = slab->kind;

	CHECK(slab->extent.mem == block->mem && !(slab->free & bit));
	if (!slab->free)
		list_add(open_list(slabs, slab), &slab->node);
	slab->free |= bit;
	block->mem->unused_bytes += slab->size;
	slabs->heap->has_more_room = true;
	if (slab->free == low_bits(slab->cells))
		remove_slab(slabs, slab);
	else
		dca__heap_wipe(slabs->heap, block_addr(block), slab->size);
	return kind;
}

void dca__slab_set_lease(const struct block *block, uint32_t index)
{
	struct slab *slab = slab_of(block);

	slab->leases[cell_of(slab, block_addr(block))] = index;
}

struct lease *dca__lease_at_address(const struct slabs *slabs, const void *addr)
{
	const struct mem *mem = dca__mem_at(slabs->heap, addr);
	uint32_t page, lowest, cell;
	const struct slab *slab;

	if (!mem)
		return NULL;
	page = mem_page_of(mem, addr);
	lowest = (uint32_t)sub_or_zero(page, MARK_STEP - 1);
	while (page > lowest && !mem->slabs[page])
		page--;
	slab = mem->slabs[page];
	if (!slab || slab->kind != BLOCK_LEASE)
		return NULL;
	cell = cell_of(slab, addr);
	if (cell >= slab->cells || slab->free >> cell & 1)
		return NULL;
	return table_at(&slabs->blocks[BLOCK_LEASE], slab->leases[cell]);
}

uint32_t dca__slab_count_cached(struct slabs *slabs, const struct block *block)
{
	struct slab *slab = slab_of(block);

	if (slab->census != slabs->census)
		slab->cached = 0;
	slab->census = slabs->census;
	return ++slab->cached + __builtin_popcountll(slab->free) ==
			       slab->cells ?
		       slab->extent.pages :
		       0;
}
