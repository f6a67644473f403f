/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The usual claims and completions, inline: those with no record to make.
 *
 * Each needs the QP's shard, and gives false, with nothing changed, if the call
 * is not of its kind. The ring engine then deals with it. @path is the QP's, and
 * is a constant wherever that leaves less to do.
 */
#ifndef DCA_CORE_FAST_PATH_H
#define DCA_CORE_FAST_PATH_H

#include "ring.h"

/* Whether @path has every bit of @set, and none of @clear. */
static always_inline bool path_is(uint32_t path, uint32_t set, uint32_t clear)
{
	return (path & (set | clear)) == set;
}

static always_inline bool others_are_drained(const struct dca_qp *qp,
					     enum dca_ring ring)
{
	const struct cursor *cursors = qp_annex(qp)->cursors;
	const struct cursor *first = ring == DCA_RING_SEND ? &cursors[0] :
							     &qp->send;
	const struct cursor *second = ring == DCA_RING_RECV ? &cursors[0] :
							      &cursors[1];

	return first->head == first->tail && second->head == second->tail;
}

static always_inline bool claim_cold(struct dca_qp *qp, struct cache *cache,
				     uint32_t path, struct dca_slot *slot)
{
	const struct buffer *buffer = try_attach(qp, cache, path);
	uint32_t seq;

	if (unlikely(!buffer))
		return false;
	qp->send.position = 1;
	seq = qp->send.head;
	*slot = buffer->first;
	WRITE_ONCE(qp->send.head, seq + 1);
	WRITE_ONCE(slot->seq, seq);
	unpoison(slot->addr, cache->send.slot_size);
	return true;
}

/* Slots that lie end to end. Only a claim on the send ring may attach the QP. */
static always_inline bool claim_batch(struct dca_qp *qp, struct cache *cache,
				      uint32_t path, enum dca_ring ring,
				      uint32_t count, struct dca_slot *slots)
{
	bool cold = ring == DCA_RING_SEND &&
		    path_is(path, PATH_FAST, PATH_ATTACHED | PATH_SPARSE);
	const struct buffer *buffer = cold ? bin_peek(&cache->buffers) :
				      path & PATH_ATTACHED ? qp->buffer :
							     NULL;
	struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t seq = cursor->head, position = cold ? 0 : cursor->position,
		 into, lkey;
	const struct stretch *stretch;
	const struct ring_geometry *geometry = &cache->layout->rings[ring];
	/* The cache has copies for the send ring, in a line that is read anyway. */
	uint32_t depth = ring == DCA_RING_SEND ? cache->send.depth :
						 geometry->depth;
	size_t stride = ring == DCA_RING_SEND ? cache->stride :
						geometry->stride;
	char *addr;

	if (unlikely(!buffer || count > depth - (seq - cursor->tail)))
		return false;
	/* An empty ring starts again at its first slot, unless a device counts them. */
	if (ring != DCA_RING_SEND && seq == cursor->tail &&
	    !(path & PATH_RETAINED))
		position = 0;
	stretch = &buffer->stretches[ring];
	into = position - stretch->first;
	if (unlikely(into >= stretch->count ||
		     (count > 1 && count > stretch->count - into) ||
		     !(cold ? try_attach(qp, cache, path) != NULL :
			      buffer_is_usable(buffer))))
		return false;

	cursor->position = position + count;
	ADD_ONCE(cursor->head, count);
	addr = (char *)(stretch->origin + position * stride);
	lkey = stretch->lkey;
	for (const struct dca_slot *end = slots + count; slots != end;
	     slots++, addr += stride) {
		slots->addr = addr;
		slots->lkey = lkey;
		WRITE_ONCE(slots->seq, seq++);
		unpoison(addr, geometry->slot_size);
	}
	return true;
}

/* What the caller knows of a sparse ring's slot, which can leave less to do. */
enum slot_case {
	ONLY_SLOT, /* the ring is empty, or this is the one slot that it has */
	ANY_SLOT,
};

static always_inline bool claim_sparse(struct dca_qp *qp, struct cache *cache,
				       uint32_t path, enum slot_case slot_case,
				       uint32_t length, struct dca_slot *slot)
{
	uint32_t seq = qp->send.head, claimed = seq - qp->send.tail, class;
	struct class_bins *bins = cache->slots;
	struct block *block;
	struct bin *bin;

	if (length == WHOLE_SLOT)
		length = cache->send.slot_size;
	if (unlikely(length > cache->longest_inline ||
		     (slot_case == ANY_SLOT && claimed == cache->send.depth)))
		return false;
	class = class_of_small(length);
	bin = bin_of_class(bins, class);
	block = bin_peek(bin);
	if (unlikely(!block || !try_charge(qp, cache, path, bin->size)))
		return false;
	bin_pop(bin);
	block->length = length;
	block_set_tag(block, qp_id(qp), class);
	if (slot_case == ANY_SLOT && claimed) {
		sparse_link(cache, &qp->send, block, bin->size);
	} else {
		qp->send.newest = block->next;
		if (!(path & PATH_RINGS) ||
		    others_are_drained(qp, DCA_RING_SEND))
			ADD_ONCE(bins->attached_qps, 1);
	}
	slot->addr = block_addr(block);
	slot->lkey = block->mem->region.desc.lkey;
	WRITE_ONCE(qp->send.head, seq + 1);
	/* Apart from lkey, or the compiler joins the two in a vector register. */
	WRITE_ONCE(slot->seq, seq);
	unpoison(slot->addr, length);
	return true;
}

/* One slot on the send ring. */
static always_inline bool claim_one(struct dca_qp *qp, struct cache *cache,
				    uint32_t path, enum slot_case slot_case,
				    uint32_t length, struct dca_slot *slot)
{
	if (path_is(path, PATH_SPARSE, PATH_UNUSUAL))
		return claim_sparse(qp, cache, path, slot_case, length, slot);
	if (unlikely(length > cache->send.slot_size))
		return false;
	if (path & PATH_ATTACHED)
		return claim_batch(qp, cache, PATH_WARM, DCA_RING_SEND, 1,
				   slot);
	return path_is(path, PATH_FAST, PATH_UNUSUAL) &&
	       claim_cold(qp, cache, path, slot);
}

static always_inline void move_tail(struct dca_qp *qp, struct cursor *cursor,
				    enum dca_ring ring, uint32_t next)
{
	if (POISONING)
		dca__ring_poison(qp, ring, cursor->tail, next - cursor->tail);
	WRITE_ONCE(cursor->tail, next);
}

/* Retires the slots before @next, on a QP that has a whole buffer and is ordered. */
static always_inline bool complete_whole(struct dca_qp *qp, struct cache *cache,
					 uint32_t path, enum dca_ring ring,
					 uint32_t next)
{
	struct cursor *cursor = qp_cursor(qp, ring);

	if (unlikely(!READS_AS(cursor->head, next))) {
		if (unlikely(next - cursor->tail > cursor->head - cursor->tail))
			return false;
	} else if (!(path & PATH_RETAINED) &&
		   (!(path & PATH_RINGS) || others_are_drained(qp, ring))) {
		/* No device placed it, so it watches a mem's word, which needs no mask. */
		if (unlikely(READS_AS(*qp->buffer->watch, 0) ||
			     !try_detach(qp, cache, path)))
			return false;
	}
	move_tail(qp, cursor, ring, next);
	return true;
}

/* With ANY_SLOT, it may retire some of the slots and still give false. */
static always_inline bool complete_sparse(struct dca_qp *qp,
					  struct cache *cache, uint32_t path,
					  enum slot_case slot_case,
					  uint32_t next)
{
	const struct table *table = slot_table(cache);
	uint32_t head = qp->send.head, tail = qp->send.tail;
	struct class_bins *bins = cache->slots;
	struct block *newest;

	if (unlikely(slot_case == ANY_SLOT && next - tail - 1 >= head - tail))
		return false;
	newest = block_at(table, qp->send.newest);
	if (slot_case == ANY_SLOT && unlikely(cache->last_found.qp == qp))
		cache->last_found.qp = NULL;
	while (slot_case == ANY_SLOT && tail + 1 != head) {
		struct block *oldest = block_at(table, newest->next);

		if (!try_cache_block(qp, cache->slots, path, oldest))
			return false;
		block_unlink_after(table, newest, oldest);
		WRITE_ONCE(qp->send.tail, ++tail);
		if (tail == next)
			return true;
	}

	if (!try_cache_block(qp, cache->slots, path, newest))
		return false;
	if (!(path & PATH_RINGS) || others_are_drained(qp, DCA_RING_SEND))
		ADD_ONCE(bins->attached_qps, -1);
	WRITE_ONCE(qp->send.tail, next);
	return true;
}

/* Retires the send slots before @next. */
static always_inline bool complete_sends(struct dca_qp *qp, struct cache *cache,
					 uint32_t path,
					 enum slot_case slot_case,
					 uint32_t next)
{
	if (path_is(path, PATH_SPARSE, PATH_UNUSUAL))
		return complete_sparse(qp, cache, path, slot_case, next);
	return path_is(path, PATH_ATTACHED, PATH_UNUSUAL) &&
	       complete_whole(qp, cache, path, DCA_RING_SEND, next);
}

#endif
