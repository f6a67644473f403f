/* SPDX-License-Identifier: BSD-2-Clause */
/* The records of a pool's mems: which exist, and which of their pages are free. */
#ifndef DCA_CORE_MEM_H
#define DCA_CORE_MEM_H

#include "../base/hash.h"
#include "../device/mapping.h"
#include "memtable.h"
#include "pagemap.h"

enum mem_state {
	MEM_PENDING, /* being registered */
	MEM_LIVE,
	MEM_STALE, /* out of service, and awaiting deregistration */
	MEM_ORPHAN, /* out of service, with no registration to undo */
};

struct heap;

/* The pool's lock guards all but @region, which a send reads without it. */
struct mem {
	struct region region;
	struct heap *heap;
	struct pagemap map;
	struct hash_node key_node;
	struct list node; /* on the emptied, idle or stale list */
	uint64_t empty_since_ns;
	uint32_t slot; /* in the memtable */
	uint32_t slabs; /* of small leases */
	uint32_t large_leases;
	enum mem_state state;
	bool expired;
	uint8_t page_refs[]; /* sparse slots on each page */
};

/*
 * registered_pages = free_pages + taken_pages + the free pages of stale mems.
 * An empty live mem is on @emptied, then on @idle, and then is expired.
 */
struct mems {
	struct memtable live;
	struct hash by_key; /* every mem, whatever its state */
	struct list emptied; /* since maintain last looked */
	struct list idle; /* seen empty, longest first */
	struct list stale;
	uint32_t stale_count;
	uint32_t empty_count;
	uint64_t registered_pages; /* live and stale */
	uint64_t live_pages;
	uint64_t free_pages; /* in live mems */
	uint64_t empty_pages; /* in empty live mems */
	uint64_t taken_pages;
	uint64_t pages_by_backing[BACKINGS];
};

/* Consecutive pages of one mem. */
struct extent {
	char *addr;
	uint32_t lkey;
	uint32_t start; /* pages that come before it in its buffer */
	struct mem *mem;
	uint32_t pages;
};

static inline bool mem_is_empty(const struct mem *mem)
{
	return mem->map.free_pages == mem->map.pages;
}

static inline char *mem_addr(const struct mem *mem, size_t offset)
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

void dca__mems_init(struct mems *mems);
void dca__mems_free(struct mems *mems);
/* Starts the idleness of emptied mems, and expires those idle long enough. */
void dca__mems_age(struct heap *heap, uint64_t now_ns);

/* An unmapped, pending mem. The next mem to be enlisted is sure of room. */
struct mem *dca__mem_new(struct heap *heap, uint32_t pages);
void dca__mem_free(struct mem *mem);
struct mem *dca__mem_find(struct heap *heap, uint64_t key);
/* Pending to live, live to stale, and stale to gone but for its key. */
void dca__mem_enlist(struct mem *mem);
void dca__mem_withdraw(struct mem *mem);
void dca__mem_delist(struct mem *mem);

struct extent dca__mem_take(struct mem *mem, uint32_t first, uint32_t pages);
void dca__mem_give(struct mem *mem, uint32_t first, uint32_t pages);
/* Call it after changing mem->slabs or mem->large_leases. */
void dca__mem_rank(struct mem *mem);

#endif
