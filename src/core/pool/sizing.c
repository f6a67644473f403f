// SPDX-License-Identifier: BSD-2-Clause
/* The mems that maintain registers and releases. */
#include "../qp/growth.h"
#include "round.h"

/* Comes last, so that a mem that never goes cannot use up every budget. */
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

static bool exceeds_reserve(const struct dca_pool *pool)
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
				   pages_to_keep(pool)));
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
		    !exceeds_reserve(pool) || !spend(round, &round->mem_budget))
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

/*
 * If an idle mem is at least twice what the floor and the headroom need of it,
 * register a smaller one and release it.
 */
static void replace_idle_with_smaller(struct round *round)
{
	struct dca_pool *pool = round->pool;
	const struct memtable *live = &pool->heap.mems.live;
	uint32_t largest = memtable_best(live, SCORE_EXPIRED_PAGES);
	struct mem *mem;
	uint64_t needed;

	if (!largest || device_places_pages(&pool->device) ||
	    !exceeds_reserve(pool))
		return;
	mem = dca__memtable_newest(live, SCORE_EXPIRED_PAGES, largest);
	needed = round_up(dca__pages_needed_without(mem, pages_to_keep(pool)),
			  pool->device.config.unit_pages);
	if (!needed || 2 * needed > mem->map.pages)
		return;

	/* Under a tight cap the old mem has to go first. */
	if (needed > dca__heap_room(&pool->heap)) {
		if (spend(round, &round->mem_budget))
			dca__heap_release_mem(&pool->heap, mem);
	} else if (grow(round, needed)) {
		/* That dropped the lock, and a claim may have used the mem. */
		if (mem->expired && spend(round, &round->mem_budget))
			dca__heap_release_mem(&pool->heap, mem);
	}
}

static bool grow_for_deferred(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct deferred_growth *deferred = &pool->set.deferred,
			       wanted = *deferred;
	uint64_t room = dca__heap_room_if_emptied(&pool->heap),
		 retry_ns = pool->schedule.retry_ns;
	/* A mem that cannot be had must not keep out one that can. */
	uint64_t pages = wanted.tries_least || wanted.pages > room ?
				 wanted.least_pages :
				 wanted.pages;

	*deferred = (struct deferred_growth){ .refused = wanted.refused };
	if (!pages || pages > room ||
	    memtable_has(&pool->heap.mems.live, SCORE_RUN, wanted.run))
		return false;
	if (wanted.blocked_run && round->now_ns >= retry_ns &&
	    round->mem_budget)
		dca__make_way(&pool->set, pages, wanted.blocked_run);
	if (grow(round, pages))
		return true;
	deferred->least_pages = deferred->pages ? min_u64(deferred->least_pages,
							  wanted.least_pages) :
						  wanted.least_pages;
	deferred->pages = max_u64(deferred->pages, wanted.pages);
	deferred->run = max_u64(deferred->run, wanted.run);
	deferred->tries_least = wanted.tries_least !=
				(pool->schedule.retry_ns != retry_ns);
	return false;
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
				sub_or_zero(pages_to_keep(pool),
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

	/* A mem grown for a request adds only what the idle ones lack, so they stay. */
	if (!grew) {
		release_expired(round);
		replace_idle_with_smaller(round);
	}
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
	if (mem && mem->state == MEM_LIVE && !mem->bulk_map &&
	    exceeds_reserve(round->pool) &&
	    packing->replacement_pages <= dca__heap_room(heap) &&
	    grow(round, packing->replacement_pages) && !mem->bulk_map)
		dca__mem_replace(mem);
}
