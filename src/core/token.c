// SPDX-License-Identifier: BSD-2-Clause
/* Completion tokens. From the lowest bit: seq, ring, generation and QP id. */
#include "ring.h"

#define SEQ_BITS 21
#define RING_BITS 2
#define GENERATION_BITS 9
#define ID_BITS 24

#define RING_SHIFT SEQ_BITS
#define GENERATION_SHIFT (RING_SHIFT + RING_BITS)
#define ID_SHIFT (GENERATION_SHIFT + GENERATION_BITS)

static_assert(ID_SHIFT + ID_BITS == DCA_TOKEN_BITS, "as promised");
static_assert(DCA_MAX_DEPTH < 1U << SEQ_BITS, "each claimed seq is distinct");
static_assert(DCA_MAX_QPS == 1U << ID_BITS, "each QP is distinct");

static uint32_t field(uint64_t value, unsigned int shift, uint32_t bits)
{
	return (uint32_t)(value >> shift & low_bits(bits));
}

uint64_t dca_qp_token(const struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	if (!qp || !is_ring(ring))
		return (uint64_t)RINGS << RING_SHIFT;
	return (uint64_t)qp_body(qp)->id << ID_SHIFT |
	       (uint64_t)field(READ_ONCE(qp->generation), 0, GENERATION_BITS)
		       << GENERATION_SHIFT |
	       (uint64_t)ring << RING_SHIFT | field(seq, 0, SEQ_BITS);
}

static int
complete_token(struct dca_qp *qp, uint64_t token, uint64_t *user_data,
	       int (*complete)(struct dca_qp *, enum dca_ring, uint32_t))
{
	enum dca_ring ring = field(token, RING_SHIFT, RING_BITS);
	uint32_t retired = qp_cursor(qp, ring)->tail - 1;
	int ret;

	if (field(qp->generation, 0, GENERATION_BITS) !=
	    field(token, GENERATION_SHIFT, GENERATION_BITS))
		return -ESTALE;
	ret = complete(qp, ring, retired + field(token - retired, 0, SEQ_BITS));
	if (!ret && user_data)
		*user_data = dca_qp_user_data(qp);
	return ret;
}

int dca_pool_complete(struct dca_pool *pool, uint64_t token,
		      uint64_t *user_data)
{
	struct shard *shard;
	struct dca_qp *qp;
	int ret = RETRY;

	if (!pool || field(token, RING_SHIFT, RING_BITS) >= RINGS)
		return -EINVAL;
	qp = dca__qptable_at(&pool->qps, field(token, ID_SHIFT, ID_BITS));
	if (!qp)
		return -ESTALE;

	/* In a thread-safe pool, a QP with no shard is being born or is dead. */
	if (qp_lock_shard(qp, &shard)) {
		if ((shard || !pool->threaded) &&
		    READ_ONCE(qp->lane) >= LANE_COLD)
			ret = complete_token(qp, token, user_data,
					     dca__shard_complete);
		shard_unlock(shard);
	}
	if (ret != RETRY)
		return ret;

	pool_lock(pool);
	ret = -ESTALE;
	if (READ_ONCE(qp->lane) != LANE_DEAD) {
		dca__qp_seize(qp);
		ret = complete_token(qp, token, user_data, dca__pool_complete);
		dca__qp_settle(qp);
	}
	pool_unlock(pool);
	return ret;
}
