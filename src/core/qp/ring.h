/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ring engine: cursors over a buffer. Whichever lock guards the QP is held.
 *
 * A drained ring starts again at its first slot, which is likely in the cache.
 * Only where the device places pages does the position follow from seq.
 */
#ifndef DCA_CORE_RING_H
#define DCA_CORE_RING_H

#include "../base/poison.h"
#include "qp.h"

/* A result beside 0 and -errno: nothing changed, as the pool's lock is needed. */
#define NEEDS_SLOW_PATH 3

/* As a length: all of the slot. */
#define WHOLE_SLOT 0

/* A claim as the caller made it. */
struct claim {
	enum dca_ring ring;
	uint32_t count;
	uint32_t length;
	struct dca_slot *slots;
};

static always_inline struct dca_slot
slot_at(const struct buffer *buffer, const struct ring_geometry *geometry,
	uint32_t position, uint32_t seq)
{
	uint32_t offset = slot_offset(geometry, position);
	const struct extent *extent;

	if (likely(buffer->extents.count <= 1))
		return (struct dca_slot){ buffer->addr + offset, buffer->lkey,
					  seq };
	extent = dca__extents_find(&buffer->extents, offset / DCA_PAGE_SIZE);
	return (struct dca_slot){
		extent->addr + (offset - extent->start * DCA_PAGE_SIZE),
		extent->lkey,
		seq,
	};
}

/* Of a slot that is at most a lap behind the head. */
static inline uint32_t position_of(const struct cursor *cursor, uint32_t depth,
				   uint32_t seq)
{
	uint32_t behind = cursor->head - seq;

	return cursor->position - behind +
	       (behind > cursor->position ? depth : 0);
}

/* Gives the slots that completing @seq retires, or -ESTALE. */
static always_inline int32_t slots_up_to(const struct cursor *cursor,
					 uint32_t seq)
{
	uint32_t count = seq + 1 - cursor->tail;

	return count > cursor->head - cursor->tail ? -ESTALE : (int32_t)count;
}

static inline bool starts_a_lap(const struct cursor *cursor,
				const struct ring_geometry *geometry,
				uint32_t count)
{
	return cursor->position + count > geometry->depth;
}

/* Gives -EINVAL, -E2BIG or 0. */
static inline int check_claim(const struct ring_geometry *geometry,
			      const struct claim *claim)
{
	if (!geometry->depth)
		return -EINVAL;
	if (claim->count > geometry->depth ||
	    claim->length > geometry->slot_size)
		return -E2BIG;
	return 0;
}

/* Hands out slots that are known to be free and backed. */
void dca__ring_claim(struct dca_qp *qp, const struct claim *claim);
int dca__ring_find(const struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		   struct dca_slot *slot, uint32_t *length);
/* Poisons @count claimed slots from @seq on. */
void dca__ring_poison(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		      uint32_t count);

/*
 * With the shard's lock alone. These may give
 * NEEDS_SLOW_PATH.
 */
int dca__shard_claim(struct dca_qp *qp, const struct claim *claim);

/* For a QP on the slow path. The claim may drop the pool's lock. */
int dca__pool_claim(struct dca_qp *qp, const struct claim *claim);
/* For either path. */
int dca__ring_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq);
int dca__ring_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count);

/* The path changes last, so that a forked child can trust it. */
static always_inline void change_path(struct dca_qp *qp, enum path path)
{
	__atomic_signal_fence(__ATOMIC_RELEASE);
	WRITE_ONCE(qp->path, (uint8_t)path);
}

static always_inline void warm_up(struct dca_qp *qp, struct cache *cache,
				  struct buffer *top)
{
	cache_pop(cache);
	top->owner = qp;
	qp->buffer = top;
	change_path(qp, PATH_WARM);
}

static always_inline void cool_down(struct dca_qp *qp, struct cache *cache)
{
	cache_push(cache, qp->buffer);
	change_path(qp, PATH_COLD);
}

/* The usual completions, inline. Gives false, with nothing changed, if not. */
static always_inline bool complete_sends(struct dca_qp *qp, struct cache *cache,
					 uint32_t seq)
{
	uint8_t path = READ_ONCE(qp->path);
	uint32_t next = seq + 1;
	bool drains = likely(path == PATH_WARM) &&
		      likely(next == qp->send.head);

	if (!drains && (path <= PATH_COLD ||
			next - qp->send.tail >= qp->send.head - qp->send.tail))
		return false;
	if (POISONING)
		dca__ring_poison(qp, DCA_RING_SEND, qp->send.tail,
				 next - qp->send.tail);
	WRITE_ONCE(qp->send.tail, next);
	if (drains)
		cool_down(qp, cache);
	return true;
}

#endif
