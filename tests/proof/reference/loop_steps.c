// SPDX-License-Identifier: BSD-2-Clause
/* Steps that do what an event loop does. */
#include "reference.h"

/* Enough for a waiter to stand aside and then be probed, at one retry a tick. */
#define MAX_TICKS 80

static struct ref_qp *some_told_qp(void)
{
	while (next_ready())
		;
	for_each_qp(qp) {
		if (qp->asker.told)
			return qp;
	}
	return NULL;
}

/* The manual's loop. Until a waiter has left the queue, none fails over and over. */
void step_answer_turns(void)
{
	uint32_t failures[QPS] = { 0 }, left = 0;
	struct ref_qp *qp;

	while ((qp = some_told_qp())) {
		check_step();
		claim_what_it_wants(qp);
		check_step();
		if (qp->asker.waiting)
			require(++failures[qp->index] <= 2 + left);
		else
			left++;
	}
}

/* Calls maintain just when it asks, with a newcomer after each call. */
void step_run_loop(void)
{
	static const uint32_t idles[] = { 1, 1, 3, 8, 8, 16 };
	uint64_t end_ns = rig.now_ns + pick(ref.dice, idles) * ref.idle_ns;
	bool answers = !one_in(ref.dice, 4);
	uint32_t at_once = 0, most_at_once = 2 * (QPS + LEASES + spy.mem_count);

	if (!next_waiter(NULL))
		return;
	for (uint32_t tick = 0;
	     tick < MAX_TICKS && !is_lost() && ref.next_ns <= end_ns;) {
		at_once = maintain_is_due() ? at_once + 1 : 0;
		tick += !at_once;
		require(at_once <= most_at_once);
		maintain(at_once ? 0 : ref.next_ns - rig.now_ns);
		check_step();
		if (answers)
			step_answer_turns();
		if (!at_once)
			probe_with_a_lease();
	}
}

static void note_event(const struct dca_event *event)
{
	struct ref_qp *qp = &ref_qps[event->user_data % QPS];

	switch (event->kind) {
	case DCA_EVENT_TURN:
		note_turn(qp);
		break;
	case DCA_EVENT_LEASE:
		note_lease_event(event);
		break;
	case DCA_EVENT_STALLED:
		require(qp->rig.qp && claimed_on(qp, DCA_RING_SEND));
		break;
	default:
		require(event->kind == DCA_EVENT_LOST && is_lost() &&
			!ref.loss_told);
		ref.loss_told = true;
	}
}

void step_dispatch(void)
{
	struct dca_event events[3];
	int count;

	/* Dispatch may maintain too, and does not say when to call again. */
	maintain(0);
	check_step();
	do {
		trace("dispatch", 0);
		count = dca_pool_dispatch(rig.pool, LENGTH(events), events);
		require(count >= 0);
		ref.next_ns = 0;
		note_maintenance();
		for (int i = 0; i < count; i++)
			note_event(&events[i]);
	} while (count == LENGTH(events));
	require_eq(ref.loss_told, is_lost());
	check_step();
	for (uint32_t i = 0; i < LEASES; i++)
		require(!ref.leases[i].awaits_event ||
			ref.leases[i].asker.waiting);
	maintain(0);
}
