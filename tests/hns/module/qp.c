// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Creating, modifying and destroying users' RC QPs. */
#include "module.h"

#define LOG2_WQE_SIZE 6
#define TC_MODE_DSCP 1
#define MAX_SERVICE_LEVEL 7

struct request_payload {
	u64 buffer; /* 0 asks for DCA. */
	u64 rq_record;
	u8 log2_sq_depth;
	u8 log2_stride;
	u8 unused[6];
	u64 sq_record;
};

struct reply_payload {
	u64 cap_flags;
	u64 direct_key;
};

struct modify_reply_2021 {
	u32 dcan;
	u32 reserved;
};

struct modify_reply_later {
	u8 tc_mode;
	u8 priority;
	u8 unused[6];
	u32 dcan;
	u32 reserved;
};

DEFINE_XARRAY(qps);

static void report(struct qp *qp, enum ib_event_type type)
{
	struct ib_event event = { .device = qp->ibqp.device,
				  .element.qp = &qp->ibqp,
				  .event = type };

	qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
}

/* What the device does each time that it is told of ERR. */
static void flush(struct qp *qp, enum standin_state before)
{
	if (controls.resetting)
		return;
	transport_flush(qp);
	receive_flush(qp);
	if (qp->ibqp.srq && before != STANDIN_ERR)
		report(qp, IB_EVENT_QP_LAST_WQE_REACHED);
}

void qp_fail(struct qp *qp, enum ib_event_type type)
{
	const enum standin_state before = qp->standin.state;

	if (before == STANDIN_RESET || before == STANDIN_ERR)
		return;
	standin_fail_qp(&qp->context->standin, &qp->standin);
	report(qp, type);
	flush(qp, before);
}

static struct ib_qp_cap reported_caps(const struct qp *qp)
{
	return (struct ib_qp_cap){ .max_send_wr = qp->caps.send_wqes,
				   .max_send_sge = qp->caps.send_sges,
				   .max_inline_data = qp->caps.inline_size,
				   .max_recv_wr = qp->caps.recv_wqes,
				   .max_recv_sge = qp->caps.recv_sges };
}

static int derive_rings(struct qp *qp, const struct ib_qp_init_attr *init,
			const struct request_payload *request)
{
	struct standin_qp_request shape;

	if (request->log2_stride != LOG2_WQE_SIZE ||
	    request->log2_sq_depth > ilog2(STANDIN_MAX_WQES))
		return -EINVAL;
	qp->caps = (struct standin_caps){
		.send_wqes = 1U << request->log2_sq_depth,
		.send_sges = init->cap.max_send_sge,
		.inline_size = init->cap.max_inline_data,
		.recv_wqes = init->srq ? 0 : init->cap.max_recv_wr,
		.recv_sges = init->srq ? 0 : init->cap.max_recv_sge,
	};
	if (standin_derive_shape(&qp->caps, qp->context->has_exsge, &shape) ||
	    qp->caps.send_wqes != 1U << request->log2_sq_depth)
		return -EINVAL;
	return standin_create_qp(&qp->standin, 0, &shape);
}

static int pin_rings(struct qp *qp, const struct request_payload *request)
{
	int ret = 0;

	if (offset_in_page(request->buffer))
		return -EINVAL;
	if (request->buffer || !qp->context->has_dca)
		ret = pin(qp->ibqp.device, request->buffer,
			  qp->standin.page_count * PAGE_SIZE,
			  IB_ACCESS_LOCAL_WRITE, &qp->buffer);
	qp->standin.own_buffer = qp->buffer.bytes;
	if (!ret)
		ret = record_pin(qp->context, request->sq_record,
				 &qp->sq_record);
	if (!ret && qp->caps.recv_wqes)
		ret = record_pin(qp->context, request->rq_record,
				 &qp->rq_record);
	return ret;
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct qp *qp = to_qp(ibqp);

	if (ibqp->qp_type == IB_QPT_GSI) {
		gsi_destroy_qp();
		return 0;
	}
	mutex_lock(&device_mutex);
	xa_erase(&qps, qp->standin.qp_num);
	list_del(&qp->stalled);
	standin_destroy_qp(&qp->context->standin, &qp->standin);
	mutex_unlock(&device_mutex);
	record_unpin(qp->context, &qp->sq_record);
	record_unpin(qp->context, &qp->rq_record);
	unpin(&qp->buffer);
	return 0;
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
		     struct ib_udata *udata)
{
	struct reply_payload reply = { 0 };
	struct request_payload request;
	struct qp *qp = to_qp(ibqp);
	int ret;

	if (!udata && init->qp_type == IB_QPT_GSI)
		return gsi_create_qp(ibqp);
	if (!udata || init->qp_type != IB_QPT_RC || init->create_flags)
		return -EOPNOTSUPP;
	if (!init->send_cq || !init->recv_cq)
		return -EINVAL;
	qp->context = context_of(udata);
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	INIT_LIST_HEAD(&qp->stalled);
	ret = read_request(udata, &request, sizeof(request));
	if (!ret)
		ret = derive_rings(qp, init, &request);
	if (ret)
		return ret;

	ret = pin_rings(qp, &request);
	if (!ret)
		ret = device_publish(&qps, qp, &qp->standin.qp_num);
	ibqp->qp_num = qp->standin.qp_num;
	init->cap = reported_caps(qp);
	reply.cap_flags = standin_cap_flags(&qp->standin) | STANDIN_CAP_OWNER |
			  (qp->sq_record.word ? STANDIN_CAP_SQ_RECORD : 0) |
			  (qp->rq_record.word ? STANDIN_CAP_RQ_RECORD : 0);
	if (!ret)
		ret = write_reply(udata, &reply, sizeof(reply));
	if (ret)
		destroy_qp(ibqp, udata);
	return ret;
}

static bool uses_dscp(void)
{
	return controls.dscp_priority && controls.generation >= OPENEULER_5_10;
}

static void keep_attributes(struct qp *qp, const struct ib_qp_attr *attr,
			    int mask)
{
#define KEEP(bit, field) \
	(qp->attr.field = (mask & bit ? attr : &qp->attr)->field)
	KEEP(IB_QP_ACCESS_FLAGS, qp_access_flags);
	KEEP(IB_QP_PORT, port_num);
	KEEP(IB_QP_AV, ah_attr);
	KEEP(IB_QP_PATH_MTU, path_mtu);
	KEEP(IB_QP_DEST_QPN, dest_qp_num);
	KEEP(IB_QP_RQ_PSN, rq_psn);
	KEEP(IB_QP_SQ_PSN, sq_psn);
	KEEP(IB_QP_TIMEOUT, timeout);
	KEEP(IB_QP_RETRY_CNT, retry_cnt);
	KEEP(IB_QP_RNR_RETRY, rnr_retry);
	KEEP(IB_QP_MIN_RNR_TIMER, min_rnr_timer);
	KEEP(IB_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	KEEP(IB_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
#undef KEEP
	if (!(mask & IB_QP_AV))
		return;
	/* The reference behind this pointer stays the core's. */
	qp->attr.ah_attr.grh.sgid_attr = NULL;
	qp->peer_is_local =
		device_has_gid(qp->ibqp.device, &attr->ah_attr.grh.dgid);
	qp->service_level = uses_dscp() ? controls.dscp_priority :
					  attr->ah_attr.sl;
}

static bool attributes_pass(const struct ib_qp_attr *attr, int mask)
{
	return !(mask & ~IB_QP_ATTR_STANDARD_BITS) &&
	       !(mask & IB_QP_PKEY_INDEX && attr->pkey_index) &&
	       !(mask & IB_QP_AV && attr->ah_attr.sl > MAX_SERVICE_LEVEL) &&
	       !(mask & IB_QP_TIMEOUT && attr->timeout > 31) &&
	       !(mask & IB_QP_PATH_MTU &&
		 ib_mtu_enum_to_int(attr->path_mtu) < 0);
}

static int change_state(struct qp *qp, const struct ib_qp_attr *attr, int mask)
{
	const enum standin_state before = qp->standin.state;
	const enum standin_state after =
		mask & IB_QP_STATE ? (enum standin_state)attr->qp_state :
				     before;
	int ret;

	if (!attributes_pass(attr, mask) ||
	    !ib_modify_qp_is_ok((enum ib_qp_state)before,
				(enum ib_qp_state)after, IB_QPT_RC, mask))
		return -EINVAL;
	/* The kernel could not tell the device how far to flush. */
	if (after == STANDIN_ERR && !qp->sq_record.word)
		return -EINVAL;
	ret = standin_modify_qp(&qp->context->standin, &qp->standin, after);
	if (ret)
		return ret;

	keep_attributes(qp, attr, mask);
	if (after == STANDIN_ERR)
		flush(qp, before);
	if (after == STANDIN_RESET) {
		qp->rq_head = 0;
		qp->rq_taken = 0;
		qp->tries = 0;
	}
	return 0;
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		     struct ib_udata *udata)
{
	struct modify_reply_later later = { 0 };
	struct modify_reply_2021 early = { 0 };
	struct qp *qp = to_qp(ibqp);
	int ret;

	if (ibqp->qp_type == IB_QPT_GSI)
		return 0;
	mutex_lock(&device_mutex);
	ret = change_state(qp, attr, mask);
	early.dcan = later.dcan = qp->standin.dcan;
	if (uses_dscp()) {
		later.tc_mode = TC_MODE_DSCP;
		later.priority = qp->service_level;
	}
	mutex_unlock(&device_mutex);
	if (ret || !udata || controls.generation == LINUX_6_1)
		return ret;
	return controls.generation == SERIES_2021 ?
		       write_reply(udata, &early, sizeof(early)) :
		       write_reply(udata, &later, sizeof(later));
}

static int query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	const struct qp *qp = to_qp(ibqp);

	mutex_lock(&device_mutex);
	*attr = qp->attr;
	attr->qp_state = qp->standin.halted ?
				 IB_QPS_ERR :
				 (enum ib_qp_state)qp->standin.state;
	mutex_unlock(&device_mutex);
	attr->cur_qp_state = attr->qp_state;
	attr->cap = reported_caps(qp);
	init->cap = attr->cap;
	init->sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR :
					     IB_SIGNAL_REQ_WR;
	return 0;
}

const struct ib_device_ops qp_ops = {
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, qp, ibqp),
};
