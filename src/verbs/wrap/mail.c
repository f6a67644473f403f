// SPDX-License-Identifier: BSD-2-Clause
#include "mail.h"
#include "../post/events.h"

#define MAIL_BATCH 32

static void deliver(const struct dca_event *event)
{
	void *addressee = (void *)(uintptr_t)event->user_data;

	if (event->kind == DCA_EVENT_LEASE) {
		struct recv_queue *queue = addressee;

		lock_take(queue->lock);
		dca__recv_refill(queue);
		lock_drop(queue->lock);
	} else {
		struct dca_verbs_qp *qp =
			container_of(addressee, struct dca_verbs_qp, borrower);

		lock_take(&qp->cq->lock);
		dca__event_give(qp, AWAITS_MEMORY);
		lock_drop(&qp->cq->lock);
	}
}

void dca__take_mail(struct hub *hub)
{
	struct dca_event events[MAIL_BATCH];
	int count;

	do {
		count = dca_service_poll(hub->service, MAIL_BATCH, events);
		for (int i = 0; i < count; i++)
			deliver(&events[i]);
	} while (count == MAIL_BATCH);
}

void dca__slow_posts(struct hub *hub)
{
	pthread_mutex_lock(&hub->lock);
	list_for_each(node, &hub->watched[WATCH_BUSY])
		WRITE_ONCE(container_of(node, struct dca_verbs_cq, watch_node)
				   ->posts_fast,
			   false);
	pthread_mutex_unlock(&hub->lock);
}

void dca__feed_hungry(struct hub *hub)
{
	int cancel_state = defer_cancel();

	pthread_mutex_lock(&hub->upkeep_lock);
	dca__take_mail(hub);
	pthread_mutex_unlock(&hub->upkeep_lock);
	allow_cancel(cancel_state);
}
