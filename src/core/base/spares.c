// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "poison.h"
#include "spares.h"

struct spare {
	struct spare *next;
};

static unsigned int order_of(size_t size)
{
	return log2_round_up(max_u64(size, CACHE_LINE));
}

static struct spare *pop(struct spares *spares, unsigned int order)
{
	struct spare *spare = spares->by_order[order];

	if (spare) {
		unpoison(spare, (size_t)1 << order);
		spares->by_order[order] = spare->next;
	}
	return spare;
}

void *dca__spare_get(struct spares *spares, size_t size)
{
	unsigned int order = order_of(size);
	struct spare *spare = pop(spares, order);

	return spare ? spare : aligned_alloc(CACHE_LINE, (size_t)1 << order);
}

void dca__spare_put(struct spares *spares, void *block, size_t size)
{
	unsigned int order = order_of(size);
	struct spare *spare = block;

	if (!spare)
		return;
	spare->next = spares->by_order[order];
	spares->by_order[order] = spare;
	/* The link stays readable, so that leak checkers follow it. */
	poison(spare + 1, ((size_t)1 << order) - sizeof(*spare));
}

void dca__spares_free(struct spares *spares)
{
	for (unsigned int order = 0; order < ARRAY_SIZE(spares->by_order);
	     order++) {
		while (spares->by_order[order])
			free(pop(spares, order));
	}
}
