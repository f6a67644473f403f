/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Blocks: the memory of one sparse slot or one lease. Their records lie apart
 * from that memory, which the CPU may be unable to touch.
 */
#ifndef DCA_CORE_BLOCK_H
#define DCA_CORE_BLOCK_H

#include "../heap/first_fit.h"
#include "size_class.h"

/* Blocks of different kinds or accounts never share a page. */
enum block_kind {
	BLOCK_SLOT,
	BLOCK_LEASE,
	BLOCK_KINDS
};

/* The part of a lease's id that is its record's index: see lease.h. */
#define LEASE_INDEX_BITS 24

/*
 * Whatever guards its holder guards it: a QP, a bin, or for a lease the shard
 * that @tag names. @mem and @offset are constant once it has memory.
 */
struct block {
	/* A lease that waits, or has failed, has no mem and an errno in @offset. */
	_Alignas(8) struct mem *mem;
	uint32_t offset;
	uint32_t length; /* as last asked for */
	/*
	 * A circle of indexes: the slots of one ring, or the leases that share
	 * a buffer. A block that is alone names itself in both.
	 */
	uint32_t next, prev;
	uint32_t stamp; /* see sparse.h and lease.h */
	/* Its holder, above its class. It is read with no lock, as a hint. */
	uint32_t tag;
};

/*
 * A lease that belongs to a shard's bin, as its user's calls need it. It lies at a
 * fixed distance from the block's record. That shard guards it. The rest is constant
 * while the lease is out, so it can be read with no lock if @id then still matches.
 */
struct lease_view {
	_Alignas(sizeof(struct block)) void *addr;
	uint32_t lkey, length;
	_Alignas(8) uint64_t id; /* while it is out: see lease_hide() */
	struct bin *bin;
};

/* So many blocks of one length. */
struct block_order {
	enum block_kind kind;
	enum account account;
	uint32_t length;
	uint32_t count;
	uint32_t alignment; /* if over a page; @length is then whole pages */
};

static always_inline uint32_t class_in_tag(uint32_t tag)
{
	return tag & 0xff;
}

static always_inline uint32_t holder_in_tag(uint32_t tag)
{
	return tag >> 8;
}

static always_inline uint32_t block_class(const struct block *block)
{
	return class_in_tag(READ_ONCE(block->tag));
}

static always_inline uint32_t block_holder(const struct block *block)
{
	return holder_in_tag(READ_ONCE(block->tag));
}

static always_inline void block_set_tag(struct block *block, uint32_t holder,
					uint32_t class)
{
	WRITE_ONCE(block->tag, holder << 8 | class);
}

static always_inline char *block_addr(const struct block *block)
{
	return mem_addr(block->mem, block->offset);
}

static always_inline struct lease_view *lease_view(struct block *block)
{
	return (struct lease_view *)(block + CHUNK_RECORDS);
}

/* With a bit of its index flipped, no id that leads to this record matches. */
static always_inline void lease_hide(struct block *block, uint64_t id)
{
	WRITE_ONCE(lease_view(block)->id, id ^ 1);
}

static always_inline struct block *block_at(const struct table *table,
					    size_t index)
{
	return table_record(table, struct block, index);
}

static always_inline bool block_is_alone(const struct table *table,
					 const struct block *block)
{
	return block_at(table, block->next) == block;
}

/* Puts a block that is alone after @before, which is at @index. Gives its own. */
static always_inline uint32_t block_link_after(const struct table *table,
					       struct block *before,
					       uint32_t index,
					       struct block *block)
{
	uint32_t own = block->next;

	block->next = before->next;
	block->prev = index;
	block_at(table, before->next)->prev = own;
	before->next = own;
	return own;
}

static always_inline uint32_t block_link(const struct table *table,
					 uint32_t index, struct block *block)
{
	return block_link_after(table, block_at(table, index), index, block);
}

/* Leaves a block alone, given the one before it. */
static always_inline void block_unlink_after(const struct table *table,
					     struct block *before,
					     struct block *block)
{
	uint32_t own = before->next;

	block_at(table, block->next)->prev = block->prev;
	before->next = block->next;
	block->next = block->prev = own;
}

/* Leaves a block alone. It may be so already. */
static always_inline void block_unlink(const struct table *table,
				       struct block *block)
{
	block_unlink_after(table, block_at(table, block->prev), block);
}

/* The rest needs the pool's lock. */

struct slabs;

/*
 * Takes all of an order or nothing, and gives the last block of their circle.
 * Gives 0, NO_PAGES, -ENOMEM, or -E2BIG if there are too many records.
 */
int dca__blocks_take(struct slabs *slabs, const struct block_order *order,
		     uint32_t *last, struct shortage *shortage);
/* One more block that needs no new pages, or NULL. */
struct block *dca__block_take_spare(struct slabs *slabs,
				    const struct block_order *order);
/* Frees a block that is alone. */
void dca__block_free(struct slabs *slabs, struct block *block);
/* Frees the whole circle of a block, none of which has been used. */
void dca__blocks_undo(struct slabs *slabs, enum block_kind kind,
		      uint32_t index);

/* A lease's record that is alone, and has no memory. */
int dca__block_blank(struct slabs *slabs, uint32_t length,
		     struct block **blank);
/* Has a blank record share the memory of another, and join its circle. */
void dca__block_share(struct slabs *slabs, const struct block *block,
		      struct block *blank);
/* Ends a record that shares its memory, or has none. */
void dca__block_forget(struct slabs *slabs, struct block *block);

#endif
