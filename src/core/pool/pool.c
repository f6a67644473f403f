// SPDX-License-Identifier: BSD-2-Clause
/* Creating and destroying a pool. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../cache/layout.h"
#include "pool.h"
#include "worker.h"

static struct dca_pool *new_pool(struct dca_backend *backend,
				 const struct dca_pool_attr *attr,
				 const struct pool_config *config)
{
	const char *name = attr->name ? attr->name : "";
	size_t name_size = strlen(name) + 1;
	size_t alignment = _Alignof(struct dca_pool);
	size_t size = (size_t)round_up(sizeof(struct dca_pool) + name_size,
				       alignment);
	struct dca_pool *pool = aligned_alloc(alignment, size);

	if (!pool)
		return NULL;
	memset(pool, 0, size);
	pool->shards = dca__shards_new();
	if (!pool->shards) {
		free(pool);
		return NULL;
	}

	memcpy(pool->name, name, name_size);
	pool->config = *config;
	pool->backend = backend;
	pool->pid = getpid();
	pool->threaded = !(config->flags & DCA_POOL_SINGLE_THREADED);
	pool->hooks.log = attr->log;
	pool->hooks.wake = attr->wake;
	pool->hooks.context = attr->context;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->changed, NULL);
	list_init(&pool->backend_node);
	dca__hash_init(&pool->layouts, sizeof(struct layout_key));
	dca__qptable_init(&pool->qps);
	dca__mems_init(&pool->mems);
	list_init(&pool->buffers.all);
	list_init(&pool->caches.active);
	dca__waiters_init(&pool->waiters);
	dca__dests_init(&pool->dests);
	dca__leases_init(&pool->leases);
	dca__placer_init(&pool->placer);
	return pool;
}

static void free_pool(struct dca_pool *pool)
{
	dca__worker_stop(pool);
	dca__backend_remove_pool(pool);
	dca__leases_trim(pool);
	dca__dests_free(&pool->dests);
	dca__mems_free(&pool->mems);
	dca__qptable_free(&pool->qps);
	dca__hash_free(&pool->layouts);
	dca__caches_free(&pool->caches);
	dca__record_cache_free(&pool->records);
	dca__shards_free(pool->shards);
	pthread_cond_destroy(&pool->changed);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

/* Tries every mem, and gives the last failure. */
static int release_all(struct dca_pool *pool)
{
	struct mems *mems = &pool->mems;
	int ret = 0;

	dca__resize_begin(pool);
	dca__pool_reclaim(pool, UINT64_MAX);
	while (mems->live.count)
		dca__mem_withdraw(
			dca__memtable_newest(&mems->live, RANK_EMPTY, 1));
	list_for_each_safe(node, &mems->stale) {
		int failure = dca__pool_release_mem(
			pool, container_of(node, struct mem, node));

		ret = failure ? failure : ret;
	}
	dca__resize_end(pool);
	return ret;
}

/* Nobody could retry, so a mem that stays registered is left mapped too. */
static void unwind_floor(struct dca_pool *pool)
{
	pool_lock(pool);
	if (release_all(pool)) {
		list_for_each_safe(node, &pool->mems.stale)
			dca__mem_free(container_of(node, struct mem, node));
	}
	pool_unlock(pool);
}

static int start_pool(struct dca_pool *pool)
{
	int ret = dca__backend_add_pool(pool->backend, pool);

	if (ret)
		return ret;
	pool_lock(pool);
	ret = dca__resize_begin(pool);
	if (!ret)
		ret = dca__pool_fill_floor(pool);
	dca__resize_end(pool);
	pool_unlock(pool);

	if (!ret && pool->config.flags & DCA_POOL_WORKER)
		ret = dca__worker_start(pool);
	if (ret)
		unwind_floor(pool);
	return ret;
}

int dca_pool_create(struct dca_backend *backend,
		    const struct dca_pool_attr *attr, struct dca_pool **pool)
{
	struct dca_pool_attr known;
	struct pool_config config;
	struct dca_pool *new;
	int ret;

	if (!backend || !pool || dca_struct_read(attr, sizeof(known), &known))
		return -EINVAL;
	ret = dca__config_read(backend, &known, &config);
	if (ret)
		return ret;

	new = new_pool(backend, &known, &config);
	if (!new)
		return -ENOMEM;
	ret = start_pool(new);
	if (ret) {
		free_pool(new);
		return ret;
	}
	*pool = new;
	return 0;
}

int dca_pool_destroy(struct dca_pool *pool)
{
	int ret = -EBUSY;

	if (!pool)
		return -EINVAL;

	pool_lock(pool);
	dca__pool_check_device(pool);
	if (pool->torn) {
		/* Its records cannot be walked; the child's exit frees them. */
		pool_unlock_quietly(pool);
		dca__backend_remove_pool(pool);
		return 0;
	}
	if (!pool->qps.count && !pool->leases.count)
		ret = release_all(pool);
	/* The worker may run once more, and must not grow the pool again. */
	pool->lost |= !ret;
	pool_unlock(pool);

	if (!ret)
		free_pool(pool);
	return ret;
}

struct dca_backend *dca_pool_backend(const struct dca_pool *pool)
{
	return pool ? pool->backend : NULL;
}
