/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Leases: blocks that are named by an id.
 *
 * An id is a generation above its record's index. The generation is odd, so no id
 * is 0, and rises at each get, so an old id does not match. A record that is not out
 * keeps its last id with a bit of the index flipped, which no id that leads to it has.
 *
 * A lease returns to lease::bin, whose shard guards it. One that is shared or had to
 * wait has no bin, and the pool's lock guards it.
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

/* For an id whose index the table covers. These three need no lock. */
static always_inline struct lease *lease_at(const struct store *store,
					    uint64_t id)
{
	return table_record(lease_table(store), struct lease, lease_index(id));
}

/* The record that an id leads to, whatever is in it; or NULL. */
static always_inline struct lease *lease_record(const struct store *store,
						uint64_t id)
{
	return table_covers(lease_table(store), lease_index(id)) ?
		       lease_at(store, id) :
		       NULL;
}

/* Gives false unless the record is out as @id, with its memory. */
static always_inline bool lease_read(const struct lease *record, uint64_t id,
				     struct dca_lease *lease)
{
	/* This comes first, since a grant stores it last. */
	void *addr = READ_ACQUIRE(record->addr);
	struct dca_lease found = { addr, READ_ACQUIRE(record->length), id,
				   READ_ACQUIRE(record->lkey), 0 };

	/* The id was given out before this call, so one look at it is enough. */
	if (unlikely(READ_ONCE(record->id) != id || !addr || !id))
		return false;
	*lease = found;
	return true;
}

/* The rest of the inline functions need what guards the record. */

/* Makes a lease of a record that is not out. */
static always_inline void lease_begin(struct lease *record, struct bin *bin,
				      uint32_t length, struct dca_lease *lease)
{
	uint64_t id = ((record->id ^ 1) + (UINT64_C(2) << LEASE_INDEX_BITS)) &
		      low_bits(32 + LEASE_INDEX_BITS);

	*lease =
		(struct dca_lease){ record->addr, length, id, record->lkey, 0 };
	WRITE_ONCE(record->bin, bin);
	WRITE_RELEASE(record->length, length);
	WRITE_RELEASE(record->id, id);
	unpoison(record->addr, record->addr ? length : 0);
}

/* Needs the shard of @bin. The verbs layer has it inline, for each receive. */
static always_inline bool lease_cached(struct bin *bin, uint32_t length,
				       struct dca_lease *lease)
{
	struct lease *record = bin_peek(bin);

	if (unlikely(!record))
		return false;
	bin_pop(bin);
	lease_begin(record, bin, length, lease);
	return true;
}

/* Needs the shard of @bin, which the record named a moment ago. */
static always_inline bool lease_put_cached(struct lease *record,
					   struct bin *bin, uint64_t id)
{
	if (unlikely(!READS_AS(record->id, id) || !READS_AS(record->bin, bin) ||
		     mem_is_emptying(record->block.mem) || !bin_has_room(bin)))
		return false;
	WRITE_ONCE(record->id, id ^ 1);
	poison(record->addr, record->length);
	bin_push(bin, record);
	return true;
}

/* The rest needs the pool's lock. */

/* These three give -ESTALE if no such lease is out. */
int dca__lease_find(const struct store *store, uint64_t id,
		    struct dca_lease *lease);
int dca__lease_put(struct store *store, uint64_t id);
int dca__lease_share(struct store *store, uint64_t id, struct dca_lease *lease,
		     struct dca_mem *mem);
/* Makes a lease that has an id, and no memory until it is granted or failed. */
int dca__lease_promise(struct store *store, uint32_t length,
		       struct dca_lease *lease);
/* Moves the memory of the record at @index, which is not out, to the promised one. */
void dca__lease_grant(struct store *store, uint64_t id, uint32_t index);
void dca__lease_fail(struct store *store, uint64_t id, int error);

#endif
