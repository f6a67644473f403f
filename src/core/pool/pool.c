// SPDX-License-Identifier: BSD-2-Clause
/* Creating and destroying a pool. */
#include <stdlib.h>
#include <string.h>

#include "../qp/growth.h"
#include "pool.h"
#include "stats.h"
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
	if (dca__device_init(&pool->device, backend, attr, config)) {
		free(pool);
		return NULL;
	}
	memcpy(pool->name, name, name_size);
	dca__heap_init(&pool->heap, &pool->device);
	dca__set_init(&pool->set, &pool->heap);
	dca__alarm_init(pool);
	list_init(&pool->services);
	return pool;
}

static void leave_backend(struct dca_pool *pool)
{
	dca__backend_remove_pool(pool->device.backend,
				 &pool->device.backend_node);
}

static void free_pool(struct dca_pool *pool)
{
	int cancel_state = defer_cancel();

	dca__worker_stop(pool);
	leave_backend(pool);
	dca__alarm_free(&pool->alarm);
	dca__caches_free(&pool->set.store.caches);
	dca__heap_free(&pool->heap);
	dca__device_free(&pool->device);
	free(pool);
	allow_cancel(cancel_state);
}

/* Tries every mem, and gives the last failure. */
static int release_all(struct dca_pool *pool)
{
	struct mems *mems = &pool->heap.mems;
	int ret = 0;

	dca__resize_begin(&pool->heap);
	dca__store_reclaim(&pool->set.store, ALL_PAGES);
	dca__reserve_lift(&pool->heap);
	while (mems->live.count)
		dca__mem_withdraw(
			dca__memtable_newest(&mems->live, SCORE_EMPTY, 1));
	list_for_each_safe(node, &mems->stale) {
		int failure = dca__heap_release_mem(
			&pool->heap, container_of(node, struct mem, node));

		ret = failure ? failure : ret;
	}
	dca__resize_end(&pool->heap);
	return ret;
}

/* Nobody could retry, so a mem that stays registered is left mapped too. */
static void unwind_floor(struct dca_pool *pool)
{
	pool_enter(pool);
	if (release_all(pool)) {
		list_for_each_safe(node, &pool->heap.mems.stale) {
			struct mem *mem = container_of(node, struct mem, node);

			dca__mem_unpublish(mem);
			dca__mem_free(mem);
		}
	}
	dca__pool_leave(pool);
}

static int start_pool(struct dca_pool *pool)
{
	int ret = dca__backend_add_pool(pool->device.backend,
					&pool->device.backend_node);

	if (ret)
		return ret;
	pool_enter(pool);
	ret = dca__resize_begin(&pool->heap);
	/* A floor is there to spare the first message every system call. */
	for (struct table *table = pool->device.tables;
	     table && !ret && pool->device.config.floor_pages;
	     table = table->next)
		ret = dca__table_prepare(table);
	if (!ret)
		ret = dca__fill_floor(&pool->set);
	dca__resize_end(&pool->heap);
	dca__pool_leave(pool);

	if (!ret && pool_flag(&pool->device, DCA_POOL_WORKER))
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

static int destroy_pool(struct dca_pool *pool)
{
	int ret = -EBUSY;

	pool_enter(pool);
	dca__device_check(&pool->device);
	dca__pool_handle_loss(pool);
	if (pool->device.torn) {
		/* Its records cannot be walked; the child's exit frees them. */
		device_unlock(&pool->device);
		leave_backend(pool);
		return 0;
	}
	if (!pool->set.qps.by_id.count && !dca__leases_out(pool) &&
	    list_empty(&pool->services))
		ret = release_all(pool);
	/* The worker may run once more, and must not grow the pool again. */
	pool->device.lost |= !ret;
	dca__pool_leave(pool);

	if (!ret)
		free_pool(pool);
	return ret;
}

int dca_pool_destroy(struct dca_pool *pool)
{
	struct dca_backend *owned;
	int ret;

	if (!pool)
		return -EINVAL;
	owned = pool->owns_backend ? pool->device.backend : NULL;
	ret = destroy_pool(pool);
	if (!ret && owned)
		dca_backend_destroy(owned);
	return ret;
}

int dca_pool_adopt_backend(struct dca_pool *pool)
{
	if (!pool)
		return -EINVAL;
	pool->owns_backend = true;
	return 0;
}

struct dca_backend *dca_pool_backend(const struct dca_pool *pool)
{
	return pool ? pool->device.backend : NULL;
}
