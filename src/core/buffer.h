/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Buffers, and the caches through which they pass from QP to QP.
 *
 * A buffer is what an attached QP has. One that is a member of a cache goes
 * back there when its QP drains, pages and all, under the shard's lock alone.
 * Its pages still count as free: whoever needs them reclaims them.
 */
#ifndef DCA_CORE_BUFFER_H
#define DCA_CORE_BUFFER_H

#include "extents.h"
#include "quota.h"
#include "shape.h"
#include "sparse.h"

struct buffer {
	/* All that a send touches, in one line. */
	struct buffer *next; /* while it is cached */
	struct dca_qp *owner; /* NULL while it is cached */
	struct cache *cache;
	struct shape *shape;
	char *addr; /* of the first extent */
	uint32_t lkey;
	uint32_t pages;
	struct extents extents;

	const uint32_t *watch; /* as in struct dca_attachment */
	uint32_t watch_mask;
	bool is_sparse;
	bool held; /* by dca_qp_attach() */
	bool lingers; /* the device places it, so draining does not free it */
	bool yielding; /* its owner has had a lap while others wait */
	struct list node;
	struct list cache_node;
	struct {
		const struct dca_qp *owner;
		uint64_t since_ns;
		uint32_t tail;
	} stall;
	struct sparse sparse;
};

/* One for each shape and shard. */
struct cache {
	_Alignas(2 * CACHE_LINE) struct buffer *top;
	uint32_t count; /* stacked; read without the shard's lock */
	struct shard *shard;
	struct shape *shape;
	struct list members; /* stacked or lent out */
	struct list node; /* listed while it has members */
};

struct buffers {
	struct list all;
	struct list caches;
	uint64_t count;
};

struct census {
	uint64_t attached; /* buffers that have an owner */
	uint64_t cached_pages;
};

static inline bool buffer_outlasts_drain(const struct buffer *buffer)
{
	return buffer->held || buffer->lingers;
}

static inline bool buffer_was_dropped(const struct buffer *buffer)
{
	return buffer->watch &&
	       !(__atomic_load_n(buffer->watch, __ATOMIC_ACQUIRE) &
		 buffer->watch_mask);
}

/* These two need the shard's lock, and not the pool's. */
static always_inline void cache_pop(struct cache *cache, struct buffer *top,
				    struct dca_qp *owner)
{
	cache->top = top->next;
	WRITE_ONCE(cache->count, cache->count - 1);
	top->owner = owner;
}

static always_inline void cache_push(struct cache *cache, struct buffer *buffer)
{
	buffer->owner = NULL;
	buffer->next = cache->top;
	cache->top = buffer;
	WRITE_ONCE(cache->count, cache->count + 1);
}

void dca__buffers_init(struct buffers *buffers);
struct census dca__buffers_census(const struct dca_pool *pool);

/* A buffer that has no pages and no owner, and its undoing. */
struct buffer *dca__buffer_new(struct shape *shape);
void dca__buffer_free(struct buffer *buffer);
/* Gives a new buffer, with its extents, to a seized QP. */
void dca__buffer_bind(struct buffer *buffer, struct dca_qp *qp);
/* Frees a bound buffer and its pages. It is stacked in no cache. */
void dca__buffer_release(struct buffer *buffer, struct payer payer);
/* Backs a seized QP's whole buffer through the local placer. May give RETRY. */
int dca__buffer_attach(struct dca_qp *qp);

/* The cache that would serve a seized QP, or NULL. */
struct cache *dca__cache_of(const struct dca_qp *qp);
void dca__cache_join(struct cache *cache, struct buffer *buffer);
/* For a buffer that is not stacked. Harmless if it is no member. */
void dca__cache_leave(struct buffer *buffer);
void dca__cache_free(struct cache *cache);
/* Ends every membership, so that each drain comes to the pool. */
void dca__caches_close(struct dca_pool *pool);
/* Frees about @pages that are cached, and says whether there were any. */
bool dca__pool_reclaim(struct dca_pool *pool, uint64_t pages);

#endif
