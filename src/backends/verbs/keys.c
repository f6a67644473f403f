// SPDX-License-Identifier: BSD-2-Clause
/*
 * An open-addressed hash table whose entries never move, so a reader needs no
 * lock. A removal just leaves a hole: a search passes over holes, and gives up
 * at the furthest distance at which anything was ever put.
 */
#include <errno.h>
#include <stdlib.h>

#include "keys.h"

#define FIRST_BITS 4U
#define HOLE 0

struct key_entry {
	_Atomic uint64_t tag; /* HOLE, or tag_of() the key; written last */
	const struct verbs_regions *regions;
};

/* At most half full. */
struct key_table {
	/* Kept for readers still in it. All such add up to less than this one. */
	struct key_table *outgrown;
	unsigned int bits;
	_Atomic uint32_t furthest;
	struct key_entry entries[];
};

/* Any lkey is valid, 0 too. */
static uint64_t tag_of(uint32_t lkey)
{
	return UINT64_C(1) << 32 | lkey;
}

static struct key_entry *entry_at(struct key_table *table, uint64_t tag,
				  uint32_t distance)
{
	/* Fibonacci hashing. */
	uint64_t home = tag * UINT64_C(0x9e3779b97f4a7c15) >>
			(64 - table->bits);

	return &table->entries[(home + distance) & ((1U << table->bits) - 1)];
}

static struct key_entry *find(struct key_table *table, uint64_t tag)
{
	for (uint32_t i = 0; table && i <= table->furthest; i++) {
		struct key_entry *entry = entry_at(table, tag, i);

		if (entry->tag == tag)
			return entry;
	}
	return NULL;
}

static void insert(struct key_table *table, uint64_t tag,
		   const struct verbs_regions *regions)
{
	uint32_t distance = 0;

	while (entry_at(table, tag, distance)->tag != HOLE)
		distance++;
	if (table->furthest < distance)
		table->furthest = distance;
	entry_at(table, tag, distance)->regions = regions;
	entry_at(table, tag, distance)->tag = tag;
}

static int grow(struct key_map *map)
{
	struct key_table *old = map->table, *new;
	unsigned int bits = old ? old->bits + 1 : FIRST_BITS;

	new = calloc(1, sizeof(*new) + (sizeof(*new->entries) << bits));
	if (!new)
		return -ENOMEM;
	new->outgrown = old;
	new->bits = bits;
	for (uint32_t i = 0; old && i < 1U << old->bits; i++) {
		if (old->entries[i].tag != HOLE)
			insert(new, old->entries[i].tag,
			       old->entries[i].regions);
	}
	map->table = new;
	return 0;
}

int dca__keys_add(struct key_map *map, uint32_t lkey,
		  const struct verbs_regions *regions)
{
	struct key_table *table = map->table;

	if (find(table, tag_of(lkey)))
		return -EEXIST;
	if ((!table || 2 * map->count == 1U << table->bits) && grow(map))
		return -ENOMEM;
	insert(map->table, tag_of(lkey), regions);
	map->count++;
	return 0;
}

void dca__keys_remove(struct key_map *map, uint32_t lkey,
		      const struct verbs_regions *regions)
{
	struct key_entry *entry = find(map->table, tag_of(lkey));

	if (entry && entry->regions == regions) {
		entry->tag = HOLE;
		map->count--;
	}
}

const struct verbs_regions *dca__keys_find(const struct key_map *map,
					   uint32_t lkey)
{
	const struct key_entry *entry = find(map->table, tag_of(lkey));

	return entry ? entry->regions : NULL;
}

void dca__keys_free(struct key_map *map)
{
	struct key_table *table = map->table;

	while (table) {
		struct key_table *outgrown = table->outgrown;

		free(table);
		table = outgrown;
	}
}
