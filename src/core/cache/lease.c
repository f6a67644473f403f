// SPDX-License-Identifier: BSD-2-Clause
#include "lease.h"

static struct lease *find_out(const struct store *store, uint64_t id)
{
	struct lease *record = id ? lease_record(store, id) : NULL;

	return record && READ_ACQUIRE(record->id) == id ? record : NULL;
}

int dca__lease_find(const struct store *store, uint64_t id,
		    struct dca_lease *lease)
{
	const struct lease *record = find_out(store, id);

	if (record && !record->block.mem)
		return -(int)record->block.offset;
	return record && lease_read(record, id, lease) ? 0 : -ESTALE;
}

/* Has the pool's lock guard a lease from now on, and gives its @bin. NULL if it is not out. */
static struct lease *take_from_shard(struct store *store, uint64_t id,
				     struct bin **bin)
{
	struct lease *record = find_out(store, id);

	*bin = record ? READ_ONCE(record->bin) : NULL;
	if (!*bin)
		return record;
	shard_lock((*bin)->shard);
	record = find_out(store, id);
	if (record)
		WRITE_ONCE(record->bin, NULL);
	shard_unlock((*bin)->shard);
	return record;
}

/* Has a record that is alone share the memory at @index, and join its circle. */
static void share(struct store *store, uint32_t index, struct lease *record)
{
	struct block *from = &lease_at(store, index)->block;
	uint32_t own = record->block.next;

	record->block.mem = from->mem;
	record->block.offset = from->offset;
	record->block.next = index;
	record->block.prev = from->prev;
	lease_at(store, from->prev)->block.next = own;
	from->prev = own;
	lease_show_memory(record);
}

/* Ends a record that shares its memory, or has none. */
static void forget(struct store *store, uint32_t index)
{
	const struct block *block = &lease_at(store, index)->block;

	/* Its memory is found by the next record of its circle from now on. */
	if (block->mem)
		dca__slab_set_lease(block, block->next);
	lease_at(store, block->next)->block.prev = block->prev;
	lease_at(store, block->prev)->block.next = block->next;
	dca__table_remove(&store->slabs.blocks[BLOCK_LEASE], index);
}

int dca__lease_put(struct store *store, uint64_t id)
{
	struct bin *bin;
	struct lease *record = take_from_shard(store, id, &bin);

	if (!record)
		return -ESTALE;
	WRITE_ONCE(record->id, id ^ 1);
	if (!record->block.mem || record->block.next != lease_index(id)) {
		forget(store, lease_index(id));
		return 0;
	}
	poison(record->addr, record->length);
	if (!bin || mem_is_emptying(record->block.mem))
		dca__block_free(&store->slabs, &record->block);
	else
		dca__bin_give(store, bin, record);
	return 0;
}

int dca__lease_share(struct store *store, uint64_t id, struct dca_lease *lease,
		     struct dca_mem *mem)
{
	struct bin *bin;
	const struct lease *record = take_from_shard(store, id, &bin);
	struct dca_lease copy;

	if (!record)
		return -ESTALE;
	if (!record->block.mem)
		return -(int)record->block.offset;
	if (dca__lease_promise(store, record->length, &copy))
		return -ENOMEM;
	share(store, lease_index(id), lease_at(store, copy.id));
	*mem = record->block.mem->region.desc;
	return dca__lease_find(store, copy.id, lease);
}

int dca__lease_promise(struct store *store, uint32_t length,
		       struct dca_lease *lease)
{
	struct block *block;

	if (dca__block_blank(&store->slabs, BLOCK_LEASE, length, &block))
		return -ENOMEM;
	block->offset = EINPROGRESS;
	lease_begin((struct lease *)block, NULL, length, lease);
	lease->lkey = 0;
	return 0;
}

void dca__lease_grant(struct store *store, uint64_t id, uint32_t index)
{
	struct lease *promised = lease_at(store, id);

	/* First, as a find on another thread may give it out at once. */
	unpoison(lease_at(store, index)->addr, promised->length);
	share(store, index, promised);
	forget(store, index);
}

void dca__lease_fail(struct store *store, uint64_t id, int error)
{
	lease_at(store, id)->block.offset = (uint32_t)-error;
}
