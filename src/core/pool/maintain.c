// SPDX-License-Identifier: BSD-2-Clause
/* All that happens because time has passed. */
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
	if (round->pool->lost)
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
	return div_round_up(pool->config.idle_ns, 2);
}

static bool is_above_floor(const struct dca_pool *pool)
{
	return pool->mems.registered_pages > pool->config.floor_pages;
}

static void repack(struct round *round)
{
	struct dca_pool *pool = round->pool;

	if (round->now_ns >= pool->schedule.repack_ns &&
	    dca__caches_repack(pool))
		pool->schedule.repack_ns =
			time_after(round->now_ns, watch_period(pool));
}

/* Comes last, so that a mem that never goes cannot use up every budget. */
static void retry_stale(struct round *round, uint32_t count)
{
	struct list *stale = &round->pool->mems.stale;

	for (; count && round->budget; count--) {
		struct mem *mem = list_first(stale, struct mem, node);

		list_move_tail(stale, &mem->node);
		if (mem_is_empty(mem) && spend(round))
			dca__pool_release_mem(round->pool, mem);
	}
}

static bool grow(struct round *round, uint64_t pages)
{
	struct schedule *schedule = &round->pool->schedule;

	if (round->now_ns >= schedule->regrow_ns) {
		if (!spend(round))
			return false;
		if (!dca__pool_add_mem(round->pool, pages))
			return true;
		schedule->regrow_ns = time_after(round->now_ns, REGROW_NS);
	}
	call_again(round, schedule->regrow_ns);
	return false;
}

/* Free pages to keep ready: the headroom, and what waiters cannot register. */
static uint64_t pages_to_keep(const struct dca_pool *pool)
{
	return pool->config.headroom_pages +
	       (pool_defers_growth(pool) ? pool->waiters.queued_pages : 0);
}

static bool exceeds_reserve(const struct dca_pool *pool)
{
	return bytes_in(pool_spare_pages(pool)) > pool->config.reserved_size;
}

/* The largest mem that can go without cutting into the floor or the headroom. */
static uint64_t releasable_pages(const struct dca_pool *pool)
{
	return min_u64(
		sub_or_zero(pool->mems.live_pages, pool->config.floor_pages),
		sub_or_zero(pool_spare_pages(pool), pages_to_keep(pool)));
}

static void release_expired(struct round *round)
{
	struct dca_pool *pool = round->pool;

	for (;;) {
		uint64_t most = releasable_pages(pool);
		int released;

		if (!memtable_has(&pool->mems.live, RANK_EXPIRED,
				  rank_of_size(most)) ||
		    !exceeds_reserve(pool) || !spend(round))
			return;
		released = dca__pool_shrink_step(pool, RANK_EXPIRED, most,
						 pool->config.reserved_size,
						 NULL);
		/* A local failure leaves that mem stale, so the next can be tried. */
		if (released <= 0 && backend_places_pages(pool->backend))
			return;
	}
}

/* An idle mem of which the floor needs half or less makes way for a smaller. */
static void trade_down(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct mem *mem =
		dca__memtable_newest(&pool->mems.live, RANK_EXPIRED, 1);
	uint64_t needed;

	if (!mem || backend_places_pages(pool->backend) ||
	    !exceeds_reserve(pool) ||
	    pool_spare_pages(pool) < pages_to_keep(pool) + mem->map.pages)
		return;
	needed = sub_or_zero(pool->config.floor_pages,
			     pool->mems.live_pages - mem->map.pages);
	if (!needed || 2 * needed > mem->map.pages)
		return;

	/* Under a tight cap the old mem has to go first. */
	if (needed > dca__pool_room(pool)) {
		if (spend(round))
			dca__pool_release_mem(pool, mem);
	} else if (grow(round, needed)) {
		release_expired(round);
	}
}

static void grow_for_deferred(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct resizer *resizer = &pool->resizer;
	uint64_t pages = resizer->wanted_pages, run = resizer->wanted_run;
	bool placed = backend_places_pages(pool->backend);

	resizer->wanted_pages = resizer->wanted_run = 0;
	if (!pages ||
	    (!placed && memtable_has(&pool->mems.live, RANK_RUN, run)) ||
	    pages > dca__pool_room_if_emptied(pool) || grow(round, pages))
		return;
	resizer->wanted_pages = max_u64(resizer->wanted_pages, pages);
	resizer->wanted_run = max_u64(resizer->wanted_run, run);
}

/* At the limit on mems, only a larger one in place of empty ones adds pages. */
static uint64_t mem_that_adds(const struct dca_pool *pool, uint64_t pages)
{
	uint64_t room = dca__pool_room(pool), empty = pool->mems.empty_pages;

	if (room)
		return min_u64(pages, room);
	pages = min_u64(pages + empty, dca__pool_room_if_emptied(pool));
	return pages > empty ? pages : 0;
}

static void grow_ahead(struct round *round)
{
	struct dca_pool *pool = round->pool;
	const struct pool_config *config = &pool->config;
	uint64_t pages;

	do {
		pages = max_u64(sub_or_zero(config->floor_pages,
					    pool->mems.registered_pages),
				sub_or_zero(pages_to_keep(pool),
					    pool_spare_pages(pool)));
		pages = mem_that_adds(pool,
				      round_up(pages, config->unit_pages));
	} while (pages && grow(round, pages));
}

static void plan_next(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct mems *mems = &pool->mems;

	if (waiters_are_blocked(&pool->waiters))
		call_again(round, pool->schedule.retry_ns);
	if (is_above_floor(pool) && !list_empty(&mems->idle))
		call_again(round,
			   time_after(list_first(&mems->idle, struct mem, node)
					      ->empty_since_ns,
				      pool->config.idle_ns));
	if (mems->registered_pages != pool->config.floor_pages ||
	    mems->stale_count || pool->waiters.queued ||
	    dca__caches_census(pool).attached)
		call_again(round,
			   time_after(round->now_ns, watch_period(pool)));
}

static void maintain(struct round *round)
{
	struct dca_pool *pool = round->pool;

	pool->resizer.maintain_asked = false;
	if (round->now_ns >= pool->schedule.retry_ns) {
		pool->schedule.retry_ns = time_after(round->now_ns, RETRY_NS);
		pool->resizer.skips_left = 0;
		waiters_unblock(&pool->waiters);
	}
	if (backend_places_pages(pool->backend))
		call_again(round, dca__placer_detach_idle(pool, round->now_ns));

	if (!dca__resize_begin(pool)) {
		uint32_t stale_before = pool->mems.stale_count;

		/* At the floor the caches hide nothing that could be acted on. */
		if (is_above_floor(pool) || pages_to_keep(pool) ||
		    pool->resizer.wanted_pages) {
			dca__pool_reclaim(pool, UINT64_MAX);
			repack(round);
		}
		dca__mems_age(pool, round->now_ns);
		dca__leases_trim(pool);
		grow_for_deferred(round);
		release_expired(round);
		trade_down(round);
		grow_ahead(round);
		retry_stale(round, stale_before);
		plan_next(round);
	}
	dca__resize_end(pool);
}

int dca_pool_maintain(struct dca_pool *pool, uint64_t now_ns, uint64_t *next_ns)
{
	struct round round = { .pool = pool, .next_ns = UINT64_MAX };
	int ret;

	if (!pool)
		return -EINVAL;

	pool_lock(pool);
	dca__pool_check_device(pool);
	while (pool->maintaining)
		dca__pool_sleep(pool);
	if (!pool->lost) {
		pool->maintaining = true;
		pool->schedule.now_ns = max_u64(pool->schedule.now_ns, now_ns);
		round.now_ns = pool->schedule.now_ns;
		round.budget = pool->config.maintain_budget;
		maintain(&round);
		pool->maintaining = false;
		pool_notify(pool);
	}
	ret = pool->lost ? -ENODEV : 0;
	pool_unlock(pool);

	if (!ret && next_ns)
		*next_ns = round.next_ns;
	return ret;
}
