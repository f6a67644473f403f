// SPDX-License-Identifier: BSD-2-Clause
/* The waiting queue's timeouts, by which nobody holds the others back for ever. */
#include "turns.h"

/*
 * Small requests could starve a large waiter that has stood aside. So those aside
 * go first again for the last 3/4 idle_ns of every 12.
 */
#define CYCLE_IDLES 12U

/* Whether it is that part of the cycle. Brings @next_ns to the next change. */
static bool goes_first_again(uint64_t since_ns, uint64_t now_ns,
			     uint64_t idle_ns, uint64_t *next_ns)
{
	uint64_t idle = min_u64(idle_ns, UINT64_MAX / CYCLE_IDLES);
	uint64_t cycle_ns = CYCLE_IDLES * idle,
		 first_from_ns = cycle_ns - idle + idle / 4;
	uint64_t at_ns = cycle_ns ? (now_ns - since_ns) % cycle_ns : 0;
	bool first = at_ns >= first_from_ns;

	*next_ns = min_u64(
		*next_ns,
		time_after(now_ns, (first ? cycle_ns : first_from_ns) - at_ns));
	return first;
}

/* Gives when the @first of a list has been so for idle_ns. */
static uint64_t time_front(const struct qp_set *set, struct front *front,
			   const struct waiter *first, uint64_t now_ns)
{
	if (first->rank != front->rank)
		*front = (struct front){ first->rank, now_ns };
	return time_after(front->since_ns, set->device->config.idle_ns);
}

static void time_line(struct qp_set *set, struct line *line, uint64_t now_ns,
		      uint64_t *next_ns)
{
	const struct waiter *first = first_waiter(&line->waiters);
	uint64_t aside_ns;

	/* The one that is being timed may be away for a turn. */
	if (!first || (line->front.rank && line->front.rank < first->rank))
		return;
	aside_ns = time_front(set, &line->front, first, now_ns);
	if (now_ns < aside_ns) {
		*next_ns = min_u64(*next_ns, aside_ns);
		return;
	}
	/* Those behind the first have had the same chance as it, so they all go. */
	while (!list_empty(&line->waiters))
		dca__queue_stand_aside(set, first_waiter(&line->waiters));
}

static void time_lines(struct qp_set *set, uint64_t now_ns, uint64_t *next_ns)
{
	struct queue *queue = &set->queue;
	bool went_first = queue->aside_go_first;

	if (!anybody_is_aside(queue))
		queue->aside_since_ns = now_ns;
	for (enum account account = 0; account < ACCOUNTS; account++)
		time_line(set, &queue->lines[account], now_ns, next_ns);
	queue->aside_go_first = anybody_is_aside(queue) &&
				goes_first_again(queue->aside_since_ns, now_ns,
						 set->device->config.idle_ns,
						 next_ns);
	queue->changed |= went_first != queue->aside_go_first;
}

static void time_dest(struct qp_set *set, struct dest *dest, uint64_t now_ns,
		      uint64_t *next_ns)
{
	uint64_t aside_ns = time_front(set, &dest->front,
				       first_waiter(&dest->parked), now_ns);

	if (now_ns < aside_ns) {
		dest->lets_pass = false;
		*next_ns = min_u64(*next_ns, aside_ns);
		return;
	}
	dest->lets_pass = !goes_first_again(
		aside_ns, now_ns, set->device->config.idle_ns, next_ns);
	dca__queue_unpark(set, dest);
}

static void time_turns(struct qp_set *set, uint64_t now_ns, uint64_t *next_ns)
{
	uint64_t idle_ns = set->device->config.idle_ns;
	struct queue *queue = &set->queue;

	while (!list_empty(&queue->told_earlier) &&
	       now_ns - queue->told_ns >= idle_ns) {
		struct waiter *waiter = first_waiter(&queue->told_earlier);

		dca__turn_release(set, waiter);
		dca__queue_move(set, waiter, WAIT_LAPSED);
		dca__queue_unpark(set, dca__waiter_dest(waiter));
	}
	if (list_empty(&queue->told_earlier)) {
		list_splice(&queue->told_earlier, &queue->told);
		queue->told_ns = now_ns;
	}
	if (!list_empty(&queue->told_earlier))
		*next_ns =
			min_u64(*next_ns, time_after(queue->told_ns, idle_ns));
}

uint64_t dca__turns_upkeep(struct qp_set *set, uint64_t now_ns)
{
	struct queue *queue = &set->queue;
	uint64_t next_ns = NEVER;

	time_turns(set, now_ns, &next_ns);
	/* One whose turns keep failing is in line only until it is served below. */
	for (enum account account = 0; account < ACCOUNTS; account++) {
		const struct waiter *first =
			first_waiter(&queue->lines[account].waiters);

		if (first && first->has_failed)
			time_line(set, &queue->lines[account], now_ns,
				  &next_ns);
	}
	/* Serve first, so that nobody stands aside who fits by now. */
	if (turns_are_due(set))
		dca__turns_give(set);
	time_lines(set, now_ns, &next_ns);
	list_for_each_safe(node, &queue->parked_dests)
		time_dest(set, container_of(node, struct dest, parked_node),
			  now_ns, &next_ns);
	return next_ns;
}
