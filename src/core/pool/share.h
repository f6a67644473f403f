/* SPDX-License-Identifier: BSD-2-Clause */
/* How much of a pool one borrower may hold: see dca__is_fair_share(). */
#ifndef DCA_CORE_SHARE_H
#define DCA_CORE_SHARE_H

#include "pool.h"

/* The share in bytes, if bins hold @cached_bytes. Needs the pool's lock. */
static inline uint64_t share_of(const struct dca_pool *pool,
				uint64_t cached_bytes)
{
	const struct heap *heap = &pool->heap;
	uint64_t growth = round_down(READ_ONCE(pool->device.backend->pin_room) /
					     DCA_PAGE_SIZE,
				     pool->device.config.unit_pages);
	uint64_t free = min_u64(dca__account_room(heap, ACCOUNT_BULK),
				heap->mems.free_pages + growth);
	uint64_t all;

	free = min_u64(free, pool->device.config.machine_pages);
	all = free + heap->mems.pages_by_use[USE_RINGS];
	return 2 *
	       sub_or_zero(bytes_in(free) + cached_bytes, bytes_in(all) / 4);
}

#endif
