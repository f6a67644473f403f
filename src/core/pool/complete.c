// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on claimed slots. Completions take the steps that claims do. */
#include "../qp/fast_path.h"
#include "call.h"

/* The arguments of a call on one ring. */
struct ring_args {
	enum dca_ring ring;
	uint32_t value; /* a seq or a count */
	struct dca_slot *slot;
	uint32_t *length;
};

static int call_on_ring(struct dca_qp *qp, qp_call_fn *call,
			struct ring_args *args)
{
	if (!qp || !is_ring(args->ring))
		return -EINVAL;
	return call_on_qp(qp_pool(qp), qp, call, call, args);
}

static int complete(struct dca_qp *qp, void *opaque)
{
	const struct ring_args *args = opaque;

	return dca__ring_complete(qp, args->ring, args->value);
}

static never_inline int complete_slowly(struct dca_qp *qp, enum dca_ring ring,
					uint32_t seq)
{
	return call_on_ring(qp, complete,
			    &(struct ring_args){ .ring = ring, .value = seq });
}

/* A closed shard lets completions through: its bins only go unused. */
static never_inline int complete_by_lock(struct dca_qp *qp, uint32_t seq)
{
	struct cache *cache = qp_lock_shard(qp);
	bool done = false;

	if (cache) {
		done = complete_sends(qp, cache, READ_ONCE(qp->path), ANY_SLOT,
				      seq + 1);
		shard_unlock(cache->shard);
	}
	return done ? 0 : complete_slowly(qp, DCA_RING_SEND, seq);
}

static always_inline int complete_and_leave(struct dca_qp *qp,
					    struct cache *cache,
					    struct shard *shard, uint32_t path,
					    enum reach reach, uint32_t seq)
{
	if (likely(complete_sends(qp, cache, path, reach, seq + 1))) {
		leave_by_gate(shard);
		return 0;
	}
	leave_by_gate(shard);
	return complete_slowly(qp, DCA_RING_SEND, seq);
}

#define DEFINE_COMPLETE(name, path)                                          \
	static never_inline int name(struct dca_qp *qp, struct cache *cache, \
				     uint32_t seq)                           \
	{                                                                    \
		return complete_and_leave(qp, cache, not_null(cache->shard), \
					  path, ANY_SLOT, seq);              \
	}

DEFINE_COMPLETE(complete_on_busy_sparse_path, PATH_FAST | PATH_SPARSE)
DEFINE_COMPLETE(complete_on_busy_sparse_dest_path,
		PATH_FAST | PATH_SPARSE | PATH_DEST)
DEFINE_COMPLETE(complete_on_dest_path, PATH_WARM | PATH_DEST)
DEFINE_COMPLETE(complete_on_rings_path, PATH_WARM | PATH_RINGS)
DEFINE_COMPLETE(complete_on_kept_path, PATH_WARM | PATH_KEPT)
DEFINE_COMPLETE(complete_on_any_path, READ_ONCE(qp->path))

#define DEFINE_SPARSE_COMPLETE(name, path, busy)                             \
	static never_inline int name(struct dca_qp *qp, struct cache *cache, \
				     uint32_t seq)                           \
	{                                                                    \
		if (seq != qp->send.tail || seq + 1 != qp->send.head)        \
			return busy(qp, cache, seq);                         \
		return complete_and_leave(qp, cache, not_null(cache->shard), \
					  path, ONLY_SLOT, seq);             \
	}

DEFINE_SPARSE_COMPLETE(complete_on_sparse_path, PATH_FAST | PATH_SPARSE,
		       complete_on_busy_sparse_path)
DEFINE_SPARSE_COMPLETE(complete_on_sparse_dest_path,
		       PATH_FAST | PATH_SPARSE | PATH_DEST,
		       complete_on_busy_sparse_dest_path)

static always_inline int complete_on_ring(struct dca_qp *qp, enum dca_ring ring,
					  uint32_t seq)
{
	struct cache *cache = qp_cache(qp);
	struct shard *shard = cache->shard;
	bool done = false;

	if (likely(enter_freely(qp, cache, shard))) {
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

static always_inline int complete_by_path(struct dca_qp *qp,
					  struct cache *cache,
					  struct shard *shard, uint32_t seq)
{
	uint8_t path;

	if (likely(READS_AS(qp->path, PATH_WARM)))
		return complete_and_leave(qp, cache, shard, PATH_WARM, ANY_SLOT,
					  seq);
	if (READS_AS(qp->path, PATH_FAST | PATH_SPARSE))
		return complete_on_sparse_path(qp, cache, seq);
	path = READ_ONCE(qp->path);

	if (path == (PATH_WARM | PATH_DEST))
		return complete_on_dest_path(qp, cache, seq);
	if (path_is(path, PATH_KEPT, PATH_UNUSUAL))
		return complete_on_kept_path(qp, cache, seq);
	if (path == (PATH_FAST | PATH_SPARSE | PATH_DEST))
		return complete_on_sparse_dest_path(qp, cache, seq);
	if (path == (PATH_WARM | PATH_RINGS))
		return complete_on_rings_path(qp, cache, seq);
	return complete_on_any_path(qp, cache, seq);
}

int dca_qp_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	struct cache *cache;
	struct shard *shard;

	if (unlikely(!qp || ring != DCA_RING_SEND))
		return complete_unusually(qp, ring, seq);
	cache = qp_cache(qp);
	shard = cache->shard;
	if (shard_is_open_to_all(shard))
		return complete_by_path(qp, cache, NULL, seq);
	if (likely(enter_by_gate(qp, cache, shard)))
		return complete_by_path(qp, cache, shard, seq);
	return complete_by_lock(qp, seq);
}

static int cancel(struct dca_qp *qp, void *opaque)
{
	const struct ring_args *args = opaque;

	return dca__ring_cancel(qp, args->ring, args->value);
}

int dca_qp_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	return call_on_ring(qp, cancel,
			    &(struct ring_args){ .ring = ring,
						 .value = count });
}

static int find(struct dca_qp *qp, void *opaque)
{
	const struct ring_args *args = opaque;

	return dca__ring_find(qp, args->ring, args->value, args->slot,
			      args->length);
}

int dca_qp_find_slot(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		     struct dca_slot *slot, uint32_t *length)
{
	return slot ? call_on_ring(qp, find,
				   &(struct ring_args){ ring, seq, slot,
							length }) :
		      -EINVAL;
}
