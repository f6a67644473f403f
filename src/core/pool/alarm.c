// SPDX-License-Identifier: BSD-2-Clause
#include <sys/timerfd.h>
#include <unistd.h>

#include "pool.h"

/* A time_t may have 32 bits. One who wakes after this long just sleeps again. */
#define MAX_SLEEP_NS (3600 * NS_PER_SEC)

static uint64_t within_reach(uint64_t time_ns)
{
	return min_u64(time_ns, monotonic_ns() + MAX_SLEEP_NS);
}

void dca__alarm_init(struct dca_pool *pool)
{
	const struct pool_config *config = &pool->device.config;
	bool resting = config->headroom_pages <= config->floor_pages;

	pool->alarm = (struct alarm){
		.maintain_ns = resting ? NEVER : 0,
		.services_ns = NEVER,
		.stalls_ns = NEVER,
		.fd = -1,
		.armed_ns = NEVER,
		.fires_ns = NEVER,
		.resting = resting,
	};
	list_init(&pool->alarm.sleepers);
}

void dca__alarm_free(struct alarm *alarm)
{
	if (alarm->fd >= 0)
		close(alarm->fd);
}

void dca__alarm_wake_for_upkeep(struct dca_pool *pool)
{
	if (!pool_flag(&pool->device, DCA_POOL_WORKER))
		hooks_wake(&pool->device.hooks);
}

static bool has_left_rest(const struct dca_pool *pool)
{
	const struct mems *mems = &pool->heap.mems;

	return mems->taken_pages || pool->set.queue.queued ||
	       pool->set.queue.turns || mems->stale_count ||
	       mems->registered_pages != pool->device.config.floor_pages;
}

static void update_maintain(struct dca_pool *pool)
{
	struct alarm *alarm = &pool->alarm;
	bool wanted = pool->device.upkeep_wanted ||
		      (pool->set.queue.stuck && !pool->schedule.retry_planned);

	pool->device.upkeep_wanted = false;
	if (alarm->resting && has_left_rest(pool)) {
		alarm->resting = false;
		alarm->maintain_ns = 0;
		wanted |= alarm->has_promised;
	}
	if (!wanted || alarm->asked)
		return;
	alarm->asked = true;
	alarm->maintain_ns = 0;
	dca__alarm_wake_for_upkeep(pool);
}

/* A search is planned whenever the pool is not at rest, and sooner under pressure. */
static void update_stalls(struct dca_pool *pool)
{
	struct alarm *alarm = &pool->alarm;

	if (pool->device.lost || alarm->resting)
		alarm->stalls_ns = NEVER;
	else if (alarm->stalls_ns == NEVER || pool->set.queue.has_new_pressure)
		alarm->stalls_ns =
			min_u64(alarm->stalls_ns, alarm->stalls_earliest_ns);
}

static bool has_events(const struct dca_pool *pool)
{
	return inbox_has_events(&pool->set.queue.inbox) ||
	       pool->alarm.services_with_events ||
	       (pool->device.lost && !pool->alarm.loss_told);
}

static void update_fd(struct dca_pool *pool)
{
	struct alarm *alarm = &pool->alarm;
	uint64_t due_ns = has_events(pool) ? 0 : alarm->stalls_ns;
	struct itimerspec setting = { 0 };

	if (!pool_flag(&pool->device, DCA_POOL_WORKER))
		due_ns = min_u64(due_ns, alarm_upkeep_ns(alarm));
	/* A time of 0 would stop the timer. */
	due_ns = max_u64(due_ns, 1);
	if (due_ns == alarm->armed_ns)
		return;
	/* Setting it also makes it unreadable until then. */
	alarm->fires_ns = due_ns == NEVER ? NEVER : within_reach(due_ns);
	if (due_ns != NEVER)
		setting.it_value = timespec_of(alarm->fires_ns);
	timerfd_settime(alarm->fd, TFD_TIMER_ABSTIME, &setting, NULL);
	alarm->armed_ns = due_ns;
}

static bool may_go_on(const struct dca_pool *pool,
		      const struct sleeper *sleeper)
{
	const struct dca_qp *qp = sleeper->qp;

	if (sleeper->does_upkeep &&
	    alarm_upkeep_ns(&pool->alarm) < sleeper->upkeep_ns)
		return true;
	if (!qp)
		return pool->worker_stops;
	if (pool->device.lost || qp_body(qp)->quiesced)
		return true;
	if (sleeper->wants_room)
		return cursor_claimed(qp_cursor(qp, sleeper->ring)) <
		       qp_layout(qp)->rings[sleeper->ring].depth;
	return waiter_has_turn(qp_waiter(qp)) || !waiter_waits(qp_waiter(qp));
}

void dca__alarm_update(struct dca_pool *pool)
{
	struct alarm *alarm = &pool->alarm;
	struct queue *queue = &pool->set.queue;

	/* The descriptor and the sleepers are the parent's. */
	if (pool->device.forked)
		return;
	update_maintain(pool);
	if (queue->service_has_events && alarm->services_ns) {
		alarm->services_ns = 0;
		dca__alarm_wake_for_upkeep(pool);
	}
	update_stalls(pool);
	queue->service_has_events = queue->has_new_pressure = false;
	if (pool->device.lost)
		alarm->maintain_ns = NEVER;

	if (alarm->fd >= 0)
		update_fd(pool);
	list_for_each(node, &alarm->sleepers) {
		struct sleeper *sleeper =
			container_of(node, struct sleeper, node);

		if (may_go_on(pool, sleeper))
			pthread_cond_signal(&sleeper->cond);
	}
}

void dca__sleep(struct dca_pool *pool, struct sleeper *sleeper,
		uint64_t until_ns)
{
	struct timespec deadline;

	sleeper->upkeep_ns = alarm_upkeep_ns(&pool->alarm);
	if (may_go_on(pool, sleeper))
		return;
	deadline = timespec_of(within_reach(until_ns));
	if (!pool->device.threaded) {
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline,
				NULL);
		return;
	}
	list_add_tail(&pool->alarm.sleepers, &sleeper->node);
	pthread_cond_timedwait(&sleeper->cond, &pool->device.lock, &deadline);
	list_remove(&sleeper->node);
}
