// SPDX-License-Identifier: BSD-2-Clause
#include "heap.h"

uint64_t dca__account_limit(const struct heap *heap, enum account account,
			    bool has_dest)
{
	const struct pool_config *config = &heap->device->config;
	uint64_t limit = config->cap_pages;

	if (account == ACCOUNT_BULK)
		limit -= config->control_pages;
	if (account == ACCOUNT_BULK && has_dest)
		limit = min_u64(limit, config->dest_pages);
	return min_u64(limit, config->machine_pages);
}

uint64_t dca__account_room(const struct heap *heap, enum account account)
{
	const struct pool_config *config = &heap->device->config;
	uint64_t stale = heap->mems.registered_pages - heap->mems.live_pages;
	/* A mem that is being released will soon be room again. */
	uint64_t cap = config->cap_pages - (heap->resizer.busy ? 0 : stale);
	uint64_t room = sub_or_zero(cap, heap_charged_pages(heap));

	if (account == ACCOUNT_CONTROL)
		return room;
	return min_u64(room, sub_or_zero(cap, heap->charges[ACCOUNT_BULK] +
						      config->control_pages));
}

void dca__account_charge(struct heap *heap, enum account account,
			 uint64_t pages)
{
	heap->charges[account] += pages;
}

void dca__account_refund(struct heap *heap, enum account account,
			 uint64_t pages)
{
	CHECK(heap->charges[account] >= pages);
	heap->charges[account] -= pages;
	heap->has_more_room = true;
}
