/* SPDX-License-Identifier: BSD-2-Clause */
/* The records of a pool's mems: which exist, and which of their pages are free. */
#ifndef DCA_CORE_MEM_H
#define DCA_CORE_MEM_H

#include "../device/mapping.h"
#include "memtable.h"
#include "pagemap.h"

enum mem_state {
	MEM_PENDING, /* being registered */
	MEM_LIVE,
	MEM_STALE, /* withdrawn, and awaiting deregistration */
	MEM_ORPHAN, /* withdrawn, with no registration to undo */
};

/*
 * What pages are for. A lease may stay out for ever, so it must not land among
 * a burst's rings; nor a small one among large ones, whose runs it would split.
 */
enum use {
	USE_RINGS,
	USE_SMALL_LEASES,
	USE_LARGE_LEASES,
	USES
};

/*
 * A mem that one huge run has filled is *tailored* to it. A lease of under
 * 1/TAILORED_RATIO of its size could pin it for ever, and goes elsewhere if it can.
 */
#define TAILORED_RATIO 8U

/* The value of a word that says whether memory may be handed out again. */
#define USABLE UINT32_MAX

struct heap;

/*
 * The pool's lock guards it. A send reads @region and @usable without.
 * The pages of @pages_by_use and map.free_pages add up to map.pages.
 */
struct mem {
	/* USABLE, or 0 while it is emptying: it then serves nothing new. */
	uint32_t usable;
	uint32_t slot; /* in the memtable */
	struct region region;

	struct heap *heap;
	struct pagemap map;
	/* NULL unless the control reserve lies here: see reserve.h. */
	struct pagemap *bulk_map;
	struct list age_node; /* on mems::registered, unless it is pending */
	struct list node; /* on the emptied, idle or stale list */
	uint64_t empty_since_ns;
	uint32_t pages_by_use[USES];
	uint32_t peak_pages; /* taken at once, since packing last looked */
	uint32_t oversized_looks; /* in a row, at which it was far too large */
	enum mem_state state;
	bool expired; /* empty for long enough to be released */
	bool general; /* it serves every use: the oldest, and the floor's */
	bool tailored;
	bool replaced; /* by a smaller one, so it stays emptying */

	/* The cache layer's own: see slab.c. */
	uint32_t unused_bytes; /* in its slabs */
	struct list closed_slabs;
	struct slab *slabs[]; /* that each page is part of, or NULL */
};

/*
 * registered_pages = free_pages + taken_pages + the free pages of stale mems.
 * An empty live mem is on @emptied, then on @idle, and then is expired.
 */
struct mems {
	/* USABLE unless some mem is emptying. Read without the lock. */
	uint32_t usable;
	uint32_t emptying_count;
	struct memtable live;
	struct map by_key; /* every mem that is mapped, whatever its state */
	void *by_address; /* the same, in a tsearch() tree */
	struct list registered; /* live and stale, in the order of their keys */
	struct list emptied; /* since maintain last looked */
	struct list idle; /* seen empty, longest first */
	struct list stale;
	uint32_t stale_count;
	uint32_t empty_count;
	uint64_t registered_pages; /* live and stale */
	uint64_t live_pages;
	uint64_t general_pages;
	uint64_t free_pages; /* in live mems */
	uint64_t empty_pages; /* in empty live mems */
	uint64_t taken_pages;
	uint64_t pages_by_use[USES];
	uint64_t pages_by_backing[BACKINGS];
};

/* Consecutive pages of one mem. */
struct extent {
	char *addr;
	uint32_t lkey;
	uint32_t start; /* pages that come before it in its buffer */
	struct mem *mem;
	uint32_t pages;
	enum use use;
};

static inline bool mem_is_empty(const struct mem *mem)
{
	return mem->map.free_pages == mem->map.pages && !mem->bulk_map;
}

/* Its free pages, as all but control requests see them. */
static inline const struct pagemap *mem_bulk_map(const struct mem *mem)
{
	return mem->bulk_map ? mem->bulk_map : &mem->map;
}

static always_inline bool mem_is_emptying(const struct mem *mem)
{
	return READS_AS(mem->usable, 0);
}

static always_inline char *mem_addr(const struct mem *mem, size_t offset)
{
	return (char *)mem->region.desc.addr + offset;
}

static inline uint32_t mem_page_of(const struct mem *mem, const char *addr)
{
	return (uint32_t)((size_t)(addr - mem_addr(mem, 0)) / DCA_PAGE_SIZE);
}

static inline uint32_t mems_count(const struct mems *mems)
{
	return mems->live.count + mems->stale_count;
}

/* The score of the mems that suit a use. */
static inline enum score score_for(enum use use)
{
	return use == USE_RINGS	       ? SCORE_RUN_FOR_RINGS :
	       use == USE_SMALL_LEASES ? SCORE_RUN_FOR_SMALL_LEASES :
					 SCORE_RUN_FOR_LARGE_LEASES;
}

void dca__mems_init(struct mems *mems);
/*
 * Starts the idleness of emptied mems, and expires those idle for @linger_ns.
 * Gives false if it stopped after @most of them.
 */
bool dca__mems_age(struct mems *mems, uint64_t now_ns, uint64_t linger_ns,
		   uint32_t most);

/* An unmapped, pending mem. The next mem to be enlisted is sure of room. */
struct mem *dca__mem_new(struct heap *heap, uint32_t pages);
void dca__mem_free(struct mem *mem);
/* Lets a mapped mem be found, by its key and by its addresses; and no longer. */
int dca__mem_publish(struct mem *mem);
void dca__mem_unpublish(struct mem *mem);
struct mem *dca__mem_find(struct heap *heap, uint64_t key);
/* Moves @key to that of the first registered mem from there on. False if there is none. */
bool dca__mem_seek(struct heap *heap, uint64_t *key);
struct mem *dca__mem_at(struct heap *heap, const void *addr);
/* Pending to live, live to stale, and stale to gone but for its key. */
void dca__mem_enlist(struct mem *mem);
void dca__mem_withdraw(struct mem *mem);
void dca__mem_delist(struct mem *mem);

struct extent dca__mem_take(struct mem *mem, uint32_t first, uint32_t pages,
			    enum use use);
void dca__mem_give(const struct extent *extent);
/* Puts the control reserve in an empty mem, or with NULL takes it out. */
void dca__mem_set_bulk_map(struct mem *mem, struct pagemap *bulk_map);
void dca__mem_set_emptying(struct mem *mem, bool emptying);
/* Has a mem empty whatever packing finds, until its pages are needed. */
void dca__mem_replace(struct mem *mem);
/* With checks on, aborts unless the counts equal a recount. */
void dca__mems_check(const struct mems *mems);

#endif
