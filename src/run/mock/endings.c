// SPDX-License-Identifier: BSD-2-Clause
/* How requests and receives leave their queues: completed, flushed or dropped. */
#include "records.h"
#include "schedule.h"

/*
 * Of a failure only wr_id, status and qp_num are valid. The opcode is made to
 * mislead half of the time, so that a program which trusts it is found out.
 */
static void spoil(struct ibv_wc *wc)
{
	static bool as_receive;

	as_receive = !as_receive;
	*wc = (struct ibv_wc){ .wr_id = wc->wr_id,
			       .status = wc->status,
			       .opcode = as_receive ? IBV_WC_RECV : IBV_WC_SEND,
			       .qp_num = wc->qp_num };
}

static bool report(struct nic_qp *qp, struct ibv_cq *cq, struct cqe *cqe,
		   bool solicited)
{
	if (cqe->wc.status == IBV_WC_WR_FLUSH_ERR &&
	    nic_has(DCA_NIC_DROPS_FLUSHES))
		return false;
	cqe->wc.qp_num = qp->ibv.qp_num;
	cqe->life = qp->life;
	if (cqe->wc.status)
		spoil(&cqe->wc);
	if (!dca__nic_cq_push(to_cq(cq), cqe, solicited))
		return false;
	qp->unpolled++;
	return true;
}

static void watch_limit(struct nic_srq *srq)
{
	const struct ibv_async_event event = {
		.element.srq = &srq->ibv,
		.event_type = IBV_EVENT_SRQ_LIMIT_REACHED,
	};

	if (srq->queue.count >= srq->limit)
		return;
	srq->limit = 0;
	dca__nic_raise(&to_context(srq->ibv.context)->async, &srq->object,
		       event);
}

bool dca__nic_take_receive(struct nic_qp *qp)
{
	struct receive_queue *queue = receives_of(qp);

	if (qp->arriving || !queue->count)
		return qp->arriving;
	qp->arriving = list_first(&queue->receives, struct receive, node);
	list_remove(&qp->arriving->node);
	queue->count--;
	qp->arriving_has_place = !nic_has(DCA_NIC_FREES_EARLY);
	queue->places -= !qp->arriving_has_place;
	if (qp->ibv.srq)
		watch_limit(to_srq(qp->ibv.srq));
	return true;
}

static void drop_receive(struct receive *receive)
{
	dca__nic_record_put(receive, receive_size(receive->num_sge));
}

void dca__nic_end_receive(struct nic_qp *qp, struct ibv_wc wc, bool solicited)
{
	struct cqe cqe = { .wc = wc, .receive_places = qp->arriving_has_place };

	cqe.wc.wr_id = qp->arriving->wr_id;
	drop_receive(qp->arriving);
	qp->arriving = NULL;
	if (report(qp, qp->ibv.recv_cq, &cqe, solicited))
		qp->unpolled_receives += cqe.receive_places;
}

static enum ibv_wc_opcode completion_opcode(enum ibv_wr_opcode opcode)
{
	switch (opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return IBV_WC_RDMA_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_WC_RDMA_READ;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return IBV_WC_COMP_SWAP;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_WC_FETCH_ADD;
	case IBV_WR_LOCAL_INV:
		return IBV_WC_LOCAL_INV;
	case IBV_WR_BIND_MW:
		return IBV_WC_BIND_MW;
	case IBV_WR_TSO:
		return IBV_WC_TSO;
	default:
		return IBV_WC_SEND;
	}
}

void dca__nic_drop_request(struct nic_qp *qp, struct request *request)
{
	list_remove(&request->node);
	dca__nic_record_put(request, request->size);
	qp->pending--;
	qp->retries = qp->rnr_retries = 0;
	dca__nic_unschedule(qp);
	dca__nic_schedule(qp);
}

void dca__nic_end_request(struct nic_qp *qp, struct request *request,
			  enum ibv_wc_status status, uint64_t length)
{
	const struct ibv_send_wr *wr = &request->wr;
	struct cqe cqe = { .wc = { .wr_id = wr->wr_id,
				   .status = status,
				   .opcode = completion_opcode(wr->opcode) } };

	/* Hardware gives no length for what it only sent. */
	if (fetches(wr->opcode))
		cqe.wc.byte_len = (uint32_t)length;
	if (nic_has(DCA_NIC_FREES_EARLY))
		qp->send_places--;
	else
		qp->unreported++;
	cqe.send_places = qp->unreported;
	if ((status || qp->sig_all || wr->send_flags & IBV_SEND_SIGNALED) &&
	    report(qp, qp->ibv.send_cq, &cqe, false))
		qp->unreported = 0;
	dca__nic_drop_request(qp, request);
}

void dca__nic_drop_receives(struct receive_queue *queue)
{
	list_for_each_safe(node, &queue->receives)
		drop_receive(container_of(node, struct receive, node));
	list_init(&queue->receives);
	queue->count = queue->places = 0;
}

void dca__nic_flush_sends(struct nic_qp *qp)
{
	while (qp->pending && !nic_has(DCA_NIC_LATE_FLUSHES))
		dca__nic_end_request(qp, oldest_request(qp),
				     IBV_WC_WR_FLUSH_ERR, 0);
	dca__nic_unschedule(qp);
	dca__nic_schedule(qp);
}

void dca__nic_flush_receives(struct nic_qp *qp)
{
	const struct ibv_wc flushed = { .status = IBV_WC_WR_FLUSH_ERR };

	if (!qp->ibv.srq) {
		while (dca__nic_take_receive(qp))
			dca__nic_end_receive(qp, flushed, false);
	} else if (qp->arriving && !nic_has(DCA_NIC_LOSES_ARRIVING)) {
		dca__nic_end_receive(qp, flushed, false);
	}
}

void dca__nic_move_to_err(struct nic_qp *qp)
{
	bool was_in_err = qp->attr.qp_state == IBV_QPS_ERR;

	qp->attr.qp_state = IBV_QPS_ERR;
	dca__nic_flush_sends(qp);
	dca__nic_flush_receives(qp);
	if (qp->ibv.srq && !was_in_err)
		raise_on_qp(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void dca__nic_empty_qp(struct nic_qp *qp)
{
	if (qp->unpolled && nic_has(DCA_NIC_CLEANS_CQS)) {
		dca__nic_cq_clean(to_cq(qp->ibv.send_cq), qp);
		dca__nic_cq_clean(to_cq(qp->ibv.recv_cq), qp);
	}
	while (qp->pending)
		dca__nic_drop_request(qp, oldest_request(qp));

	/* Providers free an SRQ's place only for a completion, so this one is lost. */
	if (qp->arriving)
		drop_receive(qp->arriving);
	receives_of(qp)->places -= qp->unpolled_receives;
	dca__nic_drop_receives(&qp->own_receives);
	qp->arriving = NULL;
	qp->unpolled = qp->unpolled_receives = 0;
	qp->send_places = qp->unreported = 0;
	qp->life = ++dca__nic.last_handle;
}
