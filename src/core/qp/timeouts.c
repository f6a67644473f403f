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

/* Those behind the first have had the same chance as it, so they all go. */
static void stand_all_aside(struct qp_set *set, struct list *line)
{
	while (!list_empty(line))
		dca__queue_stand_aside(set, first_waiter(line));
}

/* Gives when the first waiter of the line is to stand aside, or NEVER. */
static uint64_t time_first(struct qp_set *set, struct line *line,
			   uint64_t now_ns)
{
	struct waiter *first = line->first;
	uint64_t aside_ns;

	/* Go on timing one whose turns keep failing, or it would never time out. */
	if (!first || !first->has_failed || !waiter_has_turn(first))
		first = first_waiter(&line->waiters);
	if (first != line->first || line->first_since_ns == NEVER)
		line->first_since_ns = now_ns;
	line->first = first;
	if (!first)
		return NEVER;

	aside_ns =
		time_after(line->first_since_ns, set->device->config.idle_ns);
	if (now_ns < aside_ns)
		return aside_ns;
	waiter_set_stood_aside(&set->queue, first, true);
	line->first = NULL;
	stand_all_aside(set, &line->waiters);
	return NEVER;
}

/* The same for both. While a control waiter is first, the bulk one's time stands still. */
static uint64_t time_firsts(struct qp_set *set, uint64_t now_ns)
{
	struct queue *queue = &set->queue;
	struct line *control = &queue->lines[ACCOUNT_CONTROL];
	struct line *bulk = &queue->lines[ACCOUNT_BULK];
	uint64_t control_ns, bulk_ns;

	if (control->first && bulk->first && bulk->first_since_ns != NEVER)
		bulk->first_since_ns += now_ns - queue->lines_timed_ns;
	queue->lines_timed_ns = now_ns;
	control_ns = time_first(set, control, now_ns);
	bulk_ns = time_first(set, bulk, now_ns);
	return control->first ? control_ns : bulk_ns;
}

static void time_lines(struct qp_set *set, uint64_t now_ns, uint64_t *next_ns)
{
	struct queue *queue = &set->queue;
	bool went_first = queue->aside_go_first;

	if (!queue->stood_aside)
		queue->aside_since_ns = now_ns;
	*next_ns = min_u64(*next_ns, time_firsts(set, now_ns));
	queue->aside_go_first = queue->stood_aside &&
				goes_first_again(queue->aside_since_ns, now_ns,
						 set->device->config.idle_ns,
						 next_ns);
	queue->changed |= went_first != queue->aside_go_first;
}

static void time_dest(struct qp_set *set, struct dest *dest, uint64_t now_ns,
		      uint64_t *next_ns)
{
	uint64_t idle_ns = set->device->config.idle_ns, aside_ns;

	if (dest->first_rank != first_waiter(&dest->parked)->rank) {
		dest->first_rank = first_waiter(&dest->parked)->rank;
		dest->first_since_ns = now_ns;
	}
	aside_ns = time_after(dest->first_since_ns, idle_ns);
	if (now_ns < aside_ns) {
		dest->lets_pass = false;
		*next_ns = min_u64(*next_ns, aside_ns);
		return;
	}
	dest->lets_pass = !goes_first_again(aside_ns, now_ns, idle_ns, next_ns);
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
	/* Serve first, so that nobody stands aside who fits by now. */
	if (turns_are_due(set))
		dca__turns_give(set);
	time_lines(set, now_ns, &next_ns);
	list_for_each_safe(node, &queue->parked_dests)
		time_dest(set, container_of(node, struct dest, parked_node),
			  now_ns, &next_ns);
	return next_ns;
}
