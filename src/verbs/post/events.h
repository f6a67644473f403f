/* SPDX-License-Identifier: BSD-2-Clause */
/* The events that a QP is owed after a call that could not go on. */
#ifndef DCA_VERBS_EVENTS_H
#define DCA_VERBS_EVENTS_H

#include "post.h"

#define AWAITS_TURN (AWAITS_COMPLETION | AWAITS_MEMORY)
#define AWAITS_EVENT (AWAITS_TURN | AWAITS_DRAIN)

/* This takes the place of any event of that kind that is owed or due. */
void dca__event_owe(struct dca_verbs_qp *qp, enum awaited reason);
/* Makes those due that are owed for any of @reasons. */
void dca__event_give(struct dca_verbs_qp *qp, unsigned int reasons);
/* Drops them instead, owed or due. */
void dca__event_cancel(struct dca_verbs_qp *qp, unsigned int reasons);
/* The hub's take_events op. It needs no lock. */
uint32_t dca__events_take(void *context, uint32_t max,
			  struct dca_event *events);

#endif
