/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Room on a CQ, so that it never overflows and stalled peers cannot take it all.
 *
 * The *room* is the entries that receives leave for requests in flight, and at most
 * half. One is kept for each QP that awaits nothing, up to three quarters of them.
 * The rest is shared: a QP may post while what it has in flight is less than twice
 * what is free of that. Where the CQ can be resized it grows instead, and all of the
 * size that the caller gave it stays the caller's.
 */
#ifndef DCA_VERBS_ROOM_H
#define DCA_VERBS_ROOM_H

#include "../../common/map.h"
#include "../base/util.h"

/* The CQ's lock guards it. */
struct room {
	/* Requests, signaled or not, as a flush completes all. */
	uint32_t in_flight;
	uint32_t share_limit;
	bool has_own_signals; /* ever */
	bool has_tried_resize, cannot_resize;
	bool has_had_callers_receives; /* one has completed */
	bool has_unsized_queues; /* of receives, which the caller fills */
	uint32_t size, max_sends;
	uint32_t lent; /* beyond @size, in place of what stalled QPs hold */
	uint32_t callers_size; /* the CQ's, as the caller made it */
	uint32_t max_cqe;
	uint32_t senders; /* wrapped QPs */
	uint64_t our_receives, callers_receives; /* that may complete here */
	struct list feeds;
	const struct map *qps; /* that send or receive here */
	struct ibv_cq *cq;
	struct dca_service *service; /* for the log */
};

/* Works the room out again, after a change to the CQ's QPs or receives. */
void dca__room_plan(struct room *room);
/* Makes sure of as much room again as is in flight, if the CQ can grow. */
bool dca__room_grow(struct room *room);
/*
 * Whether a QP with so many @in_flight may have another. An idle one awaits
 * no completion, and a request is asked for if the caller signals it.
 */
bool dca__room_find(struct room *room, uint32_t in_flight, bool is_idle,
		    bool is_asked);
/* The caller has budgeted only for its own signals, so the library's first needs this. */
void dca__room_for_own_signals(struct room *room);
/*
 * The CQ is empty, so what is still in flight may be stalled. This lends as much
 * again to QPs that have nothing in flight, from what the caller's receives seem
 * not to need.
 */
void dca__room_lend(struct room *room);
/*
 * Makes room for up to @most receives, and gives for how many; or 0, having logged
 * the size needed, if not for @least. @has_senders says whether sends need some too.
 */
uint32_t dca__room_claim(struct room *room, uint32_t least, uint32_t most,
			 bool has_senders);

/* Changes the caller's part of the CQ. Fails as ibv_resize_cq() does. */
int dca__room_resize(struct room *room, uint32_t size);

static always_inline bool is_within_share(const struct room *room,
					  uint32_t in_flight)
{
	return in_flight + 2 * room->in_flight < room->share_limit;
}

#endif
