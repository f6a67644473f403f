// SPDX-License-Identifier: BSD-2-Clause
/* How many receives to keep posted: it rises at once, and falls at a review. */
#include "srq.h"

/* It grows to hold what arrives in this long. */
#define COVERED_NS NS_PER_MS
/* The target rises so many times over when the load passes half of it. */
#define GROWTH UINT64_C(4)
/* The target falls to so many times the load. */
#define HEADROOM 4

void dca__srq_start_reviews(struct dca_verbs_srq *srq)
{
	if (srq->review_at_ns != NEVER)
		return;
	srq->review_at_ns = later_by(monotonic_ns(), srq->period_ns);
	dca_service_schedule(srq->service, srq->review_at_ns);
}

/*
 * @load receives were needed at once. An empty SRQ hides how many more were, and
 * each step that falls short costs the peers an RNR pause, so the steps are large.
 */
static void note_load(struct dca_verbs_srq *srq, uint64_t load)
{
	load = min_u64(load, srq->ceiling);
	srq->load = (uint32_t)max_u64(srq->load, load);
	if (2 * load <= srq->target || srq->target >= srq->ceiling)
		return;
	srq->target = (uint32_t)min_u64(GROWTH * srq->target, srq->ceiling);
	srq->stats.growths++;
	dca__srq_start_reviews(srq);
}

/* A run on one CQ misses a load that is spread over many, but the rate does not. */
static void time_lap(struct dca_verbs_srq *srq)
{
	uint64_t now_ns = monotonic_ns();

	note_load(srq, srq->lap * COVERED_NS /
			       (2 * (now_ns - srq->lap_start_ns) + 1));
	srq->lap = 0;
	srq->lap_start_ns = now_ns;
}

void dca__srq_count_arrival(struct dca_verbs_srq *srq, uint32_t run)
{
	note_load(srq, run);
	if (++srq->lap >= max_u64(srq->target, SRQ_BATCH))
		time_lap(srq);
}

static bool pool_is_short(struct dca_pool *pool)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	return !dca_pool_query(pool, &stats) &&
	       stats.waiting_qps + stats.waiting_leases;
}

void dca__srq_review(struct dca_verbs_srq *srq, uint64_t now_ns)
{
	uint32_t least = srq->attr.min_posted;
	uint64_t wanted;

	if (now_ns < srq->review_at_ns)
		return;
	wanted = max_u64(HEADROOM * max_u64(srq->load, srq->earlier_load),
			 least);
	if (srq->target > least && pool_is_short(srq->pool))
		wanted = least;
	srq->earlier_load = srq->load;
	srq->load = 0;
	if (wanted < srq->target &&
	    (wanted == least || 2 * wanted <= srq->target)) {
		srq->target = (uint32_t)wanted;
		srq->stats.shrinks++;
		/* A port that was down may be up by now. */
		srq->loopback.unavailable = srq_is_iwarp(srq);
		dca__srq_choose_keepers(srq);
	}
	srq->review_at_ns =
		srq->target > least ? later_by(now_ns, srq->period_ns) : NEVER;
}
