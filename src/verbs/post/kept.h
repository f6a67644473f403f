/* SPDX-License-Identifier: BSD-2-Clause */
/* A queue of completions that wait for the caller's poll. */
#ifndef DCA_VERBS_KEPT_H
#define DCA_VERBS_KEPT_H

#include <stdbool.h>

#include <libdca/verbs.h>

/* Every CQ has this much room, so that a harvest needs no allocation to begin. */
#define LEAST_KEPT 64U

struct kept {
	struct ibv_wc *ring;
	uint32_t first, count;
	uint32_t capacity; /* a power of two */
};

/* Makes it the smallest that has room for @more. False if memory is refused. */
bool dca__kept_resize(struct kept *kept, uint32_t more);

static inline uint32_t kept_room(const struct kept *kept)
{
	return kept->capacity - kept->count;
}

/* Memory may be refused, so ask kept_room() afterwards. */
static inline void kept_make_room(struct kept *kept, uint32_t more)
{
	if (kept_room(kept) < more)
		dca__kept_resize(kept, more);
}

static inline struct ibv_wc *kept_at(const struct kept *kept, uint32_t place)
{
	return &kept->ring[(kept->first + place) & (kept->capacity - 1)];
}

/* There must be room. */
static inline void kept_push(struct kept *kept, const struct ibv_wc *wc)
{
	*kept_at(kept, kept->count++) = *wc;
}

static inline void kept_pop(struct kept *kept, struct ibv_wc *wc)
{
	*wc = *kept_at(kept, 0);
	kept->first++;
	kept->count--;
}

#endif
