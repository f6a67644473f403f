// SPDX-License-Identifier: BSD-2-Clause
#include "visit.h"

void dca__visit_end(struct visitor *visitor)
{
	struct recv_queue *queue = visitor->queue;

	if (!queue)
		return;
	visitor->queue = NULL;
	if (queue->least < queue->ceiling)
		dca__recv_note_load(queue, visitor->empties);
	dca__recv_refill(queue);
	if (queue->srq)
		lock_drop(&srq_of(queue)->lock);
}

uint64_t dca__visit_srqs(struct visitor *visitor, struct hub *hub, uint64_t id)
{
	uint64_t lease_id = 0;

	if (visitor->queue && visitor->queue->srq)
		lease_id = dca__recv_arrive(visitor->queue, id);
	if (lease_id || !READ_ONCE(hub->has_srqs))
		return lease_id;
	dca__visit_end(visitor);
	pthread_mutex_lock(&hub->srqs_lock);
	list_for_each(node, &hub->srqs) {
		struct dca_verbs_srq *srq =
			container_of(node, struct dca_verbs_srq, node);

		lock_take(&srq->lock);
		lease_id = dca__recv_arrive(&srq->queue, id);
		if (lease_id) {
			visitor->queue = &srq->queue;
			break;
		}
		lock_drop(&srq->lock);
	}
	pthread_mutex_unlock(&hub->srqs_lock);
	return lease_id;
}
