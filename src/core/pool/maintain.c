// SPDX-License-Identifier: BSD-2-Clause
/* All that happens because time has passed. */
#include "../qp/device_placer.h"
#include "../qp/turns.h"
#include "round.h"
#include "stats.h"
#include "upkeep.h"

/* Tries of a mem that a claim asked for, while nobody waits for it. */
#define MAX_UNAWAITED_TRIES 32U
/* Between two rounds that time alone brings about, however short idle_ns is. */
#define MIN_PERIOD_NS NS_PER_MS
/* A step of the pool's clock is cut to this, or to 16 idle_ns if that is more. */
#define LONGEST_STEP_NS (UINT64_C(1) << 48)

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

	/* A busy pool at its floor has nothing to release, so leave its bins alone. */
	if (!*left &&
	    (is_above_floor(pool) || pool->device.config.headroom_pages ||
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

	if (device_places_pages(&pool->device) ||
	    (!schedule->packing.slot && round->now_ns < schedule->packing_ns))
		return;
	while (!dca__pack_some(&pool->set.store, &schedule->packing)) {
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

/* Also gives up on a mem that is refused again and again while nobody waits for it. */
static void adjust_size(struct round *round)
{
	struct schedule *schedule = &round->pool->schedule;
	struct qp_set *set = &round->pool->set;
	uint64_t retry_ns = schedule->retry_ns;

	dca__adjust_size(round);
	if (!set->deferred.pages || set->queue.queued_for_pool)
		schedule->unawaited_tries = 0;
	else if (schedule->retry_ns != retry_ns &&
		 ++schedule->unawaited_tries % MAX_UNAWAITED_TRIES == 0)
		set->deferred = (struct deferred_growth){ 0 };
}

static void plan_next(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct deferred_growth *deferred = &pool->set.deferred;
	struct mems *mems = &pool->heap.mems;

	/* While this is set, claims rely on the next try and do not ask for one. */
	deferred->refused &= deferred->pages != 0;
	if (deferred->refused || pool->schedule.retry_planned)
		call_again(round, pool->schedule.retry_ns);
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
	adjust_size(round);
	pool->schedule.mems_added = pool->heap.resizer.mems_added;
	for (struct table *table = pool->device.tables; table;
	     table = table->next) {
		while (dca__table_trim(table)) {
			if (!next_slice(round))
				return;
		}
	}
}

/*
 * Once the back-off has passed, waiters that are stuck are tried again, and all ask
 * anew for the mems that they need, so that none is registered for one who has gone.
 */
static void begin_retries(struct qp_set *set)
{
	struct deferred_growth *deferred = &set->deferred;

	set->heap->resizer.skips_left = 0;
	set->queue.changed |= set->queue.stuck || deferred->pages;
	dca__queue_unstick(&set->queue);
	if (!pool_flag(set->device, DCA_POOL_DEFERRED_GROWTH))
		deferred->pages = deferred->run = 0;
	deferred->blocked_run = 0;
	deferred->refused = false;
}

static void maintain(struct round *round)
{
	struct dca_pool *pool = round->pool;
	struct schedule *schedule = &pool->schedule;
	bool retried = false;

	pool->alarm.asked = false;
	if (round->now_ns >= schedule->retry_ns) {
		retried = pool->set.queue.stuck;
		begin_retries(&pool->set);
	}
	call_again(round, dca__turns_upkeep(&pool->set, round->now_ns));
	/* This round is about to register what the waiters have just asked for. */
	pool->device.upkeep_wanted = false;
	call_again(round, dca__placer_detach_idle(&pool->set, round->now_ns));
	if (!dca__resize_begin(&pool->heap))
		tend_mems(round);
	dca__resize_end(&pool->heap);
	/* Mems that came or went may mean turns, which the plan must allow for. */
	if (turns_are_due(&pool->set) && !pool->device.lost)
		call_again(round, dca__turns_upkeep(&pool->set, round->now_ns));
	if (retried)
		back_off_retries(round);
	/* A retry may fail after this round, and must not then ask for one at once. */
	schedule->retry_planned = retried || pool->set.queue.stuck;
	plan_next(round);
	pool->alarm.resting = round->next_ns == NEVER;
	if (CHECKING && pool->heap.mems.live.count <= SLICE)
		dca__mems_check(&pool->heap.mems);
}

/*
 * A step back counts as no time, and time goes on from there. A leap is cut short
 * where more would change nothing, or one to UINT64_MAX would stop time for good.
 */
static void advance(struct dca_pool *pool, struct clock *clock,
		    uint64_t read_ns)
{
	struct schedule *schedule = &pool->schedule;
	uint64_t step_ns = min_u64(
		sub_or_zero(read_ns, clock->read_ns),
		max_u64(LONGEST_STEP_NS,
			16 * min_u64(pool->device.config.idle_ns, NEVER / 16)));

	clock->pool_ns = clock->started ? time_after(clock->pool_ns, step_ns) :
					  schedule->now_ns;
	clock->started = true;
	clock->read_ns = read_ns;
	schedule->now_ns = max_u64(schedule->now_ns, clock->pool_ns);
}

/*
 * Runs a round at the time of the caller's clock, or with NULL of CLOCK_MONOTONIC.
 * Gives when the next is due, on that clock.
 */
static uint64_t run_round(struct dca_pool *pool, const uint64_t *callers_ns)
{
	struct schedule *schedule = &pool->schedule;
	struct clock *clock = callers_ns ? &schedule->callers_clock :
					   &schedule->monotonic_clock;
	uint32_t budget = pool->device.config.maintain_budget;
	struct round round = {
		.pool = pool,
		.next_ns = NEVER,
		.mem_budget = budget,
		/* Each kind of work gets its first slice for nothing. */
		.slice_budget = budget - 1,
	};

	dca__device_check(&pool->device);
	dca__job_begin(&pool->device, &pool->maintaining);
	advance(pool, clock, callers_ns ? *callers_ns : monotonic_ns());
	/*
	 * CLOCK_MONOTONIC goes on from wherever the caller's clock has got to. The
	 * reverse would count time twice, if that clock is coarse.
	 */
	if (!callers_ns)
		clock->pool_ns = schedule->now_ns;
	round.now_ns = schedule->now_ns;
	if (!pool->device.lost)
		maintain(&round);
	dca__job_end(&pool->device, &pool->maintaining);

	if (round.next_ns <= round.now_ns)
		return clock->read_ns;
	return round.next_ns == NEVER ?
		       NEVER :
		       time_after(clock->read_ns,
				  max_u64(round.next_ns - clock->pool_ns,
					  callers_ns ? 0 : MIN_PERIOD_NS));
}

void dca__upkeep(struct dca_pool *pool)
{
	struct alarm *alarm = &pool->alarm;
	uint64_t now_ns = monotonic_ns();

	alarm->rounds += now_ns >= alarm_upkeep_ns(alarm);
	if (now_ns >= alarm->maintain_ns) {
		uint64_t next_ns;

		/* Other threads leave it to this one, unless it is asked for again. */
		alarm->maintain_ns = NEVER;
		next_ns = run_round(pool, NULL);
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
	again_ns = run_round(pool, &now_ns);
	if (pool->alarm.services_ns != NEVER)
		again_ns = min_u64(
			again_ns,
			time_after(now_ns, sub_or_zero(pool->alarm.services_ns,
						       monotonic_ns())));
	pool->alarm.has_promised = true;
	pool->alarm.promise_omits_services |= pool->servicing;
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
