/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ring engine: cursors over a whole buffer, or over blocks. Whichever lock
 * guards the QP is held.
 *
 * A drained send ring starts again at its first slot, which is likely in the
 * processor's cache. Only where the device places pages does the position
 * follow from seq.
 */
#ifndef DCA_CORE_RING_H
#define DCA_CORE_RING_H

#include "sparse.h"

/* A result beside 0 and -errno: the call must be repeated on the slow path. */
#define NEEDS_SLOW_PATH 3

/* As a length: all of the slot. */
#define WHOLE_SLOT 0

/* A claim as the caller made it. */
struct claim {
	enum dca_ring ring;
	uint32_t count;
	uint32_t length;
	struct dca_slot *slots;
	struct block **loan; /* in place of @slots, for a borrower */
};

static inline uint32_t claim_length(const struct layout *layout,
				    const struct claim *claim)
{
	return claim->length ? claim->length :
			       layout->rings[claim->ring].slot_size;
}

/* Gives -EINVAL, -E2BIG or 0. */
static always_inline int check_claim(const struct ring_geometry *geometry,
				     const struct claim *claim)
{
	if (claim->count > geometry->depth ||
	    claim->length > geometry->slot_size)
		return geometry->depth ? -E2BIG : -EINVAL;
	return 0;
}

static always_inline bool starts_a_lap(const struct cursor *cursor,
				       const struct ring_geometry *geometry,
				       uint32_t count)
{
	return cursor->position + count > geometry->depth;
}

static always_inline struct dca_slot
slot_at(const struct buffer *buffer, const struct ring_geometry *geometry,
	uint32_t position, uint32_t seq)
{
	uint32_t offset = slot_offset(geometry, position);
	const struct extent *extent;

	if (likely(buffer->extents.count == 1))
		return (struct dca_slot){ buffer->addr + offset, buffer->lkey,
					  seq };
	extent = dca__extents_find(&buffer->extents, offset / DCA_PAGE_SIZE);
	return (struct dca_slot){
		extent->addr + (offset - extent->start * DCA_PAGE_SIZE),
		extent->lkey, seq
	};
}

/* Hands out slots of the QP's whole buffer, which are known to be free. */
void dca__ring_claim(struct dca_qp *qp, const struct claim *claim);
/* For a QP on a fast path. May give NEEDS_SLOW_PATH. */
int dca__ring_try_claim(struct dca_qp *qp, const struct claim *claim);

/* These three are for the slow path, and may drop the pool's lock. */
int dca__claim(struct dca_qp *qp, const struct claim *claim);
int dca__qp_hold(struct dca_qp *qp);
int dca__qp_end_hold(struct dca_qp *qp);

/* The rest is for either path. The first two may give NEEDS_SLOW_PATH. */

int dca__ring_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq);
int dca__ring_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count);
int dca__ring_find(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		   struct dca_slot *slot, uint32_t *length);
/* Poisons @count claimed slots of a whole buffer, from @seq on. */
void dca__ring_poison(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		      uint32_t count);
/* The slots that are claimed, without those that retired early. */
uint32_t dca__ring_claimed(const struct dca_qp *qp, enum dca_ring ring);
/* The bytes that the QP holds, as its destination is charged for them. */
uint64_t dca__qp_bytes(const struct dca_qp *qp);
/* Retires every slot of a QP on the slow path. */
void dca__rings_clear(struct dca_qp *qp);

#endif
