/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cutting the heap's pages into blocks. A block of whole pages is a run of its
 * own. Any other lies in a slab: a few pages of blocks of one class, which go
 * back to the heap with the last of them. The pool's lock guards all of it.
 */
#ifndef DCA_CORE_SLAB_H
#define DCA_CORE_SLAB_H

#include "block.h"

struct slabs {
	struct heap *heap;
	struct table records;
	struct table blocks[BLOCK_KINDS]; /* also read without the lock */
	/*
	 * Slabs that have a free place. One in an emptying mem is moved to
	 * mem::parked_slabs when it is next looked at.
	 */
	struct list open[BLOCK_KINDS][ACCOUNTS][CLASSES];
	uint32_t census; /* numbers the counts of cached pages */
	uint32_t stamp_seed; /* for records that have none of their own */
};

void dca__slabs_init(struct slabs *slabs, struct heap *heap);
void dca__slabs_free(struct slabs *slabs);

/* Pages that an order needs in an empty pool. */
uint64_t dca__order_pages(const struct block_order *order);
/*
 * Takes all of an order or nothing, and gives the last block of their circle.
 * Gives 0, NO_PLACE, -ENOMEM, or -E2BIG if there are too many records.
 */
int dca__blocks_take(struct slabs *slabs, const struct block_order *order,
		     uint32_t *last, struct shortage *shortage);
/* One more block that needs no new pages, or NULL. */
struct block *dca__block_take_spare(struct slabs *slabs,
				    const struct block_order *order);
/* Frees a block that is alone. */
void dca__block_free(struct slabs *slabs, enum block_kind kind,
		     enum account account, struct block *block);
/* Frees the whole circle of a block, none of which has been used. */
void dca__blocks_undo(struct slabs *slabs, enum block_kind kind,
		      enum account account, uint32_t index);

/* A lease's record that is alone, and has no memory; and its end. */
int dca__block_blank(struct slabs *slabs, uint32_t length,
		     struct block **blank);
void dca__block_drop_blank(struct slabs *slabs, struct block *blank);
/* Has a blank record share the memory of another, and join its circle. */
void dca__block_share(struct slabs *slabs, const struct block *block,
		      struct block *blank);
/* Ends a record that shares its memory. */
void dca__block_forget(struct slabs *slabs, struct block *block);
/* The record of the lease whose block holds @addr, out or cached; or NULL. */
struct block *dca__lease_block_at(struct slabs *slabs, const void *addr);

/*
 * Counts a cached block in the current census, and gives the pages that then
 * turn out to hold only cached blocks.
 */
uint32_t dca__block_count_cached(struct slabs *slabs,
				 const struct block *block);
/* Lets an emptying mem serve again. */
void dca__slabs_reopen(struct slabs *slabs, struct mem *mem);

#endif
