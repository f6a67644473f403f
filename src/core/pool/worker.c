// SPDX-License-Identifier: BSD-2-Clause
/*
 * The pool's thread. As a worker it does all upkeep. On standby it does only
 * what the program has left overdue.
 */
#include <stdlib.h>

#include "upkeep.h"
#include "worker.h"

/* It pauses this long between two rounds, however much is left to do. */
#define MIN_PAUSE_NS (NS_PER_MS / 10)
/* How long upkeep may be due before the standby takes it over. */
#define STANDBY_GRACE_NS (2 * NS_PER_MS)

/* The pool's lock guards all but @thread. */
struct worker {
	pthread_t thread;
	struct sleeper sleeper;
	uint64_t grace_ns;
	bool stopping;
};

static void sleep_until(struct dca_pool *pool, uint64_t until_ns)
{
	if (!pool->worker->stopping)
		dca__sleep(pool, &pool->worker->sleeper, until_ns);
}

/* Returns false if another thread has done the upkeep, or it is due sooner. */
static bool await_overdue(struct dca_pool *pool, uint64_t pause_end_ns)
{
	uint64_t due_ns = alarm_upkeep_ns(&pool->alarm);
	uint64_t start_ns = max_u64(due_ns, monotonic_ns());
	uint64_t grace_ns = pool->worker->grace_ns;
	uint32_t rounds = pool->alarm.rounds;

	/* If this thread did the last round just now, the program gets no grace for the next. */
	if (start_ns >= pause_end_ns + grace_ns)
		start_ns = time_after(start_ns, grace_ns);
	start_ns = max_u64(start_ns, pause_end_ns);
	sleep_until(pool, start_ns);
	return monotonic_ns() >= start_ns && pool->alarm.rounds == rounds &&
	       !pool->worker->stopping;
}

static void *work(void *arg)
{
	struct dca_pool *pool = arg;
	uint64_t pause_end_ns = 0;

	pool_enter(pool);
	if (pool->worker->grace_ns)
		pool->device.hooks.silent_thread = this_thread();
	while (!pool->worker->stopping) {
		if (await_overdue(pool, pause_end_ns)) {
			dca__upkeep(pool);
			pause_end_ns = monotonic_ns() + MIN_PAUSE_NS;
		}
		dca__pool_leave(pool);
		pool_enter(pool);
	}
	dca__pool_leave(pool);
	return NULL;
}

static void free_worker(struct dca_pool *pool)
{
	pthread_cond_destroy(&pool->worker->sleeper.cond);
	free(pool->worker);
	pool->worker = NULL;
}

int dca__worker_start(struct dca_pool *pool)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	int ret;

	if (!worker)
		return -ENOMEM;
	cond_init_monotonic(&worker->sleeper.cond);
	worker->sleeper.does_upkeep = true;
	if (!pool_flag(&pool->device, DCA_POOL_WORKER))
		worker->grace_ns = STANDBY_GRACE_NS;
	pool->worker = worker;

	ret = start_thread_without_signals(&worker->thread, work, pool);
	if (ret)
		free_worker(pool);
	return ret ? -ENOMEM : 0;
}

void dca__worker_stop(struct dca_pool *pool)
{
	struct worker *worker = pool->worker;

	if (!worker || pool->device.forked) {
		free(worker);
		return;
	}
	device_lock(&pool->device);
	worker->stopping = true;
	dca__sleeper_wake(&worker->sleeper);
	device_unlock(&pool->device);
	pthread_join(worker->thread, NULL);
	free_worker(pool);
}

int dca_service_stand_by(struct dca_service *service)
{
	struct dca_pool *pool;
	int ret = 0;

	if (!service)
		return -EINVAL;
	pool = service->pool;
	pool_enter(pool);
	if (!dca__device_check(&pool->device) && !pool->worker &&
	    !pool->device.hooks.wake &&
	    !pool_flag(&pool->device,
		       DCA_POOL_SINGLE_THREADED | DCA_POOL_NO_THREAD))
		ret = dca__worker_start(pool);
	if (pool->worker && !pool->device.forked)
		ret = 1;
	dca__pool_leave(pool);
	return ret;
}
