// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "call.h"
#include "loan.h"
#include "share.h"

static uint32_t longest_loan(const struct dca_pool *pool, bool control,
			     const uint8_t *dest_gid)
{
	uint64_t pages = dca__account_limit(
		&pool->heap, control ? ACCOUNT_CONTROL : ACCOUNT_BULK,
		dca__gid_is_set(dest_gid));

	pages = min_u64(pages, pool->device.config.largest_mem_pages);
	return (uint32_t)max_u64(bytes_in(pages), 1);
}

int dca__borrower_init(struct borrower *borrower, struct dca_service *service,
		       bool control, const uint8_t *dest_gid)
{
	struct dca_pool *pool = service->pool;
	struct dca_qp_attr attr = {
		.flags = DCA_QP_SPARSE | (control ? DCA_QP_CONTROL : 0),
		.user_data = (uintptr_t)borrower,
		.send = { 1, longest_loan(pool, control, dest_gid) },
	};
	int ret;

	if (device_places_pages(&pool->device))
		return -EOPNOTSUPP;
	memcpy(attr.dest_gid, dest_gid, DCA_GID_SIZE);
	*borrower = (struct borrower){ 0 };

	pool_enter(pool);
	ret = dca__qp_create(&pool->set, &attr, &service->inbox, NULL,
			     &borrower->qp);
	if (!ret) {
		qp_body(borrower->qp)->borrows = true;
		pool->borrowers++;
	}
	dca__pool_leave(pool);
	return ret;
}

void dca__borrower_free(struct borrower *borrower)
{
	struct dca_pool *pool = dca__qp_enter(borrower->qp);

	CHECK(!borrower->held || pool->device.forked);
	/* A child cannot repay, so its exit must free the pool. */
	pool->device.torn |= pool->device.forked && borrower->held;
	if (!pool->device.torn) {
		dca__qp_destroy(borrower->qp);
		/* Without borrowers, nothing keeps it up to date. */
		if (!--pool->borrowers)
			WRITE_ONCE(pool->least_share, 0);
	}
	dca__pool_leave(pool);
}

int dca__borrower_wait(struct borrower *borrower)
{
	borrower->bins = NULL;
	return dca_qp_wait(borrower->qp);
}

int dca__borrow(struct borrower *borrower, uint32_t length, struct block **loan)
{
	struct claim claim = { .count = 1, .length = length, .loan = loan };
	struct dca_qp *qp = borrower->qp;
	struct call call = { .qp = qp };

	/* Before the claim, which would end a turn. */
	if (length > qp_cache(qp)->send.slot_size)
		return -E2BIG;
	*loan = NULL;
	while (call_runs(&call)) {
		if (call.place == CALL_IN_POOL) {
			call.ret = dca__claim(qp, &claim);
			if (!call.ret)
				loan_begin(borrower,
					   &qp_set(qp)->sparse_attached, *loan);
		} else if (dca__stays_on_shard(qp) &&
			   length <= MAX_CLASS_SIZE) {
			*loan = borrow_cached(borrower, qp->cache->slots,
					      qp->path, length);
			call.ret = *loan ? 0 : NEEDS_SLOW_PATH;
		}
	}
	/* On any other path it waits, or has a destination to charge. */
	borrower->bins = READS_AS(qp->path, PATH_BLOCKS) ? qp_cache(qp)->slots :
							   NULL;
	return call.ret;
}

void dca__repay(struct borrower *borrower, struct block *loan)
{
	struct dca_qp *qp = borrower->qp;
	struct call call = { .qp = qp };

	while (call_runs(&call)) {
		if (call.place == CALL_IN_POOL) {
			loan_end(borrower, &qp_set(qp)->sparse_attached,
				 loan->length);
			dca__sparse_free(qp, loan);
		} else if (repay_cached(borrower, qp->cache->slots, qp->path,
					loan)) {
			call.ret = 0;
		}
	}
}

/* What the ends of mems have free is of no use to loans of @length. */
static uint64_t remainders(const struct dca_pool *pool, uint32_t length)
{
	uint64_t pages = pages_for(max_u32(length, 1));
	uint64_t mem_pages = round_up(pages, pool->device.config.unit_pages);

	return bytes_in(mem_pages % pages *
			div_round_up(pool->heap.mems.live_pages, mem_pages));
}

bool dca__is_fair_share(struct dca_pool *pool, uint64_t held, uint32_t length)
{
	uint64_t share, bytes = held + 3 * (uint64_t)length;

	if (is_surely_fair(pool, held, length))
		return true;
	pool_enter(pool);
	share = share_of(pool, dca__store_census(&pool->set.store).bytes);
	bytes += 2 * remainders(pool, length);
	dca__pool_leave(pool);
	return bytes <= share;
}

bool dca__is_free_or_on_loan(struct dca_pool *pool, const void *addr)
{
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
