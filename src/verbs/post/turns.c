// SPDX-License-Identifier: BSD-2-Clause
/* Asking the pool's event loop for upkeep, and giving it the QPs' turns. */
#include "post.h"

#define FIRST_TICK_NS NS_PER_MS

void dca__cq_watch(struct dca_verbs_cq *cq)
{
	cq->watched = true;
	cq->trim_at_ns = 0;
	cq->tick_ns = FIRST_TICK_NS;
	cq->tick_at_ns = clock_ns() + FIRST_TICK_NS;
	dca_service_schedule(cq->service, cq->tick_at_ns);
}

void dca__turn_owe(struct dca_verbs_qp *qp, enum turn turn)
{
	qp->turn = turn;
	list_move_tail(&qp->cq->owed, &qp->turn_node);
}

void dca__turn_give(struct dca_verbs_qp *qp)
{
	bool first = list_empty(&qp->cq->due);

	qp->turn = TURN_DUE;
	list_move_tail(&qp->cq->due, &qp->turn_node);
	if (first)
		dca_service_notify(qp->cq->service);
}

uint32_t dca__turns_take(void *context, uint32_t max, struct dca_event *events)
{
	struct dca_verbs_cq *cq = context;
	uint32_t count = 0;

	lock_take(&cq->lock);
	while (count < max && !list_empty(&cq->due)) {
		struct dca_verbs_qp *qp =
			list_first(&cq->due, struct dca_verbs_qp, turn_node);

		list_remove(&qp->turn_node);
		qp->turn = TURN_NONE;
		events[count++] = (struct dca_event){
			.user_data = qp->attr.user_data,
			.kind = DCA_EVENT_TURN,
		};
	}
	lock_drop(&cq->lock);
	return count;
}
