// SPDX-License-Identifier: BSD-2-Clause
#include "tails.h"
#include "flight.h"

static struct dca_verbs_qp *qp_of(struct list *node)
{
	return container_of(node, struct dca_verbs_qp, tail_node);
}

/* There must be room for the empty write, and nobody may need what it holds. */
bool dca__tail_leave(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (qp->tails != TAILS_ALLOWED || qp->in_flight >= qp->real_depth ||
	    !room_in_depth(qp) || cq->in_flight > cq->max_sends / 2 ||
	    dca_qp_should_signal(qp->slots))
		return false;
	qp->tail_grew = true;
	if (list_empty(&qp->tail_node))
		list_add_tail(&cq->quiet, &qp->tail_node);
	return true;
}

static bool send_empty_write(struct dca_verbs_qp *qp)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED };
	int ret;

	flight_begin(qp, &wr, EMPTY_WRITE | OWN_SIGNAL);
	flights_count(qp, 1);
	flights_post(qp, &wr, 1, &ret);
	list_remove(&qp->tail_node);
	if (ret)
		return false;
	qp->ending_tail = true;
	qp->unsignaled = 0;
	qp->cq->stats.empty_writes++;
	return true;
}

void dca__tails_end(struct dca_verbs_cq *cq, bool all)
{
	list_for_each_safe(node, &cq->quiet) {
		struct dca_verbs_qp *qp = qp_of(node);

		/* The device flushes the tail of a QP that has failed. */
		if (!qp->unsignaled || qp->failed || qp->closing)
			list_remove(node);
		else if (qp->tail_grew && !all)
			qp->tail_grew = false;
		else if (!qp->ending_tail && room_on_device(qp))
			send_empty_write(qp);
	}
}

/*
 * A tail that succeeded before the QP entered ERR is not flushed. An empty write
 * is, and needs no permission for that; but UD has none, and iWARP refuses it.
 */
void dca__tail_end_in_error(struct dca_verbs_qp *qp)
{
	enum ibv_qp_type type = qp->real->qp_type;

	if ((type == IBV_QPT_RC || type == IBV_QPT_UC) && send_empty_write(qp))
		return;
	list_move_tail(&qp->cq->dead_tails, &qp->tail_node);
	qp->cq->polls_fast = false;
}

/* Their flushes would have come by now, so they succeeded. */
void dca__tails_retire_dead(struct dca_verbs_cq *cq)
{
	list_for_each_safe(node, &cq->dead_tails) {
		struct dca_verbs_qp *qp = qp_of(node);

		list_remove(node);
		if (!qp->failed || !qp->in_flight || awaits_signal(qp))
			continue;
		dca__flights_retire(qp, newest_flight(qp));
		qp->failed = qp->held;
		list_move(&cq->ready, &qp->ready_node);
	}
}
