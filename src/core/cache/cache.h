/* SPDX-License-Identifier: BSD-2-Clause */
/* A shard's bins: those for blocks, and the one for each layout of QP. */
#ifndef DCA_CORE_CACHE_H
#define DCA_CORE_CACHE_H

#include "bin.h"
#include "layout.h"

/* One shard's bins for one kind of block and one account. Never freed. */
struct class_bins {
	struct shard *shard;
	/* Sparse QPs that attached here, less those that drained. @shard guards it. */
	uint32_t attached_qps;
	struct bin of[CLASSES + 1]; /* that of NO_CLASS never opens */
};

/* Where a sparse QP was last searched, so that the next search is short. */
struct last_found {
	const struct dca_qp *qp; /* NULL if there is none */
	struct block *block;
	enum dca_ring ring;
	uint32_t seq;
};

/*
 * What one shard's QPs of one layout share. The shard guards @last_found, and the
 * rest is constant while it has QPs. A token may lead here after the last has gone,
 * so it lies in a table, and @shard is set to NULL in that shard as it is freed.
 */
struct cache {
	/* All that a plain send touches, in one line. */
	_Alignas(SHARD_SIZE) struct shard *shard;
	struct dca_ring_attr send;
	uint32_t stride; /* of the send ring */
	uint32_t longest_inline; /* of the sparse send slots that bins serve */
	struct class_bins *slots; /* NULL unless the layout is sparse */
	uint64_t dest_cap; /* in bytes */
	struct bin buffers;

	struct store *store;
	struct layout *layout;
	struct cache *next; /* of the same layout */
	/* A sparse ring that holds so many should signal. */
	uint64_t signal_bytes;
	uint32_t index; /* in caches::of_layouts */
	uint32_t shard_number;
	bool unordered;
	struct last_found last_found;
};

#define THREAD_HINT_BITS 8

/* The pool's lock guards it. The two arrays, which start as NULL, are also read without. */
struct caches {
	/* A guess at each thread's bins for bulk leases, by thread_hash(). */
	struct class_bins *lease_hints[1 << THREAD_HINT_BITS];
	struct class_bins *class_bins[SHARDS][BLOCK_KINDS][ACCOUNTS];
	struct table of_layouts; /* each struct cache */
};

void dca__caches_init(struct caches *caches, struct device *device);
void dca__caches_free(struct caches *caches);
/* These two give the calling thread's, or NULL without memory. */
struct class_bins *dca__class_bins_of_thread(struct store *store,
					     enum block_kind kind,
					     enum account account);
struct cache *dca__cache_of_thread(struct layout *layout);
/* Frees the cached buffers that a layout no longer has the QPs for. */
void dca__caches_trim(struct layout *layout);
/* Empties and frees the caches of a layout that has no QP left. */
void dca__caches_remove(struct layout *layout);

static always_inline struct bin *bin_of_class(struct class_bins *bins,
					      uint32_t class)
{
	struct bin *bin = &bins->of[class];

	/* Or gcc works the address out again for each use. */
	__asm__("" : "+r"(bin));
	return bin;
}

#endif
