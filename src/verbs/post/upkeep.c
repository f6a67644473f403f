// SPDX-License-Identifier: BSD-2-Clause
#include "upkeep.h"
#include "harvest.h"
#include "reserve.h"
#include "tails.h"
#include "turns.h"

#define FIRST_TICK_NS NS_PER_MS
/* While only upkeep moves requests; while the caller posts; while none moves. */
#define BUSY_TICK_NS (100 * NS_PER_US)
#define POSTING_TICK_NS (4 * NS_PER_MS)
#define LONGEST_TICK_NS (128 * NS_PER_MS)
#define LOSS_CHECK_NS (32 * NS_PER_MS)

void dca__cq_watch(struct dca_verbs_cq *cq)
{
	cq->watched = true;
	cq->trim_at_ns = 0;
	cq->tick_ns = FIRST_TICK_NS;
	cq->tick_at_ns = monotonic_ns() + FIRST_TICK_NS;
	dca_service_schedule(cq->service, cq->tick_at_ns);
}

/* No completion will come to make room, so whoever waits for that is told. */
static void check_for_loss(struct dca_verbs_cq *cq, uint64_t now_ns)
{
	struct dca_pool_stats stats = { .struct_size = sizeof(stats) };

	cq->loss_check_at_ns = now_ns + LOSS_CHECK_NS;
	if (dca_pool_query(cq->pool, &stats) || !stats.device_lost)
		return;
	cq->lost = true;
	dca__turns_give_all(cq);
}

static void tick(struct dca_verbs_cq *cq, uint64_t now_ns)
{
	bool moved = !cq->caller_polled && dca__harvest(cq, DCA_VERBS_MAX_KEPT);
	bool posted = requests_taken(cq) != cq->requests_at_tick;

	dca__tails_end(cq, false);
	if (moved)
		cq->tick_ns = BUSY_TICK_NS;
	else
		cq->tick_ns = min_u64(2 * cq->tick_ns, posted ?
							       POSTING_TICK_NS :
							       LONGEST_TICK_NS);

	/* Only a slow poll says that the caller has polled, so make the next one so. */
	cq->caller_polled = false;
	cq->polls_fast = false;
	cq->requests_at_tick = requests_taken(cq);
	cq->tick_at_ns = now_ns + cq->tick_ns;
	if (cq->lost || (!posted && !cq->in_flight && !cq->stats.held))
		cq->tick_at_ns = NEVER;
	/* A post brings a distant tick forward. */
	cq->watched = cq->tick_at_ns != NEVER && cq->tick_ns <= POSTING_TICK_NS;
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
	if (ring)
		dca__kept_resize(&cq->kept, 0);
	dca__reservations_trim(cq);
	return NEVER;
}

uint64_t dca__cq_upkeep(void *context, uint64_t now_ns)
{
	struct dca_verbs_cq *cq = context;
	bool had_turns, tick_is_due;
	uint64_t next_ns;

	lock_take(&cq->lock);
	had_turns = dca__turns_pass_on(cq);
	tick_is_due = now_ns >= cq->tick_at_ns;
	/*
	 * The query is too dear for every tick. The pool runs this at once on a
	 * loss, so a run that nothing else explains is a reason to make it.
	 */
	if ((!had_turns && !tick_is_due) || now_ns >= cq->loss_check_at_ns)
		check_for_loss(cq, now_ns);
	if (tick_is_due)
		tick(cq, now_ns);
	next_ns = cq->tick_at_ns == NEVER ? trim(cq, now_ns) : cq->tick_at_ns;
	lock_drop(&cq->lock);
	return next_ns;
}
