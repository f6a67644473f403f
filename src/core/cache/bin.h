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
 * The shard guards @top, @room and the items. To change the rest takes the pool's
 * lock as well, and either lock is enough to read it.
 */
struct bin {
	_Alignas(32) struct bin_link *top; /* of the newest item, or NULL */
	int32_t room; /* @limit less the items that it has */
	uint32_t size; /* bytes in each item */
	struct shard *shard;
	struct list node; /* listed if it is open or has items */
	int32_t limit; /* 0 while it is closed */
	enum bin_content content;
};

/* The pool's lock guards it. */
struct bins {
	struct list listed; /* the one reclaimed from longest ago first */
	uint32_t count;
	bool stay_closed; /* waiters need to see all that is freed */
};

/* These four need the shard's lock, and not the pool's. */

/* NULL if the bin is empty. */
static always_inline void *bin_peek(const struct bin *bin)
{
	return bin->top;
}

static always_inline void bin_pop(struct bin *bin)
{
	bin->top = bin->top->below;
	ADD_ONCE(bin->room, 1);
}

static always_inline bool bin_has_room(const struct bin *bin)
{
	return bin->room > 0;
}

static always_inline void bin_push(struct bin *bin, void *item)
{
	struct bin_link *link = item;

	link->below = bin->top;
	bin->top = link;
	ADD_ONCE(bin->room, -1);
}

/* Whole buffers count with slots, as both are a QP's. */
static inline enum block_kind bin_block_kind(const struct bin *bin)
{
	return bin->content == BIN_OF_LEASES ? BLOCK_LEASE : BLOCK_SLOT;
}

/* Either lock will do. With only the pool's, it may change at once. */
static inline uint32_t bin_count(const struct bin *bin)
{
	return (uint32_t)(bin->limit - READ_ONCE(bin->room));
}

/* The rest needs the pool's lock, and takes the shard's itself. */

struct store;

void dca__bin_init(struct bin *bin, struct shard *shard,
		   enum bin_content content, uint32_t size);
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
