/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The local placer, for backends that leave placement to the core. It takes the
 * first fit in the oldest mem, so that the newest mems are the ones to empty.
 */
#ifndef DCA_CORE_LOCAL_H
#define DCA_CORE_LOCAL_H

#include <string.h>

#include "../base/poison.h"
#include "../pool/pool.h"

struct demand {
	struct blocks parts[RINGS];
	uint64_t pages; /* in all parts */
	enum rank rank; /* RANK_RUN, or that of the mems preferred */
};

static inline struct demand demand_of_blocks(uint64_t pages_each,
					     uint64_t count)
{
	return (struct demand){
		.parts = { { (uint32_t)pages_each, (uint32_t)count } },
		.pages = pages_each * count,
	};
}

/*
 * Places a demand for @qp, or for a lease if that is NULL, and charges it.
 * Gives RETRY once it has grown the pool, with nothing taken.
 */
int dca__local_take(struct dca_pool *pool, const struct dca_qp *qp,
		    const struct demand *demand, struct extents *extents);
/* Frees pages that have been used, and refunds them. For either placer. */
void dca__pages_give(struct account account, struct mem *mem, char *addr,
		     uint32_t pages);

/* Scrubs and poisons memory that is leaving its owner. */
static inline void retire_bytes(const struct dca_pool *pool, char *addr,
				size_t length)
{
	if (pool->config.flags & DCA_POOL_SCRUB && !pool->forked) {
		unpoison(addr, length);
		memset(addr, 0, length);
	}
	if (POISONING && !pool->forked)
		poison(addr, length);
}

#endif
