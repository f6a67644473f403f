// SPDX-License-Identifier: BSD-2-Clause
/* The memory behind leases. A span is a slab of small ones, or one large one. */
#include "local.h"
#include "pool.h"

#define MAX_SLAB_PAGES 16U
#define MAX_SLAB_BUFFERS 64U

struct span {
	struct extent extent;
	struct lease_class *class; /* NULL if it is large */
	struct list node; /* on with_room */
	uint64_t all; /* a bit for each buffer */
	uint64_t free;
	uint32_t order; /* of the buffers' size */
};

static uint32_t *count_in_mem(const struct span *span)
{
	struct mem *mem = span->extent.mem;

	return span->class ? &mem->slabs : &mem->large_leases;
}

static int new_span(struct dca_pool *pool, struct lease_class *class,
		    uint64_t pages, struct span **span)
{
	struct demand demand = demand_of_blocks(pages, 1);
	struct span *new = dca__spare_get(&pool->spares, sizeof(*new));
	struct extents extents = { 0 };
	int ret;

	if (!new)
		return -ENOMEM;
	demand.rank = class ? RANK_RUN_FOR_SLAB : RANK_RUN_FOR_LARGE;
	ret = dca__local_take(pool, NULL, &demand, &extents);
	if (ret) {
		dca__spare_put(&pool->spares, new, sizeof(*new));
		return ret;
	}

	*new = (struct span){ .extent = extents.items[0], .class = class };
	dca__extents_free(pool, &extents);
	list_init(&new->node);
	if (!(*count_in_mem(new))++)
		dca__mem_rank(new->extent.mem);
	pool->leases.pages += pages;
	*span = new;
	return 0;
}

static void free_span(struct span *span)
{
	const struct extent *extent = &span->extent;
	struct dca_pool *pool = extent->mem->pool;

	CHECK(*count_in_mem(span));
	(*count_in_mem(span))--;
	dca__pages_give((struct payer){ 0 }, extent->mem, extent->addr,
			extent->pages);
	dca__spare_put(&pool->spares, span, sizeof(*span));
}

/* A pool that is short gives the least that holds one buffer. */
static uint64_t slab_pages(const struct dca_pool *pool, uint32_t order)
{
	uint64_t least = pages_for(1U << order);
	uint64_t pages =
		min_u64(pages_for(MAX_SLAB_BUFFERS << order),
			min_u64(MAX_SLAB_PAGES,
				round_down(pool->config.unit_pages, least)));

	if (pages && dca__quota_fits_pool(pool, (struct payer){ 0 }, pages) &&
	    (memtable_has(&pool->mems.live, RANK_RUN, pages) ||
	     (dca__pool_grows_freely(pool) &&
	      !memtable_has(&pool->mems.live, RANK_RUN_FOR_SLAB, least))))
		return pages;
	return least;
}

static int add_slab(struct dca_pool *pool, struct lease_class *class,
		    uint32_t order)
{
	struct span *span = class->idle;
	int ret;

	if (span) {
		class->idle = NULL;
		pool->leases.idle_pages -= span->extent.pages;
		pool->leases.pages += span->extent.pages;
	} else {
		ret = new_span(pool, class, slab_pages(pool, order), &span);
		if (ret)
			return ret;
		span->order = order;
		span->all =
			low_bits(span->extent.pages * DCA_PAGE_SIZE >> order);
		span->free = span->all;
	}
	list_add(&class->with_room, &span->node);
	return 0;
}

int dca__span_take(struct dca_pool *pool, size_t length, struct span **span,
		   char **addr)
{
	uint32_t order = max_u32(log2_round_up(length), MIN_LEASE_ORDER);
	struct lease_class *class;
	struct span *slab;
	int ret;

	if (order > MAX_SMALL_ORDER) {
		ret = new_span(pool, NULL, pages_for(length), span);
		if (!ret)
			*addr = (*span)->extent.addr;
		return ret;
	}

	class = &pool->leases.classes[order - MIN_LEASE_ORDER];
	ret = list_empty(&class->with_room) ? add_slab(pool, class, order) : 0;
	if (ret)
		return ret;
	slab = list_first(&class->with_room, struct span, node);
	*addr = slab->extent.addr +
		((size_t)__builtin_ctzll(slab->free) << order);
	slab->free &= slab->free - 1;
	if (!slab->free)
		list_remove(&slab->node);
	*span = slab;
	return 0;
}

void dca__span_give(struct span *span, char *addr)
{
	struct dca_pool *pool = span->extent.mem->pool;
	struct lease_class *class = span->class;

	if (class) {
		size_t index = (size_t)(addr - span->extent.addr) >>
			       span->order;

		dca__pool_retire_bytes(pool, addr, (size_t)1 << span->order);
		if (!span->free)
			list_add(&class->with_room, &span->node);
		span->free |= UINT64_C(1) << index;
		if (span->free != span->all)
			return;
	}

	list_remove(&span->node);
	pool->leases.pages -= span->extent.pages;
	if (class && !class->idle) {
		class->idle = span;
		pool->leases.idle_pages += span->extent.pages;
	} else {
		free_span(span);
	}
}

struct mem *dca__span_mem(const struct span *span)
{
	return span->extent.mem;
}

uint64_t dca__leases_reclaim(struct dca_pool *pool)
{
	uint64_t pages = pool->leases.idle_pages;

	for (uint32_t i = 0; pages && i < LEASE_CLASSES; i++) {
		struct lease_class *class = &pool->leases.classes[i];

		if (class->idle)
			free_span(class->idle);
		class->idle = NULL;
	}
	pool->leases.idle_pages = 0;
	return pages;
}
