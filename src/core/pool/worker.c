// SPDX-License-Identifier: BSD-2-Clause
#include <signal.h>
#include <stdlib.h>

#include "pool.h"
#include "worker.h"

#define MIN_SLEEP_NS NS_PER_MS
#define MAX_SLEEP_NS (3600 * NS_PER_SEC)

struct worker {
	pthread_t thread;
	pthread_mutex_t lock; /* comes after the pool's */
	pthread_cond_t cond;
	bool kicked;
	bool stopping;
};

/* Returns whether to go on. */
static bool sleep_until(struct worker *worker, uint64_t time_ns)
{
	struct timespec deadline = {
		.tv_sec = (time_t)(time_ns / NS_PER_SEC),
		.tv_nsec = (long)(time_ns % NS_PER_SEC),
	};
	bool stopping;

	pthread_mutex_lock(&worker->lock);
	while (!worker->kicked && !worker->stopping &&
	       !pthread_cond_timedwait(&worker->cond, &worker->lock, &deadline))
		;
	worker->kicked = false;
	stopping = worker->stopping;
	pthread_mutex_unlock(&worker->lock);
	return !stopping;
}

static void *work(void *arg)
{
	struct dca_pool *pool = arg;
	/* A claim outdates next_ns without telling anyone. */
	uint64_t longest_ns =
		min_u64(pool->device.config.idle_ns, MAX_SLEEP_NS);
	uint64_t now_ns, next_ns;

	do {
		now_ns = monotonic_ns();
		next_ns = UINT64_MAX;
		dca_pool_maintain(pool, now_ns, &next_ns);
		next_ns = min_u64(next_ns, now_ns + longest_ns);
	} while (sleep_until(pool->worker,
			     max_u64(next_ns, now_ns + MIN_SLEEP_NS)));
	return NULL;
}

static void free_worker(struct dca_pool *pool)
{
	pthread_cond_destroy(&pool->worker->cond);
	pthread_mutex_destroy(&pool->worker->lock);
	free(pool->worker);
	pool->worker = NULL;
}

int dca__worker_start(struct dca_pool *pool)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	pthread_condattr_t clock;
	sigset_t all, before;
	int ret;

	if (!worker)
		return -ENOMEM;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_condattr_init(&clock);
	pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
	pthread_cond_init(&worker->cond, &clock);
	pthread_condattr_destroy(&clock);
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

static void signal_worker(struct worker *worker, bool *reason)
{
	pthread_mutex_lock(&worker->lock);
	*reason = true;
	pthread_cond_signal(&worker->cond);
	pthread_mutex_unlock(&worker->lock);
}

void dca__worker_kick(struct worker *worker)
{
	signal_worker(worker, &worker->kicked);
}

void dca__worker_stop(struct dca_pool *pool)
{
	struct worker *worker = pool->worker;

	if (!worker || pool->device.forked) {
		free(worker);
		return;
	}
	signal_worker(worker, &worker->stopping);
	pthread_join(worker->thread, NULL);
	free_worker(pool);
}
