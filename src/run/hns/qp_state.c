// SPDX-License-Identifier: BSD-2-Clause
/* Moving a QP between states, and keeping the pool in step with the kernel. */
#include <errno.h>
#include <string.h>

#include <libdca/hns.h>

#include "cq.h"
#include "qp.h"
#include "qp_attr.h"

#define SERVICE_LEVEL_SHIFT 16
#define SERVICE_LEVEL_MASK 7U
/* The kernel holds a lock bit for one firmware command. */
#define LOCK_BIT_NAP_NS 100000
#define LOCK_BIT_TRIES 10000

const uint64_t dca__rc_always_attached = UINT64_MAX;

/* A modify or a query, which the kernel refuses while a DETACH is running. */
struct exchange {
	struct rc_qp *qp;
	int mask;
	const struct ibv_qp_attr *wanted;
	struct ibv_qp_attr *found;
	union hns_modify_reply reply;
};

static int send_exchange(void *arg)
{
	struct exchange *exchange = arg;
	const struct ibv_qp *qp = &exchange->qp->ibv;

	if (exchange->found)
		return dca__rc_send_query(qp, exchange->mask, exchange->found);
	return dca__rc_send_modify(qp, exchange->wanted, exchange->mask,
				   &exchange->reply);
}

void dca__rc_qp_quiesce(struct rc_qp *qp)
{
	if (qp->static_rings)
		return;
	dca__rc_note_stop(&qp->context->admission, monotonic_ns());
	dca_qp_quiesce(qp->rings);
	dca__rc_run_release(&qp->sges, qp->rings);
	dca__rc_run_release(&qp->sq.wqes, qp->rings);
	dca__rc_run_release(&qp->rq.wqes, qp->rings);
}

/* To RESET or ERR, where the kernel takes the QP's pages and bits at once. */
static int stop(struct rc_qp *qp, enum ibv_qp_state state)
{
	const struct ibv_qp_attr attr = { .qp_state = state };
	union hns_modify_reply unused;
	int ret;

	dca__rc_qp_quiesce(qp);
	ret = dca__rc_send_modify(&qp->ibv, &attr, IBV_QP_STATE, &unused);
	if (!ret)
		qp->ibv.state = state;
	return ret;
}

int dca__rc_qp_flush(struct rc_qp *qp)
{
	hns_set_record(qp->sq.record, qp->sq.head & HNS_HEAD_MASK);
	if (qp->rq.depth)
		hns_set_record(qp->rq.record, qp->rq.head & HNS_HEAD_MASK);
	return stop(qp, IBV_QPS_ERR);
}

static bool is_stopped(const struct rc_qp *qp)
{
	return qp->ibv.state == IBV_QPS_RESET || qp->ibv.state == IBV_QPS_ERR;
}

static void fail_locked(struct rc_qp *qp)
{
	if (!is_stopped(qp) && dca__rc_qp_flush(qp) &&
	    !dca__rc_device_check(&qp->context->device))
		dca__rc_log(&qp->context->device, DCA_LOG_ERROR,
			    "the kernel would not flush a QP that has failed");
}

void dca__rc_qp_fail(struct rc_qp *qp)
{
	rc_qp_lock(qp);
	fail_locked(qp);
	rc_qp_unlock(qp);
}

static int query_locked(struct rc_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct exchange query = { .qp = qp, .mask = mask, .found = attr };
	int ret = dca_hns_qp_call(qp->rings, send_exchange, &query);

	if (!ret && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR)
		fail_locked(qp);
	return ret;
}

void dca__rc_qp_check(struct rc_qp *qp)
{
	struct ibv_qp_attr unused;

	rc_qp_lock(qp);
	if (!is_stopped(qp))
		query_locked(qp, &unused, IBV_QP_STATE);
	rc_qp_unlock(qp);
}

static void rewind_queue(struct rc_queue *queue)
{
	queue->head = 0;
	__atomic_store_n(&queue->tail, 0, __ATOMIC_RELAXED);
	if (queue->record)
		hns_set_record(queue->record, 0);
}

/* Old WQEs would look new on the first lap. */
static void rewind_static_rings(struct rc_qp *qp)
{
	memset(qp->static_rings, 0, (size_t)qp->buffer_size);
	qp->sges.next = qp->sges.end = NULL;
	qp->sq.wqes.next = qp->sq.wqes.end = NULL;
	qp->rq.wqes.next = qp->rq.wqes.end = NULL;
}

void dca__rc_qp_rewind(struct rc_qp *qp)
{
	struct rc_cq *send_cq = rc_cq_of(qp->ibv.send_cq);
	struct rc_cq *recv_cq = rc_cq_of(qp->ibv.recv_cq);
	const bool send_first = (uintptr_t)send_cq < (uintptr_t)recv_cq;

	rc_lock(send_first ? &send_cq->lock : &recv_cq->lock);
	if (send_cq != recv_cq)
		rc_lock(send_first ? &recv_cq->lock : &send_cq->lock);
	rc_qp_lock(qp);

	dca__rc_cq_purge(recv_cq, qp->ibv.qp_num, qp->ibv.srq);
	if (send_cq != recv_cq)
		dca__rc_cq_purge(send_cq, qp->ibv.qp_num, NULL);
	rewind_queue(&qp->sq);
	rewind_queue(&qp->rq);
	qp->sge_index = 0;
	if (qp->static_rings)
		rewind_static_rings(qp);
	else
		dca_qp_reset(qp->rings);

	rc_qp_unlock(qp);
	if (send_cq != recv_cq)
		rc_unlock(&send_cq->lock);
	rc_unlock(&recv_cq->lock);
}

static int take_dcan(struct rc_qp *qp, uint32_t dcan)
{
	struct rc_context *context = qp->context;
	const uint64_t *status = context->device.status;
	int tries = 0, ret;

	while ((ret = dca_hns_qp_set_dcan(qp->rings, dcan)) == -EAGAIN &&
	       ++tries < LOCK_BIT_TRIES)
		nap(LOCK_BIT_NAP_NS);
	qp->may_detach = !qp->rq.depth && dcan < context->device.status_qps;
	/* A buffer that receives attached before RTR never gets its bit. */
	qp->attached_word = qp->may_detach ? &status[dcan / 64] :
					     &dca__rc_always_attached;
	qp->attached_bit = UINT64_C(1) << dcan % 64;
	if (!qp->rq.depth && !qp->may_detach && !qp->has_lacked_bits) {
		qp->has_lacked_bits = true;
		rc_count(&context->counts.qps_without_bits);
	}
	return ret;
}

static void take_path(struct rc_qp *qp, const struct exchange *done)
{
	const struct ibv_qp_attr *attr = done->wanted;
	uint32_t level;

	/* IBV_MTU_256 is 1. */
	if (done->mask & IBV_QP_PATH_MTU)
		qp->limits.inline_bytes = min_u32(qp->cap.max_inline_data,
						  128U << attr->path_mtu);
	if (!(done->mask & IBV_QP_AV))
		return;
	level = attr->ah_attr.sl;
	if (!qp->context->device.is_2021 &&
	    done->reply.later.tc_mode == HNS_TC_MODE_DSCP)
		level = done->reply.later.priority;
	qp->doorbell = hns_doorbell_of(HNS_DOORBELL_SQ, qp->ibv.qp_num,
				       (level & SERVICE_LEVEL_MASK)
					       << SERVICE_LEVEL_SHIFT);
}

/* Any modify but one to RESET or ERR. */
static int advance(struct rc_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct exchange modify = { .qp = qp, .mask = mask, .wanted = attr };
	const struct rc_device *device = &qp->context->device;
	const enum ibv_qp_state before = qp->ibv.state;
	int ret = dca_hns_qp_call(qp->rings, send_exchange, &modify);

	if (ret)
		return ret;
	take_path(qp, &modify);
	if (mask & IBV_QP_STATE)
		qp->ibv.state = attr->qp_state;
	if (qp->static_rings)
		return 0;
	if (before == IBV_QPS_INIT && qp->ibv.state == IBV_QPS_RTR)
		return take_dcan(qp, device->is_2021 ?
					     modify.reply.of_2021.dcan :
					     modify.reply.later.dcan);
	/* Every reply has the dcan, and a QP has none before RTR. */
	if (before == IBV_QPS_RESET && !device->is_2021 &&
	    modify.reply.later.dcan != HNS_DCAN_NONE)
		return dca__rc_unknown_layout(device, "the dcan of a new QP");
	return 0;
}

int dca__rc_modify_qp(struct ibv_qp *ibv, const struct ibv_qp_attr *attr,
		      int mask)
{
	const bool resets = mask & IBV_QP_STATE &&
			    attr->qp_state == IBV_QPS_RESET;
	const bool flushes = mask & IBV_QP_STATE &&
			     attr->qp_state == IBV_QPS_ERR;
	struct rc_qp *qp = rc_qp_of(ibv);
	bool rewinds;
	int ret;

	if (rc_is_inherited(qp->context))
		return -EACCES;
	if (mask & IBV_QP_STATE && (unsigned int)attr->qp_state > IBV_QPS_ERR)
		return -EINVAL;
	/* The kernel would refuse it too, but only after the pages had gone. */
	if ((resets || flushes) && mask != IBV_QP_STATE)
		return -EINVAL;
	rc_qp_lock(qp);
	if (resets)
		ret = stop(qp, IBV_QPS_RESET);
	else
		ret = flushes ? dca__rc_qp_flush(qp) : advance(qp, attr, mask);
	/* If the kernel left it in RESET, this undoes the quiescing. */
	rewinds = (resets || flushes) && ibv->state == IBV_QPS_RESET;
	rc_qp_unlock(qp);
	if (rewinds)
		dca__rc_qp_rewind(qp);
	return ret;
}

int dca__rc_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		     struct ibv_qp_init_attr *init)
{
	struct rc_qp *qp = rc_qp_of(ibv);
	int ret;

	if (rc_is_inherited(qp->context))
		return -EACCES;
	rc_qp_lock(qp);
	ret = query_locked(qp, attr, mask);
	rc_qp_unlock(qp);
	if (ret)
		return ret;
	attr->cap = qp->cap;
	*init = (struct ibv_qp_init_attr){ .qp_context = ibv->qp_context,
					   .send_cq = ibv->send_cq,
					   .recv_cq = ibv->recv_cq,
					   .srq = ibv->srq,
					   .cap = qp->cap,
					   .qp_type = IBV_QPT_RC,
					   .sq_sig_all = qp->signals_all };
	return 0;
}
