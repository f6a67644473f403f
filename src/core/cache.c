// SPDX-License-Identifier: BSD-2-Clause
/* The pool's side of the buffer caches. Sends use them in ring.c. */
#include <stdlib.h>

#include "pool.h"
#include "qp.h"

static bool can_cache(const struct qp_body *body)
{
	const struct dca_pool *pool = body->shape->pool;

	return body->shape->send_only && !body->dest &&
	       !shape_is(body->shape, DCA_QP_SPARSE) &&
	       !(pool->config.flags & DCA_POOL_SCRUB) &&
	       !backend_places_pages(pool->backend);
}

/* Without memory for a cache, the QP works all the same, only slower. */
struct cache *dca__cache_of(const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);
	struct shape *shape = body->shape;
	struct cache **cache = shape->caches;

	if (!can_cache(body))
		return NULL;
	if (qp->shard)
		cache += qp->shard - shape->pool->shards->of_threads;
	if (*cache)
		return *cache;

	*cache = aligned_alloc(_Alignof(struct cache), sizeof(**cache));
	if (*cache) {
		**cache = (struct cache){ .shard = qp->shard, .shape = shape };
		list_init(&(*cache)->members);
		list_init(&(*cache)->node);
	}
	return *cache;
}

void dca__cache_join(struct cache *cache, struct buffer *buffer)
{
	if (list_empty(&cache->members))
		list_add_tail(&cache->shape->pool->buffers.caches,
			      &cache->node);
	list_add_tail(&cache->members, &buffer->cache_node);
	buffer->cache = cache;
}

void dca__cache_leave(struct buffer *buffer)
{
	struct cache *cache = buffer->cache;

	if (!cache)
		return;
	buffer->cache = NULL;
	list_remove(&buffer->cache_node);
	if (list_empty(&cache->members))
		list_remove(&cache->node);
}

/* Needs the shard's lock. Gives a chain of at most @most buffers. */
static struct buffer *unstack(struct cache *cache, uint64_t most)
{
	struct buffer *chain = NULL;

	for (; most && cache->top; most--) {
		struct buffer *buffer = cache->top;

		cache_pop(cache, buffer, NULL);
		buffer->next = chain;
		chain = buffer;
	}
	return chain;
}

/* Gives the pages freed. */
static uint64_t release_chain(struct buffer *chain)
{
	uint64_t pages = 0;

	while (chain) {
		struct buffer *buffer = chain;
		struct payer payer = {
			.control = shape_is(buffer->shape, DCA_QP_CONTROL),
		};

		chain = buffer->next;
		pages += buffer->pages;
		dca__buffer_release(buffer, payer);
	}
	return pages;
}

static void close_cache(struct cache *cache)
{
	struct buffer *chain;

	shard_lock(cache->shard);
	chain = unstack(cache, UINT64_MAX);
	list_for_each_safe(node, &cache->members) {
		struct buffer *buffer =
			container_of(node, struct buffer, cache_node);

		if (buffer->owner && buffer->owner->lane == LANE_WARM)
			WRITE_ONCE(buffer->owner->lane, LANE_TRACKED);
		dca__cache_leave(buffer);
	}
	shard_unlock(cache->shard);
	release_chain(chain);
}

void dca__cache_free(struct cache *cache)
{
	if (cache)
		close_cache(cache);
	free(cache);
}

void dca__caches_close(struct dca_pool *pool)
{
	list_for_each_safe(node, &pool->buffers.caches)
		close_cache(container_of(node, struct cache, node));
}

bool dca__pool_reclaim(struct dca_pool *pool, uint64_t pages)
{
	uint64_t freed = dca__leases_reclaim(pool);

	list_for_each_safe(node, &pool->buffers.caches) {
		struct cache *cache = container_of(node, struct cache, node);
		struct buffer *chain;

		if (freed >= pages)
			break;
		if (!READ_ONCE(cache->count))
			continue;
		shard_lock(cache->shard);
		chain = unstack(cache, div_round_up(pages - freed,
						    cache->shape->pages));
		shard_unlock(cache->shard);
		freed += release_chain(chain);
	}
	return freed;
}
