// SPDX-License-Identifier: BSD-2-Clause
#include "turns.h"

#define EVENT_BATCH 32

void dca__turn_owe(struct dca_verbs_qp *qp, enum turn turn)
{
	qp->turn = turn;
	qp->fast_depth = 0;
	list_move_tail(&qp->cq->owed, &qp->turn_node);
}

void dca__turn_give(struct dca_verbs_qp *qp, enum turn reason)
{
	bool first = list_empty(&qp->cq->due);

	if (qp->turn != reason)
		return;
	qp->turn = TURN_DUE;
	list_move_tail(&qp->cq->due, &qp->turn_node);
	if (first)
		dca_service_notify(qp->cq->service);
}

/* A claim that succeeds ends the ring's wait, and the pool then sends no event. */
void dca__turn_recheck(struct dca_verbs_qp *qp)
{
	struct dca_qp_info info = { .struct_size = sizeof(info) };

	dca_qp_query(qp->waiting_ring, &info);
	if (!(info.state & DCA_QP_STATE_WAITING))
		dca__turn_give(qp, TURN_FOR_MEMORY);
}

/* The lock keeps each QP that an event names from being destroyed. */
bool dca__turns_pass_on(struct dca_verbs_cq *cq)
{
	struct dca_event events[EVENT_BATCH];
	bool any = false;
	int count;

	do {
		count = dca_service_poll(cq->service, EVENT_BATCH, events);
		for (int i = 0; i < count; i++)
			dca__turn_give((void *)(uintptr_t)events[i].user_data,
				       TURN_FOR_MEMORY);
		any |= count > 0;
	} while (count == EVENT_BATCH);
	return any;
}

void dca__turns_give_all(struct dca_verbs_cq *cq)
{
	while (!list_empty(&cq->owed)) {
		struct dca_verbs_qp *qp =
			list_first(&cq->owed, struct dca_verbs_qp, turn_node);

		dca__turn_give(qp, qp->turn);
	}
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
