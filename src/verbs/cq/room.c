// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include <libdca/service.h>

#include "room.h"

#define LEAST_GROWTH 16U

/*
 * The entries that receives may take. If the caller's queues could fill the CQ by
 * themselves, it must be posting fewer than they hold, so those are left out.
 */
static uint64_t receives(const struct room *room)
{
	uint64_t all = room->our_receives + room->callers_receives;

	return all < (uint32_t)room->cq->cqe ? all : room->our_receives;
}

/* The entries that are not for requests, if the caller made the CQ of @size. */
static uint64_t callers_part(const struct room *room, uint32_t size)
{
	return max_u64(size, min_u64(room->callers_receives, size) +
				     room->our_receives);
}

static uint32_t added_room(const struct room *room)
{
	return (uint32_t)sub_or_zero((uint32_t)room->cq->cqe,
				     callers_part(room, room->callers_size));
}

void dca__room_plan(struct room *room)
{
	uint32_t entries = (uint32_t)room->cq->cqe;
	/* A caller that sets max_sends has counted its own receives. */
	uint64_t size = sub_or_zero(entries, room->max_sends ?
						     room->our_receives :
						     receives(room)),
		 for_idle;

	/* Half is left for QPs and receives that cannot be counted. */
	if (!room->max_sends)
		size = min_u64(size, entries / 2);
	/* However many receives a program posts, it leaves an entry for each QP. */
	if (!room->max_sends && room->has_own_signals &&
	    (room->has_unsized_queues ||
	     receives(room) < room->our_receives + room->callers_receives))
		size = min_u64(size, room->senders);
	if (room->has_tried_resize && !room->cannot_resize)
		size = 0;
	size = max_u64(max_u64(size, added_room(room)), 1);
	room->size = (uint32_t)(room->max_sends ?
					min_u64(size, room->max_sends) :
					size);
	for_idle = min_u64(room->size - div_round_up(room->size, 4),
			   sub_or_zero(room->senders, 1));
	room->share_limit = (uint32_t)(2 * (room->size - for_idle));
}

/* Grows the CQ until @more than the caller's part is left for requests. */
static bool resize(struct room *room, uint64_t more)
{
	uint64_t size = callers_part(room, room->callers_size) + more;
	int cancel_state = defer_cancel();

	room->has_tried_resize = true;
	if (!room->cannot_resize && size > (uint32_t)room->cq->cqe)
		room->cannot_resize = size > room->max_cqe ||
				      ibv_resize_cq(room->cq, (int)size);
	allow_cancel(cancel_state);
	dca__room_plan(room);
	return !room->cannot_resize;
}

bool dca__room_grow(struct room *room)
{
	return resize(room, max_u32(room->in_flight, LEAST_GROWTH));
}

int dca__room_resize(struct room *room, uint32_t size)
{
	uint64_t all = min_u64(callers_part(room, size) + added_room(room),
			       max_u32(size, room->max_cqe));
	int ret = all > INT32_MAX ? EINVAL : ibv_resize_cq(room->cq, (int)all);

	if (ret)
		return -verbs_errno(ret);
	room->callers_size = size;
	dca__room_plan(room);
	return 0;
}

/*
 * Whether the caller seems to post no receives here. A QP that only sends must still
 * be made with a receive queue, and that is then usually of one.
 */
static bool receives_seem_unused(const struct room *room)
{
	return !room->has_had_callers_receives && !room->has_unsized_queues &&
	       room->callers_receives <= room->qps->count;
}

static bool has_one_for(const struct room *room, uint32_t in_flight,
			bool is_idle, bool is_asked)
{
	/* What a caller signals is its own to budget, unless ours have taken some. */
	bool may_borrow = receives_seem_unused(room) ||
			  (is_asked && !room->has_own_signals);

	return is_within_share(room, in_flight) ||
	       (is_idle &&
		room->in_flight < room->size + (may_borrow ? room->lent : 0));
}

void dca__room_for_own_signals(struct room *room)
{
	room->has_own_signals = true;
	if (room->has_tried_resize)
		dca__room_plan(room);
	else
		resize(room, room->in_flight + LEAST_GROWTH);
}

bool dca__room_find(struct room *room, uint32_t in_flight, bool is_idle,
		    bool is_asked)
{
	if (has_one_for(room, in_flight, is_idle, is_asked))
		return true;
	return !room->cannot_resize && room->size != room->max_sends &&
	       resize(room,
		      2 * (uint64_t)max_u32(room->in_flight, added_room(room)) +
			      LEAST_GROWTH) &&
	       has_one_for(room, in_flight, is_idle, is_asked);
}

void dca__room_lend(struct room *room)
{
	uint32_t size = (uint32_t)room->cq->cqe;
	uint64_t left = sub_or_zero(size, room->our_receives);
	uint64_t most = min_u64(left, size / 2);

	/* A caller that signals every post, and has an entry for each QP, means to use it. */
	if (!room->has_own_signals && room->senders <= left)
		most = max_u64(most, room->senders);
	room->lent = room->cannot_resize && !room->max_sends ?
			     (uint32_t)min_u64(room->in_flight,
					       sub_or_zero(most, room->size)) :
			     0;
}

uint32_t dca__room_claim(struct room *room, uint32_t least, uint32_t most,
			 bool has_senders)
{
	uint64_t taken = receives(room) + room->max_sends;
	uint64_t sends = has_senders && !room->max_sends;
	uint64_t left = sub_or_zero((uint32_t)room->cq->cqe, taken);
	uint32_t granted = most;

	room->our_receives += most;
	if ((most + sends > left ||
	     (room->has_tried_resize &&
	      added_room(room) < room->in_flight + sends)) &&
	    !dca__room_grow(room) && most + sends > left) {
		/* Sends get a quarter of what is left. */
		granted = (uint32_t)(left - sends * div_round_up(left, 4));
		if (granted < least && least + sends <= left)
			granted = least;
		if (granted < least)
			granted = 0;
		dca_service_log(room->service, DCA_LOG_WARNING,
				"a CQ of %d cannot grow, and needs %" PRIu64
				" entries for %" PRIu32 " more receives",
				room->cq->cqe, taken + most + sends, most);
	}
	room->our_receives -= most - granted;
	dca__room_plan(room);
	return granted;
}
