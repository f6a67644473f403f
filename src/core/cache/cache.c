// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "../qp/qp.h"

#define MIN_ROOM 8U
/* Buffers freed for each taking of the shard's lock. */
#define RECLAIM_BATCH 32U

static size_t stack_size(uint32_t room)
{
	return room * sizeof(struct buffer *);
}

static uint32_t stacked(const struct cache *cache)
{
	return (uint32_t)(READ_ONCE(cache->top) - cache->stack - 1);
}

static int resize_stack(struct cache *cache, uint32_t room)
{
	struct record_cache *records = &cache->pool->records;
	struct buffer **stack = dca__record_get(records, stack_size(room));
	struct buffer **old = cache->stack;
	uint32_t count;

	if (!stack)
		return -ENOMEM;
	shard_lock(cache->shard);
	count = old ? stacked(cache) : 0;
	stack[0] = NULL;
	if (count)
		memcpy(stack + 1, old + 1, stack_size(count));
	cache->stack = stack;
	WRITE_ONCE(cache->top, stack + 1 + count);
	shard_unlock(cache->shard);

	dca__record_put(records, old, stack_size(cache->room));
	cache->room = room;
	return 0;
}

static struct cache *new_cache(struct dca_pool *pool, uint32_t shard)
{
	struct cache *cache =
		aligned_alloc(_Alignof(struct cache), sizeof(*cache));

	if (!cache)
		return NULL;
	*cache = (struct cache){
		.shard = pool->threaded ? &pool->shards->of_threads[shard] :
					  NULL,
		.pool = pool,
	};
	list_init(&cache->members);
	list_init(&cache->node);
	if (!resize_stack(cache, MIN_ROOM))
		return cache;
	free(cache);
	return NULL;
}

struct cache *dca__cache_of_thread(struct layout *layout)
{
	struct dca_pool *pool = layout->pool;
	uint32_t shard = pool->threaded ? dca__shards_assign(pool->shards) : 0;
	struct cache *cache = pool->caches.retired[shard];

	if (layout->caches[shard])
		return layout->caches[shard];
	if (cache)
		pool->caches.retired[shard] = cache->next_retired;
	else
		cache = new_cache(pool, shard);
	if (cache) {
		cache->layout = layout;
		cache->send = layout->rings[DCA_RING_SEND];
	}
	layout->caches[shard] = cache;
	return cache;
}

void dca__caches_free(struct caches *caches)
{
	for (uint32_t shard = 0; shard < SHARDS; shard++) {
		while (caches->retired[shard]) {
			struct cache *cache = caches->retired[shard];

			caches->retired[shard] = cache->next_retired;
			dca__record_put(&cache->pool->records, cache->stack,
					stack_size(cache->room));
			free(cache);
		}
	}
}

/* A cached buffer stays charged, but to no destination. */
static void move_charge(struct dca_pool *pool, const struct buffer *buffer,
			struct dest *from, struct dest *to)
{
	bool control = layout_is(buffer->layout, DCA_QP_CONTROL);

	dca__quota_refund(pool, (struct account){ from, control },
			  buffer->pages);
	dca__quota_charge(pool, (struct account){ to, control }, buffer->pages);
}

/* Gives how many buffers it took off the stack. */
static uint32_t unstack(struct cache *cache, uint32_t most,
			struct buffer **buffers)
{
	uint32_t count;

	shard_lock(cache->shard);
	for (count = 0; count < most && cache_top(cache); count++) {
		buffers[count] = cache_top(cache);
		cache_pop(cache);
	}
	shard_unlock(cache->shard);
	return count;
}

bool dca__cache_lend(struct dca_qp *qp)
{
	struct cache *cache = qp->cache;
	struct account account = qp_account(qp);

	if (!stacked(cache) || dca__waiters_come_first(cache->pool, qp) ||
	    !dca__quota_fits_dest(cache->pool, account, cache->layout->pages) ||
	    !unstack(cache, 1, &qp->buffer))
		return false;
	qp->buffer->owner = qp;
	move_charge(cache->pool, qp->buffer, NULL, account.dest);
	return true;
}

void dca__cache_return(struct dca_qp *qp)
{
	struct cache *cache = qp->cache;

	move_charge(cache->pool, qp->buffer, qp_body(qp)->dest, NULL);
	qp->buffer->yielding = false;
	shard_lock(cache->shard);
	cache_push(cache, qp->buffer);
	shard_unlock(cache->shard);
}

void dca__cache_join(struct dca_qp *qp)
{
	struct cache *cache = qp->cache;

	if (!cache->layout->cacheable || waiters_line_up(&cache->pool->waiters))
		return;
	/* Without room the QP works all the same, only slower. */
	if (cache->member_count + 1 == cache->room &&
	    resize_stack(cache, 2 * cache->room))
		return;
	if (!cache->member_count++)
		list_add_tail(&cache->pool->caches.active, &cache->node);
	list_add_tail(&cache->members, &qp->buffer->cache_node);
	qp->buffer->cache = cache;
}

void dca__cache_leave(struct buffer *buffer)
{
	struct cache *cache = buffer->cache;

	if (!cache)
		return;
	buffer->cache = NULL;
	list_remove(&buffer->cache_node);
	CHECK(cache->member_count);
	if (!--cache->member_count)
		list_remove(&cache->node);
}

struct census dca__caches_census(const struct dca_pool *pool)
{
	struct census census = { .attached = pool->buffers.count };

	list_for_each(node, &pool->caches.active) {
		struct cache *cache = container_of(node, struct cache, node);
		uint32_t count = stacked(cache);

		census.attached -= count;
		census.cached_pages += count * cache->layout->pages;
	}
	return census;
}

static void release(struct buffer *buffer)
{
	bool control = layout_is(buffer->layout, DCA_QP_CONTROL);

	dca__buffer_release(buffer, (struct account){ .control = control });
}

/* Gives the pages freed. */
static uint64_t reclaim(struct cache *cache, uint64_t pages)
{
	struct buffer *batch[RECLAIM_BATCH];
	uint64_t each = cache->layout->pages, freed = 0;
	uint32_t count = RECLAIM_BATCH;

	while (freed < pages && count == RECLAIM_BATCH) {
		count = unstack(
			cache,
			(uint32_t)min_u64(div_round_up(pages - freed, each),
					  RECLAIM_BATCH),
			batch);
		for (uint32_t i = 0; i < count; i++)
			release(batch[i]);
		freed += count * each;
	}
	return freed;
}

/* It goes by paths, not by the stack, which a fork may have caught mid-send. */
static void close_cache(struct cache *cache)
{
	struct list unused;

	list_init(&unused);
	shard_lock(cache->shard);
	WRITE_ONCE(cache->top, cache->stack + 1);
	list_for_each_safe(node, &cache->members) {
		struct buffer *buffer =
			container_of(node, struct buffer, cache_node);

		if (!buffer_is_lent(buffer))
			list_move(&unused, &buffer->node);
		else if (buffer->owner->path == PATH_WARM)
			WRITE_ONCE(buffer->owner->path, PATH_TRACKED);
		dca__cache_leave(buffer);
	}
	shard_unlock(cache->shard);

	list_for_each_safe(node, &unused)
		release(container_of(node, struct buffer, node));
}

void dca__cache_retire(struct layout *layout, uint32_t shard)
{
	struct cache *cache = layout->caches[shard];

	if (!cache)
		return;
	close_cache(cache);
	cache->next_retired = layout->pool->caches.retired[shard];
	layout->pool->caches.retired[shard] = cache;
}

void dca__caches_close(struct dca_pool *pool)
{
	list_for_each_safe(node, &pool->caches.active)
		close_cache(container_of(node, struct cache, node));
}

bool dca__caches_repack(struct dca_pool *pool)
{
	if (pool->mems.live.count < 2 ||
	    pool->mems.free_pages < pool->config.unit_pages)
		return false;
	dca__caches_close(pool);
	return true;
}

bool dca__pool_reclaim(struct dca_pool *pool, uint64_t pages)
{
	const struct list *active = &pool->caches.active;
	uint64_t freed = dca__leases_reclaim(pool), taken;

	list_for_each_safe(node, active) {
		if (freed >= pages)
			break;
		freed += reclaim(container_of(node, struct cache, node),
				 pages - freed);
	}
	if (freed || pages == UINT64_MAX || !pool->threaded ||
	    !list_has_several(active))
		return freed;

	/* A thread may have drained into one cache and drawn on the next. */
	taken = pool->mems.taken_pages;
	dca__caches_close(pool);
	return pool->mems.taken_pages < taken;
}
