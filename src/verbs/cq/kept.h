/* SPDX-License-Identifier: BSD-2-Clause */
/* A queue of completions that wait for the caller's poll. */
#ifndef DCA_VERBS_KEPT_H
#define DCA_VERBS_KEPT_H

#include <stdbool.h>

#include <libdca/verbs.h>

/* Every CQ has this much room, so that a harvest needs no allocation to begin. */
#define LEAST_KEPT 16U

struct kept_wc {
	struct ibv_wc wc;
	struct recv_queue *queue; /* if its wr_id is a lease's id; else NULL */
};

struct kept {
	struct kept_wc *ring;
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

static inline struct kept_wc *kept_at(const struct kept *kept, uint32_t place)
{
	return &kept->ring[(kept->first + place) & (kept->capacity - 1)];
}

/* There must be room. */
static inline void kept_push(struct kept *kept, const struct ibv_wc *wc,
			     struct recv_queue *queue)
{
	*kept_at(kept, kept->count++) = (struct kept_wc){ *wc, queue };
}

/* What it gives is good until the next push. */
static inline const struct kept_wc *kept_pop(struct kept *kept)
{
	const struct kept_wc *oldest = kept_at(kept, 0);

	kept->first++;
	kept->count--;
	return oldest;
}

#endif
