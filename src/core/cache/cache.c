// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "store.h"

#define MIN_ROOM 8U
/* Buffers freed for each taking of the shard's lock. */
#define RECLAIM_BATCH 32U

static size_t stack_size(uint32_t room)
{
	return room * sizeof(struct buffer *);
}

int dca__cache_resize(struct cache *cache, uint32_t room)
{
	struct record_cache *records = &cache->store->heap->records;
	struct buffer **stack = dca__record_get(records, stack_size(room));
	struct buffer **old = cache->stack;
	uint32_t count;

	if (!stack)
		return -ENOMEM;
	shard_lock(cache->shard);
	count = old ? cache_stacked(cache) : 0;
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

static struct cache *new_cache(struct store *store, uint32_t shard)
{
	struct cache *cache =
		aligned_alloc(_Alignof(struct cache), sizeof(*cache));

	if (!cache)
		return NULL;
	*cache = (struct cache){
		.shard = store->device->threaded ?
				 &store->device->shards->of_threads[shard] :
				 NULL,
		.store = store,
	};
	list_init(&cache->members);
	list_init(&cache->node);
	if (!dca__cache_resize(cache, MIN_ROOM))
		return cache;
	free(cache);
	return NULL;
}

struct cache *dca__cache_of_thread(struct layout *layout)
{
	struct store *store = layout->store;
	uint32_t shard = store->device->threaded ?
				 dca__shards_assign(store->device->shards) :
				 0;
	struct cache *cache = store->caches.retired[shard];

	if (layout->caches[shard])
		return layout->caches[shard];
	if (cache)
		store->caches.retired[shard] = cache->next_retired;
	else
		cache = new_cache(store, shard);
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
			dca__record_put(&cache->store->heap->records,
					cache->stack, stack_size(cache->room));
			free(cache);
		}
	}
}

/* Gives how many buffers it took off the stack. */
uint32_t dca__cache_unstack(struct cache *cache, uint32_t most,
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

struct census dca__caches_census(const struct store *store)
{
	struct census census = { .attached = store->buffers.count };

	list_for_each(node, &store->caches.active) {
		struct cache *cache = container_of(node, struct cache, node);
		uint32_t count = cache_stacked(cache);

		census.attached -= count;
		census.cached_pages += count * cache->layout->pages;
	}
	return census;
}

void dca__cache_release(struct buffer *buffer)
{
	bool control = layout_is(buffer->layout, DCA_QP_CONTROL);

	dca__buffer_release(buffer, (struct account){ .control = control });
}

/* Gives the pages freed. */
uint64_t dca__cache_reclaim(struct cache *cache, uint64_t pages)
{
	struct buffer *batch[RECLAIM_BATCH];
	uint64_t each = cache->layout->pages, freed = 0;
	uint32_t count = RECLAIM_BATCH;

	while (freed < pages && count == RECLAIM_BATCH) {
		count = dca__cache_unstack(
			cache,
			(uint32_t)min_u64(div_round_up(pages - freed, each),
					  RECLAIM_BATCH),
			batch);
		for (uint32_t i = 0; i < count; i++)
			dca__cache_release(batch[i]);
		freed += count * each;
	}
	return freed;
}

void dca__cache_retire(struct layout *layout, uint32_t shard)
{
	struct cache *cache = layout->caches[shard];

	if (!cache)
		return;
	dca__cache_reclaim(cache, UINT64_MAX);
	cache->next_retired = layout->store->caches.retired[shard];
	layout->store->caches.retired[shard] = cache;
}
