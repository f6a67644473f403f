/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Growing and shrinking. One thread at a time resizes, between begin and end,
 * and drops the pool's lock for each backend op. So the cap needs no
 * reservations, and claims that need no growth are never held up.
 */
#ifndef DCA_CORE_RESIZE_H
#define DCA_CORE_RESIZE_H

#include "mem.h"

struct resizer {
	bool busy;
	/* Back-off after refused registrations. */
	uint32_t failures;
	uint32_t skips_left;
	uint64_t refused_pages;
	uint64_t refused_at_ns;
	/* Deferred growth: the largest request refused, and the mem for it. */
	uint64_t wanted_run;
	uint64_t wanted_pages;
	bool maintain_asked;
};

/* Waits for its turn. It must be ended even if it gives -ENODEV. */
int dca__resize_begin(struct dca_pool *pool);
void dca__resize_end(struct dca_pool *pool);

/* Pages that one more mem may have. */
uint64_t dca__pool_room(const struct dca_pool *pool);
/* The same, were every empty mem released first. */
uint64_t dca__pool_room_if_emptied(const struct dca_pool *pool);
/* Whether a claim may register a mem, and would probably succeed. */
bool dca__pool_grows_freely(const struct dca_pool *pool);
/* Counts a refusal for lack of room under the limit that caused it. */
int dca__pool_refuse_growth(struct dca_pool *pool);
void dca__pool_ask_maintain(struct dca_pool *pool);
/* Asks for maintain once half of the headroom has gone. */
void dca__pool_watch_headroom(struct dca_pool *pool);
/*
 * Grows by @pages for a request of @run pages, unless growth is deferred or
 * backing off; or waits for the thread that is resizing. Gives RETRY or -errno.
 */
int dca__pool_grow_for(struct dca_pool *pool, uint64_t pages, uint64_t run);

/* The rest is for the thread that is resizing. */

/* Registers one mem, releasing empty ones first if there is no room. */
int dca__pool_add_mem(struct dca_pool *pool, uint64_t pages);
/* Deregisters and frees an empty mem, or leaves it stale. */
int dca__pool_release_mem(struct dca_pool *pool, struct mem *mem);
int dca__pool_fill_floor(struct dca_pool *pool);
/*
 * Releases the newest mem of @rank that has at most @most pages; where the
 * device places pages, the one that it names. Returns as dca_pool_shrink().
 */
int dca__pool_shrink_step(struct dca_pool *pool, enum rank rank, uint64_t most,
			  uint64_t reserved_size, uint64_t *key);

#endif
