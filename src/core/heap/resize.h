/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registering and releasing mems. One thread at a time resizes, between begin
 * and end, and drops the pool's lock for each backend op. So the cap needs no
 * reservations, and claims that need no growth are never held up.
 */
#ifndef DCA_CORE_RESIZE_H
#define DCA_CORE_RESIZE_H

#include "mem.h"

/* The pool's lock guards it. */
struct resizer {
	bool busy; /* a thread is between begin and end */
	int cancel_state; /* which that thread had before */
	/* Rises with each new mem, so that a thread that dropped the lock can tell. */
	uint64_t mems_added;
	/* Growths that the limit on mems stopped. */
	uint64_t mem_limit_hits;
	/* Back-off after registrations that were refused in a row. */
	uint32_t failures;
	uint32_t skips_left;
	uint64_t refused_pages;
	uint64_t refused_at_ns;
	/* The last refusal, if no amount of waiting will mend it; or 0. */
	int lasting_error;
};

/* Waits until no other thread resizes. It must be ended even if it gives -ENODEV. */
int dca__resize_begin(struct heap *heap);
void dca__resize_end(struct heap *heap);

/* Pages that one more mem may have. */
uint64_t dca__heap_room(const struct heap *heap);
/* The same, were every empty mem released first. */
uint64_t dca__heap_room_if_emptied(const struct heap *heap);
/* Whether a claim may register a mem, and would probably succeed. */
bool dca__heap_grows_freely(const struct heap *heap);
/* Whether to skip this try for a mem of @pages, after recent refusals. */
bool dca__heap_backs_off(struct heap *heap, uint64_t pages);

/* Whether the last registration was refused, and was of no more than @pages. */
static inline bool resizer_has_refused(const struct resizer *resizer,
				       uint64_t pages)
{
	return resizer->failures && pages >= resizer->refused_pages;
}

/* The error with which a mem of @pages is sure to be refused, or 0. */
static inline int resizer_lasting_error(const struct resizer *resizer,
					uint64_t pages)
{
	return pages >= resizer->refused_pages ? resizer->lasting_error : 0;
}

/* The rest is for the thread that is resizing. */

/* Registers one mem, for which there is room. */
int dca__heap_add_mem(struct heap *heap, uint64_t pages);
/* Deregisters and frees an empty mem, or leaves it stale. */
int dca__heap_release_mem(struct heap *heap, struct mem *mem);

#endif
