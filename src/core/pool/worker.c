// SPDX-License-Identifier: BSD-2-Clause
/*
 * The pool's thread. As a worker it does all upkeep. On standby it does only
 * what the program has left overdue.
 */
#include "worker.h"
#include "upkeep.h"

/* It pauses this long between two rounds, however much is left to do. */
#define MIN_PAUSE_NS (NS_PER_MS / 10)
/* How long upkeep may be due before the standby takes it over. */
#define STANDBY_GRACE_NS (2 * NS_PER_MS)

/* Returns false if another thread has done the upkeep, or it is due sooner. */
static bool await_overdue(struct dca_pool *pool, struct sleeper *sleeper,
			  uint64_t pause_end_ns)
{
	uint64_t due_ns = alarm_upkeep_ns(&pool->alarm);
	uint64_t start_ns = max_u64(due_ns, monotonic_ns());
	uint64_t grace_ns = pool_flag(&pool->device, DCA_POOL_WORKER) ?
				    0 :
				    STANDBY_GRACE_NS;
	uint32_t rounds = pool->alarm.rounds;

	/* If this thread did the last round just now, the program gets no grace for the next. */
	if (start_ns >= pause_end_ns + grace_ns)
		start_ns = time_after(start_ns, grace_ns);
	start_ns = max_u64(start_ns, pause_end_ns);
	dca__sleep(pool, sleeper, start_ns);
	return monotonic_ns() >= start_ns && pool->alarm.rounds == rounds &&
	       !pool->worker_stops;
}

static void *work(void *arg)
{
	struct dca_pool *pool = arg;
	struct sleeper sleeper = { .does_upkeep = true };
	uint64_t pause_end_ns = 0;

	cond_init_monotonic(&sleeper.cond);
	pool_enter(pool);
	if (!pool_flag(&pool->device, DCA_POOL_WORKER))
		pool->device.hooks.silent_thread = this_thread();
	while (!pool->worker_stops) {
		if (await_overdue(pool, &sleeper, pause_end_ns)) {
			dca__upkeep(pool);
			pause_end_ns = monotonic_ns() + MIN_PAUSE_NS;
		}
		dca__pool_leave(pool);
		pool_enter(pool);
	}
	dca__pool_leave(pool);
	pthread_cond_destroy(&sleeper.cond);
	return NULL;
}

int dca__worker_start(struct dca_pool *pool)
{
	if (start_thread_without_signals(&pool->worker, work, pool))
		return -ENOMEM;
	pool->has_worker = true;
	return 0;
}

void dca__worker_stop(struct dca_pool *pool)
{
	if (!pool->has_worker || pool->device.forked)
		return;
	device_lock(&pool->device);
	pool->worker_stops = true;
	dca__alarm_update(pool);
	device_unlock(&pool->device);
	pthread_join(pool->worker, NULL);
}

int dca_service_stand_by(struct dca_service *service)
{
	struct dca_pool *pool;
	int ret = 0;

	if (!service)
		return -EINVAL;
	pool = service->pool;
	pool_enter(pool);
	if (!dca__device_check(&pool->device) && !pool->has_worker &&
	    !pool->device.hooks.wake &&
	    !pool_flag(&pool->device,
		       DCA_POOL_SINGLE_THREADED | DCA_POOL_NO_THREAD))
		ret = dca__worker_start(pool);
	if (pool->has_worker && !pool->device.forked)
		ret = 1;
	dca__pool_leave(pool);
	return ret;
}
