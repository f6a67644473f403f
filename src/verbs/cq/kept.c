// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "kept.h"

bool dca__kept_resize(struct kept *kept, uint32_t more)
{
	uint32_t capacity = LEAST_KEPT;
	struct kept_wc *ring;

	while (capacity && capacity < (uint64_t)kept->count + more)
		capacity *= 2;
	ring = capacity ? calloc(capacity, sizeof(*ring)) : NULL;
	if (!ring)
		return false;
	for (uint32_t i = 0; i < kept->count; i++)
		ring[i] = *kept_at(kept, i);
	free(kept->ring);
	*kept = (struct kept){ ring, 0, kept->count, capacity };
	return true;
}
