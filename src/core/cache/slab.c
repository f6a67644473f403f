// SPDX-License-Identifier: BSD-2-Clause
/* The memory behind leases. A slab is a slab of small ones, or one large one. */
#include "store.h"

#define MAX_SLAB_PAGES 16U
#define MAX_SLAB_BUFFERS 64U

struct slab {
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

static struct lease_class *class_of(struct store *store, uint32_t order)
{
	return &store->leases.classes[order - MIN_LEASE_ORDER];
}

static uint32_t *count_in_mem(const struct slab *slab)
{
	struct mem *mem = slab->extent.mem;

	return is_small(slab->order) ? &mem->slabs : &mem->large_leases;
}

static int new_slab(struct store *store, uint32_t order, uint64_t pages,
		    struct slab **slab, struct shortage *shortage)
{
	struct demand demand = demand_of_runs(pages, 1);
	struct slab *new = dca__record_get(&store->heap->records, sizeof(*new));
	struct extents extents = { 0 };
	int ret;

	if (!new)
		return -ENOMEM;
	demand.rank = is_small(order) ? RANK_RUN_FOR_SLAB : RANK_RUN_FOR_LARGE;
	ret = dca__heap_take(store->heap, &demand, &extents, shortage);
	if (ret) {
		dca__record_put(&store->heap->records, new, sizeof(*new));
		return ret;
	}
	dca__account_charge(store->heap, (struct account){ 0 }, pages);

	*new = (struct slab){ .extent = extents.items[0], .order = order };
	new->all = is_small(order) ?
			   low_bits((uint32_t)(bytes_in(pages) >> order)) :
			   1;
	new->free = new->all;
	dca__extents_free(store->heap, &extents);
	list_init(&new->node);
	if (!(*count_in_mem(new))++)
		dca__mem_rank(new->extent.mem);
	*slab = new;
	return 0;
}

static void free_slab(struct store *store, struct slab *slab)
{
	const struct extent *extent = &slab->extent;

	CHECK(*count_in_mem(slab));
	(*count_in_mem(slab))--;
	dca__heap_give((struct account){ 0 }, extent->mem, extent->addr,
		       extent->pages);
	dca__record_put(&store->heap->records, slab, sizeof(*slab));
}

/* A pool that is short gives the least that holds one buffer. */
static uint64_t slab_pages(const struct store *store, uint32_t order)
{
	uint64_t least = pages_for(1U << order);
	uint64_t pages = min_u64(
		pages_for(MAX_SLAB_BUFFERS << order),
		min_u64(MAX_SLAB_PAGES,
			round_down(store->device->config.unit_pages, least)));

	if (pages &&
	    dca__account_fits_pool(store->heap, (struct account){ 0 }, pages) &&
	    (memtable_has(&store->heap->mems.live, RANK_RUN, pages) ||
	     (dca__heap_grows_freely(store->heap) &&
	      !memtable_has(&store->heap->mems.live, RANK_RUN_FOR_SLAB,
			    least))))
		return pages;
	return least;
}

static uint32_t order_of(size_t length)
{
	return max_u32(log2_round_up(length), MIN_LEASE_ORDER);
}

uint64_t dca__slab_pages_for(struct store *store, size_t length)
{
	uint32_t order = order_of(length);
	const struct lease_class *class = class_of(store, order);

	if (!list_empty(&class->with_room) ||
	    (class->idle && (is_small(order) ||
			     class->idle->extent.pages == pages_for(length))))
		return 0;
	return is_small(order) ? slab_pages(store, order) : pages_for(length);
}

/* Gives a slab that holds no lease. */
static int open_slab(struct store *store, uint32_t order, size_t length,
		     struct slab **slab, struct shortage *shortage)
{
	struct lease_class *class = class_of(store, order);
	struct slab *idle = class->idle;
	uint64_t pages = dca__slab_pages_for(store, length);
	int ret = 0;

	if (!pages) {
		class->idle = NULL;
		store->leases.idle_pages -= idle->extent.pages;
		*slab = idle;
	} else {
		ret = new_slab(store, order, pages, slab, shortage);
	}
	if (!ret) {
		store->leases.pages += (*slab)->extent.pages;
		list_add(&class->with_room, &(*slab)->node);
	}
	return ret;
}

static void drop_idle(struct store *store, struct lease_class *class)
{
	if (!class->idle)
		return;
	store->leases.idle_pages -= class->idle->extent.pages;
	free_slab(store, class->idle);
	class->idle = NULL;
}

int dca__slab_take(struct store *store, size_t length, struct slab **slab,
		   char **addr, struct shortage *shortage)
{
	uint32_t order = order_of(length);
	struct list *with_room = &class_of(store, order)->with_room;
	struct slab *found;

	if (list_empty(with_room)) {
		int ret = open_slab(store, order, length, &found, shortage);

		if (ret)
			return ret;
	} else {
		found = list_first(with_room, struct slab, node);
	}
	*addr = found->extent.addr +
		((size_t)__builtin_ctzll(found->free) << order);
	found->free &= found->free - 1;
	if (!found->free)
		list_remove(&found->node);
	*slab = found;
	return 0;
}

void dca__slab_give(struct store *store, struct slab *slab, char *addr)
{
	struct lease_class *class = class_of(store, slab->order);
	size_t index = (size_t)(addr - slab->extent.addr) >> slab->order;

	dca__heap_retire(store->heap, addr,
			 (size_t)min_u64(UINT64_C(1) << slab->order,
					 bytes_in(slab->extent.pages)));
	if (!slab->free)
		list_add(&class->with_room, &slab->node);
	slab->free |= UINT64_C(1) << index;
	if (slab->free != slab->all)
		return;

	list_remove(&slab->node);
	drop_idle(store, class);
	class->idle = slab;
	store->leases.pages -= slab->extent.pages;
	store->leases.idle_pages += slab->extent.pages;
}

struct mem *dca__slab_mem(const struct slab *slab)
{
	return slab->extent.mem;
}

uint64_t dca__leases_reclaim(struct store *store)
{
	uint64_t pages = store->leases.idle_pages;

	for (uint32_t i = 0; store->leases.idle_pages; i++)
		drop_idle(store, &store->leases.classes[i]);
	return pages;
}
