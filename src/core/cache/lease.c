// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "../base/poison.h"
#include "store.h"

/* An id is a generation above an index into the table. */
#define INDEX_BITS 24
#define MAX_LEASES (1U << INDEX_BITS)
#define NO_ENTRY UINT32_MAX

struct lease_entry {
	struct slab *slab;
	char *addr;
	uint32_t length;
	uint32_t generation; /* 0 unless the lease is out */
	/* A ring of the entries that share a buffer, or the unused chain. */
	uint32_t next, prev;
};

void dca__leases_init(struct leases *leases)
{
	leases->first_unused = NO_ENTRY;
	for (uint32_t i = 0; i < LEASE_CLASSES; i++)
		list_init(&leases->classes[i].with_room);
}

void dca__leases_trim(struct store *store)
{
	struct leases *leases = &store->leases;

	if (leases->count)
		return;
	free(leases->entries);
	leases->entries = NULL;
	leases->room = leases->touched = 0;
	leases->first_unused = NO_ENTRY;
}

static int reserve_entry(struct leases *leases)
{
	uint32_t room = max_u32(2 * leases->room, 16);
	struct lease_entry *entries;

	if (leases->count < leases->room)
		return 0;
	if (room > MAX_LEASES)
		return -ENOMEM;
	entries = realloc(leases->entries, room * sizeof(*entries));
	if (!entries)
		return -ENOMEM;
	leases->entries = entries;
	leases->room = room;
	return 0;
}

/* Gives the index of a reserved entry, which shares its buffer with none. */
static uint32_t add_entry(struct leases *leases, struct lease_entry entry)
{
	uint32_t index = leases->first_unused;

	if (index == NO_ENTRY)
		index = leases->touched++;
	else
		leases->first_unused = leases->entries[index].next;
	leases->generation = max_u32(leases->generation + 1, 1);
	leases->count++;

	entry.generation = leases->generation;
	entry.next = entry.prev = index;
	leases->entries[index] = entry;
	return index;
}

static uint32_t index_of(const struct leases *leases, uint64_t id)
{
	uint32_t index = (uint32_t)id % MAX_LEASES;
	uint64_t generation = id >> INDEX_BITS;

	if (index >= leases->touched || !generation ||
	    leases->entries[index].generation != generation)
		return NO_ENTRY;
	return index;
}

static struct dca_lease describe(const struct leases *leases, uint32_t index)
{
	const struct lease_entry *entry = &leases->entries[index];

	return (struct dca_lease){
		.addr = entry->addr,
		.length = entry->length,
		.id = (uint64_t)entry->generation << INDEX_BITS | index,
		.lkey = dca__slab_mem(entry->slab)->region.desc.lkey,
	};
}

int dca__lease_put(struct store *store, uint64_t id)
{
	struct leases *leases = &store->leases;
	uint32_t index = index_of(leases, id);
	struct lease_entry *entry;

	if (index == NO_ENTRY)
		return -ESTALE;
	entry = &leases->entries[index];
	if (entry->next == index)
		dca__slab_give(store, entry->slab, entry->addr);
	leases->entries[entry->prev].next = entry->next;
	leases->entries[entry->next].prev = entry->prev;
	entry->generation = 0;
	entry->next = leases->first_unused;
	leases->first_unused = index;
	leases->count--;
	return 0;
}

int dca__lease_get(struct store *store, size_t length, struct dca_lease *lease,
		   struct shortage *shortage)
{
	struct lease_entry entry = { .length = (uint32_t)length };
	int ret = reserve_entry(&store->leases);

	if (!ret)
		ret = dca__slab_take(store, length, &entry.slab, &entry.addr,
				     shortage);
	if (ret)
		return ret;
	unpoison(entry.addr, length);
	*lease = describe(&store->leases, add_entry(&store->leases, entry));
	return 0;
}

int dca__lease_find(const struct leases *leases, uint64_t id,
		    struct dca_lease *lease, struct dca_mem *mem)
{
	uint32_t index = index_of(leases, id);

	if (index == NO_ENTRY)
		return -ESTALE;
	*lease = describe(leases, index);
	*mem = dca__slab_mem(leases->entries[index].slab)->region.desc;
	return 0;
}

int dca__lease_share(struct leases *leases, uint64_t id,
		     struct dca_lease *lease)
{
	uint32_t original = index_of(leases, id), copy;
	struct lease_entry *entries;

	if (reserve_entry(leases))
		return -ENOMEM;
	entries = leases->entries;
	copy = add_entry(leases, entries[original]);
	entries[copy].prev = original;
	entries[copy].next = entries[original].next;
	entries[entries[copy].next].prev = copy;
	entries[original].next = copy;
	*lease = describe(leases, copy);
	return 0;
}
