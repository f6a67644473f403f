// SPDX-License-Identifier: BSD-2-Clause
/* Completion tokens. From the lowest bit: seq, ring, generation and QP id. */
#include "../qp/ring.h"
#include "pool.h"

#define SEQ_BITS 21
#define RING_BITS 2
#define ID_BITS 24

#define RING_SHIFT SEQ_BITS
#define GENERATION_SHIFT (RING_SHIFT + RING_BITS)
#define ID_SHIFT (GENERATION_SHIFT + GENERATION_BITS)

static_assert(ID_SHIFT + ID_BITS == DCA_TOKEN_BITS, "as promised");
static_assert(DCA_MAX_DEPTH < 1U << SEQ_BITS, "each claimed seq is distinct");
static_assert((DCA_MAX_QPS - 1) >> ID_BITS == 0, "each QP is distinct");

static uint32_t field(uint64_t value, unsigned int shift, uint32_t bits)
{
	return (uint32_t)(value >> shift & low_bits(bits));
}

uint64_t dca_qp_token(const struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	if (!qp || !is_ring(ring))
		return (uint64_t)RINGS << RING_SHIFT;
	return (uint64_t)qp_id(qp) << ID_SHIFT |
	       (uint64_t)qp->generation << GENERATION_SHIFT |
	       (uint64_t)ring << RING_SHIFT | field(seq, 0, SEQ_BITS);
}

static always_inline bool is_current(const struct dca_qp *qp, uint64_t token)
{
	return qp->generation ==
	       field(token, GENERATION_SHIFT, GENERATION_BITS);
}

/* The first seq with the token's low bits, from the last one retired on. */
static always_inline uint32_t seq_of(const struct cursor *cursor,
				     uint64_t token)
{
	uint32_t retired = cursor->tail - 1;

	return retired + field(token - retired, 0, SEQ_BITS);
}

struct token_args {
	uint64_t token;
	uint64_t *user_data;
};

static int complete_token(struct dca_qp *qp, void *opaque)
{
	const struct token_args *args = opaque;
	enum dca_ring ring = field(args->token, RING_SHIFT, RING_BITS);
	int ret = -ESTALE;

	if (is_current(qp, args->token))
		ret = dca__ring_complete(
			qp, ring, seq_of(qp_cursor(qp, ring), args->token));
	if (!ret && args->user_data)
		*args->user_data = qp_user_data(qp);
	return ret;
}

static never_inline int complete_slowly(struct dca_pool *pool, uint64_t token,
					uint64_t *user_data)
{
	static const struct qp_call call = { complete_token, complete_token };
	struct dca_qp *qp;

	if (!pool || field(token, RING_SHIFT, RING_BITS) >= RINGS)
		return -EINVAL;
	qp = qptable_at(&pool->set.qps, field(token, ID_SHIFT, ID_BITS));
	return qp ? dca__qp_call(pool, qp, &call,
				 &(struct token_args){ token, user_data }) :
		    -ESTALE;
}

int dca_pool_complete(struct dca_pool *pool, uint64_t token,
		      uint64_t *user_data)
{
	struct dca_qp *qp = NULL;
	struct shard *shard;
	struct cache *cache;
	bool done;

	if (likely(pool &&
		   field(token, RING_SHIFT, RING_BITS) == DCA_RING_SEND))
		qp = qptable_at(&pool->set.qps,
				field(token, ID_SHIFT, ID_BITS));
	cache = qp ? qp_cache(qp) : NULL;
	if (unlikely(!cache))
		return complete_slowly(pool, token, user_data);
	shard = cache->shard;
	if (shard && unlikely(!enter_shard(qp, cache, shard)))
		return complete_slowly(pool, token, user_data);

	done = READ_ONCE(qp->path) > PATH_COLD && is_current(qp, token) &&
	       complete_sends(qp, cache, seq_of(&qp->send, token));
	if (done && user_data)
		*user_data = qp_user_data(qp);
	shard_unlock(shard);
	return likely(done) ? 0 : complete_slowly(pool, token, user_data);
}
