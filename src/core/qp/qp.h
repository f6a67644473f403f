/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP, in three parts: 32 bytes that every send touches, 32 more that a send
 * with a destination or several rings does, and a body for the slow path.
 *
 * Its path says how far a call must go. On the slow path the pool's lock guards
 * the QP, and on a fast path its shard's does. A holder of the pool's lock moves
 * the QP to the slow path, works on it, and moves it back if it can.
 */
#ifndef DCA_CORE_QP_H
#define DCA_CORE_QP_H

#include "set.h"

/* dca_qp::path is one of these two, or PATH_FAST with any of the bits after it. */
#define PATH_DEAD 0U /* no QP lives here */
#define PATH_SLOW 1U
#define PATH_FAST 2U
#define PATH_ATTACHED 4U /* it has a whole buffer */
#define PATH_RETAINED 8U /* which stays when it drains: it is held or placed */
#define PATH_SPARSE 16U /* each slot has a block */
#define PATH_DEST 32U /* it has a destination */
#define PATH_RINGS 64U /* it has rings beside the send ring */
#define PATH_UNUSUAL 128U /* it is unordered or has no send ring */

/* The two states of a plain QP, and the one of a plain sparse QP. */
#define PATH_COLD PATH_FAST
#define PATH_WARM (PATH_FAST | PATH_ATTACHED)
#define PATH_BLOCKS (PATH_FAST | PATH_SPARSE)

/* tail <= head <= tail + depth, with wrapping. Both are read with no lock. */
struct cursor {
	uint32_t head; /* seq of the next claim */
	uint32_t tail; /* seq of the oldest claimed slot */
	union {
		/* In a whole buffer: of the head's slot, or the depth after a lap. */
		uint32_t position;
		/* Otherwise, while slots are claimed: the newest one's block. */
		uint32_t newest;
	};
};

#define GENERATION_BITS 9

struct dca_qp {
	/* Of its layout and shard; NULL if it is dead. It takes both locks to change. */
	_Alignas(32) struct cache *cache;
	/* NULL if there is none; but on a fast path, stale without PATH_ATTACHED. */
	struct buffer *buffer;
	struct cursor send;
	uint8_t path;
	/* What a token needs, so that making one does not touch the body. */
	uint32_t generation : GENERATION_BITS;
	uint32_t : 1;
	uint32_t chunk : 14; /* the high bits of its id */
};

/* Guarded as the QP is. To change @dest takes the slow path. */
struct qp_annex {
	_Alignas(32) struct dest *dest;
	struct cursor cursors[RINGS - 1];
};

/* It takes the pool's lock and the slow path to change it, but as marked. */
struct qp_body {
	union {
		uint64_t user_data;
		struct placed *placed; /* if @is_placed; it holds user_data */
	};

	struct waiter waiter;
	uint32_t granted; /* with GRANT_MEMORY: the buffer, or a block */
	/* As dca_pool_find_stalled() last saw it. The pool's lock is enough. */
	uint32_t stall_tail, stall_since;
	bool stall_reported : 1;
	bool quiesced : 1; /* shares their word, so it is read under that lock too */
	uint8_t remote_claims; /* from another thread; guarded as the QP is */
	uint8_t sleepers; /* in dca_qp_claim_wait(): one for each ring at most */
	bool is_placed : 1; /* these two are constant */
	bool borrows : 1; /* it has loans in place of slots */
};

/* The first member of struct placed, which only the device placer knows. */
struct placed_head {
	uint64_t user_data;
};

/* Aligned to its size, so that any part of a QP leads to the others. */
#define QP_CHUNK_SIZE (128U << 10)

struct qp_chunk {
	struct dca_qp qps[CHUNK_RECORDS];
	struct qp_annex annexes[CHUNK_RECORDS];
	struct qp_body bodies[CHUNK_RECORDS];
	/* The keys of qptable::by_number. Apart, so that QPs with none touch none. */
	uint64_t numbers[CHUNK_RECORDS];
};

static always_inline struct qp_chunk *chunk_of(const void *inside)
{
	return (struct qp_chunk *)((char *)inside -
				   (uintptr_t)inside % QP_CHUNK_SIZE);
}

static always_inline size_t index_in_chunk(const struct dca_qp *qp)
{
	return (uintptr_t)qp % QP_CHUNK_SIZE / sizeof(*qp) % CHUNK_RECORDS;
}

static always_inline struct qp_annex *qp_annex(const struct dca_qp *qp)
{
	return (struct qp_annex *)((char *)qp +
				   offsetof(struct qp_chunk, annexes));
}

static always_inline struct qp_body *qp_body(const struct dca_qp *qp)
{
	return &chunk_of(qp)->bodies[index_in_chunk(qp)];
}

/* Where its qp_num lies, which is 0 if it has none. */
static inline uint64_t *qp_number(const struct dca_qp *qp)
{
	return &chunk_of(qp)->numbers[index_in_chunk(qp)];
}

static inline struct qp_body *body_of_waiter(const struct waiter *waiter)
{
	return container_of(waiter, struct qp_body, waiter);
}

static inline struct dca_qp *qp_of_waiter(const struct waiter *waiter)
{
	return &chunk_of(waiter)->qps[body_of_waiter(waiter) -
				      chunk_of(waiter)->bodies];
}

static always_inline uint32_t qp_id(const struct dca_qp *qp)
{
	return qp->chunk * CHUNK_RECORDS + (uint32_t)index_in_chunk(qp);
}

/* The QP of an id, which may be dead; or NULL. Needs no lock. */
static always_inline struct dca_qp *qptable_at(const struct qptable *table,
					       uint32_t id)
{
	if (!table_covers(&table->by_id, id))
		return NULL;
	return table_record(&table->by_id, struct dca_qp, id);
}

/* A holder of the pool's lock may move the QP at any time. */
static always_inline struct cache *qp_cache(const struct dca_qp *qp)
{
	return __atomic_load_n(&qp->cache, __ATOMIC_ACQUIRE);
}

static inline struct qp_set *qp_set(const struct dca_qp *qp)
{
	return set_of(qp_cache(qp)->store);
}

static inline struct layout *qp_layout(const struct dca_qp *qp)
{
	return qp_cache(qp)->layout;
}

static inline struct waiter *qp_waiter(const struct dca_qp *qp)
{
	return &qp_body(qp)->waiter;
}

/* NULL unless the device places the QP's pages. */
static inline struct placed *qp_placed(const struct dca_qp *qp)
{
	return qp_body(qp)->is_placed ? qp_body(qp)->placed : NULL;
}

static always_inline uint64_t qp_user_data(const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);

	return unlikely(body->is_placed) ?
		       ((struct placed_head *)(void *)body->placed)->user_data :
		       body->user_data;
}

static always_inline bool qp_is_on_fast_path(const struct dca_qp *qp)
{
	return READ_ONCE(qp->path) & PATH_FAST;
}

/* Its whole buffer, or NULL, on either path. */
static always_inline struct buffer *qp_buffer(const struct dca_qp *qp)
{
	return (qp->path & (PATH_FAST | PATH_ATTACHED)) == PATH_FAST ?
		       NULL :
		       qp->buffer;
}

/* Whether its slots are blocks. A sparse QP that is held has a whole buffer. */
static always_inline bool qp_is_sparse_now(const struct dca_qp *qp)
{
	return qp->cache->slots && !qp_buffer(qp);
}

static always_inline bool is_ring(enum dca_ring ring)
{
	return (unsigned int)ring < RINGS;
}

static always_inline struct cursor *qp_cursor(const struct dca_qp *qp,
					      enum dca_ring ring)
{
	return ring == DCA_RING_SEND ? (struct cursor *)&qp->send :
				       &qp_annex(qp)->cursors[ring - 1];
}

/* On an unordered QP this counts what retired early, behind a slot that has not. */
static always_inline uint32_t cursor_claimed(const struct cursor *cursor)
{
	return READ_ONCE(cursor->head) - READ_ONCE(cursor->tail);
}

static always_inline uint32_t annex_claimed(const struct qp_annex *annex)
{
	return cursor_claimed(&annex->cursors[0]) +
	       cursor_claimed(&annex->cursors[1]);
}

/* On all rings. */
static always_inline uint32_t qp_claimed(const struct dca_qp *qp)
{
	return cursor_claimed(&qp->send) + annex_claimed(qp_annex(qp));
}

/* NULL if the cache has been freed, which only a token can find. Needs no lock. */
static always_inline struct shard *shard_of(const struct cache *cache)
{
	return cache ? __atomic_load_n(&cache->shard, __ATOMIC_ACQUIRE) : NULL;
}

/* In @shard: whether the QP, which may have died since, is there and at @cache. */
static always_inline bool qp_is_at(const struct dca_qp *qp,
				   const struct cache *cache,
				   const struct shard *shard)
{
	return shard_of(cache) == shard && qp_cache(qp) == cache;
}

/*
 * Enters the QP's shard, wherever the QP moves meanwhile, and gives its cache.
 * Gives NULL for a dead QP, and as shard_lock() fails.
 */
static always_inline struct cache *qp_lock_shard(const struct dca_qp *qp)
{
	for (;;) {
		struct cache *cache = qp_cache(qp);
		struct shard *shard = shard_of(cache);

		if (unlikely(!shard || !shard_lock(shard)))
			return NULL;
		if (likely(qp_is_at(qp, cache, shard)))
			return cache;
		shard_unlock(shard);
	}
}

/* Must be repeated whenever the pool's lock has been dropped. */
void dca__qp_to_slow_path(struct dca_qp *qp);
/* Leaves it on the slow path if it has to be there. */
void dca__qp_to_fast_path(struct dca_qp *qp);

/* @placed is NULL unless the device places its pages. */
int dca__qp_create(struct qp_set *set, const struct dca_qp_attr *attr,
		   struct inbox *inbox, struct placed *placed,
		   struct dca_qp **qp);

/* The rest is for a QP on the slow path. */

/* Puts it on the shard of @cache; NULL is for a QP that is being destroyed. */
void dca__qp_set_cache(struct dca_qp *qp, struct cache *cache);
/* Moves it to the calling thread's shard. Without memory for that, it stays. */
void dca__qp_follow_thread(struct dca_qp *qp);
void dca__qp_quiesce(struct dca_qp *qp);
void dca__qp_reset(struct dca_qp *qp);
void dca__qp_destroy(struct dca_qp *qp);
int dca__qp_set_dest(struct dca_qp *qp, const uint8_t *gid);

#endif
