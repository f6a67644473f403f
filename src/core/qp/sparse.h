/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sparse rings, in which each claimed slot is a block of its own.
 *
 * A ring's blocks form a circle in the order of their seqs, and the cursor names
 * the newest. A block's holder is its QP's id. Its stamp is a running total of
 * the ring's grains, so that two of them give the bytes between; or on an
 * unordered QP, its seq.
 */
#ifndef DCA_CORE_SPARSE_H
#define DCA_CORE_SPARSE_H

#include "../base/poison.h"
#include "attach.h"
#include "borrower.h"

struct claim;

static always_inline const struct table *slot_table(const struct cache *cache)
{
	return &cache->store->slabs.blocks[BLOCK_SLOT];
}

static always_inline struct dca_slot slot_of_block(const struct block *block,
						   uint32_t seq)
{
	return (struct dca_slot){ block_addr(block),
				  block->mem->region.desc.lkey, seq };
}

/* Adds a block of @size that is alone to a ring that has others. */
static always_inline void sparse_link(const struct cache *cache,
				      struct cursor *cursor,
				      struct block *block, uint32_t size)
{
	const struct table *table = slot_table(cache);
	struct block *newest = block_at(table, cursor->newest);

	block->stamp = newest->stamp + size / GRAIN;
	cursor->newest = block_link_after(table, newest, cursor->newest, block);
}

/* Caches a sparse slot's block. The caller then takes it out of the ring. */
static always_inline bool try_cache_block(struct dca_qp *qp,
					  struct class_bins *bins,
					  uint32_t path, struct block *block)
{
	struct bin *bin = bin_of_class(bins, block_class(block));

	if (unlikely(mem_is_emptying(block->mem) || !bin_has_room(bin) ||
		     !try_refund(qp, path, bin->size)))
		return false;
	poison(block_addr(block), block->length);
	bin_push(bin, block);
	return true;
}

/* For a QP on a fast path: takes cached blocks. May give NEEDS_SLOW_PATH. */
int dca__sparse_try_claim(struct dca_qp *qp, const struct claim *claim);
/* For one on the slow path: makes slots of the circle of blocks that ends so. */
void dca__sparse_claim(struct dca_qp *qp, const struct claim *claim,
		       uint32_t last_block);
/* Likewise: frees a block that is in no ring. */
void dca__sparse_free(struct dca_qp *qp, struct block *block);

/* The rest is for either path. */

/* The block of a seq that lies within the cursor, or NULL if it retired early. */
struct block *dca__sparse_find(struct dca_qp *qp, enum dca_ring ring,
			       uint32_t seq);
/* Frees one slot, and moves the tail past it. May give NEEDS_SLOW_PATH. */
int dca__sparse_retire(struct dca_qp *qp, enum dca_ring ring,
		       struct block *block);
/* These free the oldest or the newest slots. They may stop for the slow path. */
int dca__sparse_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t count);
int dca__sparse_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count);
/* The bytes in a ring's blocks, and if @count is given, how many they are. */
uint64_t dca__sparse_bytes(const struct dca_qp *qp, enum dca_ring ring,
			   uint32_t *count);

#endif
