/* SPDX-License-Identifier: BSD-2-Clause */
/* The store: all memory that has left the heap, whether in use or in a bin. */
#ifndef DCA_CORE_STORE_H
#define DCA_CORE_STORE_H

#include "buffer.h"
#include "cache.h"
#include "slab.h"

/* Records that long work deals with between two chances for other threads. */
#define SLICE 1024U
#define ALL_PAGES UINT32_MAX

/* The pool's lock guards it, but for what its parts say. */
struct store {
	struct caches caches;
	struct slabs slabs;
	struct device *device;
	struct heap *heap;
	void *layouts; /* a tsearch() tree of their keys */
	struct table buffers;
	struct bins bins;
	/* Rises each time that mems are chosen to empty. Read without the lock. */
	uint32_t packing_pass;
};

/* What lies in bins. */
struct census {
	uint64_t buffers;
	uint64_t blocks[BLOCK_KINDS];
	uint64_t bytes;
};

void dca__store_init(struct store *store, struct heap *heap);

/* Takes no shard's lock, so it disturbs nobody. */
struct census dca__store_census(const struct store *store);
/* The pages of each kind of block that hold only cached ones, or buffers. */
void dca__store_cached_pages(struct store *store, uint64_t pages[BLOCK_KINDS]);
/* Frees about @pages from bins; ALL_PAGES closes them all. False if they were empty. */
bool dca__store_reclaim(struct store *store, uint64_t pages);
/* Empties and closes up to @bins of them, a slice at most. Gives how many. */
uint32_t dca__store_flush_some(struct store *store, uint32_t bins);

static inline struct buffer *store_buffer(const struct store *store,
					  uint32_t index)
{
	return table_record(&store->buffers, struct buffer, index);
}

#endif
