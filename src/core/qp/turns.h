/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who is served when memory is short.
 *
 * Waiters are served by rank, control ones first, and keep their rank if a turn
 * fails. A turn comes with the memory set aside, or else with room to register
 * it; if that mem is to replace empty ones, the turn holds the line. Once a mem
 * is refused, no turn is given for one as large until the next retry. For that
 * try, one who holds the line has the empty mems released that are too small.
 *
 * The first in line holds back all who come later. If that has not served it
 * after idle_ns, it and those behind it stand aside: each is then served as soon
 * as it fits, and together they hold the line for a sixteenth of the time. The
 * waiters that one destination's cap holds back do the same among themselves. A
 * turn that was told and lies unused for idle_ns passes on.
 */
#ifndef DCA_CORE_TURNS_H
#define DCA_CORE_TURNS_H

#include "qp.h"

/* Gives every turn that can be given. It never drops the pool's lock. */
void dca__turns_give(struct qp_set *set);
/* Gives every waiter an empty turn, as the device is lost. */
void dca__turns_give_to_all(struct qp_set *set);
/* Puts a waiter that has a turn in its inbox, and wakes whoever reads that. */
void dca__turn_announce(struct qp_set *set, struct waiter *waiter);
/* Frees what a turn holds, so that its claim can take it. */
void dca__turn_open(struct qp_set *set, struct waiter *waiter);
/* Takes a waiter out of the queue, from any state. */
void dca__wait_end(struct qp_set *set, struct waiter *waiter);
/* Lets time pass, and gives when to call again. */
uint64_t dca__turns_upkeep(struct qp_set *set, uint64_t now_ns);

/* Whether dca__turns_give() has anything to do. */
static inline bool turns_are_due(const struct qp_set *set)
{
	return set->queue.changed ||
	       (set->queue.queued && set->heap->has_more_room);
}

#endif
