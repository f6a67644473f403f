/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Leases: blocks that are named by an id.
 *
 * An id is the block's stamp above its index. The stamp rises at each get and
 * each put, so it is odd while the lease is out, and an old id does not match.
 *
 * The block's holder is the number of the bins that it came from and returns
 * to, and their shard guards it. If the number is of no shard, the pool's lock
 * does. It takes both locks to change the number.
 */
#ifndef DCA_CORE_LEASE_H
#define DCA_CORE_LEASE_H

#include "../base/poison.h"
#include "store.h"

static always_inline const struct table *lease_table(const struct store *store)
{
	return &store->slabs.blocks[BLOCK_LEASE];
}

static always_inline uint32_t lease_index(uint64_t id)
{
	return (uint32_t)(id & low_bits(LEASE_INDEX_BITS));
}

/* The record that an id leads to, whatever is in it; or NULL. Needs no lock. */
static always_inline struct block *lease_record(const struct store *store,
						uint64_t id)
{
	uint32_t index = lease_index(id);

	return table_covers(lease_table(store), index) ?
		       block_at(lease_table(store), index) :
		       NULL;
}

/* Needs no lock, but must be asked again once in their shard. */
static always_inline struct class_bins *lease_bins(const struct store *store,
						   uint32_t holder)
{
	return __atomic_load_n(&store->caches.class_bins[BLOCK_LEASE][holder],
			       __ATOMIC_ACQUIRE);
}

/* For the id of a lease that is out. */
static always_inline void lease_prefetch(const struct store *store, uint64_t id)
{
	struct block *block = block_at(lease_table(store), lease_index(id));

	__builtin_prefetch(block);
	__builtin_prefetch(lease_view(block));
}

/* The rest of the inline functions need what guards the block. */

static always_inline bool lease_has_id(const struct block *block, uint64_t id)
{
	return block->stamp == id >> LEASE_INDEX_BITS && block->stamp & 1;
}

static always_inline uint64_t lease_id(const struct block *block,
				       uint32_t index)
{
	return (uint64_t)block->stamp << LEASE_INDEX_BITS | index;
}

static always_inline void lease_describe(const struct block *block,
					 uint32_t index,
					 struct dca_lease *lease)
{
	const struct dca_mem *mem = &block->mem->region.desc;

	lease->addr = (char *)mem->addr + block->offset;
	lease->length = block->length;
	lease->id = lease_id(block, index);
	lease->lkey = mem->lkey;
	lease->reserved = 0;
}

/* Makes a lease of a block that is alone, and that a bin has adopted. */
static always_inline void lease_begin(struct block *block, uint32_t length,
				      struct dca_lease *lease)
{
	struct lease_view *view = lease_view(block);

	block->stamp++;
	*lease = (struct dca_lease){ view->addr, length,
				     lease_id(block, block->next), view->lkey,
				     0 };
	block->length = length;
	WRITE_RELEASE(view->length, length);
	WRITE_RELEASE(view->id, lease->id);
	unpoison(lease->addr, length);
}

/* Needs the shard of @bin. The verbs layer has it inline, for each receive. */
static always_inline bool lease_cached(struct bin *bin, uint32_t length,
				       struct dca_lease *lease)
{
	struct block *block = bin_peek(bin);

	if (unlikely(!block))
		return false;
	bin_pop(bin);
	lease_begin(block, length, lease);
	return true;
}

static always_inline void lease_end(struct block *block)
{
	block->stamp++;
	poison(block_addr(block), block->length);
}

/* The rest needs the pool's lock. */

/* Makes a lease of a block that is alone. It belongs to @bins from now on. */
void dca__lease_begin(struct block *block, struct class_bins *bins,
		      uint32_t length, struct dca_lease *lease);
/* These two give -ESTALE if no such lease is out. */
int dca__lease_put(struct store *store, uint64_t id);
int dca__lease_share(struct store *store, uint64_t id, struct dca_lease *lease,
		     struct dca_mem *mem);
/* Makes a lease that has an id, and no memory until it is granted or failed. */
int dca__lease_promise(struct store *store, enum account account,
		       uint32_t length, struct dca_lease *lease);
void dca__lease_grant(struct store *store, uint64_t id, struct block *block);
void dca__lease_fail(struct store *store, uint64_t id, int error);
/* Describes a record, and gives what finding it would. The id is 0 if it is free. */
int dca__lease_read(struct store *store, const struct block *block,
		    struct dca_lease *lease);

#endif
