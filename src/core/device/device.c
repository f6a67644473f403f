// SPDX-License-Identifier: BSD-2-Clause
/* Calling the backend, and what ends that: a lost device, or a fork. */
#include <unistd.h>

#include "../pool/pool.h"
#include "../qp/qp.h"

void dca__pool_op_begin(struct dca_pool *pool)
{
	pool->ops_running++;
	pool_unlock_quietly(pool);
}

void dca__pool_op_end(struct dca_pool *pool)
{
	pool_lock(pool);
	pool->ops_running--;
	pool_notify(pool);
}

void dca__pool_sleep(struct dca_pool *pool)
{
	CHECK(pool->threaded);
	pthread_cond_wait(&pool->changed, &pool->lock);
}

int dca__pool_op_failed(struct dca_pool *pool, const char *op, int ret)
{
	if (ret > 0)
		ret = -EPROTO;
	pool->stats.refused_backend++;
	pool->stats.backend_error = ret;
	dca__log(pool, DCA_LOG_WARNING, "%s: %s failed with errno %ld",
		 pool->backend->name, op, -(long)ret);
	if (ret == -ENODEV)
		dca__pool_lose(pool);
	return ret;
}

void dca__pool_lose(struct dca_pool *pool)
{
	if (pool->lost)
		return;
	pool->lost = true;
	dca__log(pool, DCA_LOG_ERROR, "%s: the device is lost",
		 pool->backend->name);

	/* Now every claim has to come to the pool, which refuses it. */
	dca__caches_close(pool);
	list_for_each(node, &pool->buffers.all) {
		struct buffer *buffer = container_of(node, struct buffer, node);

		dca__qp_to_slow_path(buffer->owner);
		buffer->watch = NULL;
	}
	dca__waiters_tell_all(pool);
}

/* The parent's hooks and threads are not the child's to use. */
static void disown(struct dca_pool *pool, bool torn)
{
	pool->forked = true;
	pool->torn = torn || pool->ops_running || pool->maintaining ||
		     pool->resizer.busy;
	pool->hooks = (struct hooks){ 0 };
	pool->maintaining = pool->resizer.busy = false;
	pthread_cond_init(&pool->changed, NULL);
	dca__shards_reset(pool->shards);

	if (pool->torn) {
		pool->lost = true;
		pool->waiters.queued = 0;
	} else {
		dca__pool_lose(pool);
	}
}

void dca__pool_adopt(struct dca_pool *pool)
{
	bool torn = pthread_mutex_trylock(&pool->lock);

	if (torn)
		pthread_mutex_init(&pool->lock, NULL);
	else
		pthread_mutex_unlock(&pool->lock);
	disown(pool, torn || pool->torn);
}

int dca__pool_check_device(struct dca_pool *pool)
{
	if (!pool->forked && pool->pid != getpid())
		disown(pool, false);
	return pool->lost ? -ENODEV : 0;
}
