/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP: 32 bytes that a send touches, and a body that it does not.
 *
 * The path says how far a call must go. In PATH_SLOW the pool's lock guards the
 * QP, and otherwise its shard's does. A holder of the pool's lock *seizes* the
 * QP into that path, works on it, and *settles* it into the best path again.
 */
#ifndef DCA_CORE_QP_H
#define DCA_CORE_QP_H

#include "set.h"

enum path {
	PATH_DEAD, /* no QP lives here */
	PATH_SLOW,
	PATH_COLD, /* drained; a claim takes a buffer from its cache */
	PATH_WATCHED, /* as tracked, but the device may drop the buffer */
	PATH_TRACKED, /* attached; only freeing the buffer needs the pool */
	PATH_WARM, /* attached; draining returns the buffer to its cache */
};

struct cursor {
	uint32_t head; /* seq of the next claim */
	uint32_t tail; /* seq of the oldest claimed slot */
	uint32_t
		position; /* of the head's slot; the depth at the end of a lap */
};

#define GENERATION_BITS 9

struct dca_qp {
	struct cache *cache; /* of its layout and shard; NULL if it is dead */
	struct buffer *buffer; /* left over, in PATH_COLD */
	struct cursor send;
	uint8_t path;
	/* What a token needs, so that making one does not touch the body. */
	uint32_t generation : GENERATION_BITS;
	uint32_t chunk : 14;
};

struct qp_body {
	struct dest *dest;
	uint64_t user_data;
	struct placed *placed; /* NULL unless the device places its pages */
	struct list node; /* among the waiters */
	uint64_t waiting_since_ns;
	struct cursor cursors[RINGS - 1];
	uint32_t qp_num;
	uint32_t wanted_pages; /* as last refused; during a turn, as held */
	uint8_t wait_state;
	bool quiesced;
};

/* Aligned to its size, so that either half of a QP leads to the other. */
#define QP_BLOCK_SIZE (128U << 10)

struct qp_block {
	struct dca_qp qps[CHUNK_RECORDS];
	struct qp_body bodies[CHUNK_RECORDS];
};

static inline struct qp_block *block_of(const void *inside)
{
	return (struct qp_block *)((char *)inside -
				   (uintptr_t)inside % QP_BLOCK_SIZE);
}

static inline struct qp_body *qp_body(const struct dca_qp *qp)
{
	return &block_of(qp)->bodies[qp - block_of(qp)->qps];
}

static inline struct dca_qp *qp_of_node(const struct list *node)
{
	const struct qp_body *body = container_of(node, struct qp_body, node);

	return &block_of(body)->qps[body - block_of(body)->bodies];
}

static inline uint32_t qp_id(const struct dca_qp *qp)
{
	return qp->chunk * CHUNK_RECORDS + (uint32_t)(qp - block_of(qp)->qps);
}

/* The place of an id, where the QP may be dead; or NULL. Needs no lock. */
static inline struct dca_qp *qptable_at(const struct qptable *table,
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

static inline struct placed *qp_placed(const struct dca_qp *qp)
{
	return qp_body(qp)->placed;
}

static always_inline uint64_t qp_user_data(const struct dca_qp *qp)
{
	return qp_body(qp)->user_data;
}

static inline struct account qp_account(const struct dca_qp *qp)
{
	return (struct account){ qp_body(qp)->dest,
				 layout_is(qp_layout(qp), DCA_QP_CONTROL) };
}

/* A NULL QP stands for a lease. */
static inline struct account qp_or_lease_account(const struct dca_qp *qp)
{
	return qp ? qp_account(qp) : (struct account){ 0 };
}

static inline bool qp_is_on_fast_path(const struct dca_qp *qp)
{
	uint8_t path = READ_ONCE(qp->path);

	return path != PATH_DEAD && path != PATH_SLOW;
}

static inline bool qp_has_turn(const struct dca_qp *qp)
{
	uint8_t state = qp_body(qp)->wait_state;

	return state == WAIT_READY || state == WAIT_TOLD;
}

static inline bool qp_has_whole_buffer(const struct dca_qp *qp)
{
	return qp->buffer && !qp->buffer->is_sparse;
}

/*
 * Needs the lock of the buffer's cache too, if it has one. The last owner of a
 * stacked buffer may have another by now, or be dead.
 */
static inline bool buffer_is_lent(const struct buffer *buffer)
{
	const struct dca_qp *qp = buffer->owner;

	return !buffer->cache ||
	       (qp->cache == buffer->cache && qp->path != PATH_COLD &&
		qp->buffer == buffer);
}

static inline bool is_ring(enum dca_ring ring)
{
	return (unsigned int)ring < RINGS;
}

static inline struct cursor *qp_cursor(const struct dca_qp *qp,
				       enum dca_ring ring)
{
	return ring == DCA_RING_SEND ? (struct cursor *)&qp->send :
				       &qp_body(qp)->cursors[ring - 1];
}

static inline uint32_t cursor_claimed(const struct cursor *cursor)
{
	return READ_ONCE(cursor->head) - READ_ONCE(cursor->tail);
}

/* On all rings. */
static inline uint32_t qp_claimed(const struct dca_qp *qp)
{
	uint32_t claimed = 0;

	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		claimed += cursor_claimed(qp_cursor(qp, ring));
	return claimed;
}

/* One try for the lock of a QP that was at @cache a moment ago. */
static always_inline bool enter_shard(struct dca_qp *qp, struct cache *cache,
				      struct shard *shard)
{
	if (unlikely(!shard_trylock(shard)))
		return false;
	if (likely(qp_cache(qp) == cache))
		return true;
	shard_unlock(shard);
	return false;
}

/*
 * Takes the lock of the QP's shard, wherever the QP moves meanwhile. Fails for
 * a dead QP, and as shard_lock() does.
 */
static inline bool qp_lock_shard(struct dca_qp *qp, struct shard **held)
{
	for (;;) {
		const struct cache *cache = qp_cache(qp);

		if (!cache || !shard_lock(cache->shard))
			return false;
		*held = cache->shard;
		if (cache == qp_cache(qp))
			return true;
		shard_unlock(*held);
	}
}

/* Must be repeated whenever the pool's lock has been dropped. */
void dca__qp_to_slow_path(struct dca_qp *qp);
void dca__qp_to_fast_path(struct dca_qp *qp);
/* Moves a QP on the slow path. Without memory for a better cache, it stays. */
void dca__qp_rehome(struct dca_qp *qp);
void dca__qp_move(struct dca_qp *qp, struct cache *cache);

/* The rest is for a QP on the slow path. */

void dca__qp_quiesce(struct dca_qp *qp);
void dca__qp_reset(struct dca_qp *qp);
void dca__qp_destroy(struct dca_qp *qp);
int dca__qp_set_dest(struct dca_qp *qp, const uint8_t *gid);
int dca__qp_hold(struct dca_qp *qp);
int dca__qp_end_hold(struct dca_qp *qp);
/* Frees its buffer, if it has one. A sparse one has no slots left. */
void dca__qp_drop_buffer(struct dca_qp *qp);

/* @placed is NULL unless the device places its pages. */
int dca__qp_create(struct qp_set *set, const struct dca_qp_attr *attr,
		   struct placed *placed, struct dca_qp **qp);

#endif
