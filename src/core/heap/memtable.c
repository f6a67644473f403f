// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "mem.h"
#include "memtable.h"

/* Returns whether the node changed. */
static bool update_node(struct scores *tree, size_t node)
{
	uint32_t changes = 0;

	for (int score = 0; score < SCORES; score++) {
		uint32_t best = max_u32(tree[2 * node].of[score],
					tree[2 * node + 1].of[score]);

		changes |= best ^ tree[node].of[score];
		tree[node].of[score] = best;
	}
	return changes;
}

void dca__memtable_free(struct memtable *table)
{
	free(table->slots);
}

int dca__memtable_make_room(struct memtable *table)
{
	struct memtable packed = { .count = table->count };

	if (table->end < table->size)
		return 0;

	/* Half stays free, which pays for the next rebuilding. */
	packed.size = 1U << log2_round_up(2 * (uint64_t)table->count);
	packed.slots = calloc(packed.size,
			      sizeof(struct mem *) + 2 * sizeof(*packed.tree));
	if (!packed.slots)
		return -ENOMEM;
	packed.tree = (struct scores *)(packed.slots + packed.size);

	for (uint32_t slot = 0; slot < table->end; slot++) {
		struct mem *mem = table->slots[slot];

		if (!mem)
			continue;
		mem->slot = packed.end++;
		packed.slots[mem->slot] = mem;
		packed.tree[packed.size + mem->slot] =
			table->tree[table->size + slot];
	}
	for (size_t node = packed.size - 1; node; node--)
		update_node(packed.tree, node);

	dca__memtable_free(table);
	*table = packed;
	return 0;
}

void dca__memtable_add(struct memtable *table, struct mem *mem)
{
	mem->slot = table->end++;
	table->slots[mem->slot] = mem;
	table->count++;
}

void dca__memtable_remove(struct memtable *table, const struct mem *mem)
{
	dca__memtable_score(table, mem, &(struct scores){ 0 });
	table->slots[mem->slot] = NULL;
	table->count--;
}

void dca__memtable_score(struct memtable *table, const struct mem *mem,
			 const struct scores *scores)
{
	size_t node = table->size + mem->slot;

	table->tree[node] = *scores;
	do
		node /= 2;
	while (node && update_node(table->tree, node));
}

static struct mem *find(const struct memtable *table, enum score score,
			uint64_t least, bool newest)
{
	size_t node = 1;

	if (!memtable_has(table, score, least))
		return NULL;
	while (node < table->size) {
		node = 2 * node + newest;
		node ^= table->tree[node].of[score] < least;
	}
	return table->slots[node - table->size];
}

struct mem *dca__memtable_oldest(const struct memtable *table, enum score score,
				 uint64_t least)
{
	return find(table, score, least, false);
}

struct mem *dca__memtable_newest(const struct memtable *table, enum score score,
				 uint64_t least)
{
	return find(table, score, least, true);
}
