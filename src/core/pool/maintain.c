// SPDX-License-Identifier: BSD-2-Clause
/* All that happens because time has passed. */
#include "../qp/turns.h"
#include "round.h"
#include "stats.h"
#include "upkeep.h"

/* Often enough to notice an emptied mem well within idle_ns. */
static uint64_t watch_period(const struct dca_pool *pool)
{
	return div_round_up(pool->device.config.idle_ns, 2);
}

static uint64_t linger_of(const struct dca_pool *pool)
{
	return linger_ns(&pool->schedule, pool->device.config.idle_ns);
}

static bool is_above_floor(const struct dca_pool *pool)
{
	return pool->heap.mems.registered_pages >
	       pool->device.config.floor_pages;
}

static bool has_anything_out(const struct dca_pool *pool)
{
	return dca__attached_qps(pool) || dca__leases_out(pool);
}

/* After a slice of work that left more: whether to go on with the next. */
static bool next_slice(struct round *round)
{
	dca__device_yield(&round->pool->device);
	return spend(round, &round->slice_budget);
}

static void flush_bins(struct round *round)
{
	struct dca_pool *pool = round->pool;
	uint32_t *left = &pool->schedule.bins_to_flush;

	/* At the floor, bins that are in use hide nothing that could be acted on. */
	if (!*left && (is_above_floor(pool) || pages_to_keep(pool) ||
		       pool->set.deferred.pages || !has_anything_out(pool)))
		*left = pool->set.store.bins.count;
	do
		*left -= dca__store_flush_some(&pool->set.store, *left);
	while (*left && next_slice(round));
}

static void pack(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct schedule *schedule = &pool->schedule;

	if (!pool->set.placer->core_decides ||
	    (!schedule->packing.slot && round->now_ns < schedule->packing_ns))
		return;
	while (!dca__pack_some(&pool->set.store, &schedule->packing,
			       pages_to_keep(pool))) {
		if (!next_slice(round))
			return;
	}
	if (schedule->packing.oversized_key)
		dca__replace_oversized(round, &schedule->packing);
	schedule->packing = (struct packing){ 0 };
	schedule->packing_ns =
		time_after(round->now_ns, div_round_up(linger_of(pool), 2));
}

/* A pool that keeps growing again just after it shrank lets go too soon. */
static void watch_regrowth(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct schedule *schedule = &pool->schedule;

	if (!schedule->has_shrunk ||
	    schedule->mems_added == pool->heap.resizer.mems_added)
		return;
	schedule->has_shrunk = false;
	if ((round->now_ns - schedule->shrunk_ns) / 2 <= linger_of(pool))
		schedule->regrowths =
			min_u32(schedule->regrowths + 1, MAX_LINGER_ORDER + 1);
	else
		schedule->regrowths = 0;
}

static void plan_next(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct mems *mems = &pool->heap.mems;

	if (is_above_floor(pool) && !list_empty(&mems->idle))
		call_again(round,
			   time_after(list_first(&mems->idle, struct mem, node)
					      ->empty_since_ns,
				      linger_of(pool)));
	if (mems->registered_pages != pool->device.config.floor_pages ||
	    mems->stale_count || pool->set.queue.queued ||
	    pool->set.queue.turns || pool->set.store.bins.count ||
	    has_anything_out(pool))
		call_again(round,
			   time_after(round->now_ns, watch_period(pool)));
}

static void tend_mems(struct round *round)
{
	struct dca_pool *pool = round->pool;

	watch_regrowth(round);
	flush_bins(round);
	dca__reserve_lift(&pool->heap);
	/* Until all bins are empty, a mem that looks used may not be. */
	if (!pool->schedule.bins_to_flush)
		pack(round);
	while (!dca__mems_age(&pool->heap.mems, round->now_ns, linger_of(pool),
			      SLICE) &&
	       next_slice(round))
		;
	dca__adjust_size(round);
	pool->schedule.mems_added = pool->heap.resizer.mems_added;
	while (dca__store_trim(&pool->set.store) && next_slice(round))
		;
}

static void maintain(struct round *round)
{
	struct dca_pool *pool = round->pool;

	pool->alarm.asked = false;
	call_again(round, dca__turns_upkeep(&pool->set, round->now_ns));
	call_again(round, pool->set.placer->upkeep(&pool->set, round->now_ns));
	if (!dca__resize_begin(&pool->heap))
		tend_mems(round);
	dca__resize_end(&pool->heap);
	/* Mems that came or went may mean turns, which the plan must allow for. */
	if (turns_are_due(&pool->set) && !pool->device.lost)
		call_again(round, dca__turns_upkeep(&pool->set, round->now_ns));
	plan_next(round);
	pool->alarm.resting = round->next_ns == NEVER;
	if (CHECKING && pool->heap.mems.live.count <= SLICE)
		dca__mems_check(&pool->heap.mems);
}

/* A step back counts as no time, and time goes on from there. */
static void advance(struct schedule *schedule, struct clock *clock,
		    uint64_t read_ns)
{
	clock->pool_ns =
		clock->started ?
			time_after(clock->pool_ns,
				   sub_or_zero(read_ns, clock->read_ns)) :
			schedule->now_ns;
	clock->started = true;
	clock->read_ns = read_ns;
	schedule->now_ns = max_u64(schedule->now_ns, clock->pool_ns);
}

/* Gives the time of the next call, on the same outer clock. */
static uint64_t maintain_by(struct dca_pool *pool, struct clock *clock,
			    uint64_t read_ns)
{
	struct round round = { .pool = pool, .next_ns = NEVER };

	dca__device_check(&pool->device);
	dca__job_begin(&pool->device, &pool->maintaining);
	if (!pool->device.lost) {
		advance(&pool->schedule, clock, read_ns);
		round.now_ns = pool->schedule.now_ns;
		round.mem_budget = pool->device.config.maintain_budget;
		/* Each kind of work gets its first slice for nothing. */
		round.slice_budget = round.mem_budget - 1;
		maintain(&round);
	}
	dca__job_end(&pool->device, &pool->maintaining);
	if (round.next_ns == NEVER || round.next_ns <= round.now_ns)
		return round.next_ns == NEVER ? NEVER : time_after(read_ns, 0);
	return time_after(read_ns, round.next_ns - clock->pool_ns);
}

void dca__upkeep(struct dca_pool *pool)
{
	uint64_t now_ns = monotonic_ns(), next_ns;
	struct alarm *alarm = &pool->alarm;

	if (now_ns >= alarm->maintain_ns) {
		/* Other threads leave it to this one, unless it is asked for again. */
		alarm->maintain_ns = NEVER;
		next_ns = maintain_by(pool, &pool->schedule.monotonic_clock,
				      now_ns);
		alarm->maintain_ns = min_u64(alarm->maintain_ns, next_ns);
	}
	dca__services_run(pool);
}

int dca_pool_maintain(struct dca_pool *pool, uint64_t now_ns, uint64_t *next_ns)
{
	uint64_t again_ns;
	int ret;

	if (!pool)
		return -EINVAL;
	pool_enter(pool);
	dca__services_run(pool);
	again_ns = maintain_by(pool, &pool->schedule.callers_clock, now_ns);
	if (pool->alarm.services_ns != NEVER)
		again_ns = min_u64(
			again_ns,
			time_after(now_ns, sub_or_zero(pool->alarm.services_ns,
						       monotonic_ns())));
	pool->alarm.has_promised = true;
	if (pool->alarm.resting && !pool->alarm.asked)
		pool->alarm.maintain_ns = NEVER;
	ret = pool->device.lost ? -ENODEV : 0;
	dca__pool_leave(pool);

	if (!ret && next_ns)
		*next_ns = again_ns;
	return ret;
}

uint64_t dca_service_tend(struct dca_service *service)
{
	struct dca_pool *pool = service ? service->pool : NULL;
	uint64_t next_ns;

	if (!pool || pool_flag(&pool->device, DCA_POOL_WORKER))
		return NEVER;
	pool_enter(pool);
	dca__upkeep(pool);
	next_ns = alarm_upkeep_ns(&pool->alarm);
	dca__pool_leave(pool);
	return next_ns;
}
