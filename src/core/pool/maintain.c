// SPDX-License-Identifier: BSD-2-Clause
/* All that happens because time has passed. */
#include "../qp/growth.h"
#include "../qp/lending.h"
#include "pool.h"

/* How soon what was refused is offered again. */
#define RETRY_NS (10 * NS_PER_MS)
/* How soon maintain itself tries again to register. */
#define REGROW_NS (100 * NS_PER_MS)

/* One call's work. */
struct round {
	struct dca_pool *pool;
	uint64_t now_ns;
	uint64_t next_ns;
	uint32_t budget;
};

static void call_again(struct round *round, uint64_t at_ns)
{
	round->next_ns = min_u64(round->next_ns, at_ns);
}

/* Pays for one registration or deregistration, if the budget allows. */
static bool spend(struct round *round)
{
	if (round->pool->device.lost)
		return false;
	if (!round->budget) {
		call_again(round, time_after(round->now_ns, 0));
		return false;
	}
	round->budget--;
	return true;
}

/* Often enough to notice an emptied mem well within idle_ns. */
static uint64_t watch_period(const struct dca_pool *pool)
{
	return div_round_up(pool->device.config.idle_ns, 2);
}

static bool is_above_floor(const struct dca_pool *pool)
{
	return pool->heap.mems.registered_pages >
	       pool->device.config.floor_pages;
}

static void repack(struct round *round)
{
	struct dca_pool *pool = round->pool;

	if (round->now_ns >= pool->schedule.repack_ns &&
	    dca__caches_repack(&pool->set))
		pool->schedule.repack_ns =
			time_after(round->now_ns, watch_period(pool));
}

/* Comes last, so that a mem that never goes cannot use up every budget. */
static void retry_stale(struct round *round, uint32_t count)
{
	struct list *stale = &round->pool->heap.mems.stale;

	for (; count && round->budget; count--) {
		struct mem *mem = list_first(stale, struct mem, node);

		list_move_tail(stale, &mem->node);
		if (mem_is_empty(mem) && spend(round))
			dca__heap_release_mem(&round->pool->heap, mem);
	}
}

static bool grow(struct round *round, uint64_t pages)
{
	struct schedule *schedule = &round->pool->schedule;

	if (round->now_ns >= schedule->regrow_ns) {
		if (!spend(round))
			return false;
		if (!dca__grow(&round->pool->set, pages))
			return true;
		schedule->regrow_ns = time_after(round->now_ns, REGROW_NS);
	}
	call_again(round, schedule->regrow_ns);
	return false;
}

/* Free pages to keep ready: the headroom, and what waiters cannot register. */
static uint64_t pages_to_keep(const struct dca_pool *pool)
{
	return pool->device.config.headroom_pages +
	       (pool_flag(&pool->device, DCA_POOL_DEFERRED_GROWTH) ?
			pool->set.waiters.queued_pages :
			0);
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

	for (;;) {
		uint64_t most = releasable_pages(pool);
		uint32_t live = pool->heap.mems.live.count;
		int released;

		if (!memtable_has(&pool->heap.mems.live, RANK_EXPIRED,
				  rank_of_size(most)) ||
		    !exceeds_reserve(pool) || !spend(round))
			return;
		released = dca__shrink(&pool->set, RANK_EXPIRED, most,
				       pool->device.config.reserved_size, NULL);
		/* A mem that would not deregister is stale now; try the next. */
		if (released <= 0 && pool->heap.mems.live.count == live)
			return;
	}
}

/* If an idle mem is at least twice what the floor needs, register a smaller
 * one and release it. */
static void trade_down(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct mem *mem =
		dca__memtable_newest(&pool->heap.mems.live, RANK_EXPIRED, 1);
	uint64_t needed;

	if (!mem || !pool->set.placer->core_decides || !exceeds_reserve(pool) ||
	    heap_spare_pages(&pool->heap) <
		    pages_to_keep(pool) + mem->map.pages)
		return;
	needed = sub_or_zero(pool->device.config.floor_pages,
			     pool->heap.mems.live_pages - mem->map.pages);
	if (!needed || 2 * needed > mem->map.pages)
		return;

	/* Under a tight cap the old mem has to go first. */
	if (needed > dca__heap_room(&pool->heap)) {
		if (spend(round))
			dca__heap_release_mem(&pool->heap, mem);
	} else if (grow(round, needed)) {
		release_expired(round);
	}
}

static void grow_for_deferred(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct deferred_growth *deferred = &pool->set.deferred;
	uint64_t pages = deferred->pages, run = deferred->run;

	deferred->pages = deferred->run = 0;
	if (!pages || memtable_has(&pool->heap.mems.live, RANK_RUN, run) ||
	    pages > dca__heap_room_if_emptied(&pool->heap) ||
	    grow(round, pages))
		return;
	deferred->pages = max_u64(deferred->pages, pages);
	deferred->run = max_u64(deferred->run, run);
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

static void grow_ahead(struct round *round)
{
	struct dca_pool *pool = round->pool;
	const struct pool_config *config = &pool->device.config;
	uint64_t pages;

	do {
		pages = max_u64(sub_or_zero(config->floor_pages,
					    pool->heap.mems.registered_pages),
				sub_or_zero(pages_to_keep(pool),
					    heap_spare_pages(&pool->heap)));
		pages = mem_that_adds(pool,
				      round_up(pages, config->unit_pages));
	} while (pages && grow(round, pages));
}

static void plan_next(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct mems *mems = &pool->heap.mems;

	if (waiters_are_blocked(&pool->set.waiters))
		call_again(round, pool->schedule.retry_ns);
	if (is_above_floor(pool) && !list_empty(&mems->idle))
		call_again(round,
			   time_after(list_first(&mems->idle, struct mem, node)
					      ->empty_since_ns,
				      pool->device.config.idle_ns));
	if (mems->registered_pages != pool->device.config.floor_pages ||
	    mems->stale_count || pool->set.waiters.queued ||
	    dca__caches_census(&pool->set.store).attached)
		call_again(round,
			   time_after(round->now_ns, watch_period(pool)));
}

static void maintain(struct round *round)
{
	struct dca_pool *pool = round->pool;

	pool->upkeep_asked = false;
	if (round->now_ns >= pool->schedule.retry_ns) {
		pool->schedule.retry_ns = time_after(round->now_ns, RETRY_NS);
		pool->heap.resizer.skips_left = 0;
		waiters_unblock(&pool->set.waiters);
	}
	call_again(round, pool->set.placer->upkeep(&pool->set, round->now_ns));

	if (!dca__resize_begin(&pool->heap)) {
		uint32_t stale_before = pool->heap.mems.stale_count;

		/* At the floor the caches hide nothing that could be acted on. */
		if (is_above_floor(pool) || pages_to_keep(pool) ||
		    pool->set.deferred.pages) {
			dca__reclaim(&pool->set, UINT64_MAX);
			repack(round);
		}
		dca__mems_age(&pool->heap, round->now_ns);
		dca__leases_trim(&pool->set.store);
		grow_for_deferred(round);
		release_expired(round);
		trade_down(round);
		grow_ahead(round);
		retry_stale(round, stale_before);
		plan_next(round);
	}
	pool->set.deferred.refused = round->now_ns < pool->schedule.regrow_ns;
	dca__resize_end(&pool->heap);
}

int dca_pool_maintain(struct dca_pool *pool, uint64_t now_ns, uint64_t *next_ns)
{
	struct round round = { .pool = pool, .next_ns = UINT64_MAX };
	int ret;

	if (!pool)
		return -EINVAL;

	pool_enter(pool);
	dca__device_check(&pool->device);
	dca__job_begin(&pool->device, &pool->maintaining);
	if (!pool->device.lost) {

		pool->schedule.now_ns = max_u64(pool->schedule.now_ns, now_ns);
		round.now_ns = pool->schedule.now_ns;
		round.budget = pool->device.config.maintain_budget;
		maintain(&round);
	}
	dca__job_end(&pool->device, &pool->maintaining);
	ret = pool->device.lost ? -ENODEV : 0;
	pool_leave(pool);

	if (!ret && next_ns)
		*next_ns = round.next_ns;
	return ret;
}
