// SPDX-License-Identifier: BSD-2-Clause
#include "heap.h"

uint64_t dca__account_limit(const struct heap *heap, bool control,
			    bool has_dest)
{
	const struct pool_config *config = &heap->device->config;
	uint64_t limit = config->cap_pages;

	if (!control)
		limit -= config->control_pages;
	if (!control && has_dest)
		limit = min_u64(limit, config->dest_pages);
	return min_u64(limit, config->machine_pages);
}

bool dca__account_fits_pool(const struct heap *heap, struct account account,
			    uint64_t pages)
{
	uint64_t stale = heap->mems.registered_pages - heap->mems.live_pages;
	/* A mem that is being released will soon be room again. */
	uint64_t cap = heap->device->config.cap_pages -
		       (heap->resizer.busy ? 0 : stale);

	return heap->charges.pages + pages <= cap &&
	       (account.control ||
		heap->charges.bulk_pages + heap->device->config.control_pages +
				pages <=
			cap);
}

bool dca__account_fits_dest(const struct heap *heap, struct account account,
			    uint64_t pages)
{
	return !account.dest || account.control || !pages ||
	       account.dest->pages + pages <= heap->device->config.dest_pages;
}

void dca__account_charge(struct heap *heap, struct account account,
			 uint64_t pages)
{
	heap->charges.pages += pages;
	if (!account.control)
		heap->charges.bulk_pages += pages;
	if (account.dest)
		account.dest->pages += pages;
}

void dca__account_refund(struct heap *heap, struct account account,
			 uint64_t pages)
{
	CHECK(heap->charges.pages >= pages);
	heap->charges.pages -= pages;
	if (!account.control)
		heap->charges.bulk_pages -= pages;
	if (account.dest) {
		CHECK(account.dest->pages >= pages);
		account.dest->pages -= pages;
		dests_note_refund(&heap->dests, account.dest);
	}
}
