// SPDX-License-Identifier: BSD-2-Clause
#include "events.h"

/* Under hub::lock. */
static void unlist_if_none_is_due(struct dca_verbs_qp *qp)
{
	if (!qp->turn_is_due && !qp->drained_is_due)
		list_remove(&qp->event_node);
}

void dca__event_cancel(struct dca_verbs_qp *qp, unsigned int reasons)
{
	struct hub *hub = qp->cq->hub;

	qp->awaited &= (uint8_t)~reasons;
	pthread_mutex_lock(&hub->lock);
	qp->turn_is_due &= !(reasons & AWAITS_TURN);
	qp->drained_is_due &= !(reasons & AWAITS_DRAIN);
	unlist_if_none_is_due(qp);
	pthread_mutex_unlock(&hub->lock);
}

void dca__event_owe(struct dca_verbs_qp *qp, enum awaited reason)
{
	if (qp->awaited & reason)
		return;
	dca__event_cancel(qp,
			  reason & AWAITS_TURN ? AWAITS_TURN : AWAITS_DRAIN);
	qp->awaited |= (uint8_t)reason;
	qp->fast_depth = 0;
}

void dca__event_give(struct dca_verbs_qp *qp, unsigned int reasons)
{
	struct hub *hub = qp->cq->hub;
	bool is_first;

	reasons &= qp->awaited;
	if (!reasons)
		return;
	qp->awaited &= (uint8_t)~reasons;
	pthread_mutex_lock(&hub->lock);
	qp->turn_is_due |= (reasons & AWAITS_TURN) != 0;
	qp->drained_is_due |= (reasons & AWAITS_DRAIN) != 0;
	is_first = list_empty(&hub->with_events);
	if (list_empty(&qp->event_node))
		list_add_tail(&hub->with_events, &qp->event_node);
	pthread_mutex_unlock(&hub->lock);
	if (is_first)
		dca_service_notify(hub->service);
}

uint32_t dca__events_take(void *context, uint32_t max, struct dca_event *events)
{
	struct hub *hub = context;
	uint32_t count = 0;

	pthread_mutex_lock(&hub->lock);
	while (count < max && !list_empty(&hub->with_events)) {
		struct dca_verbs_qp *qp = list_first(
			&hub->with_events, struct dca_verbs_qp, event_node);

		events[count++] = (struct dca_event){
			.user_data = qp->user_data,
			.kind = qp->turn_is_due ? DCA_EVENT_TURN :
						  DCA_EVENT_DRAINED,
		};
		qp->drained_is_due &= qp->turn_is_due;
		qp->turn_is_due = false;
		unlist_if_none_is_due(qp);
	}
	pthread_mutex_unlock(&hub->lock);
	return count;
}
