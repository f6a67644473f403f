/* SPDX-License-Identifier: BSD-2-Clause */
/* One call of dca_pool_maintain(), and what it may still spend. */
#ifndef DCA_CORE_ROUND_H
#define DCA_CORE_ROUND_H

#include "pool.h"

/* After a refusal, upkeep waits this long for each that it has had in a row. */
#define RETRY_NS (10 * NS_PER_MS)

/* Times are on the pool's own clock. Each budget starts at maintain_budget. */
struct round {
	struct dca_pool *pool;
	uint64_t now_ns;
	uint64_t next_ns;
	uint32_t mem_budget; /* registrations and deregistrations */
	uint32_t slice_budget; /* slices of work on records */
};

static inline void call_again(struct round *round, uint64_t at_ns)
{
	round->next_ns = min_u64(round->next_ns, at_ns);
}

static inline void back_off_retries(struct round *round)
{
	struct dca_pool *pool = round->pool;

	pool->schedule.retry_ns = time_after(
		round->now_ns, RETRY_NS * (1 + pool->heap.resizer.failures));
}

/* Pays for one step from a budget, if it allows. If not, the call is due again. */
static inline bool spend(struct round *round, uint32_t *budget)
{
	if (round->pool->device.lost)
		return false;
	if (!*budget) {
		call_again(round, round->now_ns);
		return false;
	}
	--*budget;
	return true;
}

/* These two are for the thread that is resizing. */

/* Releases idle mems, and registers those that are wanted. */
void dca__adjust_size(struct round *round);
/* Registers a smaller mem for the one that packing found far too large. */
void dca__replace_oversized(struct round *round, const struct packing *packing);

#endif
