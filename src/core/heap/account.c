// SPDX-License-Identifier: BSD-2-Clause
#include "../pool/pool.h"
#include "../qp/qp.h"

uint64_t dca__quota_limit(const struct dca_pool *pool, bool control,
			  bool has_dest)
{
	const struct pool_config *config = &pool->config;
	uint64_t limit = config->cap_pages;

	if (!control)
		limit -= config->control_pages;
	if (!control && has_dest)
		limit = min_u64(limit, config->dest_pages);
	return min_u64(limit, config->machine_pages);
}

bool dca__quota_fits_pool(const struct dca_pool *pool, struct account account,
			  uint64_t pages)
{
	uint64_t stale = pool->mems.registered_pages - pool->mems.live_pages;
	/* A mem that is being released will soon be room again. */
	uint64_t cap =
		pool->config.cap_pages - (pool->resizer.busy ? 0 : stale);

	return pool->quota.pages + pages <= cap &&
	       (account.control ||
		pool->quota.bulk_pages + pool->config.control_pages + pages <=
			cap);
}

bool dca__quota_fits_dest(const struct dca_pool *pool, struct account account,
			  uint64_t pages)
{
	return !account.dest || account.control || !pages ||
	       account.dest->pages + pages <= pool->config.dest_pages;
}

/* Without growth, free pages may be all that stands behind a waiter's turn. */
static bool robs_a_turn(const struct dca_pool *pool, uint64_t pages)
{
	return pool->waiters.turns && !dca__pool_grows_freely(pool) &&
	       pool->quota.pages + pages > pool->mems.live_pages;
}

int dca__quota_admit(struct dca_pool *pool, const struct dca_qp *qp,
		     uint64_t pages)
{
	struct account account = qp_or_lease_account(qp);

	if (qp && qp_has_turn(qp)) {
		pages = sub_or_zero(pages, qp_body(qp)->wanted_pages);
		if (!pages)
			return 0;
	} else if (dca__waiters_come_first(pool, qp)) {
		return refuse(&pool->stats.refused_turn);
	}

	if (!dca__quota_fits_dest(pool, account, pages))
		return refuse(&pool->stats.refused_dest);
	while (!dca__quota_fits_pool(pool, account, pages)) {
		if (!dca__pool_reclaim(pool, pages))
			return refuse(&pool->stats.refused_cap);
	}
	while (robs_a_turn(pool, pages)) {
		if (!dca__pool_reclaim(pool, pages))
			return refuse(&pool->stats.refused_turn);
	}
	return 0;
}

void dca__quota_charge(struct dca_pool *pool, struct account account,
		       uint64_t pages)
{
	pool->quota.pages += pages;
	if (!account.control)
		pool->quota.bulk_pages += pages;
	if (account.dest)
		account.dest->pages += pages;
}

void dca__quota_refund(struct dca_pool *pool, struct account account,
		       uint64_t pages)
{
	CHECK(pool->quota.pages >= pages);
	pool->quota.pages -= pages;
	if (!account.control)
		pool->quota.bulk_pages -= pages;
	if (account.dest) {
		CHECK(account.dest->pages >= pages);
		account.dest->pages -= pages;
		dca__waiters_recall(pool, account.dest);
	}
}
