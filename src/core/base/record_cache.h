/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bookkeeping blocks, kept for reuse in power-of-two sizes, so that attaching
 * and detaching in a steady state never call the allocator.
 */
#ifndef DCA_CORE_RECORD_CACHE_H
#define DCA_CORE_RECORD_CACHE_H

#include "util.h"

/* The user's lock guards it. A spare of order n has 2^n bytes. */
struct record_cache {
	struct spare *by_order[32];
};

/* The block is uninitialised, and starts a cache line. */
void *dca__record_get(struct record_cache *records, size_t size);
/* @size is as it was asked for. @block may be NULL. */
void dca__record_put(struct record_cache *records, void *block, size_t size);
/* Frees up to @most, and says whether it stopped short of them all. */
bool dca__record_cache_trim(struct record_cache *records, uint64_t most);

#endif
