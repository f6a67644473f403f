// SPDX-License-Identifier: BSD-2-Clause
/* Completion tokens. From the lowest bit: seq, ring, generation and QP id. */
#include <limits.h>

#include "../qp/fast_path.h"
#include "call.h"

#define SEQ_BITS 21
#define RING_BITS 2
#define ID_BITS 24

#define RING_SHIFT SEQ_BITS
#define GENERATION_SHIFT (RING_SHIFT + RING_BITS)
#define ID_SHIFT (GENERATION_SHIFT + GENERATION_BITS)

#define NO_RING_TOKEN 1
/* About as many misses as a core can have under way. */
#define FETCH_AHEAD 8U

static_assert(ID_SHIFT + ID_BITS == DCA_TOKEN_BITS, "as promised");
static_assert(DCA_MAX_DEPTH < 1U << SEQ_BITS, "each claimed seq is distinct");
static_assert((DCA_MAX_QPS - 1) >> ID_BITS == 0, "each QP is distinct");

static uint32_t field(uint64_t value, unsigned int shift, uint32_t bits)
{
	return (uint32_t)(value >> shift & low_bits(bits));
}

/* A token holds its ring plus one, so none is 0. Gives no dca_ring if it has none. */
static always_inline uint32_t ring_of(uint64_t token)
{
	return field(token, RING_SHIFT, RING_BITS) - 1;
}

uint64_t dca_qp_token(const struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	if (!qp || !is_ring(ring))
		return NO_RING_TOKEN;
	return (uint64_t)qp_id(qp) << ID_SHIFT |
	       (uint64_t)qp->generation << GENERATION_SHIFT |
	       (uint64_t)(ring + 1) << RING_SHIFT | field(seq, 0, SEQ_BITS);
}

static always_inline bool is_current(const struct dca_qp *qp, uint64_t token)
{
	return qp->generation ==
	       field(token, GENERATION_SHIFT, GENERATION_BITS);
}

/* The first seq with the token's low bits, from the one before the tail on. */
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
	enum dca_ring ring = ring_of(args->token);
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

	struct dca_qp *qp;

	if (!pool || ring_of(token) >= RINGS)
		return -EINVAL;
	qp = qptable_at(&pool->set.qps, field(token, ID_SHIFT, ID_BITS));
	return qp ? call_on_qp(pool, qp, complete_token, complete_token,
			       &(struct token_args){ token, user_data }) :
		    -ESTALE;
}

static always_inline int complete(struct dca_pool *pool, uint64_t token,
				  uint64_t *user_data)
{
	struct dca_qp *qp = NULL;
	struct cache *cache;
	bool done;

	if (likely(pool && ring_of(token) == DCA_RING_SEND))
		qp = qptable_at(&pool->set.qps,
				field(token, ID_SHIFT, ID_BITS));
	cache = qp ? qp_lock_shard(qp) : NULL;
	if (unlikely(!cache))
		return complete_slowly(pool, token, user_data);

	done = qp_is_on_fast_path(qp) && is_current(qp, token);
	if (likely(done)) {
		uint32_t next = seq_of(&qp->send, token) + 1;

		done = likely(qp->path == PATH_WARM) ?
			       complete_sends(qp, cache, PATH_WARM, next) :
			       complete_sends(qp, cache, qp->path, next);
	}
	if (done && user_data)
		*user_data = qp_user_data(qp);
	shard_unlock(cache->shard);
	return likely(done) ? 0 : complete_slowly(pool, token, user_data);
}

int dca_pool_complete(struct dca_pool *pool, uint64_t token,
		      uint64_t *user_data)
{
	return complete(pool, token, user_data);
}

static always_inline void fetch(const struct dca_pool *pool, uint64_t token,
				bool with_body)
{
	const struct dca_qp *qp =
		qptable_at(&pool->set.qps, field(token, ID_SHIFT, ID_BITS));

	if (!qp)
		return;
	__builtin_prefetch(qp, 1);
	if (with_body) {
		__builtin_prefetch(&qp_body(qp)->user_data);
		__builtin_prefetch(&qp_body(qp)->is_placed);
	}
}

int dca_pool_complete_many(struct dca_pool *pool, uint32_t count,
			   const uint64_t *tokens, uint64_t *user_data,
			   int *results)
{
	int completed = 0;

	if (!pool || (count && !tokens) || count > INT_MAX)
		return -EINVAL;
	for (uint32_t i = 0, fetched = 0; i < count; i++) {
		int ret;

		for (; fetched < min_u32(count, i + FETCH_AHEAD); fetched++)
			fetch(pool, tokens[fetched], user_data);
		ret = complete(pool, tokens[i],
			       user_data ? &user_data[i] : NULL);
		completed += !ret;
		if (results)
			results[i] = ret;
	}
	return completed;
}
