// SPDX-License-Identifier: BSD-2-Clause
/* Posting. It checks what a provider does, and leaves the rest to the transport. */
#include <string.h>

#include "address.h"
#include "progress.h"
#include "records.h"
#include "schedule.h"
#include "verbs.h"

static uint64_t length_of(const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

static bool is_well_formed(const struct nic_qp *qp,
			   const struct ibv_send_wr *wr)
{
	const struct ibv_qp_cap *cap = &qp->attr.cap;

	if ((uint32_t)wr->opcode > IBV_WR_TSO ||
	    (uint32_t)wr->num_sge > cap->max_send_sge)
		return false;
	if (wr->send_flags & IBV_SEND_INLINE &&
	    (fetches(wr->opcode) || length_of(wr) > cap->max_inline_data))
		return false;
	if (qp->ibv.qp_type == IBV_QPT_DRIVER && !qp->sig_all &&
	    !(wr->send_flags & IBV_SEND_SIGNALED))
		return false;
	if (is_datagram(qp))
		return wr->wr.ud.ah;
	return wr->opcode != IBV_WR_BIND_MW ||
	       (wr->bind_mw.mw && !nic_has(DCA_NIC_NO_BIND));
}

/* @before counts the requests of the same post that are not on the queue yet. */
static int check_send(const struct nic_qp *qp, const struct ibv_send_wr *wr,
		      uint32_t before)
{
	int ret = dca__nic_admit(DCA_NIC_POST_SEND, wr);

	if (ret)
		return ret;
	if (qp->attr.qp_state < IBV_QPS_RTS || !is_well_formed(qp, wr))
		return -EINVAL;
	if (flushes_sends(qp) && nic_has(DCA_NIC_REFUSES_IN_ERR))
		return -ENOTCONN;
	if (qp->send_places + before < qp->attr.cap.max_send_wr)
		return 0;
	dca__nic_violation(DCA_NIC_SEND_OVERRUN,
			   "QP %u: its send queue of %u is full",
			   qp->ibv.qp_num, qp->attr.cap.max_send_wr);
	return nic_has(DCA_NIC_OVERWRITES) ? 0 : -ENOMEM;
}

static void copy_inline(struct request *request, const struct ibv_send_wr *wr,
			uint8_t *bytes)
{
	for (int i = 0; i < wr->num_sge; i++) {
		struct ibv_sge *sge = &request->sges[i];

		if (sge->length)
			memcpy(bytes, (void *)(uintptr_t)sge->addr,
			       sge->length);
		sge->addr = (uintptr_t)bytes;
		bytes += sge->length;
	}
}

static struct window_bind bind_of(const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	return (struct window_bind){
		.old_key = wr->bind_mw.mw->rkey,
		.new_key = wr->bind_mw.rkey,
		.region_key = info->mr ? info->mr->lkey : 0,
		.access = info->mw_access_flags,
		.addr = info->addr,
		.length = info->length,
	};
}

/* Copies all that the caller may change once the post has returned. */
static struct request *copy_request(const struct nic_qp *qp,
				    const struct ibv_send_wr *wr)
{
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	size_t header = wr->opcode == IBV_WR_TSO ? wr->tso.hdr_sz : 0;
	size_t list = (size_t)wr->num_sge * sizeof(struct ibv_sge);
	size_t size = sizeof(struct request) + list + header +
		      (is_inline ? (size_t)length_of(wr) : 0);
	struct request *request = dca__nic_record_get(size);
	uint8_t *bytes;

	if (!request)
		return NULL;
	bytes = (uint8_t *)request->sges + list;
	request->size = size;
	request->wr = *wr;
	request->wr.next = NULL;
	request->wr.sg_list = request->sges;
	if (list)
		memcpy(request->sges, wr->sg_list, list);
	if (header)
		request->wr.tso.hdr = memcpy(bytes, wr->tso.hdr, header);
	if (is_inline)
		copy_inline(request, wr, bytes + header);
	if (is_datagram(qp))
		request->route =
			container_of(wr->wr.ud.ah, struct nic_ah, ibv)->route;
	else if (wr->opcode == IBV_WR_BIND_MW)
		request->bind = bind_of(wr);
	return request;
}

/* Adds the request to @batch, which has @count so far. */
static int prepare(const struct nic_qp *qp, const struct ibv_send_wr *wr,
		   struct list *batch, uint32_t count)
{
	int ret = check_send(qp, wr, count);
	struct request *request;

	if (ret)
		return ret;
	request = copy_request(qp, wr);
	if (!request)
		return -ENOMEM;
	list_add_tail(batch, &request->node);
	return 0;
}

static bool flushes_new_posts(void)
{
	return !dca__nic.is_removed && !nic_has(DCA_NIC_IGNORES_IN_ERR);
}

static void ring_doorbell(struct nic_qp *qp, struct list *batch)
{
	list_for_each_safe(node, batch) {
		if (qp->send_places >= qp->attr.cap.max_send_wr && qp->pending)
			dca__nic_drop_request(qp, oldest_request(qp));
		else
			qp->send_places++;
		list_move_tail(&qp->requests, node);
		qp->pending++;
	}
	if (!flushes_sends(qp))
		dca__nic_schedule(qp);
	else if (flushes_new_posts())
		dca__nic_flush_sends(qp);
	dca__nic_kick();
}

int dca__nic_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		       struct ibv_send_wr **bad_wr)
{
	struct list batch;
	int ret = 0;

	list_init(&batch);
	nic_lock();
	for (uint32_t count = 0; wr; wr = wr->next, count++) {
		ret = prepare(to_qp(qp), wr, &batch, count);
		if (ret) {
			/* siw finds out at the doorbell, past the chain's end. */
			*bad_wr = ret == -ENOTCONN ? NULL : wr;
			break;
		}
	}
	ring_doorbell(to_qp(qp), &batch);
	return dca__nic_leave_post(ret);
}

int dca__nic_post_all(struct nic_qp *qp, const struct ibv_send_wr *wr)
{
	struct list batch;
	int ret = 0;

	list_init(&batch);
	nic_lock();
	for (uint32_t count = 0; wr && !ret; wr = wr->next, count++)
		ret = prepare(qp, wr, &batch, count);
	if (!ret)
		ring_doorbell(qp, &batch);
	list_for_each_safe(node, &batch) {
		struct request *request =
			container_of(node, struct request, node);

		dca__nic_record_put(request, request->size);
	}
	return dca__nic_leave_post(ret);
}

int dca__nic_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw,
		     struct ibv_mw_bind *bind)
{
	const struct ibv_send_wr wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info },
	};
	int ret = dca__nic_post_all(to_qp(qp), &wr);

	if (!ret)
		mw->rkey = wr.bind_mw.rkey;
	return ret;
}

static int add_receive(struct receive_queue *queue,
		       const struct ibv_recv_wr *wr)
{
	int ret = dca__nic_admit(DCA_NIC_POST_RECV, wr);
	uint32_t num_sge = (uint32_t)wr->num_sge;
	struct receive *receive;

	if (ret || num_sge > queue->max_sge)
		return ret ? ret : -EINVAL;
	if (queue->places >= queue->size) {
		dca__nic_violation(DCA_NIC_RECV_OVERRUN,
				   "a receive queue of %u is full",
				   queue->size);
		return -ENOMEM;
	}
	receive = dca__nic_record_get(receive_size(num_sge));
	if (!receive)
		return -ENOMEM;
	receive->wr_id = wr->wr_id;
	receive->num_sge = num_sge;
	for (uint32_t i = 0; i < num_sge; i++)
		receive->sges[i] = wr->sg_list[i];
	list_add_tail(&queue->receives, &receive->node);
	queue->count++;
	queue->places++;
	return 0;
}

static int add_receives(struct receive_queue *queue, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		int ret = add_receive(queue, wr);

		if (ret) {
			*bad_wr = wr;
			return ret;
		}
	}
	return 0;
}

int dca__nic_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
		       struct ibv_recv_wr **bad_wr)
{
	struct nic_qp *qp = to_qp(ibv);
	int ret;

	nic_lock();
	if (ibv->srq || qp->attr.qp_state == IBV_QPS_RESET) {
		*bad_wr = wr;
		return dca__nic_leave_post(-EINVAL);
	}
	ret = add_receives(&qp->own_receives, wr, bad_wr);
	if (qp->attr.qp_state == IBV_QPS_ERR && flushes_new_posts())
		dca__nic_flush_receives(qp);
	return dca__nic_leave_post(ret);
}

int dca__nic_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			   struct ibv_recv_wr **bad_wr)
{
	nic_lock();
	return dca__nic_leave_post(
		add_receives(&to_srq(srq)->queue, wr, bad_wr));
}
