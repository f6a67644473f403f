// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "upkeep.h"
#include "worker.h"

/* It pauses this long between two rounds, however much is left to do. */
#define MIN_PAUSE_NS (NS_PER_MS / 10)

/* The pool's lock guards all but @thread. */
struct worker {
	pthread_t thread;
	struct sleeper sleeper;
	bool stopping;
};

static void *work(void *arg)
{
	struct dca_pool *pool = arg;
	struct worker *worker = pool->worker;

	pool_enter(pool);
	while (!worker->stopping) {
		dca__upkeep(pool);
		dca__pool_leave(pool);
		nap(MIN_PAUSE_NS);
		pool_enter(pool);
		if (!worker->stopping)
			dca__sleep(pool, &worker->sleeper, NEVER);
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
