/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The live mems, oldest first. Each has a score for each kind of search, and a tree
 * of maxima finds the oldest or newest that scores enough in logarithmic time.
 */
#ifndef DCA_CORE_MEMTABLE_H
#define DCA_CORE_MEMTABLE_H

#include "../base/util.h"

struct mem;

enum score {
	SCORE_RUN, /* the longest free run, unless the mem is emptying */
	SCORE_RUN_FOR_RINGS, /* as SCORE_RUN, in a mem that suits that use */
	SCORE_RUN_FOR_SMALL_LEASES,
	SCORE_RUN_FOR_LARGE_LEASES,
	SCORE_RUN_IF_TAILORED, /* as for large leases, in a mem that is */
	SCORE_EMPTYING, /* for an emptying mem, one more than its longest run */
	SCORE_NOT_GENERAL, /* 1 for a mem that could become general, and is not */
	SCORE_EMPTY, /* score_of_size() of an empty mem */
	SCORE_EXPIRED, /* the same, once it has been empty for long enough */
	SCORES
};

struct scores {
	uint32_t of[SCORES];
};

/*
 * Each node of @tree has, for each score, the greater of its two children's.
 * Making room may move a mem to a lower slot, but never past another.
 */
struct memtable {
	struct mem **slots; /* NULL where a mem has left */
	struct scores *tree; /* node 1 is the root; each leaf is a slot */
	uint32_t size;
	uint32_t end; /* the next slot to fill */
	uint32_t count;
};

/* A smaller mem scores higher, so "at least this score" is "at most this size". */
static inline uint32_t score_of_size(uint64_t pages)
{
	return UINT32_MAX - (uint32_t)min_u64(pages, UINT32_MAX - 1);
}

static inline uint32_t memtable_best(const struct memtable *table,
				     enum score score)
{
	return table->count ? table->tree[1].of[score] : 0;
}

static inline bool memtable_has(const struct memtable *table, enum score score,
				uint64_t least)
{
	return memtable_best(table, score) >= least && table->count;
}

void dca__memtable_free(struct memtable *table);
/* Makes room, so that the next add cannot fail. */
int dca__memtable_make_room(struct memtable *table);
/* The mem is not found until it has been given scores. */
void dca__memtable_add(struct memtable *table, struct mem *mem);
void dca__memtable_remove(struct memtable *table, const struct mem *mem);
void dca__memtable_score(struct memtable *table, const struct mem *mem,
			 const struct scores *scores);
/* These give NULL if no mem scores at @least, which is not 0. */
struct mem *dca__memtable_oldest(const struct memtable *table, enum score score,
				 uint64_t least);
struct mem *dca__memtable_newest(const struct memtable *table, enum score score,
				 uint64_t least);

#endif
