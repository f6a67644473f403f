// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on claimed slots. Completions take the steps that claims do. */
#include "../qp/fast_path.h"
#include "call.h"

static never_inline int complete_slowly(struct dca_qp *qp, enum dca_ring ring,
					uint32_t seq)
{
	struct call call = { .qp = qp };

	if (!qp || !is_ring(ring))
		return -EINVAL;
	while (call_runs(&call)) {
		bool done = ring == DCA_RING_SEND &&
			    complete_sends(qp, qp->cache, qp->path, ANY_SLOT,
					   seq + 1);

		call.ret = done ? 0 : dca__ring_complete(qp, ring, seq);
	}
	return call.ret;
}

/* The QP's shard has been entered by its gate, and this leaves it. */
static always_inline int complete_and_leave(struct dca_qp *qp,
					    struct cache *cache, uint32_t path,
					    enum slot_case slot_case,
					    uint32_t seq)
{
	struct shard *shard = cache->shard;

	if (likely(complete_sends(qp, cache, path, slot_case, seq + 1))) {
		gate_leave(shard);
		return 0;
	}
	gate_leave(shard);
	return complete_slowly(qp, DCA_RING_SEND, seq);
}

/* These five are the same code, for the reason that claim.c gives. */
static never_inline int complete_on_any_path(struct dca_qp *qp,
					     struct cache *cache, uint32_t seq)
{
	return complete_and_leave(qp, cache, READ_ONCE(qp->path), ANY_SLOT,
				  seq);
}

static never_inline int complete_in_buffer(struct dca_qp *qp,
					   struct cache *cache, uint32_t seq)
{
	uint32_t path = READ_ONCE(qp->path) & ~(PATH_SPARSE | PATH_DEST);

	return complete_and_leave(qp, cache, path, ANY_SLOT, seq);
}

static never_inline int complete_in_buffer_with_dest(struct dca_qp *qp,
						     struct cache *cache,
						     uint32_t seq)
{
	return complete_and_leave(qp, cache, PATH_WARM | PATH_DEST, ANY_SLOT,
				  seq);
}

static never_inline int complete_last_block(struct dca_qp *qp,
					    struct cache *cache, uint32_t seq)
{
	return complete_and_leave(qp, cache, PATH_BLOCKS, ONLY_SLOT, seq);
}

static never_inline int complete_last_block_with_dest(struct dca_qp *qp,
						      struct cache *cache,
						      uint32_t seq)
{
	return complete_and_leave(qp, cache, PATH_BLOCKS | PATH_DEST, ONLY_SLOT,
				  seq);
}

static always_inline bool is_only_slot(const struct dca_qp *qp, uint32_t seq)
{
	return seq == qp->send.tail && seq + 1 == qp->send.head;
}

static always_inline int complete_on_ring(struct dca_qp *qp, enum dca_ring ring,
					  uint32_t seq)
{
	struct cache *cache = qp_cache(qp);
	struct shard *shard = cache->shard;
	bool done = false;

	if (likely(enter_by_gate(qp, cache, shard))) {
		uint32_t path = READ_ONCE(qp->path);

		done = path_is(path, PATH_ATTACHED | PATH_RINGS,
			       PATH_UNUSUAL) &&
		       complete_whole(qp, cache, path | PATH_RINGS, ring,
				      seq + 1);
		gate_leave(shard);
	}
	return likely(done) ? 0 : complete_slowly(qp, ring, seq);
}

static never_inline int complete_unusually(struct dca_qp *qp,
					   enum dca_ring ring, uint32_t seq)
{
	if (qp && ring == DCA_RING_SGE)
		return complete_on_ring(qp, DCA_RING_SGE, seq);
	if (qp && ring == DCA_RING_RECV)
		return complete_on_ring(qp, DCA_RING_RECV, seq);
	return complete_slowly(qp, ring, seq);
}

int dca_qp_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	struct cache *cache;
	struct shard *shard;
	uint32_t path;

	if (unlikely(!qp || ring != DCA_RING_SEND))
		return complete_unusually(qp, ring, seq);
	cache = qp_cache(qp);
	shard = cache->shard;
	if (unlikely(!enter_by_gate(qp, cache, shard)))
		return complete_slowly(qp, DCA_RING_SEND, seq);
	if (likely(READS_AS(qp->path, PATH_WARM)))
		return complete_and_leave(qp, cache, PATH_WARM, ANY_SLOT, seq);
	if (READS_AS(qp->path, PATH_BLOCKS))
		return is_only_slot(qp, seq) ?
			       complete_last_block(qp, cache, seq) :
			       complete_on_any_path(qp, cache, seq);
	path = READ_ONCE(qp->path);
	if (path == (PATH_WARM | PATH_DEST))
		return complete_in_buffer_with_dest(qp, cache, seq);
	if (!(path & (PATH_SPARSE | PATH_DEST)))
		return complete_in_buffer(qp, cache, seq);
	if (path == (PATH_BLOCKS | PATH_DEST) && is_only_slot(qp, seq))
		return complete_last_block_with_dest(qp, cache, seq);
	return complete_on_any_path(qp, cache, seq);
}

int dca_qp_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	struct call call = { .qp = qp };

	if (!qp || !is_ring(ring))
		return -EINVAL;
	while (call_runs(&call))
		call.ret = dca__ring_cancel(qp, ring, count);
	return call.ret;
}

int dca_qp_find_slot(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		     struct dca_slot *slot, uint32_t *length)
{
	struct call call = { .qp = qp };

	if (!qp || !is_ring(ring) || !slot)
		return -EINVAL;
	while (call_runs(&call))
		call.ret = dca__ring_find(qp, ring, seq, slot, length);
	return call.ret;
}
