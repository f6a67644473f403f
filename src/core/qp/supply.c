// SPDX-License-Identifier: BSD-2-Clause
#include "supply.h"
#include "growth.h"
#include "lending.h"

/* Without growth, free pages may be all that stands behind a waiter's turn. */
static bool robs_a_turn(const struct qp_set *set, uint64_t pages)
{
	const struct heap *heap = set->heap;

	return set->waiters.turns && !dca__heap_grows_freely(heap) &&
	       heap->charges.pages + pages > heap->mems.live_pages;
}

static enum refusal admit(const struct request *request)
{
	struct qp_set *set = request->set;
	const struct dca_qp *qp = request->qp;
	struct account account = qp_or_lease_account(qp);
	uint64_t pages = request->pages;

	if (qp && qp_has_turn(qp))
		pages = sub_or_zero(pages, qp_body(qp)->wanted_pages);
	else if (pages && dca__waiters_come_first(set, qp))
		return REFUSED_BY_WAITER;
	if (!pages)
		return REFUSED_BY_NOTHING;

	if (!dca__account_fits_dest(set->heap, account, pages))
		return REFUSED_BY_DEST;
	while (!dca__account_fits_pool(set->heap, account, pages)) {
		if (!dca__reclaim(set, pages))
			return REFUSED_BY_CAP;
	}
	while (robs_a_turn(set, pages)) {
		if (!dca__reclaim(set, pages))
			return REFUSED_BY_WAITER;
	}
	return REFUSED_BY_NOTHING;
}

static int count_refusal(struct request *request, enum refusal refusal)
{
	struct dca_pool_stats *stats = &request->set->device->stats;

	request->refusal = refusal;
	switch (refusal) {
	case REFUSED_BY_DEST:
		return refuse(&stats->refused_dest);
	case REFUSED_BY_DEFERRAL:
		return refuse(&stats->refused_deferred);
	case REFUSED_BY_WAITER:
		return refuse(&stats->refused_turn);
	case REFUSED_BY_MEM_LIMIT:
		return dca__refuse_growth(request->set);
	default:
		return refuse(&stats->refused_cap);
	}
}

static int grow(struct request *request, const struct shortage *shortage)
{
	struct qp_set *set = request->set;
	struct heap *heap = set->heap;
	bool deferred = pool_flag(set->device, DCA_POOL_DEFERRED_GROWTH);
	uint64_t pages = dca__growth_for(set, shortage);
	int ret;

	if (heap->resizer.busy && !deferred) {
		dca__job_await(set->device, &heap->resizer.busy);
		return LOOK_AGAIN;
	}
	if (!pages)
		return count_refusal(request, heap_is_at_mem_limit(heap) ?
						      REFUSED_BY_MEM_LIMIT :
						      REFUSED_BY_CAP);
	if (deferred) {
		dca__defer_growth(set, pages, shortage->run);
		return count_refusal(request, REFUSED_BY_DEFERRAL);
	}
	if (dca__heap_backs_off(heap, pages)) {
		set->device->stats.refused_backoff++;
		return -ENOMEM;
	}

	ret = dca__resize_begin(heap);
	if (!ret)
		ret = dca__grow(set, pages);
	dca__resize_end(heap);
	request->growths += !ret;
	return !ret || (ret == -ENOMEM && shortage->has_fallback) ? LOOK_AGAIN :
								    ret;
}

int dca__supply(struct request *request)
{
	enum refusal refusal = admit(request);
	uint64_t batch = request->pages;
	struct shortage shortage;
	int ret;

	if (refusal != REFUSED_BY_NOTHING)
		return count_refusal(request, refusal);
	while ((ret = request->place(request, &shortage)) == NO_PLACE) {
		if (!dca__reclaim(request->set, batch))
			return grow(request, &shortage);
		batch = min_u64(2 * batch, UINT32_MAX);
	}
	if (!ret)
		dca__watch_headroom(request->set);
	return ret;
}
