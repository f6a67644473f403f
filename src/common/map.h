/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hash table of items that each hold a 64-bit key. It stores the key's address,
 * so container_of() leads to the item. A lookup is a few instructions.
 */
#ifndef DCA_COMMON_MAP_H
#define DCA_COMMON_MAP_H

#include <errno.h>
#include <stdlib.h>

#include "util.h"

/* Linear probing, at most half full. An empty map owns no memory. */
struct map {
	uint64_t **slots;
	uint32_t shift; /* of a hash, to leave a slot's index */
	uint32_t count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): @slot is declared, not used. */
/* Visits each slot, of which *@slot may be NULL. The map must not change. */
#define map_for_each(slot, map)              \
	for (uint64_t **slot = (map)->slots; \
	     slot < (map)->slots + map_size(map); slot++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void map_init(struct map *map)
{
	static uint64_t *const no_slots[2];

	*map = (struct map){ .slots = (uint64_t **)no_slots, .shift = 63 };
}

static inline void map_free(struct map *map)
{
	if (map->count)
		free(map->slots);
	map_init(map);
}

static inline size_t map_size(const struct map *map)
{
	return (size_t)1 << (64 - map->shift);
}

/* Fibonacci hashing, which spreads consecutive keys evenly. */
static always_inline size_t map_home(const struct map *map, uint64_t key)
{
	return (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> map->shift);
}

static always_inline uint64_t **map_next(const struct map *map, uint64_t **slot)
{
	return &map->slots[(size_t)(slot + 1 - map->slots) &
			   (map_size(map) - 1)];
}

/* The first slot that has @key, or else the free one where it belongs. */
static always_inline uint64_t **map_slot(const struct map *map, uint64_t key)
{
	size_t index = map_home(map, key);

	while (likely(map->slots[index]) && unlikely(*map->slots[index] != key))
		index = (index + 1) & (map_size(map) - 1);
	return &map->slots[index];
}

static always_inline uint64_t *map_find(const struct map *map, uint64_t key)
{
	return *map_slot(map, key);
}

/* The slot that has this very item, or else the free one where it belongs. */
static inline uint64_t **map_slot_of(const struct map *map, const uint64_t *key)
{
	uint64_t **slot = &map->slots[map_home(map, *key)];

	while (*slot && *slot != key)
		slot = map_next(map, slot);
	return slot;
}

static inline int map_resize(struct map *map, uint32_t shift)
{
	struct map new = { .shift = shift, .count = map->count };

	new.slots = calloc(map_size(&new), sizeof(*new.slots));
	if (!new.slots)
		return -ENOMEM;
	map_for_each(slot, map) {
		if (*slot)
			*map_slot_of(&new, *slot) = *slot;
	}
	map_free(map);
	*map = new;
	return 0;
}

/* Other items may have the same key. *@key must not change while it is in the map. */
static inline int map_insert(struct map *map, uint64_t *key)
{
	if (2 * ((size_t)map->count + 1) >= map_size(map) &&
	    map_resize(map, map->shift - 1))
		return -ENOMEM;
	*map_slot_of(map, key) = key;
	map->count++;
	return 0;
}

/* The same for a key that is to be unique. Gives 0, -EEXIST or -ENOMEM. */
static inline int map_add(struct map *map, uint64_t *key)
{
	return map_find(map, *key) ? -EEXIST : map_insert(map, key);
}

/* Does nothing unless this very item is in the map. */
static inline void map_remove(struct map *map, const uint64_t *key)
{
	size_t mask = map_size(map) - 1;
	size_t hole = (size_t)(map_slot_of(map, key) - map->slots);

	if (map->slots[hole] != key)
		return;
	if (map->count == 1) {
		map_free(map);
		return;
	}
	/* Each later item that was displaced past the hole moves back into it. */
	for (size_t i = (hole + 1) & mask; map->slots[i]; i = (i + 1) & mask) {
		if (((i - map_home(map, *map->slots[i])) & mask) >=
		    ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole] = NULL;
	if (16 * (size_t)--map->count < mask)
		map_resize(map, map->shift + 1);
}

#endif
