/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which whole buffer a QP has: getting one, moving to another, and letting go.
 * The inline functions are for a fast path, and the rest for the slow one.
 */
#ifndef DCA_CORE_ATTACH_H
#define DCA_CORE_ATTACH_H

#include "qp.h"

/* Without PATH_DEST these two do nothing, and the QP's annex is not read. */
static always_inline bool try_charge(const struct dca_qp *qp,
				     const struct cache *cache, uint32_t path,
				     uint64_t bytes)
{
	return !(path & PATH_DEST) ||
	       dest_try_add(qp_annex(qp)->dest, bytes, cache->dest_cap);
}

static always_inline bool try_refund(const struct dca_qp *qp, uint32_t path,
				     uint64_t bytes)
{
	return !(path & PATH_DEST) ||
	       dest_try_add(qp_annex(qp)->dest, -bytes, DEST_NO_CAP);
}

/* Takes a buffer from the QP's bin. Gives NULL, with nothing changed, if not. */
static always_inline struct buffer *
try_attach(struct dca_qp *qp, struct cache *cache, uint32_t path)
{
	struct buffer *buffer = bin_peek(&cache->buffers);

	if (unlikely(!buffer ||
		     !try_charge(qp, cache, path, cache->buffers.size)))
		return NULL;
	bin_pop(&cache->buffers);
	WRITE_ONCE(buffer->owner, qp);
	qp->buffer = buffer;
	WRITE_ONCE(qp->path, (uint8_t)(path | PATH_ATTACHED));
	return buffer;
}

/* Puts it back there. Gives false, with nothing changed, if not. */
static always_inline bool try_detach(struct dca_qp *qp, struct cache *cache,
				     uint32_t path)
{
	if (unlikely(!bin_has_room(&cache->buffers) ||
		     !try_refund(qp, path, cache->buffers.size)))
		return false;
	bin_push(&cache->buffers, qp->buffer);
	WRITE_ONCE(qp->path, (uint8_t)(path & ~PATH_ATTACHED));
	return true;
}

/* Whether it should leave an emptying mem at its next claim. For either path. */
bool dca__qp_wants_to_move(struct dca_qp *qp);

/* Gives it a buffer that has been charged. */
void dca__qp_bind(struct dca_qp *qp, struct buffer *buffer);
/* Has its next slots lie in another buffer, if one is at hand. */
void dca__qp_start_move(struct dca_qp *qp);
/* Frees the buffer that it moved out of, once no slot lies there. */
void dca__qp_finish_move(struct dca_qp *qp);
/* Lets go of its buffer, if it has one. */
void dca__qp_drop_buffer(struct dca_qp *qp);

#endif
