// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Receive queues, a QP's own and shared ones. */
#include "module.h"

#define FLAG_RECORD 1
/* HIP08's way to end a list of SGEs. */
#define END_OF_LIST 0x80000000U

struct request_payload {
	u64 buffer;
	u64 record;
	u64 index_queue;
	u32 flags; /* From 5.10 on. */
	u32 reserved;
};

struct reply_payload {
	u32 number;
	u32 flags;
};

DEFINE_XARRAY(srqs);

/* Heads have 16 bits. One that is out of range is left from before a RESET. */
static u32 count_posted(u32 head, u32 taken, u32 depth)
{
	const u16 count = head - taken;

	return count <= depth ? count : 0;
}

static u32 posted_on_rq(const struct qp *qp)
{
	return count_posted(record_read(&qp->rq_record, qp->rq_head),
			    qp->rq_taken, qp->caps.recv_wqes);
}

static u32 posted_on_srq(const struct srq *srq)
{
	return count_posted(record_read(&srq->record, srq->head), srq->taken,
			    srq->depth);
}

static void read_sges(const u8 *wqe, u32 room, struct receive *receive)
{
	receive->sge_count = 0;
	for (u32 i = 0; i < room; i++) {
		const struct standin_sge sge =
			standin_read_sge(wqe + i * STANDIN_SGE_SIZE);

		if (!sge.length || sge.length == END_OF_LIST)
			break;
		receive->sges[receive->sge_count++] = sge;
	}
}

static bool take_from_rq(struct qp *qp, struct receive *receive)
{
	const u32 wqe_size = qp->caps.recv_sges * STANDIN_SGE_SIZE;
	const u8 *wqe;

	if (!posted_on_rq(qp))
		return false;
	receive->pd = qp->ibqp.pd;
	receive->wqe_index = qp->rq_taken++ % qp->caps.recv_wqes;
	wqe = standin_entry(&qp->standin, STANDIN_RQ,
			    receive->wqe_index * wqe_size);
	if (!wqe)
		standin_host_fault(&qp->context->standin,
				   "a receive on a QP that has no pages");
	read_sges(wqe, wqe ? qp->caps.recv_sges : 0, receive);
	return true;
}

static bool take_from_srq(struct srq *srq, struct receive *receive)
{
	const __le32 *indices = (const __le32 *)srq->indices.bytes;
	struct ib_event event = { .device = srq->ibsrq.device,
				  .element.srq = &srq->ibsrq,
				  .event = IB_EVENT_SRQ_LIMIT_REACHED };
	u32 index;

	if (!posted_on_srq(srq))
		return false;
	index = le32_to_cpu(READ_ONCE(indices[srq->taken++ % srq->depth]));
	if (index >= srq->depth)
		count_fault("an SRQ's index queue names no WQE");
	receive->pd = srq->ibsrq.pd;
	receive->wqe_index = index % srq->depth;
	read_sges(srq->wqes.bytes +
			  receive->wqe_index * srq->sges * STANDIN_SGE_SIZE,
		  srq->sges, receive);
	if (posted_on_srq(srq) < srq->limit) {
		srq->limit = 0;
		srq->ibsrq.event_handler(&event, srq->ibsrq.srq_context);
	}
	return true;
}

bool receive_take(struct qp *qp, struct receive *receive)
{
	return qp->ibqp.srq ? take_from_srq(to_srq(qp->ibqp.srq), receive) :
			      take_from_rq(qp, receive);
}

void receive_flush(struct qp *qp)
{
	struct completion_fields fields = { .status = STANDIN_CQE_FLUSHED,
					    .is_receive = true };

	for (u32 left = posted_on_rq(qp); left; left--) {
		fields.wqe_index = qp->rq_taken++ % qp->caps.recv_wqes;
		cq_complete(qp, &fields);
	}
}

static int destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct srq *srq = to_srq(ibsrq);

	device_withdraw(&srqs, srq->number);
	record_unpin(context_of(udata), &srq->record);
	unpin(&srq->indices);
	unpin(&srq->wqes);
	return 0;
}

static int create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
		      struct ib_udata *udata)
{
	struct ib_srq_attr *attr = &init->attr;
	struct reply_payload reply = { 0 };
	struct srq *srq = to_srq(ibsrq);
	struct request_payload request;
	int ret;

	if (!udata || init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	ret = read_request(udata, &request, sizeof(request));
	if (ret)
		return ret;
	if (!attr->max_wr || attr->max_wr > STANDIN_MAX_WQES ||
	    !attr->max_sge || attr->max_sge > STANDIN_MAX_SGES ||
	    offset_in_page(request.buffer | request.index_queue))
		return -EINVAL;
	srq->depth = attr->max_wr = roundup_pow_of_two(attr->max_wr);
	srq->sges = attr->max_sge = roundup_pow_of_two(attr->max_sge);
	if (controls.generation >= OPENEULER_5_10 && request.record)
		reply.flags = request.flags & FLAG_RECORD;

	ret = pin(ibsrq->device, request.buffer,
		  srq->depth * srq->sges * STANDIN_SGE_SIZE,
		  IB_ACCESS_LOCAL_WRITE, &srq->wqes);
	if (!ret)
		ret = pin(ibsrq->device, request.index_queue,
			  srq->depth * sizeof(__le32), IB_ACCESS_LOCAL_WRITE,
			  &srq->indices);
	if (!ret && reply.flags)
		ret = record_pin(context_of(udata), request.record,
				 &srq->record);
	if (!ret)
		ret = device_publish(&srqs, srq, &srq->number);
	reply.number = srq->number;
	if (!ret)
		ret = write_reply(udata, &reply, sizeof(reply));
	if (ret)
		destroy_srq(ibsrq, udata);
	return ret;
}

static int modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
		      enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct srq *srq = to_srq(ibsrq);

	if (mask & IB_SRQ_MAX_WR)
		return -EINVAL;
	if (!(mask & IB_SRQ_LIMIT))
		return 0;
	if (attr->srq_limit > srq->depth)
		return -EINVAL;
	mutex_lock(&device_mutex);
	srq->limit = attr->srq_limit;
	mutex_unlock(&device_mutex);
	return 0;
}

static int query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	const struct srq *srq = to_srq(ibsrq);

	*attr = (struct ib_srq_attr){ .max_wr = srq->depth,
				      .max_sge = srq->sges,
				      .srq_limit = READ_ONCE(srq->limit) };
	return 0;
}

const struct ib_device_ops srq_ops = {
	.create_srq = create_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	.destroy_srq = destroy_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, srq, ibsrq),
};
