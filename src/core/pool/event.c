// SPDX-License-Identifier: BSD-2-Clause
/* The descriptor and the events of a pool. */
#include <limits.h>
#include <sys/timerfd.h>

#include "stats.h"
#include "upkeep.h"

/* Stalled QPs found for each slice of a search. */
#define STALL_BATCH 64U
/* A search takes at most this part of the time, however pressed the pool is. */
#define SEARCH_SHARE 10U

int dca_pool_fd(struct dca_pool *pool)
{
	int ret;

	if (!pool)
		return -EINVAL;
	pool_enter(pool);
	ret = pool->device.forked ? -ENODEV : pool->alarm.fd;
	if (ret == -1) {
		pool->alarm.fd = timerfd_create(CLOCK_MONOTONIC,
						TFD_NONBLOCK | TFD_CLOEXEC);
		ret = pool->alarm.fd < 0 ? -errno : pool->alarm.fd;
	}
	dca__pool_leave(pool);
	return ret;
}

static void plan_next_search(struct dca_pool *pool, uint64_t spent_ns,
			     bool pressed)
{
	uint64_t now_ns = monotonic_ns(),
		 period_ns = div_round_up(pool->device.config.idle_ns, 2);
	struct alarm *alarm = &pool->alarm;

	alarm->stalls_earliest_ns =
		now_ns + max_u64(SEARCH_SHARE * spent_ns, STALL_URGENT_NS / 4);
	if (pressed)
		period_ns = min_u64(period_ns, STALL_URGENT_NS);
	alarm->stalls_ns = max_u64(time_after(now_ns, period_ns),
				   alarm->stalls_earliest_ns);
}

/* Events are stored under the lock, so none is of a QP that was destroyed before. */
static uint32_t take_stalls(struct dca_pool *pool, uint32_t max,
			    struct dca_event *events)
{
	struct stall_search *search = &pool->dispatch_search;
	uint64_t now_ns = monotonic_ns();
	struct dca_qp *qps[STALL_BATCH];
	uint32_t count = 0;

	if (now_ns < pool->alarm.stalls_ns)
		return 0;
	if (!search_is_under_way(search)) {
		search->has_urgent = false;
		search->spent_ns = 0;
	}
	if (search_is_under_way(search) || dca__attached_qps(pool))
		count = dca__find_stalled(pool, search, now_ns,
					  min_u32(max, STALL_BATCH), qps);
	for (uint32_t i = 0; i < count; i++)
		events[i] =
			(struct dca_event){ .user_data = qp_user_data(qps[i]),
					    .kind = DCA_EVENT_STALLED };
	search->spent_ns += monotonic_ns() - now_ns;
	/* A search that is not done stays due, and the next dispatch does another slice. */
	if (!search_is_under_way(search))
		plan_next_search(pool, search->spent_ns, search->has_urgent);
	return count;
}

static uint32_t take_own_events(struct dca_pool *pool, uint32_t max,
				struct dca_event *events)
{
	uint32_t count;

	/* It was lost while a service gave its events. That is told first. */
	if (pool->device.lost && !pool->alarm.loss_told)
		return 0;
	count = dca__inbox_take(pool, &pool->set.queue.inbox, max, events);
	return count < max ?
		       count + take_stalls(pool, max - count, events + count) :
		       count;
}

/*
 * The services come first, as they drop the lock. If they leave no room, the
 * next call is for the pool's own events.
 */
static uint32_t take_events(struct dca_pool *pool, uint32_t max,
			    struct dca_event *events)
{
	uint32_t count = pool->alarm.crowded_out ?
				 take_own_events(pool, max, events) :
				 0;

	pool->alarm.crowded_out = false;
	if (count)
		return count;
	count = dca__services_take_events(pool, max, events);
	if (count < max)
		return count +
		       take_own_events(pool, max - count, events + count);
	pool->alarm.crowded_out = true;
	return count;
}

int dca_pool_dispatch(struct dca_pool *pool, uint32_t max,
		      struct dca_event *events)
{
	struct alarm *alarm;
	uint32_t count = 0;

	if (!pool || (max && !events) || max > INT_MAX)
		return -EINVAL;
	alarm = &pool->alarm;
	pool_enter(pool);
	if (pool->device.forked) {
		dca__pool_leave(pool);
		return -ENODEV;
	}
	if (!pool_flag(&pool->device, DCA_POOL_WORKER))
		dca__upkeep(pool);

	if (max && pool->device.lost && !alarm->loss_told) {
		events[count++] = (struct dca_event){ .kind = DCA_EVENT_LOST };
		alarm->loss_told = true;
	}
	if (count < max)
		count += take_events(pool, max - count, events + count);
	else if (!max && alarm->stalls_ns <= monotonic_ns())
		plan_next_search(pool, 0, false);

	/* If it has fired it is set again, which gives a loop that polls by edge a new one. */
	if (alarm->fd >= 0 && alarm->fires_ns <= monotonic_ns())
		alarm->armed_ns = 0;
	dca__pool_leave(pool);
	return (int)count;
}
