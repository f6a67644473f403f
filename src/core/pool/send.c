// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls of a send path. One slot on the send ring is handled inline; all
 * else is tried under the shard's lock, and only then under the pool's.
 */
#include "../qp/ring.h"
#include "pool.h"

static always_inline void hand_out(struct dca_qp *qp, const struct cache *cache,
				   uint32_t position, struct dca_slot taken,
				   struct dca_slot *slot)
{
	qp->send.position = position + 1;
	slot->addr = taken.addr;
	slot->lkey = taken.lkey;
	WRITE_ONCE(qp->send.head, taken.seq + 1);
	/* Apart from lkey, or the compiler joins the two in a vector register. */
	WRITE_ONCE(slot->seq, taken.seq);
	unpoison(taken.addr, cache->send.slot_size);
}

static always_inline bool claim_cold(struct dca_qp *qp, struct cache *cache,
				     struct dca_slot *slot)
{
	struct buffer *buffer = cache_top(cache);

	if (unlikely(!buffer))
		return false;
	warm_up(qp, cache, buffer);
	hand_out(qp, cache, 0,
		 (struct dca_slot){ buffer->addr, buffer->lkey, qp->send.head },
		 slot);
	return true;
}

static always_inline bool
claim_warm(struct dca_qp *qp, const struct cache *cache, struct dca_slot *slot)
{
	const struct buffer *buffer = qp->buffer;
	uint32_t seq = qp->send.head, position = qp->send.position;

	if (unlikely(position == cache->send.depth ||
		     seq - qp->send.tail == cache->send.depth ||
		     buffer->extents.count > 1))
		return false;
	hand_out(qp, cache, position,
		 slot_at(buffer, &cache->send, position, seq), slot);
	return true;
}

/* Gives false, with nothing changed, if the claim is not a usual one. */
static always_inline bool claim_one(struct dca_qp *qp, struct cache *cache,
				    uint32_t length, struct dca_slot *slot)
{
	uint8_t path = READ_ONCE(qp->path);

	if (unlikely(length > cache->send.slot_size))
		return false;
	if (likely(path == PATH_COLD))
		return claim_cold(qp, cache, slot);
	return likely(path >= PATH_TRACKED) && claim_warm(qp, cache, slot);
}

static int claim_on_fast_path(struct dca_qp *qp, void *claim)
{
	return dca__shard_claim(qp, claim);
}

static int claim_on_slow_path(struct dca_qp *qp, void *claim)
{
	return dca__pool_claim(qp, claim);
}

static never_inline int claim_slowly(struct dca_qp *qp, enum dca_ring ring,
				     uint32_t count, struct dca_slot *slots,
				     uint32_t length, bool contended)
{
	struct qp_call call = { claim_on_fast_path, claim_on_slow_path };
	struct claim claim = { ring, count, length, slots };

	if (!qp || !is_ring(ring) || (count && !slots))
		return -EINVAL;
	if (!count)
		return 0;
	/* The slow path moves the QP to this thread's shard for next time. */
	if (contended && !shard_is_mine(qp_cache(qp)->shard))
		call.on_fast_path = NULL;
	return dca__qp_call(qp_pool(qp), qp, &call, &claim);
}

static always_inline int claim(struct dca_qp *qp, enum dca_ring ring,
			       uint32_t count, struct dca_slot *slots,
			       uint32_t length)
{
	struct shard *shard;
	struct cache *cache;
	bool done;

	if (unlikely(!qp || !slots || ring != DCA_RING_SEND || count != 1))
		return claim_slowly(qp, ring, count, slots, length, false);

	cache = qp_cache(qp);
	shard = cache->shard;
	if (likely(!shard)) {
		done = claim_one(qp, cache, length, slots);
	} else {
		if (unlikely(!enter_shard(qp, cache, shard)))
			return claim_slowly(qp, DCA_RING_SEND, 1, slots, length,
					    true);
		done = claim_one(qp, cache, length, slots);
		shard_unlock(shard);
	}
	return likely(done) ?
		       0 :
		       claim_slowly(qp, DCA_RING_SEND, 1, slots, length, false);
}

int dca_qp_claim(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
		 struct dca_slot *slots)
{
	return claim(qp, ring, count, slots, WHOLE_SLOT);
}

int dca_qp_claim_bytes(struct dca_qp *qp, enum dca_ring ring, uint32_t length,
		       struct dca_slot *slot)
{
	return claim(qp, ring, 1, slot, max_u32(length, 1));
}

/* The arguments of a call on one ring. */
struct ring_args {
	enum dca_ring ring;
	uint32_t value; /* a seq or a count */
	struct dca_slot *slot;
	uint32_t *length;
};

static int call_on_ring(struct dca_qp *qp,
			int (*call)(struct dca_qp *qp, void *args),
			struct ring_args args)
{
	if (!qp || !is_ring(args.ring))
		return -EINVAL;
	return dca__qp_call(qp_pool(qp), qp, &(struct qp_call){ call, call },
			    &args);
}

static int complete(struct dca_qp *qp, void *opaque)
{
	const struct ring_args *args = opaque;

	return dca__ring_complete(qp, args->ring, args->value);
}

static int cancel(struct dca_qp *qp, void *opaque)
{
	const struct ring_args *args = opaque;

	return dca__ring_cancel(qp, args->ring, args->value);
}

static int find(struct dca_qp *qp, void *opaque)
{
	const struct ring_args *args = opaque;

	return dca__ring_find(qp, args->ring, args->value, args->slot,
			      args->length);
}

static never_inline int complete_slowly(struct dca_qp *qp, enum dca_ring ring,
					uint32_t seq)
{
	return call_on_ring(qp, complete,
			    (struct ring_args){ .ring = ring, .value = seq });
}

int dca_qp_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	struct shard *shard;
	struct cache *cache;
	bool done;

	if (unlikely(!qp || ring != DCA_RING_SEND))
		return complete_slowly(qp, ring, seq);

	cache = qp_cache(qp);
	shard = cache->shard;
	if (likely(!shard)) {
		done = complete_sends(qp, cache, seq);
	} else if (likely(enter_shard(qp, cache, shard))) {
		done = complete_sends(qp, cache, seq);
		shard_unlock(shard);
	} else {
		done = false;
	}
	return likely(done) ? 0 : complete_slowly(qp, DCA_RING_SEND, seq);
}

int dca_qp_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	return call_on_ring(qp, cancel,
			    (struct ring_args){ .ring = ring, .value = count });
}

int dca_qp_find_slot(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		     struct dca_slot *slot, uint32_t *length)
{
	return slot ? call_on_ring(qp, find,
				   (struct ring_args){ ring, seq, slot,
						       length }) :
		      -EINVAL;
}

uint32_t dca_qp_last_seq(const struct dca_qp *qp, enum dca_ring ring)
{
	if (!qp || !is_ring(ring))
		return UINT32_MAX;
	return READ_ONCE(qp_cursor(qp, ring)->head) - 1;
}

bool dca_qp_should_signal(const struct dca_qp *qp)
{
	const struct cache *cache;

	if (!qp)
		return false;
	cache = qp_cache(qp);
	return 4 * cursor_claimed(&qp->send) >= 3 * cache->send.depth ||
	       READ_ONCE(set_of(cache->store)->waiters.queued);
}
