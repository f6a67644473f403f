// SPDX-License-Identifier: BSD-2-Clause
#include <signal.h>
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
		nanosleep(&(struct timespec){ .tv_nsec = MIN_PAUSE_NS }, NULL);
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
	sigset_t all, before;
	int ret;

	if (!worker)
		return -ENOMEM;
	dca__sleeper_init(&worker->sleeper);
	worker->sleeper.does_upkeep = true;
	pool->worker = worker;

	/* Signals are for the program's own threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	ret = pthread_create(&worker->thread, NULL, work, pool);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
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
