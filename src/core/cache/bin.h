/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bins, through which memory passes from one user to the next under a shard's
 * lock alone. A bin is a stack of one shard's whole buffers of one layout, or of
 * its blocks of one class.
 *
 * What lies in a bin keeps its pages, but they count as free: whoever needs
 * them reclaims them. A bin that has been emptied so is *closed*, and takes
 * nothing more until the slow path opens it again. That keeps reclaiming cheap,
 * and is how the waiting queue gets to see all that is freed.
 */
#ifndef DCA_CORE_BIN_H
#define DCA_CORE_BIN_H

#include "block.h"

enum bin_content {
	BIN_OF_BUFFERS,
	BIN_OF_SLOTS,
	BIN_OF_LEASES,
};

/*
 * The shard guards @top and the items. To change the rest takes the pool's lock
 * as well, and either lock is enough to read it.
 */
struct bin {
	void **top; /* just past the newest item */
	void **end; /* a push needs top < end; it is @items while closed */
	uint32_t size; /* bytes in each item */
	uint32_t room; /* of @items; 0 while that is the shared empty array */
	void **items; /* items[-1] is NULL, for a pop to find */
	struct shard *shard;
	struct list node; /* listed if it is open or has items */
	uint16_t holder; /* of the leases in it */
	uint8_t content;
	uint8_t account;
};

/* The pool's lock guards it. */
struct bins {
	struct list listed; /* the one reclaimed from longest ago first */
	uint32_t count;
	bool stay_closed; /* waiters need to see all that is freed */
};

/* These five need the shard's lock, and not the pool's. */

/* NULL if the bin is empty. */
static always_inline void *bin_peek(const struct bin *bin)
{
	return bin->top[-1];
}

static always_inline void bin_pop(struct bin *bin)
{
	WRITE_ONCE(bin->top, bin->top - 1);
}

static always_inline bool bin_has_room(const struct bin *bin)
{
	return bin->top < bin->end;
}

static always_inline void bin_push(struct bin *bin, void *item)
{
	void **top = bin->top;

	*top = item;
	WRITE_ONCE(bin->top, top + 1);
}

/* Gives the bin a lease's block, which the pool's lock has guarded until now. */
static inline void bin_adopt(struct bin *bin, struct block *block)
{
	struct lease_view *view = lease_view(block);

	block_set_tag(block, bin->holder, block_class(block));
	lease_hide(block, block->next);
	WRITE_RELEASE(view->addr, block_addr(block));
	WRITE_RELEASE(view->lkey, block->mem->region.desc.lkey);
	WRITE_RELEASE(view->bin, bin);
}

/* Whole buffers count with slots, as both are a QP's. */
static inline enum block_kind bin_block_kind(const struct bin *bin)
{
	return bin->content == BIN_OF_LEASES ? BLOCK_LEASE : BLOCK_SLOT;
}

/* Either lock will do. With only the pool's, it may change at once. */
static inline uint32_t bin_count(const struct bin *bin)
{
	return (uint32_t)(READ_ONCE(bin->top) - bin->items);
}

/* The rest needs the pool's lock, and takes the shard's itself. */

struct store;

void dca__bin_init(struct bin *bin, struct shard *shard,
		   enum bin_content content, enum account account,
		   uint32_t size);
/* Empties the bin, and frees its array. */
void dca__bin_free(struct store *store, struct bin *bin);
/* The newest item, or NULL. */
void *dca__bin_take(struct bin *bin);
/* Caches an item, or frees it if it cannot be cached. */
void dca__bin_give(struct store *store, struct bin *bin, void *item);
/* Adds blocks that need no new pages, so that the next claims find some. */
void dca__bin_refill(struct store *store, struct bin *bin,
		     const struct block_order *order);
/* Closes the bin, frees up to @most items, and gives how many. */
uint32_t dca__bin_flush(struct store *store, struct bin *bin, uint32_t most);

#endif
