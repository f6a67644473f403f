// SPDX-License-Identifier: BSD-2-Clause
/*
 * Loans. A borrower is a sparse QP that never claims: its blocks are in no ring,
 * and its send cursor only counts their grains.
 */
#include <string.h>

#include "call.h"
#include "share.h"

static always_inline struct dca_qp *qp_of(struct dca_borrower *borrower)
{
	return (struct dca_qp *)borrower;
}

static uint32_t longest_loan(const struct dca_pool *pool, bool control,
			     const uint8_t *dest_gid)
{
	uint64_t pages = dca__account_limit(
		&pool->heap, control ? ACCOUNT_CONTROL : ACCOUNT_BULK,
		dca__gid_is_set(dest_gid));

	pages = min_u64(pages, pool->device.config.largest_mem_pages);
	return (uint32_t)max_u64(bytes_in(pages), 1);
}

int dca_borrower_create(struct dca_service *service, bool control,
			const uint8_t *dest_gid, uint64_t user_data,
			struct dca_borrower **borrower)
{
	struct dca_qp_attr attr = {
		.flags = DCA_QP_SPARSE | (control ? DCA_QP_CONTROL : 0),
		.user_data = user_data,
	};
	struct dca_pool *pool;
	struct dca_qp *qp;
	int ret;

	if (!service || !dest_gid || !borrower)
		return -EINVAL;
	pool = service->pool;
	if (device_places_pages(&pool->device))
		return -EOPNOTSUPP;
	memcpy(attr.dest_gid, dest_gid, DCA_GID_SIZE);
	attr.send.depth = 1;
	attr.send.slot_size = longest_loan(pool, control, dest_gid);

	pool_enter(pool);
	ret = dca__qp_create(&pool->set, &attr, &service->inbox, NULL, &qp);
	if (!ret) {
		qp_body(qp)->borrows = true;
		pool->borrowers++;
		*borrower = (struct dca_borrower *)qp;
	}
	dca__pool_leave(pool);
	return ret;
}

int dca_borrower_destroy(struct dca_borrower *borrower)
{
	struct dca_qp *qp = qp_of(borrower);
	struct dca_pool *pool;
	int ret = 0;

	if (!qp)
		return -EINVAL;
	pool = dca__qp_enter(qp);
	/* A child cannot repay, so its exit must free the pool. */
	pool->device.torn |= pool->device.forked && qp->send.grains;
	if (pool->device.torn) {
		/* Nothing can be walked. */
	} else if (qp->send.grains) {
		dca__qp_to_fast_path(qp);
		ret = -EBUSY;
	} else {
		dca__qp_destroy(qp);
		/* Without borrowers, nothing keeps it up to date. */
		if (!--pool->borrowers)
			WRITE_ONCE(pool->least_share, 0);
	}
	dca__pool_leave(pool);
	return ret;
}

int dca_borrower_wait(struct dca_borrower *borrower)
{
	return dca_qp_wait(qp_of(borrower));
}

int dca_borrower_cancel_wait(struct dca_borrower *borrower)
{
	return dca_qp_cancel_wait(qp_of(borrower));
}

/* In the QP's shard. */
static always_inline bool borrow_cached(struct dca_qp *qp, struct cache *cache,
					uint32_t length, struct dca_loan *loan)
{
	uint32_t path = READ_ONCE(qp->path);
	struct class_bins *bins = cache->slots;
	struct block *block;
	struct bin *bin;

	if (unlikely(!(path & PATH_FAST) || length - 1 >= MAX_CLASS_SIZE))
		return false;
	bin = bin_of_class(bins, class_of_small(length));
	block = bin_peek(bin);
	if (unlikely(!block || !try_charge(qp, cache, path, bin->size)))
		return false;
	bin_pop(bin);
	block->length = length;
	loan_begin(qp, &bins->attached_qps, block, bin->size, loan);
	return true;
}

/* A QP moves to the shard of the thread that borrows, which takes the slow path. */
static int borrow_in_shard(struct dca_qp *qp, void *args)
{
	const struct claim *claim = args;

	return dca__stays_on_shard(qp) &&
			       borrow_cached(qp, qp->cache, claim->length,
					     claim->loan) ?
		       0 :
		       NEEDS_SLOW_PATH;
}

static int borrow_from_pool(struct dca_qp *qp, void *claim)
{
	return dca__claim(qp, claim);
}

static never_inline int borrow_slowly(struct dca_qp *qp, uint32_t length,
				      struct dca_loan *loan)
{
	struct claim claim = { .count = 1, .length = length, .loan = loan };

	if (!length)
		return -EINVAL;
	/* Before the claim, which would end a turn. */
	if (length > qp_cache(qp)->send.slot_size)
		return -E2BIG;
	return call_on_qp(qp_pool(qp), qp, borrow_in_shard, borrow_from_pool,
			  &claim);
}

int dca_borrow(struct dca_borrower *borrower, uint32_t length,
	       struct dca_loan *loan)
{
	struct dca_qp *qp = qp_of(borrower);
	struct cache *cache = qp_cache(qp);
	struct shard *shard = cache->shard;

	/* Only its own calls move a borrower, so it is still at @cache. */
	if (likely(gate_enter(shard) || shard_is_open_to_all(shard))) {
		bool done = borrow_cached(qp, cache, length, loan);

		gate_leave(shard);
		if (likely(done))
			return 0;
	}
	return borrow_slowly(qp, length, loan);
}

/* In the QP's shard. */
static always_inline bool repay_cached(struct dca_qp *qp, struct cache *cache,
				       struct block *block)
{
	uint32_t path = READ_ONCE(qp->path);
	struct class_bins *bins = cache->slots;
	uint32_t size = bin_of_class(bins, block_class(block))->size;

	if (unlikely(!(path & PATH_FAST) ||
		     !try_cache_block(qp, cache, path, block)))
		return false;
	loan_end(qp, &bins->attached_qps, size);
	return true;
}

static int repay_in_shard(struct dca_qp *qp, void *block)
{
	return repay_cached(qp, qp->cache, block) ? 0 : NEEDS_SLOW_PATH;
}

static int repay_to_pool(struct dca_qp *qp, void *block)
{
	loan_end(qp, &qp_set(qp)->sparse_attached, block_size(block));
	dca__sparse_free(qp, block);
	return 0;
}

static never_inline void repay_slowly(struct dca_qp *qp, struct block *block)
{
	call_on_qp(qp_pool(qp), qp, repay_in_shard, repay_to_pool, block);
}

void dca_repay(struct dca_borrower *borrower, void *handle)
{
	struct dca_qp *qp = qp_of(borrower);
	struct cache *cache = qp_cache(qp);
	struct shard *shard = cache->shard;

	if (likely(gate_enter(shard) || shard_is_open_to_all(shard))) {
		bool done = repay_cached(qp, cache, handle);

		gate_leave(shard);
		if (likely(done))
			return;
	}
	repay_slowly(qp, handle);
}

/* What the ends of mems have free is of no use to loans of @length. */
static uint64_t remainders(const struct dca_pool *pool, uint32_t length)
{
	uint64_t pages = pages_for(max_u32(length, 1));
	uint64_t mem_pages = round_up(pages, pool->device.config.unit_pages);

	return bytes_in(mem_pages % pages *
			div_round_up(pool->heap.mems.live_pages, mem_pages));
}

static never_inline bool is_share_exactly(struct dca_pool *pool, uint64_t bytes,
					  uint32_t length)
{
	uint64_t share;

	pool_enter(pool);
	share = share_of(pool, dca__store_census(&pool->set.store).bytes);
	bytes += 2 * remainders(pool, length);
	dca__pool_leave(pool);
	return bytes <= share;
}

bool dca_is_fair_share(struct dca_service *service, uint64_t held,
		       uint32_t length)
{
	/* What it takes counts once as held, and twice as no longer free. */
	uint64_t bytes = held + 3 * (uint64_t)length;

	return bytes <= READ_ONCE(service->pool->least_share) / 2 ||
	       is_share_exactly(service->pool, bytes, length);
}

bool dca_is_free_or_on_loan(struct dca_service *service, const void *addr)
{
	struct dca_pool *pool = service->pool;
	struct dca_lease lease;
	bool sure;

	if (!dca_lease_lookup(pool, addr, &lease))
		return false;
	pool_enter(pool);
	sure = !pool->device.torn &&
	       pool->set.qps.by_id.count == pool->borrowers &&
	       dca__mem_at(&pool->heap, addr);
	dca__pool_leave(pool);
	return sure;
}
