// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* User CQs: writing CQEs, and raising their events. */
#include "module.h"

#define MIN_CQES 64
#define COUNT_MASK 0xffffffU
#define FLAG_RECORD 1
#define RECEIVE_BIT (1U << 6)
#define OWNER_BIT (1U << 7)

struct request_payload {
	u64 buffer;
	u64 record;
	u32 cqe_size;
	u32 reserved;
};

struct reply_payload {
	u64 number;
	u64 flags;
};

DEFINE_XARRAY(cqs);

static void fire(struct cq *cq)
{
	cq->arming = UNARMED;
	cq->has_fired = true;
	cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
}

void cq_arm(struct cq *cq, u32 consumed, bool solicited_only, u32 sequence)
{
	/* Later numbers depend on how many events the user has read. */
	if (!cq->has_fired && sequence != 1)
		count_fault("a CQ's arm sequence does not start at 1");
	if (!solicited_only || cq->arming == UNARMED)
		cq->arming = solicited_only ? ARMED_FOR_SOLICITED : ARMED;
	if (!solicited_only && (cq->produced - consumed) % (2 * cq->depth))
		fire(cq);
}

static bool has_room(struct cq *cq)
{
	const u32 consumed = record_read(&cq->record, cq->consumed);
	struct ib_event event = { .device = cq->ibcq.device,
				  .element.cq = &cq->ibcq,
				  .event = IB_EVENT_CQ_ERR };

	if (!cq->overrun &&
	    ((cq->produced - consumed) & COUNT_MASK) >= cq->depth) {
		cq->overrun = true;
		cq->ibcq.event_handler(&event, cq->ibcq.cq_context);
	}
	return !cq->overrun;
}

void cq_complete(struct qp *qp, const struct completion_fields *fields)
{
	struct cq *cq =
		to_cq(fields->is_receive ? qp->ibqp.recv_cq : qp->ibqp.send_cq);
	__le32 *words = (__le32 *)(cq->ring.bytes +
				   cq->produced % cq->depth * cq->cqe_size);
	const u32 header = fields->opcode |
			   (fields->is_receive ? RECEIVE_BIT : 0) |
			   (cq->produced & cq->depth ? 0 : OWNER_BIT) |
			   fields->status << 8 | fields->wqe_index << 16;

	if (!has_room(cq))
		return;
	memset(&words[1], 0, cq->cqe_size - sizeof(*words));
	words[1] = cpu_to_le32(fields->immediate);
	words[3] = cpu_to_le32(qp->ibqp.qp_num);
	words[4] = cpu_to_le32(fields->length);
	smp_store_release(&words[0], cpu_to_le32(header));
	cq->produced++;
	if (cq->arming == ARMED || (cq->arming == ARMED_FOR_SOLICITED &&
				    (fields->solicited || fields->status)))
		fire(cq);
}

static int destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct cq *cq = to_cq(ibcq);

	if (!udata)
		return 0;
	device_withdraw(&cqs, cq->number);
	record_unpin(context_of(udata), &cq->record);
	unpin(&cq->ring);
	return 0;
}

static int create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		     struct ib_udata *udata)
{
	struct request_payload request;
	struct cq *cq = to_cq(ibcq);
	struct reply_payload reply;
	int ret;

	if (attr->flags)
		return -EOPNOTSUPP;
	ibcq->cqe = attr->cqe;
	if (!udata)
		return 0;
	ret = read_request(udata, &request, sizeof(request));
	if (ret)
		return ret;
	cq->cqe_size = request.cqe_size ?: 32;
	if (!attr->cqe || attr->cqe > MAX_CQES ||
	    offset_in_page(request.buffer) ||
	    (cq->cqe_size != 32 && cq->cqe_size != 64))
		return -EINVAL;
	cq->depth = roundup_pow_of_two(max_t(u32, attr->cqe, MIN_CQES));
	ibcq->cqe = cq->depth - 1;

	ret = pin(ibcq->device, request.buffer, cq->depth * cq->cqe_size,
		  IB_ACCESS_LOCAL_WRITE, &cq->ring);
	if (!ret)
		ret = record_pin(context_of(udata), request.record,
				 &cq->record);
	if (!ret)
		ret = device_publish(&cqs, cq, &cq->number);
	reply.number = cq->number;
	reply.flags = request.record ? FLAG_RECORD : 0;
	if (!ret)
		ret = write_reply(udata, &reply, sizeof(reply));
	if (ret)
		destroy_cq(ibcq, udata);
	return ret;
}

#if CREATE_CQ_TAKES_BUNDLE
static int create_cq_op(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			struct uverbs_attr_bundle *attrs)
{
	return create_cq(ibcq, attr, attrs ? &attrs->driver_udata : NULL);
}
#else
#define create_cq_op create_cq
#endif

const struct ib_device_ops cq_ops = {
	.create_cq = create_cq_op,
	.destroy_cq = destroy_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, cq, ibcq),
};
