/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Slabs: pages that are cut into *cells* for blocks of one size, and go back to the
 * heap with the last of those. A block of whole pages has a slab to itself. The
 * pool's lock guards all of it.
 */
#ifndef DCA_CORE_SLAB_H
#define DCA_CORE_SLAB_H

#include "block.h"

/* A slab's record is wide if it has to name more than a few leases. */
enum slab_width {
	SLAB_NARROW,
	SLAB_WIDE,
	SLAB_WIDTHS
};

struct slabs {
	struct heap *heap;
	struct table blocks[BLOCK_KINDS]; /* also read without the lock */
	/*
	 * Slabs that have a free cell. One in an emptying mem is moved to
	 * mem::closed_slabs when it is next looked at.
	 */
	struct list open[BLOCK_KINDS][ACCOUNTS][CLASSES + 1];
	struct table records[SLAB_WIDTHS];
	uint32_t census; /* rises with each count of the pages that bins hold */
	uint32_t last_generation; /* for a lease's record that has none */
};

void dca__slabs_init(struct slabs *slabs, struct heap *heap);
/* Lets an emptying mem serve again. */
void dca__slabs_reopen(struct slabs *slabs, struct mem *mem);
/* Pages that an order needs in an empty pool. */
uint64_t dca__order_pages(const struct block_order *order);
/* The record of the lease whose block holds @addr, out or cached; or NULL. */
struct lease *dca__lease_at_address(const struct slabs *slabs,
				    const void *addr);
/*
 * Counts a cached block in the current census, and gives the pages that then
 * turn out to hold only cached blocks.
 */
uint32_t dca__slab_count_cached(struct slabs *slabs, const struct block *block);

/* The rest is for block.c. */

/* Whether one more block of the order would need no new pages. */
bool dca__slab_has_cell(struct slabs *slabs, const struct block_order *order);
/* Gives a cell to a record that is alone. Gives 0, NO_PAGES or -ENOMEM. */
int dca__slab_take(struct slabs *slabs, const struct block_order *order,
		   struct block *block, struct shortage *shortage);
/* Frees the cell of a block, and gives the kind that it was. */
enum block_kind dca__slab_give(struct slabs *slabs, const struct block *block);
/* Has the cell of @block lead to another lease's record. */
void dca__slab_set_lease(const struct block *block, uint32_t index);

#endif
