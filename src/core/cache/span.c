// SPDX-License-Identifier: BSD-2-Clause
/* The memory behind leases. A span is a slab of small ones, or one large one. */
#include "../heap/local.h"
#include "../pool/pool.h"

#define MAX_SLAB_PAGES 16U
#define MAX_SLAB_BUFFERS 64U

struct span {
	struct extent extent;
	struct list node; /* on with_room */
	uint64_t all; /* a bit for each buffer */
	uint64_t free;
	uint32_t order; /* of the buffers' size, rounded up */
};

static bool is_small(uint32_t order)
{
	return order <= MAX_SMALL_ORDER;
}

static struct lease_class *class_of(struct dca_pool *pool, uint32_t order)
{
	return &pool->leases.classes[order - MIN_LEASE_ORDER];
}

static uint32_t *count_in_mem(const struct span *span)
{
	struct mem *mem = span->extent.mem;

	return is_small(span->order) ? &mem->slabs : &mem->large_leases;
}

static int new_span(struct dca_pool *pool, uint32_t order, uint64_t pages,
		    struct span **span)
{
	struct demand demand = demand_of_blocks(pages, 1);
	struct span *new = dca__spare_get(&pool->spares, sizeof(*new));
	struct extents extents = { 0 };
	int ret;

	if (!new)
		return -ENOMEM;
	demand.rank = is_small(order) ? RANK_RUN_FOR_SLAB : RANK_RUN_FOR_LARGE;
	ret = dca__local_take(pool, NULL, &demand, &extents);
	if (ret) {
		dca__spare_put(&pool->spares, new, sizeof(*new));
		return ret;
	}

	*new = (struct span){ .extent = extents.items[0], .order = order };
	new->all = is_small(order) ?
			   low_bits((uint32_t)(bytes_in(pages) >> order)) :
			   1;
	new->free = new->all;
	dca__extents_free(pool, &extents);
	list_init(&new->node);
	if (!(*count_in_mem(new))++)
		dca__mem_rank(new->extent.mem);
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

/* Gives a span that holds no lease. */
static int open_span(struct dca_pool *pool, uint32_t order, size_t length,
		     struct span **span)
{
	struct lease_class *class = class_of(pool, order);
	struct span *idle = class->idle;
	int ret = 0;

	if (idle &&
	    (is_small(order) || idle->extent.pages == pages_for(length))) {
		class->idle = NULL;
		pool->leases.idle_pages -= idle->extent.pages;
		*span = idle;
	} else {
		ret = new_span(pool, order,
			       is_small(order) ? slab_pages(pool, order) :
						 pages_for(length),
			       span);
	}
	if (!ret) {
		pool->leases.pages += (*span)->extent.pages;
		list_add(&class->with_room, &(*span)->node);
	}
	return ret;
}

static void drop_idle(struct dca_pool *pool, struct lease_class *class)
{
	if (!class->idle)
		return;
	pool->leases.idle_pages -= class->idle->extent.pages;
	free_span(class->idle);
	class->idle = NULL;
}

int dca__span_take(struct dca_pool *pool, size_t length, struct span **span,
		   char **addr)
{
	uint32_t order = max_u32(log2_round_up(length), MIN_LEASE_ORDER);
	struct list *with_room = &class_of(pool, order)->with_room;
	struct span *found;

	if (list_empty(with_room)) {
		int ret = open_span(pool, order, length, &found);

		if (ret)
			return ret;
	} else {
		found = list_first(with_room, struct span, node);
	}
	*addr = found->extent.addr +
		((size_t)__builtin_ctzll(found->free) << order);
	found->free &= found->free - 1;
	if (!found->free)
		list_remove(&found->node);
	*span = found;
	return 0;
}

void dca__span_give(struct span *span, char *addr)
{
	struct dca_pool *pool = span->extent.mem->pool;
	struct lease_class *class = class_of(pool, span->order);
	size_t index = (size_t)(addr - span->extent.addr) >> span->order;

	retire_bytes(pool, addr,
		     (size_t)min_u64(UINT64_C(1) << span->order,
				     bytes_in(span->extent.pages)));
	if (!span->free)
		list_add(&class->with_room, &span->node);
	span->free |= UINT64_C(1) << index;
	if (span->free != span->all)
		return;

	list_remove(&span->node);
	drop_idle(pool, class);
	class->idle = span;
	pool->leases.pages -= span->extent.pages;
	pool->leases.idle_pages += span->extent.pages;
}

struct mem *dca__span_mem(const struct span *span)
{
	return span->extent.mem;
}

uint64_t dca__leases_reclaim(struct dca_pool *pool)
{
	uint64_t pages = pool->leases.idle_pages;

	for (uint32_t i = 0; pool->leases.idle_pages; i++)
		drop_idle(pool, &pool->leases.classes[i]);
	return pages;
}
