// SPDX-License-Identifier: BSD-2-Clause
/* A CQ's upkeep: turns, polling it when nobody else does, and quiet tails. */
#include <stdlib.h>

#include "post.h"

#define EVENT_BATCH 32
/* While only upkeep moves requests; while the caller polls; while none moves. */
#define BUSY_TICK_NS (100 * NS_PER_US)
#define ATTENDED_TICK_NS (4 * NS_PER_MS)
#define LONGEST_TICK_NS (128 * NS_PER_MS)

/* The lock keeps each QP that an event names from being destroyed. */
static void pass_on_turns(struct dca_verbs_cq *cq)
{
	struct dca_event events[EVENT_BATCH];
	int count;

	do {
		count = dca_service_poll(cq->service, EVENT_BATCH, events);
		for (int i = 0; i < count; i++) {
			struct dca_verbs_qp *qp =
				(void *)(uintptr_t)events[i].user_data;

			if (qp->turn == TURN_FOR_MEMORY)
				dca__turn_give(qp);
		}
	} while (count == EVENT_BATCH);
}

/* No completion will come to make room, so whoever waits for that is told. */
static void look_for_loss(struct dca_verbs_cq *cq)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	if (dca_pool_query(cq->pool, &stats) || !stats.device_lost)
		return;
	cq->lost = true;
	while (!list_empty(&cq->owed))
		dca__turn_give(
			list_first(&cq->owed, struct dca_verbs_qp, turn_node));
}

static void tick(struct dca_verbs_cq *cq, uint64_t now_ns)
{
	bool moved = !cq->attended && dca__harvest(cq, DCA_VERBS_MAX_KEPT);
	bool posted = cq->stats.requests != cq->requests_at_tick;

	dca__end_tails(cq, false);
	if (moved)
		cq->tick_ns = BUSY_TICK_NS;
	else if (posted)
		cq->tick_ns = smaller(2 * cq->tick_ns, ATTENDED_TICK_NS);
	else
		cq->tick_ns = smaller(2 * cq->tick_ns, LONGEST_TICK_NS);
	if (cq->tick_ns > ATTENDED_TICK_NS)
		look_for_loss(cq);

	cq->attended = false;
	cq->calm = false;
	cq->requests_at_tick = cq->stats.requests;
	cq->tick_at_ns = now_ns + cq->tick_ns;
	if (cq->lost || (!posted && !cq->in_flight && !cq->stats.held))
		cq->tick_at_ns = NEVER;
	/* A post brings a distant look forward. */
	cq->watched = cq->tick_at_ns != NEVER &&
		      cq->tick_ns <= ATTENDED_TICK_NS;
}

/* Frees what a burst has left, once the CQ has been idle for idle_ns. */
static uint64_t trim(struct dca_verbs_cq *cq, uint64_t now_ns)
{
	bool ring = !cq->kept.count && cq->kept.capacity > WORTH_TRIMMING;

	if (!ring && cq->spare_reservation_count <= WORTH_TRIMMING)
		return NEVER;
	if (!cq->trim_at_ns)
		cq->trim_at_ns = later_by(now_ns, cq->idle_ns);
	if (now_ns < cq->trim_at_ns)
		return cq->trim_at_ns;
	if (ring) {
		free(cq->kept.ring);
		cq->kept = (struct kept){ 0 };
	}
	dca__reservations_trim(cq);
	return NEVER;
}

uint64_t dca__cq_upkeep(void *context, uint64_t now_ns)
{
	struct dca_verbs_cq *cq = context;
	uint64_t next_ns;

	lock_take(&cq->lock);
	pass_on_turns(cq);
	if (now_ns >= cq->tick_at_ns)
		tick(cq, now_ns);
	next_ns = cq->tick_at_ns == NEVER ? trim(cq, now_ns) : cq->tick_at_ns;
	lock_drop(&cq->lock);
	return next_ns;
}
