// SPDX-License-Identifier: BSD-2-Clause
/* The invariants of the waiting queue, which hold as each call leaves the pool. */
#include "qp.h"

/* A longer queue is not checked, or a call's cost would grow with it. */
#define MOST_WAITERS_CHECKED 256U

/* The counts of struct queue, as a walk over its lists finds them. */
struct recount {
	uint32_t in_state[WAIT_LAPSED + 1];
	uint32_t leases_queued, turns, stuck, granted_buffers;
};

static void check_waiter(const struct qp_set *set, const struct waiter *waiter,
			 struct recount *found)
{
	const struct dest *dest = dca__waiter_dest(waiter);
	bool has_turn = waiter_has_turn(waiter);

	CHECK(waiter->rank <= set->queue.last_rank);
	CHECK(waiter->grant == GRANT_NOTHING ||
	      (has_turn && !waiter->is_lease));
	CHECK(!waiter->stuck || waiter->state == WAIT_IN_LINE ||
	      waiter->state == WAIT_ASIDE);
	CHECK(waiter->stood_aside || waiter->state != WAIT_ASIDE);
	CHECK(!dest || READ_ONCE(dest->charge) & DEST_HAS_WAITERS);
	CHECK(!dest || dest->unparked != waiter ||
	      waiter->state == WAIT_IN_LINE);

	found->in_state[waiter->state]++;
	found->leases_queued += waiter->is_lease && !has_turn;
	found->turns += !waiter->is_lease && has_turn;
	found->stuck += waiter->stuck;
	found->granted_buffers += waiter->grant == GRANT_MEMORY &&
				  !waiter->count;
}

static void check_list(const struct qp_set *set, const struct list *list,
		       enum wait_state state, struct recount *found)
{
	uint64_t last_rank = 0;

	list_for_each(node, list) {
		const struct waiter *waiter =
			container_of(node, struct waiter, node);

		CHECK(waiter->state == state);
		CHECK(waiter_has_turn(waiter) || waiter->rank > last_rank);
		last_rank = waiter->rank;
		check_waiter(set, waiter, found);
	}
}

static void check_lists(const struct qp_set *set, struct recount *found)
{
	const struct queue *queue = &set->queue;

	for (enum account account = 0; account < ACCOUNTS; account++) {
		const struct line *line = &queue->lines[account];

		check_list(set, &line->waiters, WAIT_IN_LINE, found);
		check_list(set, &line->aside, WAIT_ASIDE, found);
	}
	list_for_each(node, &queue->parked_dests) {
		const struct dest *dest =
			container_of(node, struct dest, parked_node);

		CHECK(dest->has_parked && !list_empty(&dest->parked));
		check_list(set, &dest->parked, WAIT_PARKED, found);
	}
	list_for_each(node, &queue->inboxes) {
		const struct inbox *inbox =
			container_of(node, struct inbox, node);

		check_list(set, &inbox->qps, WAIT_READY, found);
		check_list(set, &inbox->leases, WAIT_READY, found);
	}
	check_list(set, &queue->told, WAIT_TOLD, found);
	check_list(set, &queue->told_earlier, WAIT_TOLD, found);
}

void dca__queue_check(const struct qp_set *set)
{
	const struct queue *queue = &set->queue;
	struct recount found = { 0 };

	if (queue->queued + queue->turns + queue->leases.count >
	    MOST_WAITERS_CHECKED)
		return;
	check_lists(set, &found);
	CHECK(queue->queued_for_pool ==
	      found.in_state[WAIT_IN_LINE] + found.in_state[WAIT_ASIDE]);
	CHECK(queue->queued ==
	      queue->queued_for_pool + found.in_state[WAIT_PARKED]);
	CHECK(queue->leases_queued == found.leases_queued);
	CHECK(queue->turns == found.turns && queue->stuck == found.stuck);
	CHECK(queue->granted_buffers == found.granted_buffers);

	CHECK(!queue->grower || waiter_has_turn(queue->grower));
	/* An open bin would hand freed memory past the waiters. */
	CHECK(!queue->queued_for_pool ||
	      (set->store.bins.stay_closed && !set->store.bins.count));
	CHECK(!set->device->lost || !queue->queued);
}
