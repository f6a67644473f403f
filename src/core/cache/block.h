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

/* The first member of all that can lie in a bin: see bin.h. */
struct bin_link {
	struct bin_link *below;
};

/*
 * Whatever guards its holder guards it: a QP, a bin or a lease. @mem and @offset
 * are constant once it has memory.
 */
struct block {
	union {
		_Alignas(8) struct bin_link link;
		struct {
			uint32_t length; /* of a slot, as asked for */
			uint32_t stamp; /* see sparse.h */
		};
	};
	/* A lease that waits, or has failed, has no mem and an errno in @offset. */
	struct mem *mem;
	uint32_t offset;
	/*
	 * A circle of indexes: the slots of one ring, or the leases that share
	 * a buffer. A block that is alone names itself in both.
	 */
	uint32_t next, prev;
	/* The id of a slot's QP, above its class. It is read with no lock, as a hint. */
	uint32_t tag;
};

/*
 * The record of a lease. A find reads it with no lock, and then checks that @id still
 * matches. So a field is changed atomically, under what guards it: see lease.h.
 */
struct lease {
	_Alignas(CACHE_LINE) struct block block;
	void *addr; /* NULL while it has no memory */
	uint32_t lkey;
	uint32_t length; /* what a find gives, and a put poisons */
	_Alignas(8) uint64_t id;
	struct bin *bin;
};

/* So many blocks of one length. */
struct block_order {
	enum block_kind kind;
	enum account account;
	uint32_t length;
	uint32_t count; /* 1 for a lease */
	uint32_t alignment; /* if over a page; @length is then whole pages */
};

static always_inline uint32_t block_class(const struct block *block)
{
	return READ_ONCE(block->tag) & 0xff;
}

static always_inline uint32_t block_holder(const struct block *block)
{
	return READ_ONCE(block->tag) >> 8;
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

/* Gives a lease the memory of its block, for a find on any thread to see. */
static inline void lease_show_memory(struct lease *lease)
{
	WRITE_RELEASE(lease->lkey, lease->block.mem->region.desc.lkey);
	WRITE_RELEASE(lease->addr, block_addr(&lease->block));
}

/* From here on, @table is that of slots. */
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
/* Frees the whole circle of a slot's block, none of which has been used. */
void dca__blocks_undo(struct slabs *slabs, uint32_t index);
/* A record that is alone, and has no memory. Gives 0, -E2BIG or -ENOMEM. */
int dca__block_blank(struct slabs *slabs, enum block_kind kind, uint32_t length,
		     struct block **block);

#endif
