/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The free pages of one mem: a bitmap under a tree of run lengths, so that the
 * first run of any length is found in logarithmic time.
 */
#ifndef DCA_CORE_PAGEMAP_H
#define DCA_CORE_PAGEMAP_H

#include "../base/util.h"

/* The free runs in a stretch of pages. */
struct runs {
	uint32_t at_start, at_end, longest;
};

/* Each node of @tree is the runs of its two children joined. */
struct pagemap {
	uint64_t *words; /* a set bit is a free page */
	struct runs *tree; /* node 1 is the root; each leaf covers a word */
	uint32_t leaves;
	uint32_t pages;
	uint32_t free_pages;
};

/* Every page starts free. */
int dca__pagemap_init(struct pagemap *map, uint32_t pages);
void dca__pagemap_free(struct pagemap *map);
void dca__pagemap_mark(struct pagemap *map, uint32_t first, uint32_t count,
		       bool free);
/* The lowest @count free pages in a row. There must be some. */
uint32_t dca__pagemap_find(const struct pagemap *map, uint32_t count);
/* How many pages from @first on are free, up to @most. */
uint32_t dca__pagemap_run(const struct pagemap *map, uint32_t first,
			  uint32_t most);

static inline uint32_t pagemap_longest(const struct pagemap *map)
{
	return map->tree[1].longest;
}

#endif
