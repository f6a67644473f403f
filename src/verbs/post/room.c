// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "room.h"

#define LEAST_GROWTH 16U

/* An SRQ whose receives may complete on this CQ. */
struct feed {
	struct list node;
	struct dca_verbs_srq *srq;
	uint32_t most; /* that it may post */
	uint32_t aside;
	uint32_t cut; /* from @most, to leave room for those aside */
};

/*
 * The entries that receives may take. If the caller's queues could fill the CQ by
 * themselves, it must be posting fewer than they hold, so those are left out.
 */
static uint64_t receives(const struct dca_verbs_cq *cq)
{
	uint64_t all = cq->our_receives + cq->callers_receives;

	return all < (uint32_t)cq->real->cqe ? all : cq->our_receives;
}

/* The entries that are not for requests, if the caller made the CQ of @size. */
static uint64_t callers_part(const struct dca_verbs_cq *cq, uint32_t size)
{
	return max_u64(size,
		       min_u64(cq->callers_receives, size) + cq->our_receives);
}

static uint32_t added_room(const struct dca_verbs_cq *cq)
{
	return (uint32_t)sub_or_zero((uint32_t)cq->real->cqe,
				     callers_part(cq, cq->callers_size));
}

void dca__room_plan(struct dca_verbs_cq *cq)
{
	uint32_t size = (uint32_t)cq->real->cqe;
	/* A caller that sets max_sends has counted its own receives. */
	uint64_t room = sub_or_zero(size, cq->max_sends ? cq->our_receives :
							  receives(cq)),
		 for_idle;

	/* Half is left for QPs and receives that cannot be counted. */
	if (!cq->max_sends)
		room = min_u64(room, size / 2);
	/* However many receives a program posts, it leaves an entry for each QP. */
	if (!cq->max_sends && cq->has_own_signals &&
	    (cq->has_unsized_queues ||
	     receives(cq) < cq->our_receives + cq->callers_receives))
		room = min_u64(room, cq->stats.qps);
	if (cq->has_tried_resize && !cq->cannot_resize)
		room = 0;
	room = max_u64(max_u64(room, added_room(cq)), 1);
	cq->room =
		(uint32_t)(cq->max_sends ? min_u64(room, cq->max_sends) : room);
	for_idle = min_u64(cq->room - div_round_up(cq->room, 4),
			   sub_or_zero(cq->stats.qps, 1));
	cq->share_limit = (uint32_t)(2 * (cq->room - for_idle));
}

/* Grows the CQ until @room more than the caller's part is left for requests. */
static bool resize(struct dca_verbs_cq *cq, uint64_t room)
{
	uint64_t size = callers_part(cq, cq->callers_size) + room;
	int cancel_state = defer_cancel();

	cq->has_tried_resize = true;
	if (!cq->cannot_resize && size > (uint32_t)cq->real->cqe)
		cq->cannot_resize = size > cq->domain->max_cqe ||
				    ibv_resize_cq(cq->real, (int)size);
	allow_cancel(cancel_state);
	dca__room_plan(cq);
	return !cq->cannot_resize;
}

int dca__room_resize(struct dca_verbs_cq *cq, uint32_t size)
{
	uint64_t all = callers_part(cq, size) + added_room(cq);
	int ret = all > INT32_MAX ? EINVAL : ibv_resize_cq(cq->real, (int)all);

	if (ret)
		return -verbs_errno(ret);
	cq->callers_size = size;
	dca__room_plan(cq);
	return 0;
}

static bool may_have_one(const struct dca_verbs_qp *qp)
{
	const struct dca_verbs_cq *cq = qp->cq;

	return is_within_share(cq, qp) ||
	       (!awaits_signal(qp) && cq->in_flight < cq->room + cq->lent);
}

void dca__room_for_own_signals(struct dca_verbs_cq *cq)
{
	cq->has_own_signals = true;
	if (cq->has_tried_resize)
		dca__room_plan(cq);
	else
		resize(cq, cq->in_flight + LEAST_GROWTH);
}

bool dca__room_find(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (may_have_one(qp))
		return true;
	return !cq->cannot_resize && cq->room != cq->max_sends &&
	       resize(cq, 2 * (uint64_t)max_u32(cq->in_flight, added_room(cq)) +
				  LEAST_GROWTH) &&
	       may_have_one(qp);
}

/* What a caller signals is its own to budget. A QP that only sends has a queue of one. */
static bool may_lend(const struct dca_verbs_cq *cq)
{
	return cq->cannot_resize && !cq->max_sends &&
	       (!cq->has_own_signals ||
		(!cq->has_had_callers_receives && !cq->has_unsized_queues &&
		 cq->callers_receives <= cq->qps.count));
}

void dca__room_lend(struct dca_verbs_cq *cq)
{
	uint32_t size = (uint32_t)cq->real->cqe;
	uint64_t most = min_u64(sub_or_zero(size, cq->our_receives), size / 2);

	cq->lent = may_lend(cq) ?
			   (uint32_t)min_u64(cq->in_flight,
					     sub_or_zero(most, cq->room)) :
			   0;
}

uint32_t dca__room_claim(struct dca_verbs_cq *cq, uint32_t least, uint32_t most,
			 bool has_senders)
{
	uint64_t taken = receives(cq) + cq->max_sends;
	uint64_t sends = has_senders && !cq->max_sends;
	uint64_t left = sub_or_zero((uint32_t)cq->real->cqe, taken);
	uint32_t granted = most;

	cq->our_receives += most;
	if ((most + sends > left || (cq->has_tried_resize &&
				     added_room(cq) < cq->in_flight + sends)) &&
	    !resize(cq, max_u32(cq->in_flight, LEAST_GROWTH)) &&
	    most + sends > left) {
		/* Sends get a quarter of what is left. */
		granted = (uint32_t)(left - sends * div_round_up(left, 4));
		if (granted < least && least + sends <= left)
			granted = least;
		if (granted < least)
			granted = 0;
		dca_service_log(cq->hub->service, DCA_LOG_WARNING,
				"a CQ of %d cannot grow, and needs %" PRIu64
				" entries for %" PRIu32 " more receives",
				cq->real->cqe, taken + most + sends, most);
	}
	cq->our_receives -= most - granted;
	dca__room_plan(cq);
	return granted;
}

static struct feed *feed_of(struct dca_verbs_cq *cq,
			    const struct dca_verbs_srq *srq)
{
	list_for_each(node, &cq->feeds) {
		struct feed *feed = container_of(node, struct feed, node);

		if (feed->srq == srq)
			return feed;
	}
	return NULL;
}

int dca__room_feed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq,
		   bool has_senders)
{
	struct feed *feed;

	if (feed_of(cq, srq))
		return 0;
	feed = calloc(1, sizeof(*feed));
	if (!feed)
		return -ENOMEM;
	feed->srq = srq;
	feed->most = dca__room_claim(cq, 1, srq->max_posted, has_senders);
	if (!feed->most) {
		free(feed);
		return -E2BIG;
	}
	list_add(&cq->feeds, &feed->node);
	if (feed->most < srq->queue.ceiling)
		srq_limit(srq, feed->most);
	return 0;
}

bool dca__room_refeed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq)
{
	struct feed *feed = feed_of(cq, srq);
	uint32_t aside;

	if (!feed)
		return false;
	aside = srq->queue.stragglers.count;
	/* A QP holds one at most. */
	if (!srq->has_strangers)
		aside = min_u32(aside, cq->qps.count);
	cq->our_receives += (uint64_t)aside - feed->aside + feed->cut;
	feed->aside = aside;
	if (cq->our_receives + cq->in_flight >= (uint32_t)cq->real->cqe)
		resize(cq, max_u32(cq->in_flight, LEAST_GROWTH));
	feed->cut = (uint32_t)min_u64(
		sub_or_zero(cq->our_receives + max_u32(cq->in_flight, 1),
			    (uint32_t)cq->real->cqe),
		min_u32(aside, feed->most - 1));
	cq->our_receives -= feed->cut;
	dca__room_plan(cq);
	return feed->cut;
}

uint32_t dca__room_fed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq)
{
	const struct feed *feed = feed_of(cq, srq);

	return feed ? feed->most - feed->cut : srq->max_posted;
}

void dca__room_unfeed(struct dca_verbs_cq *cq, struct dca_verbs_srq *srq)
{
	struct feed *feed = feed_of(cq, srq);

	if (cq->likely_srq == srq)
		cq->likely_srq = NULL;
	if (!feed)
		return;
	cq->our_receives -= feed->most + feed->aside - feed->cut;
	list_remove(&feed->node);
	free(feed);
	dca__room_plan(cq);
}
