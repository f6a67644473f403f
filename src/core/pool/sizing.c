// SPDX-License-Identifier: BSD-2-Clause
/* The mems that maintain registers and releases. */
#include "../qp/growth.h"
#include "round.h"

/* Comes last, so that a mem that never deregisters cannot use up every budget. */
static void retry_stale(struct round *round, uint32_t count)
{
	struct list *stale = &round->pool->heap.mems.stale;

	for (; count && round->mem_budget; count--) {
		struct mem *mem = list_first(stale, struct mem, node);

		list_move_tail(stale, &mem->node);
		if (mem_is_empty(mem) && spend(round, &round->mem_budget))
			dca__heap_release_mem(&round->pool->heap, mem);
	}
}

static bool grow(struct round *round, uint64_t pages)
{
	struct schedule *schedule = &round->pool->schedule;

	if (round->now_ns >= schedule->retry_ns) {
		if (!spend(round, &round->mem_budget))
			return false;
		if (!dca__grow(&round->pool->set, pages))
			return true;
		back_off_retries(round);
	}
	call_again(round, schedule->retry_ns);
	return false;
}

static bool exceeds_reserved_size(const struct dca_pool *pool)
{
	return bytes_in(heap_spare_pages(&pool->heap)) >
	       pool->device.config.reserved_size;
}

/* The largest mem that can go without cutting into the floor or the headroom. */
static uint64_t releasable_pages(const struct dca_pool *pool)
{
	return min_u64(sub_or_zero(pool->heap.mems.live_pages,
				   pool->device.config.floor_pages),
		       sub_or_zero(heap_spare_pages(&pool->heap),
				   pool->device.config.headroom_pages));
}

static void release_expired(struct round *round)
{
	struct dca_pool *pool = round->pool;

	/* A device may be slow to free what looks idle; the waiters would grow it again. */
	if (pool->set.queue.queued_for_pool &&
	    device_places_pages(&pool->device))
		return;
	while (round->now_ns >= pool->set.device_placer.next_shrink_ns) {
		uint64_t most = releasable_pages(pool);
		uint32_t live = pool->heap.mems.live.count;
		int released;

		if (!memtable_has(&pool->heap.mems.live, SCORE_EXPIRED,
				  score_of_size(most)) ||
		    !exceeds_reserved_size(pool) ||
		    !spend(round, &round->mem_budget))
			return;
		released = dca__shrink(&pool->set, SCORE_EXPIRED, most,
				       pool->device.config.reserved_size, NULL);
		if (released > 0) {
			pool->schedule.has_shrunk = true;
			pool->schedule.shrunk_ns = round->now_ns;
		}
		/* A mem that would not deregister is stale now; try the next. */
		if (released <= 0 && pool->heap.mems.live.count == live)
			return;
	}
}

static bool grow_for_deferred(struct round *round)
{
	struct heap *heap = &round->pool->heap;
	struct qp_set *set = &round->pool->set;
	struct deferred_growth *wanted = &set->deferred;
	uint64_t room = dca__heap_room_if_emptied(heap);
	/* A mem that cannot be had must not keep out one that can. */
	uint64_t pages = heap->resizer.failures || wanted->pages > room ?
				 wanted->least_pages :
				 wanted->pages;
	/* What is free to the core may not be yet to a device that places pages. */
	bool is_needed =
		wanted->pages && pages <= room &&
		(device_places_pages(set->device) ||
		 !memtable_has(&heap->mems.live, SCORE_RUN, wanted->run));

	if (is_needed && wanted->blocked_run && round->mem_budget &&
	    round->now_ns >= round->pool->schedule.retry_ns)
		dca__release_small_mems(set, pages, wanted->blocked_run);
	if (is_needed && !grow(round, pages))
		return false;
	/* Whoever still lacks memory asks again. */
	*wanted = (struct deferred_growth){ .refused = wanted->refused };
	return is_needed;
}

/* At the limit on mems, only a larger one in place of empty ones adds pages. */
static uint64_t mem_that_adds(const struct dca_pool *pool, uint64_t pages)
{
	uint64_t room = dca__heap_room(&pool->heap),
		 empty = pool->heap.mems.empty_pages;

	if (room)
		return min_u64(pages, room);
	pages = min_u64(pages + empty, dca__heap_room_if_emptied(&pool->heap));
	return pages > empty ? pages : 0;
}

/* A mem that was just grown for a request is still empty, and must not be replaced. */
static void grow_ahead(struct round *round, bool may_replace)
{
	struct dca_pool *pool = round->pool;
	const struct pool_config *config = &pool->device.config;
	uint64_t pages;

	/* A turn to register is charged for pages that its own claim will add. */
	if (pool->set.queue.grower)
		return;
	do {
		pages = max_u64(sub_or_zero(config->floor_pages,
					    pool->heap.mems.registered_pages),
				sub_or_zero(config->headroom_pages,
					    heap_spare_pages(&pool->heap)));
		pages = mem_that_adds(pool,
				      round_up(pages, config->unit_pages));
	} while (pages && (may_replace || dca__heap_room(&pool->heap)) &&
		 grow(round, pages));
}

void dca__adjust_size(struct round *round)
{
	uint32_t stale_before = round->pool->heap.mems.stale_count;
	bool grew = grow_for_deferred(round);

	/* A request may need the idle mems beside the one just grown for it, so keep them. */
	if (!grew)
		release_expired(round);
	grow_ahead(round, !grew);
	retry_stale(round, stale_before);
	round->pool->set.deferred.refused = round->now_ns <
					    round->pool->schedule.retry_ns;
}

void dca__replace_oversized(struct round *round, const struct packing *packing)
{
	struct heap *heap = &round->pool->heap;
	struct mem *mem = dca__mem_find(heap, packing->oversized_key);

	/* A pass can take several calls, and the mem may have gone since. */
	if (!mem || mem->state != MEM_LIVE || mem->bulk_map ||
	    !exceeds_reserved_size(round->pool))
		return;
	if (packing->replacement_pages > dca__heap_room(heap)) {
		/* Under a tight cap it goes first, and the pool then grows back. */
		if (mem->expired && spend(round, &round->mem_budget))
			dca__heap_release_mem(heap, mem);
	} else if (grow(round, packing->replacement_pages) && !mem->bulk_map) {
		/* If it is idle it goes now, or the newer one might be released instead. */
		if (mem->expired)
			dca__heap_release_mem(heap, mem);
		else
			dca__mem_replace(mem);
	}
}
