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

static never_inline int complete_slowly(struct dca_pool *pool, uint64_t token,
					uint64_t *user_data)
{
	enum dca_ring ring = ring_of(token);
	struct call call = { .pool = pool, .ret = -ESTALE };
	struct dca_qp *qp;

	if (!pool || !is_ring(ring))
		return -EINVAL;
	call.qp = qp =
		qptable_at(&pool->set.qps, field(token, ID_SHIFT, ID_BITS));
	while (qp && call_runs(&call)) {
		uint32_t seq = seq_of(qp_cursor(qp, ring), token);

		call.ret = is_current(qp, token) ?
				   dca__ring_complete(qp, ring, seq) :
				   -ESTALE;
		if (!call.ret && user_data)
			*user_data = qp_user_data(qp);
	}
	return call.ret;
}

/* In the QP's shard, for a token of its send ring. @path is not a slow or dead one. */
static always_inline bool complete_in_shard(struct dca_qp *qp,
					    struct cache *cache, uint32_t path,
					    uint64_t token, uint64_t *user_data)
{
	if (unlikely(!is_current(qp, token) ||
		     !complete_sends(qp, cache, path, ANY_SLOT,
				     seq_of(&qp->send, token) + 1)))
		return false;
	if (user_data)
		*user_data = qp_user_data(qp);
	return true;
}

/* Gives the QP that a token of a send ring leads to, or NULL. It may be dead. */
static always_inline struct dca_qp *sender_of(const struct dca_pool *pool,
					      uint64_t token)
{
	return likely(pool && ring_of(token) == DCA_RING_SEND) ?
		       qptable_at(&pool->set.qps,
				  field(token, ID_SHIFT, ID_BITS)) :
		       NULL;
}

/* Completes tokens for as long as one shard serves them, and gives how many. */
static uint32_t complete_batch(struct dca_pool *pool, uint32_t count,
			       const uint64_t *tokens, uint64_t *user_data)
{
	struct dca_qp *qp = sender_of(pool, tokens[0]);
	struct cache *cache = qp ? qp_lock_shard(qp) : NULL;
	struct shard *shard = cache ? cache->shard : NULL;
	uint32_t done = 0;

	if (!shard)
		return 0;
	do {
		uint32_t path = READ_ONCE(qp->path);
		uint64_t *data = user_data ? &user_data[done] : NULL;

		if (!(path == PATH_WARM ?
			      complete_in_shard(qp, cache, PATH_WARM,
						tokens[done], data) :
			      path & PATH_FAST &&
				      complete_in_shard(qp, cache, path,
							tokens[done], data)))
			break;
		qp = ++done < count ? sender_of(pool, tokens[done]) : NULL;
		cache = qp ? qp_cache(qp) : NULL;
	} while (qp_is_at(qp, cache, shard));
	shard_unlock(shard);
	return done;
}

static never_inline int
complete_on_any_path(struct dca_pool *pool, uint64_t token, uint64_t *user_data)
{
	return complete_batch(pool, 1, &token, user_data) ?
		       0 :
		       complete_slowly(pool, token, user_data);
}

int dca_pool_complete(struct dca_pool *pool, uint64_t token,
		      uint64_t *user_data)
{
	struct dca_qp *qp = sender_of(pool, token);
	struct cache *cache = qp ? qp_cache(qp) : NULL;
	struct shard *shard = shard_of(cache);
	bool done;

	if (unlikely(!shard))
		return complete_slowly(pool, token, user_data);
	/* The path is read again in the shard. This look only sends other paths on sooner. */
	if (unlikely(!READS_AS(qp->path, PATH_WARM) ||
		     !enter_by_gate(qp, cache, shard)))
		return complete_on_any_path(pool, token, user_data);
	done = shard_of(cache) == shard && READS_AS(qp->path, PATH_WARM) &&
	       complete_in_shard(qp, cache, PATH_WARM, token, user_data);
	gate_leave(shard);
	return likely(done) ? 0 : complete_slowly(pool, token, user_data);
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
		/* For is_placed, which lies beside it: a bit-field has no address. */
		__builtin_prefetch(&qp_body(qp)->sleepers);
	}
}

int dca_pool_complete_many(struct dca_pool *pool, uint32_t count,
			   const uint64_t *tokens, uint64_t *user_data,
			   int *results)
{
	int completed = 0;

	if (!pool || (count && !tokens) || count > INT_MAX)
		return -EINVAL;
	for (uint32_t next = 0, fetched = 0; next < count;) {
		uint64_t *data = user_data ? &user_data[next] : NULL;
		uint32_t batch;
		int ret;

		if (fetched == next) {
			for (; fetched < min_u32(count, next + FETCH_AHEAD);
			     fetched++)
				fetch(pool, tokens[fetched], user_data);
		}
		batch = complete_batch(pool, fetched - next, &tokens[next],
				       data);
		ret = batch ? 0 : complete_slowly(pool, tokens[next], data);
		batch = max_u32(batch, 1);
		completed += ret ? 0 : (int)batch;
		for (uint32_t i = 0; results && i < batch; i++)
			results[next + i] = ret;
		next += batch;
	}
	return completed;
}
