/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who is served when memory is short.
 *
 * Waiters are served by rank, control ones first, and keep their rank if a turn
 * fails. A turn comes with a *grant*: memory that is set aside for it.
 *
 * If the pool must grow first, upkeep registers the mem. But a program need not
 * run upkeep, so a QP that has met no refusal gets one turn to register it in its
 * own claim. That *grower* is granted only room under the caps.
 *
 * The first in line holds back all who come later. If that has not served it
 * after idle_ns, it and those behind it stand aside: each is then served as soon
 * as it fits, and together they go first again for a sixteenth of the time. The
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
/* Frees a turn's grant, so that its claim can take it. */
void dca__turn_release(struct qp_set *set, struct waiter *waiter);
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
