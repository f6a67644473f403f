// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "pages.h"
#include "poison.h"
#include "table.h"

/* Chunks of other users that are passed over, before one is shared after all. */
#define MOST_CHUNKS_PASSED 32U
#define WORD_BITS 64U
#define CHUNK_WORDS (CHUNK_RECORDS / WORD_BITS)

struct table_chunk {
	struct list open_node, empty_node; /* on those lists of the table */
	uint32_t number;
	uint32_t user; /* for whom a record was last added */
	uint32_t count;
	uint32_t next; /* where the search for an unused record starts */
	uint64_t used[CHUNK_WORDS];
	uint64_t notes[];
};

static uint64_t bit(uint32_t index)
{
	return UINT64_C(1) << index % WORD_BITS;
}

static uint32_t lowest_bit(uint64_t word)
{
	return (uint32_t)__builtin_ctzll(word);
}

static size_t chunk_size(const struct table *table)
{
	return (size_t)table->kind->record_size * CHUNK_RECORDS;
}

void dca__table_init(struct table *table, const struct table_kind *kind)
{
	*table = (struct table){ .kind = kind };
	list_init(&table->open);
	list_init(&table->empty);
}

/* The word before each array of addresses leads to the one that it replaced. */
static void free_addrs(char **addrs)
{
	while (addrs) {
		char **older = (char **)addrs[-1];

		free(addrs - 1);
		addrs = older;
	}
}

void dca__table_free(struct table *table)
{
	for (uint32_t i = 0; i < table->chunk_count; i++) {
		unpoison(table->addrs[i], chunk_size(table));
		munmap(table->addrs[i], chunk_size(table));
		free(table->chunks[i]);
	}
	free_addrs(table->addrs);
	free(table->chunks);
}

static int make_room_for_chunks(struct table *table)
{
	uint32_t room = max_u32(2 * table->chunk_room, 16);
	struct table_chunk **chunks =
		realloc(table->chunks, room * sizeof(struct table_chunk *));
	char **addrs;

	if (!chunks)
		return -ENOMEM;
	table->chunks = chunks;
	addrs = malloc((1 + room) * sizeof(*addrs));
	if (!addrs)
		return -ENOMEM;
	*addrs++ = (char *)table->addrs;
	for (uint32_t i = 0; i < table->chunk_count; i++)
		addrs[i] = table->addrs[i];
	__atomic_store_n(&table->addrs, addrs, __ATOMIC_RELEASE);
	table->chunk_room = room;
	return 0;
}

static int add_chunk(struct table *table)
{
	uint32_t number = table->chunk_count;
	size_t size = chunk_size(table);
	struct table_chunk *chunk;
	char *addr;

	if (number * CHUNK_RECORDS >= table->kind->max_records)
		return -E2BIG;
	if (number == table->chunk_room && make_room_for_chunks(table))
		return -ENOMEM;
	chunk = calloc(1, sizeof(*chunk) + table->kind->notes_size);
	if (!chunk)
		return -ENOMEM;
	addr = dca__map_aligned(size, table->kind->aligned ? size : 1);
	if (!addr) {
		free(chunk);
		return -ENOMEM;
	}

	list_init(&chunk->empty_node);
	chunk->number = number;
	table->chunks[number] = chunk;
	table->addrs[number] = addr;
	/* Last, so that the indexes in use stay as low as they can. */
	list_add_tail(&table->open, &chunk->open_node);
	__atomic_store_n(&table->chunk_count, number + 1, __ATOMIC_RELEASE);
	return 0;
}

int dca__table_prepare(struct table *table)
{
	return table->chunk_count ? 0 : add_chunk(table);
}

/* One that is not another user's, if there is or can be one. NULL if all are full. */
static struct table_chunk *open_chunk_for(struct table *table, uint32_t user)
{
	uint32_t passed = 0;

	list_for_each(node, &table->open) {
		struct table_chunk *chunk =
			container_of(node, struct table_chunk, open_node);

		if (!chunk->count || chunk->user == user ||
		    ++passed > MOST_CHUNKS_PASSED)
			return chunk;
	}
	if (add_chunk(table) && list_empty(&table->open))
		return NULL;
	return container_of(table->open.prev, struct table_chunk, open_node);
}

static uint32_t find_unused(const struct table_chunk *chunk)
{
	uint32_t word = chunk->next / WORD_BITS;
	uint64_t unused = ~chunk->used[word] & -bit(chunk->next);

	while (!unused) {
		word = (word + 1) % CHUNK_WORDS;
		unused = ~chunk->used[word];
	}
	return word * WORD_BITS + lowest_bit(unused);
}

int dca__table_add_for(struct table *table, uint32_t user, uint32_t *index)
{
	struct table_chunk *chunk;
	uint32_t place;

	if (table->count == table->kind->max_records)
		return -E2BIG;
	chunk = open_chunk_for(table, user);
	if (!chunk)
		return -ENOMEM;

	chunk->user = user;
	place = find_unused(chunk);
	chunk->used[place / WORD_BITS] |= bit(place);
	chunk->next = (place + 1) % CHUNK_RECORDS;
	if (!chunk->count++)
		list_remove(&chunk->empty_node);
	if (chunk->count == CHUNK_RECORDS)
		list_remove(&chunk->open_node);
	table->count++;
	*index = chunk->number * CHUNK_RECORDS + place;
	return 0;
}

void dca__table_remove(struct table *table, uint32_t index)
{
	struct table_chunk *chunk = table->chunks[index / CHUNK_RECORDS];
	uint32_t place = index % CHUNK_RECORDS;

	CHECK(chunk->used[place / WORD_BITS] & bit(place));
	chunk->used[place / WORD_BITS] &= ~bit(place);
	if (!table->kind->rotates)
		chunk->next = chunk->count == CHUNK_RECORDS ?
				      place :
				      min_u32(chunk->next, place);
	if (chunk->count == CHUNK_RECORDS)
		list_add(&table->open, &chunk->open_node);
	if (!--chunk->count)
		list_add_tail(&table->empty, &chunk->empty_node);
	table->count--;
}

bool dca__table_trim(struct table *table)
{
	struct table_chunk *chunk;

	if (list_empty(&table->empty))
		return false;
	chunk = list_first(&table->empty, struct table_chunk, empty_node);
	list_remove(&chunk->empty_node);
	madvise(table->addrs[chunk->number], chunk_size(table), MADV_DONTNEED);
	return true;
}

bool dca__table_seek(const struct table *table, uint32_t *index)
{
	uint32_t at = *index;

	while (at / CHUNK_RECORDS < table->chunk_count) {
		const struct table_chunk *chunk =
			table->chunks[at / CHUNK_RECORDS];
		uint64_t used = chunk->used[at % CHUNK_RECORDS / WORD_BITS] &
				-bit(at);

		if (used) {
			*index = at - at % WORD_BITS + lowest_bit(used);
			return true;
		}
		at = (at | ((chunk->count ? WORD_BITS : CHUNK_RECORDS) - 1)) +
		     1;
	}
	return false;
}

void *dca__table_notes(const struct table *table, uint32_t index)
{
	return table->chunks[index / CHUNK_RECORDS]->notes;
}
