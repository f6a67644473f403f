// SPDX-License-Identifier: BSD-2-Clause
#include "slab.h"
#include "../base/poison.h"

#define MAX_SLAB_PAGES 16U
#define MAX_SLAB_BLOCKS 64U
/* Leases up to this size are USE_SMALL_LEASES. */
#define MAX_SMALL_LEASE (8U << 10)

/*
 * mem::page_users has a slab's index on each of its pages. A lease that is a
 * run has its own on its first page, and again at each step of this many, so
 * that a search backwards is short. Every other page has 0.
 */
#define USER_IS_SLAB (1U << 31)
#define USER_IS_LEASE (1U << 30)
#define USER_INDEX (USER_IS_LEASE - 1)
#define USER_STEP 64U

/* At least one of its blocks has a record. */
struct slab {
	struct list node; /* open or parked, unless it is full */
	struct mem *mem;
	uint64_t free; /* a bit for each place */
	uint32_t *leases; /* the record in each place; NULL for slots */
	uint32_t first_page;
	uint32_t census; /* in which @cached was counted */
	uint8_t cached;
	uint8_t pages;
	uint8_t places;
	uint8_t class;
	uint8_t account;
};

static const struct table_kind slab_table = {
	.record_size = sizeof(struct slab), .max_records = USER_INDEX
};

static const struct table_kind block_tables[BLOCK_KINDS] = {
	[BLOCK_SLOT] = { .record_size = sizeof(struct block),
			 .max_records = USER_INDEX },
	/* An index must fit a lease's id. */
	[BLOCK_LEASE] = { .record_size = sizeof(struct block),
			  .max_records = 1U << 24 },
};

void dca__slabs_init(struct slabs *slabs, struct heap *heap)
{
	slabs->heap = heap;
	dca__table_init(&slabs->records, &slab_table);
	for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
		dca__table_init(&slabs->blocks[kind], &block_tables[kind]);
		for (uint32_t i = 0; i < ACCOUNTS * CLASSES; i++)
			list_init(&slabs->open[kind][i / CLASSES][i % CLASSES]);
	}
}

void dca__slabs_free(struct slabs *slabs)
{
	dca__table_free(&slabs->records);
	for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++)
		dca__table_free(&slabs->blocks[kind]);
}

static bool is_run(uint32_t size)
{
	return size % DCA_PAGE_SIZE == 0;
}

static enum use use_of(enum block_kind kind, uint32_t size)
{
	if (kind == BLOCK_SLOT)
		return USE_RINGS;
	return size <= MAX_SMALL_LEASE ? USE_SMALL_LEASES : USE_LARGE_LEASES;
}

/* The pages that a run needs beyond its own, to be sure of an aligned start. */
static uint32_t alignment_slack(const struct block_order *order)
{
	return (uint32_t)sub_or_zero(order->alignment / DCA_PAGE_SIZE, 1);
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

/* Blocks of one size must be able to fill the control reserve, so there none is wasted. */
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

uint64_t dca__order_pages(const struct block_order *order)
{
	uint32_t size = rounded_size(order->length), pages, places;

	if (is_run(size) || order->count == 1)
		return pages_for(size) * order->count + alignment_slack(order);
	pages = slab_pages(size, MAX_SLAB_PAGES);
	places = pages * DCA_PAGE_SIZE / size;
	return (uint64_t)(order->count / places) * pages +
	       pages_for(order->count % places * size);
}

static struct slab *slab_at(const struct slabs *slabs, uint32_t user)
{
	return table_record(&slabs->records, struct slab, user & USER_INDEX);
}

static struct slab *slab_of(const struct slabs *slabs,
			    const struct block *block)
{
	return slab_at(slabs,
		       block->mem->page_users[block->offset / DCA_PAGE_SIZE]);
}

static uint32_t place_of(const struct slab *slab, uint32_t offset)
{
	return (offset - slab->first_page * DCA_PAGE_SIZE) /
	       class_size(slab->class);
}

static struct list *open_list(struct slabs *slabs, const struct slab *slab)
{
	return &slabs->open[slab->leases ? BLOCK_LEASE : BLOCK_SLOT]
			   [slab->account][slab->class];
}

static void mark_pages(struct mem *mem, uint32_t first, uint32_t pages,
		       uint32_t step, uint32_t user)
{
	for (uint32_t page = first; page < first + pages; page += step)
		mem->page_users[page] = user;
}

static void give_pages(struct mem *mem, uint32_t first, uint32_t pages,
		       enum use use, enum account account)
{
	dca__heap_give(account,
		       &(struct extent){
			       .addr = mem_addr(mem, (size_t)bytes_in(first)),
			       .mem = mem,
			       .pages = pages,
			       .use = use });
}

/* Takes the best size of slab that there is a place for. */
static int take_slab_pages(struct heap *heap, const struct block_order *order,
			   uint32_t size, struct extent *extent,
			   struct shortage *shortage)
{
	enum use use = use_of(order->kind, size);
	uint64_t most = dca__account_room(heap, order->account);
	uint32_t least = (uint32_t)pages_for(size), run, pages;
	struct demand demand;
	int ret = dca__reserve_lay_out(heap);

	/* Runs are measured with the reserve in place. Without a mem for it, one is asked for. */
	if (ret == -ENOMEM)
		return ret;
	run = dca__heap_longest_run(heap, rank_for(use), order->account);
	pages = pages_for_slab(heap, order, size, min_u64(most, run));
	/* What is at hand will do if it wastes under a quarter, or is all there is. */
	if (pages > run || waste(size, pages) > pages * DCA_PAGE_SIZE / 4) {
		pages = pages_for_slab(heap, order, size, most);
		if (!heap_may_be_choosy(heap) || pages > dca__heap_room(heap))
			pages = pages_for_slab(
				heap, order, size,
				min_u64(most,
					dca__heap_longest_run(heap, RANK_RUN,
							      order->account)));
	}
	demand = demand_of_run(pages, use, order->account);
	ret = dca__heap_take_run(heap, &demand, extent, shortage);
	if (ret == NO_PLACE)
		shortage->has_fallback |= pages > least &&
					  heap->mems.free_pages >= least &&
					  heap_may_be_choosy(heap);
	return ret;
}

static int add_slab(struct slabs *slabs, const struct block_order *order,
		    struct shortage *shortage)
{
	uint32_t class = class_of(order->length), size = class_size(class),
		 index;
	struct extent extent;
	struct slab *slab;
	int ret;

	if (dca__table_add(&slabs->records, &index))
		return -ENOMEM;
	ret = take_slab_pages(slabs->heap, order, size, &extent, shortage);
	if (ret)
		goto err_remove;
	slab = slab_at(slabs, index);
	*slab = (struct slab){
		.mem = extent.mem,
		.first_page = mem_page_of(extent.mem, extent.addr),
		.pages = (uint8_t)extent.pages,
		.places = (uint8_t)(extent.pages * DCA_PAGE_SIZE / size),
		.class = (uint8_t) class,
		.account = (uint8_t)order->account,
	};
	if (order->kind == BLOCK_LEASE) {
		slab->leases =
			dca__record_get(&slabs->heap->records,
					slab->places * sizeof(*slab->leases));
		if (!slab->leases)
			goto err_give;
	}

	slab->free = low_bits(slab->places);
	slab->mem->unused_bytes += slab->places * size;
	mark_pages(slab->mem, slab->first_page, slab->pages, 1,
		   USER_IS_SLAB | index);
	list_add(open_list(slabs, slab), &slab->node);
	return 0;

err_give:
	dca__heap_give(order->account, &extent);
	ret = -ENOMEM;
err_remove:
	dca__table_remove(&slabs->records, index);
	return ret;
}

static void remove_slab(struct slabs *slabs, struct slab *slab, enum use use)
{
	struct mem *mem = slab->mem;
	uint32_t index = mem->page_users[slab->first_page] & USER_INDEX;

	list_remove(&slab->node);
	mem->unused_bytes -= slab->places * class_size(slab->class);
	mark_pages(mem, slab->first_page, slab->pages, 1, 0);
	give_pages(mem, slab->first_page, slab->pages, use, slab->account);
	dca__record_put(&slabs->heap->records, slab->leases,
			slab->places * sizeof(*slab->leases));
	dca__table_remove(&slabs->records, index);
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
		list_move(&slab->mem->parked_slabs, &slab->node);
	}
	return NULL;
}

void dca__slabs_reopen(struct slabs *slabs, struct mem *mem)
{
	dca__mem_set_emptying(mem, false);
	list_for_each_safe(node, &mem->parked_slabs)
		list_move_tail(open_list(slabs,
					 container_of(node, struct slab, node)),
			       node);
}

/* Gives a record that is alone, and has no memory yet. */
static int add_record(struct slabs *slabs, enum block_kind kind,
		      uint32_t length, struct block **block)
{
	uint32_t index;
	int ret = dca__table_add(&slabs->blocks[kind], &index);

	if (ret)
		return ret;
	*block = block_at(&slabs->blocks[kind], index);
	(*block)->length = length;
	(*block)->next = (*block)->prev = index;
	/* A record whose page was given back must not repeat its old ids. */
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

static void take_place(struct slab *slab, struct block *block)
{
	uint32_t place = (uint32_t)__builtin_ctzll(slab->free),
		 size = class_size(slab->class);

	slab->free &= slab->free - 1;
	if (!slab->free)
		list_remove(&slab->node);
	if (slab->leases)
		slab->leases[place] = block->next;
	slab->mem->unused_bytes -= size;
	block->mem = slab->mem;
	block->offset = slab->first_page * DCA_PAGE_SIZE + place * size;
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
		dca__heap_give(order->account, &before);
	if (after.pages)
		dca__heap_give(order->account, &after);
}

static int take_run(struct slabs *slabs, const struct block_order *order,
		    struct block *block, struct shortage *shortage)
{
	uint32_t size = rounded_size(order->length), first;
	struct demand demand =
		demand_of_run(pages_for(size) + alignment_slack(order),
			      use_of(order->kind, size), order->account);
	struct extent extent;
	int ret = dca__heap_take_run(slabs->heap, &demand, &extent, shortage);

	if (ret)
		return ret;
	if (alignment_slack(order))
		trim_to_alignment(order, &extent);
	first = mem_page_of(extent.mem, extent.addr);
	block->mem = extent.mem;
	block->offset = first * DCA_PAGE_SIZE;
	if (order->kind == BLOCK_LEASE)
		mark_pages(extent.mem, first, extent.pages, USER_STEP,
			   USER_IS_LEASE | block->next);
	return 0;
}

static int take_block(struct slabs *slabs, const struct block_order *order,
		      struct block **block, struct shortage *shortage)
{
	int ret = add_record(slabs, order->kind, order->length, block);

	if (ret)
		return ret;
	if (is_run(rounded_size(order->length))) {
		ret = take_run(slabs, order, *block, shortage);
	} else {
		if (!first_open(slabs, order))
			ret = add_slab(slabs, order, shortage);
		if (!ret)
			take_place(first_open(slabs, order), *block);
	}
	if (ret)
		remove_record(slabs, order->kind, *block);
	return ret;
}

struct block *dca__block_take_spare(struct slabs *slabs,
				    const struct block_order *order)
{
	struct slab *slab = first_open(slabs, order);
	struct block *block;

	if (!slab || add_record(slabs, order->kind, order->length, &block))
		return NULL;
	take_place(slab, block);
	return block;
}

/* The shortage is of one block; make it that of the rest of the order. */
static void widen(struct heap *heap, const struct block_order *order,
		  uint32_t taken, struct shortage *shortage)
{
	uint64_t largest = heap->device->config.largest_mem_pages,
		 all = dca__order_pages(order);
	struct block_order rest = *order;
	uint64_t missing;

	dca__reserve_lift(heap);
	rest.count -= taken;
	missing =
		min_u64(max_u64(dca__order_pages(&rest), shortage->pages_each),
			largest);
	/* Pages that were passed over will do for what no new mem can hold. */
	if (shortage->has_fallback)
		missing = min_u64(missing, dca__heap_room(heap));
	shortage->beside_empty_mems = (struct need){ missing, missing };
	/* If the reserve is not laid out, a mem must be found for it too. */
	if (!heap->mems.taken_pages)
		all = order->account == ACCOUNT_BULK ?
			      all + heap->reserve.pages :
			      max_u64(all, heap->reserve.pages);
	missing =
		min_u64(heap->mems.taken_pages ?
				min_u64(missing + heap->mems.empty_pages, all) :
				all,
			largest);
	shortage->instead_of_empty_mems = (struct need){ missing, missing };
	shortage->run = all;
	/* Cut into small mems, it may have taken more pages than it needs. */
	if (shortage->over_cap)
		shortage->beside_empty_mems.least = NO_MEM_HELPS;
	shortage->over_cap &= dca__order_pages(order) >
				      dca__account_room(heap, order->account) ||
			      heap->mems.empty_count < 2;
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
		if (ret == NO_PLACE && order->count > 1)
			widen(slabs->heap, order, taken, shortage);
		return ret;
	}
	*last = newest;
	return 0;
}

static void free_place(struct slabs *slabs, const struct block *block,
		       enum use use)
{
	struct slab *slab = slab_of(slabs, block);
	uint32_t size = class_size(slab->class);
	uint64_t bit = UINT64_C(1) << place_of(slab, block->offset);

	CHECK(slab->mem == block->mem && !(slab->free & bit));
	dca__heap_retire(slabs->heap, block_addr(block), size);
	if (!slab->free)
		list_add(open_list(slabs, slab), &slab->node);
	slab->free |= bit;
	slab->mem->unused_bytes += size;
	slabs->heap->has_more_room = true;
	if (slab->free == low_bits(slab->places))
		remove_slab(slabs, slab, use);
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
		free_place(slabs, block, use_of(kind, size));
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
			   USER_IS_LEASE | heir);
	else
		slab_of(slabs, block)
			->leases[place_of(slab_of(slabs, block),
					  block->offset)] = heir;
	block_unlink(&slabs->blocks[BLOCK_LEASE], block);
	remove_record(slabs, BLOCK_LEASE, block);
}

struct block *dca__lease_block_at(struct slabs *slabs, const void *addr)
{
	const struct table *leases = &slabs->blocks[BLOCK_LEASE];
	struct mem *mem = dca__mem_at(slabs->heap, addr);
	uint32_t page, lowest, user, place;
	const struct slab *slab;

	if (!mem)
		return NULL;
	page = mem_page_of(mem, addr);
	lowest = (uint32_t)sub_or_zero(page, USER_STEP - 1);
	while (page > lowest && !mem->page_users[page])
		page--;
	user = mem->page_users[page];
	if (!(user & USER_IS_SLAB))
		return user ? block_at(leases, user & USER_INDEX) : NULL;

	slab = slab_at(slabs, user);
	place = place_of(slab,
			 (uint32_t)((const char *)addr - mem_addr(mem, 0)));
	if (!slab->leases || place >= slab->places || slab->free >> place & 1)
		return NULL;
	return block_at(leases, slab->leases[place]);
}

uint32_t dca__block_count_cached(struct slabs *slabs, const struct block *block)
{
	uint32_t size = block_size(block);
	struct slab *slab;

	if (is_run(size))
		return size / DCA_PAGE_SIZE;
	slab = slab_of(slabs, block);
	if (slab->census != slabs->census)
		slab->cached = 0;
	slab->census = slabs->census;
	return ++slab->cached + __builtin_popcountll(slab->free) ==
			       slab->places ?
		       slab->pages :
		       0;
}
