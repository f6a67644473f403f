/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP whose call was refused is owed one DCA_EVENT_TURN. */
#ifndef DCA_VERBS_TURNS_H
#define DCA_VERBS_TURNS_H

#include "post.h"

/* It replaces any that the QP is owed, or has yet to take. */
void dca__turn_owe(struct dca_verbs_qp *qp, enum turn turn);
/* Makes the QP's turn due, if it is owed one for @reason. */
void dca__turn_give(struct dca_verbs_qp *qp, enum turn reason);
/* For a QP that is owed one for memory: gives it if the wait has ended unseen. */
void dca__turn_recheck(struct dca_verbs_qp *qp);
/* Passes on the turns that the pool has given to rings. Returns whether any came. */
bool dca__turns_pass_on(struct dca_verbs_cq *cq);
void dca__turns_give_all(struct dca_verbs_cq *cq);
/* The service's op, so it takes the lock. */
uint32_t dca__turns_take(void *context, uint32_t max, struct dca_event *events);

#endif
