/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Slabs: a few pages that are cut into *cells* for blocks of one class, and go back
 * to the heap with the last of those. A block of whole pages is a *run* of its own, and
 * needs none. The pool's lock guards all of it.
 */
#ifndef DCA_CORE_SLAB_H
#define DCA_CORE_SLAB_H

#include "block.h"

#define MAX_SMALL_LEASE (8U << 10)

/*
 * mem::page_users points to a slab on each of its pages. A lease that is a run is
 * on its first page, and again at each step of this many, so that a search
 * backwards is short. Every other page has 0.
 */
#define USER_IS_LEASE 1U /* added to the address of its block */
#define USER_STEP 64U

struct slab;

struct slabs {
	struct heap *heap;
	struct table blocks[BLOCK_KINDS]; /* also read without the lock */
	/*
	 * Slabs that have a free cell. One in an emptying mem is moved to
	 * mem::closed_slabs when it is next looked at.
	 */
	struct list open[BLOCK_KINDS][ACCOUNTS][CLASSES];
	/* Upkeep empties bins, and filling them again should allocate nothing. */
	struct slab *spare[64];
	uint32_t spare_count;
	uint32_t census; /* rises with each count of the pages that bins hold */
	uint32_t stamp_seed; /* for records that have none of their own */
};

void dca__slabs_init(struct slabs *slabs, struct heap *heap);
void dca__slabs_free(struct slabs *slabs);
/* Lets an emptying mem serve again. */
void dca__slabs_reopen(struct slabs *slabs, struct mem *mem);

/* The rest is for block.c. */

/* Pages that @count blocks of @size need in an empty pool. */
uint64_t dca__slab_pages_for(uint32_t size, uint32_t count);
/* Whether one more block of the order would need no new pages. */
bool dca__slab_has_cell(struct slabs *slabs, const struct block_order *order);
/* Gives a cell to a record that is alone. Gives 0, NO_PAGES or -ENOMEM. */
int dca__slab_take(struct slabs *slabs, const struct block_order *order,
		   struct block *block, struct shortage *shortage);
void dca__slab_give(struct slabs *slabs, const struct block *block);
/* Has the cell of @block lead to another lease's record. */
void dca__slab_set_lease(const struct block *block, uint32_t index);
/* The lease at @offset in a mem, given the slab there or before it; or NULL. */
struct block *dca__slab_lease_at(const struct slabs *slabs,
				 const struct slab *slab, uint32_t offset);
uint32_t dca__slab_count_cached(struct slabs *slabs, const struct block *block);

static inline enum use use_of(enum block_kind kind, uint32_t size)
{
	if (kind == BLOCK_SLOT)
		return USE_RINGS;
	return size <= MAX_SMALL_LEASE ? USE_SMALL_LEASES : USE_LARGE_LEASES;
}

static inline void mark_pages(struct mem *mem, uint32_t first, uint32_t pages,
			      uint32_t step, uintptr_t user)
{
	for (uint32_t page = first; page < first + pages; page += step)
		mem->page_users[page] = user;
}

static inline void give_pages(struct mem *mem, uint32_t first, uint32_t pages,
			      enum use use, enum account account)
{
	struct extent extent = { .addr = mem_addr(mem, (size_t)bytes_in(first)),
				 .mem = mem,
				 .pages = pages,
				 .use = use };

	dca__heap_give(account, &extent);
}

#endif
