// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls of a send path. One slot on the send ring is handled inline; all
 * else is tried under the shard's lock, and only then under the pool's.
 */
#include "ring.h"

static always_inline bool claim_one(struct dca_qp *qp, uint32_t length,
				    struct dca_slot *slot)
{
	uint8_t lane = READ_ONCE(qp->lane);
	const struct ring_layout *layout;
	struct buffer *buffer;
	uint32_t seq, position;

	if (likely(lane == LANE_COLD)) {
		buffer = qp->cache->top;
		if (unlikely(!buffer))
			return false;
		layout = &buffer->shape->rings[DCA_RING_SEND];
		if (unlikely(length > layout->slot_size))
			return false;
		seq = qp->send.head;
		position = 0;
		warm_up(qp, buffer);
		*slot = (struct dca_slot){ buffer->addr, buffer->lkey, seq };
	} else if (likely(lane >= LANE_TRACKED)) {
		buffer = qp->buffer;
		layout = &buffer->shape->rings[DCA_RING_SEND];
		seq = qp->send.head;
		position = qp->send.position;
		if (unlikely(position == layout->depth ||
			     seq - qp->send.tail == layout->depth ||
			     length > layout->slot_size ||
			     buffer->extents.count > 1))
			return false;
		*slot = (struct dca_slot){
			buffer->addr + slot_offset(layout, position),
			buffer->lkey,
			seq,
		};
	} else {
		return false;
	}
	qp->send.position = position + 1;
	WRITE_ONCE(qp->send.head, seq + 1);
	unpoison(slot->addr, layout->slot_size);
	return true;
}

static always_inline bool complete_sends(struct dca_qp *qp, uint32_t seq)
{
	uint8_t lane = READ_ONCE(qp->lane);
	uint32_t next = seq + 1, tail;
	bool drains;

	if (likely(lane == LANE_WARM) && likely(next == qp->send.head))
		drains = true;
	else if (lane > LANE_COLD &&
		 next - qp->send.tail < qp->send.head - qp->send.tail)
		drains = false;
	else
		return false;

	tail = qp->send.tail;
	if (POISONING)
		dca__ring_poison(qp, DCA_RING_SEND, tail, next - tail);
	WRITE_ONCE(qp->send.tail, next);
	if (drains)
		cool_down(qp);
	return true;
}

/* One try for the lock of a QP that was on @shard a moment ago. */
static always_inline bool enter_shard(struct dca_qp *qp, struct shard *shard)
{
	if (unlikely(!shard_trylock(shard)))
		return false;
	if (likely(__atomic_load_n(&qp->shard, __ATOMIC_ACQUIRE) == shard))
		return true;
	shard_unlock(shard);
	return false;
}

static int claim_on_shard(struct dca_qp *qp, const struct claim *claim,
			  bool contended)
{
	struct shard *shard = READ_ONCE(qp->shard);
	int ret;

	if (READ_ONCE(qp->lane) == LANE_POOL)
		return RETRY;
	if (shard && (contended || !enter_shard(qp, shard))) {
		/* The pool moves the QP to this thread's shard for next time. */
		if (!shard_is_mine(shard) || !qp_lock_shard(qp, &shard))
			return RETRY;
	}
	ret = dca__shard_claim(qp, claim);
	shard_unlock(shard);
	return ret;
}

static never_inline int claim_slowly(struct dca_qp *qp, enum dca_ring ring,
				     uint32_t count, struct dca_slot *slots,
				     uint32_t length, bool contended)
{
	struct claim claim = { ring, count, length, slots };
	int ret;

	if (!qp || !is_ring(ring) || (count && !slots))
		return -EINVAL;
	if (!count)
		return 0;

	ret = claim_on_shard(qp, &claim, contended);
	if (ret != RETRY)
		return ret;
	dca__qp_enter(qp);
	ret = dca__pool_claim(qp, &claim);
	dca__qp_leave(qp);
	return ret;
}

static always_inline int claim(struct dca_qp *qp, enum dca_ring ring,
			       uint32_t count, struct dca_slot *slots,
			       uint32_t length)
{
	struct shard *shard;
	bool done;

	if (unlikely(!qp || !slots || ring != DCA_RING_SEND || count != 1))
		return claim_slowly(qp, ring, count, slots, length, false);

	shard = READ_ONCE(qp->shard);
	if (likely(!shard)) {
		done = claim_one(qp, length, slots);
	} else {
		if (unlikely(!enter_shard(qp, shard)))
			return claim_slowly(qp, DCA_RING_SEND, 1, slots, length,
					    true);
		done = claim_one(qp, length, slots);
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

/* Takes the seq of a completion, or the count of a cancellation. */
typedef int give_back_fn(struct dca_qp *qp, enum dca_ring ring, uint32_t value);

static int give_back(struct dca_qp *qp, enum dca_ring ring, uint32_t value,
		     give_back_fn *on_shard, give_back_fn *on_pool)
{
	struct shard *shard;
	int ret = RETRY;

	if (!qp || !is_ring(ring))
		return -EINVAL;

	if (READ_ONCE(qp->lane) != LANE_POOL && qp_lock_shard(qp, &shard)) {
		ret = on_shard(qp, ring, value);
		shard_unlock(shard);
	}
	if (ret == RETRY) {
		dca__qp_enter(qp);
		ret = on_pool(qp, ring, value);
		dca__qp_leave(qp);
	}
	return ret;
}

static never_inline int complete_slowly(struct dca_qp *qp, enum dca_ring ring,
					uint32_t seq)
{
	return give_back(qp, ring, seq, dca__shard_complete,
			 dca__pool_complete);
}

int dca_qp_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	struct shard *shard;
	bool done;

	if (unlikely(!qp || ring != DCA_RING_SEND))
		return complete_slowly(qp, ring, seq);

	shard = READ_ONCE(qp->shard);
	if (likely(!shard)) {
		done = complete_sends(qp, seq);
	} else if (likely(enter_shard(qp, shard))) {
		done = complete_sends(qp, seq);
		shard_unlock(shard);
	} else {
		done = false;
	}
	return likely(done) ? 0 : complete_slowly(qp, DCA_RING_SEND, seq);
}

int dca_qp_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	return give_back(qp, ring, count, dca__shard_cancel, dca__pool_cancel);
}

uint32_t dca_qp_last_seq(const struct dca_qp *qp, enum dca_ring ring)
{
	if (!qp || !is_ring(ring))
		return UINT32_MAX;
	return READ_ONCE(qp_cursor(qp, ring)->head) - 1;
}

bool dca_qp_should_signal(const struct dca_qp *qp)
{
	const struct shape *shape;

	if (!qp)
		return false;
	shape = qp_body(qp)->shape;
	return 4 * cursor_claimed(&qp->send) >=
		       3 * shape->rings[DCA_RING_SEND].depth ||
	       READ_ONCE(shape->pool->waiters.queued);
}
