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
	struct dca_pool *pool;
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

/* These three are for a seized QP. The first says whether it got a buffer. */
bool dca__cache_lend(struct dca_qp *qp);
void dca__cache_return(struct dca_qp *qp);
/* Makes the QP's new buffer a member, if it can be one. */
void dca__cache_join(struct dca_qp *qp);
/* For a buffer that is not stacked. Harmless if it is no member. */
void dca__cache_leave(struct buffer *buffer);

struct census dca__caches_census(const struct dca_pool *pool);
/* Ends every membership, so that each drain frees its pages. */
void dca__caches_close(struct dca_pool *pool);
/*
 * A QP that claims again as soon as it drains gets its cached buffer back, and
 * would keep a burst's mem for ever. If a mem could be saved, this has each
 * buffer placed afresh at its next attach, and gives true.
 */
bool dca__caches_repack(struct dca_pool *pool);
/* Frees about @pages that are cached, and says whether there were any. */
bool dca__pool_reclaim(struct dca_pool *pool, uint64_t pages);

#endif
