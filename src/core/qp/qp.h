/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP: 32 bytes that a send touches, and a body that it does not.
 *
 * The lane says how far a call must go. In LANE_POOL the pool's lock guards the
 * QP, and otherwise its shard's does. A holder of the pool's lock *seizes* the
 * QP into that lane, works on it, and *settles* it into the best lane again.
 */
#ifndef DCA_CORE_QP_H
#define DCA_CORE_QP_H

#include "../cache/shape.h"
#include "../pool/pool.h"

enum lane {
	LANE_DEAD, /* no QP lives here */
	LANE_POOL,
	LANE_COLD, /* drained; a claim takes a buffer from its home */
	LANE_WATCHED, /* as tracked, but the device may drop the buffer */
	LANE_TRACKED, /* attached; only freeing the buffer needs the pool */
	LANE_WARM, /* attached; draining returns the buffer to its cache */
};

struct cursor {
	uint32_t head; /* seq of the next claim */
	uint32_t tail; /* seq of the oldest claimed slot */
	uint32_t
		position; /* of the head's slot; the depth at the end of a lap */
};

#define GENERATION_BITS 9

struct dca_qp {
	struct cache *home; /* of its shape and shard; NULL if it is dead */
	struct buffer *buffer; /* left over, in LANE_COLD */
	struct cursor send;
	uint8_t lane;
	/* What a token needs, so that making one does not touch the body. */
	uint32_t generation : GENERATION_BITS;
	uint32_t shelf : 14;
};

struct qp_body {
	struct shape *shape;
	struct dest *dest;
	union {
		uint64_t user_data;
		struct placed *placed; /* which holds user_data instead */
	};
	struct list node; /* among the waiters, or the unused QPs */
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
	struct dca_qp qps[QPS_PER_BLOCK];
	struct qp_body bodies[QPS_PER_BLOCK];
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
	return qp->shelf * QPS_PER_BLOCK + (uint32_t)(qp - block_of(qp)->qps);
}

/* The place of an id, where the QP may be dead; or NULL. Needs no lock. */
static inline struct dca_qp *qptable_at(const struct qptable *table,
					uint32_t id)
{
	uint32_t shelf = id / QPS_PER_BLOCK;

	if (shelf >= __atomic_load_n(&table->shelf_count, __ATOMIC_ACQUIRE))
		return NULL;
	return &table->shelves[shelf]->block->qps[id % QPS_PER_BLOCK];
}

/* A holder of the pool's lock may move the QP at any time. */
static always_inline struct cache *qp_home(const struct dca_qp *qp)
{
	return __atomic_load_n(&qp->home, __ATOMIC_ACQUIRE);
}

static inline struct dca_pool *qp_pool(const struct dca_qp *qp)
{
	return qp_home(qp)->pool;
}

/* NULL unless the device places the QP's pages. */
static inline struct placed *qp_placed(const struct dca_qp *qp)
{
	return backend_places_pages(qp_pool(qp)->backend) ?
		       qp_body(qp)->placed :
		       NULL;
}

static always_inline uint64_t qp_user_data(const struct dca_qp *qp)
{
	const struct placed *placed = qp_placed(qp);

	return placed ? placed->user_data : qp_body(qp)->user_data;
}

static inline struct payer qp_payer(const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);

	return (struct payer){ body->dest,
			       shape_is(body->shape, DCA_QP_CONTROL) };
}

/* A NULL QP stands for a lease. */
static inline struct payer qp_or_lease_payer(const struct dca_qp *qp)
{
	return qp ? qp_payer(qp) : (struct payer){ 0 };
}

static inline bool qp_has_turn(const struct dca_qp *qp)
{
	return qp_body(qp)->wait_state >= WAIT_READY;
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
	       (qp->home == buffer->cache && qp->lane != LANE_COLD &&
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

/* One try for the lock of a QP that was at @home a moment ago. */
static always_inline bool enter_shard(struct dca_qp *qp, struct cache *home,
				      struct shard *shard)
{
	if (unlikely(!shard_trylock(shard)))
		return false;
	if (likely(qp_home(qp) == home))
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
		const struct cache *home = qp_home(qp);

		if (!home || !shard_lock(home->shard))
			return false;
		*held = home->shard;
		if (home == qp_home(qp))
			return true;
		shard_unlock(*held);
	}
}

/* Must be repeated whenever the pool's lock has been dropped. */
void dca__qp_seize(struct dca_qp *qp);
void dca__qp_settle(struct dca_qp *qp);
/* Moves a seized QP. Without memory for a better home, it stays. */
void dca__qp_rehome(struct dca_qp *qp);
void dca__qp_move(struct dca_qp *qp, struct cache *home);

/* These two bracket a call, taking and dropping the pool's lock. */
struct dca_pool *dca__qp_enter(struct dca_qp *qp);
void dca__qp_leave(struct dca_qp *qp);

/* The rest is for a seized QP. */

/* Waits until no backend op runs on it. */
void dca__qp_await_ops(struct dca_qp *qp);
/* Frees its buffer, if it has one. A sparse one has no slots left. */
void dca__qp_drop_buffer(struct dca_qp *qp);

/* Takes the pool's lock itself. @placed is NULL for a local QP. */
int dca__qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
		   struct placed *placed, struct dca_qp **qp);

#endif
