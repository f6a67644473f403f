// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "poison.h"
#include "record_cache.h"

struct spare {
	struct spare *next;
};

static unsigned int order_of(size_t size)
{
	return log2_round_up(max_u64(size, CACHE_LINE));
}

static struct spare *pop(struct record_cache *records, unsigned int order)
{
	struct spare *spare = records->by_order[order];

	if (spare) {
		unpoison(spare, (size_t)1 << order);
		records->by_order[order] = spare->next;
	}
	return spare;
}

void *dca__record_get(struct record_cache *records, size_t size)
{
	unsigned int order = order_of(size);
	struct spare *spare = pop(records, order);

	return spare ? spare : aligned_alloc(CACHE_LINE, (size_t)1 << order);
}

void dca__record_put(struct record_cache *records, void *block, size_t size)
{
	unsigned int order = order_of(size);
	struct spare *spare = block;

	if (!spare)
		return;
	spare->next = records->by_order[order];
	records->by_order[order] = spare;
	/* The link stays readable, so that leak checkers follow it. */
	poison(spare + 1, ((size_t)1 << order) - sizeof(*spare));
}

bool dca__record_cache_trim(struct record_cache *records, uint64_t most)
{
	for (unsigned int order = 0; order < ARRAY_SIZE(records->by_order);
	     order++) {
		while (records->by_order[order]) {
			if (!most--)
				return true;
			free(pop(records, order));
		}
	}
	return false;
}
