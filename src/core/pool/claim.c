// SPDX-License-Identifier: BSD-2-Clause
/*
 * The public calls that claim, in three steps. A plain QP's are inline, and the other
 * usual ones are a jump away. All else, and any claim of a thread that has to take
 * the shard's lock, goes through call_runs().
 */
#include <limits.h>

#include "../qp/fast_path.h"
#include "call.h"

/* Claims from another thread after which a QP moves to that thread's shard. */
#define REMOTE_CLAIMS 32U

bool dca__stays_on_shard(struct dca_qp *qp)
{
	const struct cache *cache = qp->cache;
	struct qp_body *body = qp_body(qp);

	/* A QP is often made on one thread for another, so its first claim decides. */
	if (likely(!shard_is_anothers(cache->shard)) ||
	    ((qp->send.head || body->borrows) &&
	     ++body->remote_claims < REMOTE_CLAIMS))
		return true;
	/* Threads after the first SHARDS own none, and are assigned another's. */
	body->remote_claims = 0;
	return dca__shards_find(cache->shard->shards) == cache->shard_number;
}

static int claim_in_shard(struct dca_qp *qp, const struct claim *claim)
{
	if (!dca__stays_on_shard(qp))
		return NEEDS_SLOW_PATH;
	if (claim->ring == DCA_RING_SEND && claim->count == 1 &&
	    claim_one(qp, qp->cache, qp->path, ANY_SLOT, claim->length,
		      claim->slots))
		return 0;
	return dca__ring_try_claim(qp, claim);
}

static never_inline int claim_slowly(struct dca_qp *qp, enum dca_ring ring,
				     uint32_t count, struct dca_slot *slots,
				     uint32_t length)
{
	struct claim claim = { ring, count, length, slots, NULL };
	struct call call = { .qp = qp };

	if (!qp || !is_ring(ring) || (count && !slots))
		return -EINVAL;
	while (count && call_runs(&call))
		call.ret = call.place == CALL_IN_SHARD ?
				   claim_in_shard(qp, &claim) :
				   dca__claim(qp, &claim);
	return call.ret;
}

/* The QP's shard has been entered by its gate, and this leaves it. */
static always_inline int claim_and_leave(struct dca_qp *qp, struct cache *cache,
					 uint32_t path,
					 enum slot_case slot_case,
					 uint32_t length, struct dca_slot *slot)
{
	struct shard *shard = cache->shard;

	if (likely(claim_one(qp, cache, path, slot_case, length, slot))) {
		gate_leave(shard);
		return 0;
	}
	gate_leave(shard);
	return claim_slowly(qp, DCA_RING_SEND, 1, slot, length);
}

/*
 * These four are the same code, each for paths of which the compiler is told more.
 * Without any one, some kind in tests/core/send_cost.txt costs over a tenth more.
 * They are out of line, so that none pays for another's registers.
 */
static never_inline int claim_any_block(struct dca_qp *qp, struct cache *cache,
					uint32_t length, struct dca_slot *slot)
{
	uint32_t path = (READ_ONCE(qp->path) | PATH_SPARSE) & ~PATH_ATTACHED;

	return claim_and_leave(qp, cache, path, ANY_SLOT, length, slot);
}

static never_inline int claim_new_buffer(struct dca_qp *qp, struct cache *cache,
					 uint32_t length, struct dca_slot *slot)
{
	uint32_t path = READ_ONCE(qp->path) & ~(PATH_SPARSE | PATH_ATTACHED);

	return claim_and_leave(qp, cache, path, ANY_SLOT, length, slot);
}

static never_inline int claim_first_block(struct dca_qp *qp,
					  struct cache *cache, uint32_t length,
					  struct dca_slot *slot)
{
	return claim_and_leave(qp, cache, PATH_BLOCKS, ONLY_SLOT, length, slot);
}

static never_inline int claim_first_block_with_dest(struct dca_qp *qp,
						    struct cache *cache,
						    uint32_t length,
						    struct dca_slot *slot)
{
	return claim_and_leave(qp, cache, PATH_BLOCKS | PATH_DEST, ONLY_SLOT,
			       length, slot);
}

static always_inline int claim_on_ring(struct dca_qp *qp, enum dca_ring ring,
				       uint32_t count, struct dca_slot *slots,
				       uint32_t length)
{
	struct cache *cache = qp_cache(qp);
	struct shard *shard = cache->shard;
	bool done = false;

	if (likely(length <= cache->layout->rings[ring].slot_size &&
		   enter_by_gate(qp, cache, shard))) {
		done = claim_batch(qp, cache, READ_ONCE(qp->path), ring, count,
				   slots);
		gate_leave(shard);
	}
	return likely(done) ? 0 : claim_slowly(qp, ring, count, slots, length);
}

static never_inline int claim_sends(struct dca_qp *qp, uint32_t count,
				    struct dca_slot *slots)
{
	return claim_on_ring(qp, DCA_RING_SEND, count, slots, WHOLE_SLOT);
}

static never_inline int claim_unusually(struct dca_qp *qp, enum dca_ring ring,
					uint32_t count, struct dca_slot *slots,
					uint32_t length)
{
	if (qp && slots && count == 1 && ring == DCA_RING_SGE)
		return claim_on_ring(qp, DCA_RING_SGE, 1, slots, length);
	if (qp && slots && count == 1 && ring == DCA_RING_RECV)
		return claim_on_ring(qp, DCA_RING_RECV, 1, slots, length);
	if (qp && slots && count > 1 && ring == DCA_RING_SEND)
		return claim_sends(qp, count, slots);
	return claim_slowly(qp, ring, count, slots, length);
}

static always_inline int claim_one_send(struct dca_qp *qp, uint32_t length,
					struct dca_slot *slot)
{
	struct cache *cache = qp_cache(qp);
	struct shard *shard = cache->shard;
	uint32_t path;

	if (unlikely(!enter_by_gate(qp, cache, shard)))
		return claim_slowly(qp, DCA_RING_SEND, 1, slot, length);
	if (likely(READS_AS(qp->path, PATH_COLD)))
		return claim_and_leave(qp, cache, PATH_COLD, ANY_SLOT, length,
				       slot);
	if (READS_AS(qp->path, PATH_BLOCKS))
		return qp->send.head == qp->send.tail ?
			       claim_first_block(qp, cache, length, slot) :
			       claim_any_block(qp, cache, length, slot);
	path = READ_ONCE(qp->path);
	if (path & PATH_ATTACHED)
		return claim_and_leave(qp, cache, PATH_WARM, ANY_SLOT, length,
				       slot);
	if (!(path & PATH_SPARSE))
		return claim_new_buffer(qp, cache, length, slot);
	if (path == (PATH_BLOCKS | PATH_DEST) && qp->send.head == qp->send.tail)
		return claim_first_block_with_dest(qp, cache, length, slot);
	return claim_any_block(qp, cache, length, slot);
}

int dca_qp_claim(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
		 struct dca_slot *slots)
{
	if (unlikely(!qp || !slots || ring != DCA_RING_SEND || count != 1))
		return claim_unusually(qp, ring, count, slots, WHOLE_SLOT);
	return claim_one_send(qp, WHOLE_SLOT, slots);
}

int dca_qp_claim_bytes(struct dca_qp *qp, enum dca_ring ring, uint32_t length,
		       struct dca_slot *slot)
{
	if (unlikely(!qp || !slot || ring != DCA_RING_SEND || !length))
		return claim_unusually(qp, ring, 1, slot, max_u32(length, 1));
	return claim_one_send(qp, length, slot);
}

int dca_qp_claim_many(struct dca_qp *const *qps, uint32_t count,
		      const uint32_t *lengths, struct dca_slot *slots,
		      int *results)
{
	int claimed = 0;

	if ((count && (!qps || !slots || !results)) || count > INT_MAX)
		return -EINVAL;
	for (uint32_t i = 0, fetched = 0; i < count; i++) {
		/* A fetch cannot fault, whatever the pointer is. */
		for (; fetched < min_u32(count, i + FETCH_AHEAD); fetched++)
			__builtin_prefetch(qps[fetched], 1);
		results[i] = qps[i] ? claim_one_send(
					      qps[i],
					      lengths ? max_u32(lengths[i], 1) :
							WHOLE_SLOT,
					      &slots[i]) :
				      -EINVAL;
		claimed += !results[i];
	}
	return claimed;
}
