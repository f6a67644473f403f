/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A table of records that are named by a small index, and never move.
 *
 * Records lie in chunks, which stay mapped as long as the table does. So an
 * index from outside, such as a stale token, can be followed with no lock. An
 * empty chunk can give its pages back to the system, and then reads as zeros.
 */
#ifndef DCA_CORE_TABLE_H
#define DCA_CORE_TABLE_H

#include "util.h"

#define CHUNK_RECORDS 1024U

struct table_kind {
	uint32_t record_size;
	uint32_t max_records;
	/* Bytes that each chunk has on the side, which outlive its pages. */
	uint32_t notes_size;
	/* A chunk starts on a multiple of its size, which is a power of two. */
	bool aligned;
	/* Reuse an index as late as its chunk allows, not the lowest first. */
	bool rotates;
};

/*
 * The user's lock guards all of it. Only @addrs and @chunk_count are also read
 * without: @addrs is stored first, and those it replaces are kept.
 */
struct table {
	char **addrs; /* of each chunk's records */
	uint32_t chunk_count;
	uint32_t chunk_room;
	uint32_t count; /* records in use */
	struct table_chunk **chunks;
	struct list open; /* chunks that have room */
	struct list empty; /* chunks that have pages and no record */
	const struct table_kind *kind;
	struct table *next; /* for its user, to keep several on a list */
};

void dca__table_init(struct table *table, const struct table_kind *kind);
void dca__table_free(struct table *table);
/*
 * Takes an index; its record is zero, or as its last user left it. Gives
 * -E2BIG if the table is full, or -ENOMEM. Each @user gets chunks of its own
 * where it can, so that threads do not write to one cache line.
 */
int dca__table_add_for(struct table *table, uint32_t user, uint32_t *index);
/* Maps its first chunk ahead of need. */
int dca__table_prepare(struct table *table);
void dca__table_remove(struct table *table, uint32_t index);
/* Gives back the pages of one empty chunk, and says whether there was one. */
bool dca__table_trim(struct table *table);
/* Moves @index to the first in use from there on. False if there is none. */
bool dca__table_seek(const struct table *table, uint32_t *index);
/* The notes of the chunk that holds @index. They start as zeros. */
void *dca__table_notes(const struct table *table, uint32_t index);

static inline int table_add(struct table *table, uint32_t *index)
{
	return dca__table_add_for(table, 0, index);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): @index is declared, not used. */
#define table_for_each(index, table) \
	for (uint32_t index = 0; dca__table_seek(table, &index); index++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether @index, which may be anything, has a place. Needs no lock. */
static always_inline bool table_covers(const struct table *table, size_t index)
{
	return index / CHUNK_RECORDS <
	       __atomic_load_n(&table->chunk_count, __ATOMIC_ACQUIRE);
}

/* The records of the chunk that holds a covered index. Needs no lock. */
static always_inline void *table_chunk_of(const struct table *table,
					  size_t index)
{
	return __atomic_load_n(&table->addrs,
			       __ATOMIC_ACQUIRE)[index / CHUNK_RECORDS];
}

static inline void *table_at(const struct table *table, size_t index)
{
	return (char *)table_chunk_of(table, index) +
	       index % CHUNK_RECORDS * table->kind->record_size;
}

/* The same, faster. */
#define table_record(table, type, index) \
	((type *)table_chunk_of(table, index) + (index) % CHUNK_RECORDS)

#endif
