// SPDX-License-Identifier: BSD-2-Clause
#include "feeds.h"

struct feed {
	struct list node;
	struct dca_verbs_srq *srq;
	uint32_t most; /* that it may post */
	uint32_t aside;
	uint32_t cut; /* from @most, to leave room for those aside */
};

static struct feed *feed_of(struct room *room, const struct dca_verbs_srq *srq)
{
	list_for_each(node, &room->feeds) {
		struct feed *feed = container_of(node, struct feed, node);

		if (feed->srq == srq)
			return feed;
	}
	return NULL;
}

int dca__room_feed(struct room *room, struct dca_verbs_srq *srq,
		   bool has_senders)
{
	struct feed *feed;

	if (feed_of(room, srq))
		return 0;
	feed = calloc(1, sizeof(*feed));
	if (!feed)
		return -ENOMEM;
	feed->srq = srq;
	feed->most = dca__room_claim(room, 1, srq->max_posted, has_senders);
	if (!feed->most) {
		free(feed);
		return -E2BIG;
	}
	list_add(&room->feeds, &feed->node);
	if (feed->most < srq->queue.ceiling)
		srq_limit(srq, feed->most);
	return 0;
}

bool dca__room_refeed(struct room *room, struct dca_verbs_srq *srq)
{
	struct feed *feed = feed_of(room, srq);
	uint32_t aside;

	if (!feed)
		return false;
	aside = srq->queue.stragglers.count;
	/* A QP holds one at most. */
	if (!srq->has_strangers)
		aside = min_u32(aside, room->qps->count);
	room->our_receives += (uint64_t)aside - feed->aside + feed->cut;
	feed->aside = aside;
	if (room->our_receives + room->in_flight >= (uint32_t)room->cq->cqe)
		dca__room_grow(room);
	feed->cut = (uint32_t)min_u64(
		sub_or_zero(room->our_receives + max_u32(room->in_flight, 1),
			    (uint32_t)room->cq->cqe),
		min_u32(aside, feed->most - 1));
	room->our_receives -= feed->cut;
	dca__room_plan(room);
	return feed->cut;
}

uint32_t dca__room_fed(struct room *room, struct dca_verbs_srq *srq)
{
	const struct feed *feed = feed_of(room, srq);

	return feed ? feed->most - feed->cut : srq->max_posted;
}

void dca__room_unfeed(struct room *room, struct dca_verbs_srq *srq)
{
	struct feed *feed = feed_of(room, srq);

	if (!feed)
		return;
	room->our_receives -= feed->most + feed->aside - feed->cut;
	list_remove(&feed->node);
	free(feed);
	dca__room_plan(room);
}
