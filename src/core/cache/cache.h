/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Caches, through which whole buffers pass from QP to QP.
 *
 * There is one for each layout and shard, and it is the cache of those QPs. A
 * buffer that is a member goes back on its stack at a drain, pages and all,
 * under the shard's lock alone. Those pages still count as free: whoever needs
 * them reclaims them.
 */
#ifndef DCA_CORE_CACHE_H
#define DCA_CORE_CACHE_H

#include "buffer.h"

struct cache {
	/* All that a send touches, in one line. */
	_Alignas(SHARD_SIZE) struct buffer **top; /* just past the top one */
	struct shard *shard;
	struct store *store;
	struct ring_geometry send;

	struct buffer **stack; /* NULL, then room for every member */
	uint32_t room;
	uint32_t member_count;
	struct list members; /* stacked or lent */
	struct list node; /* active while it has members */
	struct layout *layout;
	struct cache *next_retired;
};

struct caches {
	struct list active;
	/* Never freed nor moved to another shard, as a token may lead there. */
	struct cache *retired[SHARDS];
};

struct census {
	uint64_t attached; /* buffers that have an owner */
	uint64_t cached_pages;
};

/* These three need the shard's lock, and not the pool's. */
static always_inline struct buffer *cache_top(const struct cache *cache)
{
	return cache->top[-1];
}

static always_inline void cache_pop(struct cache *cache)
{
	WRITE_ONCE(cache->top, cache->top - 1);
}

static always_inline void cache_push(struct cache *cache, struct buffer *buffer)
{
	struct buffer **top = cache->top;

	*top = buffer;
	WRITE_ONCE(cache->top, top + 1);
}

/* The cache for the calling thread's QPs of a layout, or NULL without memory. */
struct cache *dca__cache_of_thread(struct layout *layout);
void dca__cache_retire(struct layout *layout, uint32_t shard);
void dca__caches_free(struct caches *caches);

static inline uint32_t cache_stacked(const struct cache *cache)
{
	return (uint32_t)(READ_ONCE(cache->top) - cache->stack - 1);
}

int dca__cache_resize(struct cache *cache, uint32_t room);
/* Gives how many buffers it took off the stack. */
uint32_t dca__cache_unstack(struct cache *cache, uint32_t most,
			    struct buffer **buffers);
/* Frees a member that has no owner and is not stacked. */
void dca__cache_release(struct buffer *buffer);
/* Frees about @pages of stacked buffers, and gives the pages freed. */
uint64_t dca__cache_reclaim(struct cache *cache, uint64_t pages);
/* For a buffer that is not stacked. Harmless if it is no member. */
void dca__cache_leave(struct buffer *buffer);
struct census dca__caches_census(const struct store *store);

#endif
