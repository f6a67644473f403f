// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * RC between the device's own QPs. A WQE runs whole, at its doorbell. One that
 * finds no peer or no receive is tried again at every tick of a timer.
 */
#include "module.h"

#define RETRY_FOR_EVER 7
#define TIMEOUT_UNIT_NS 4096ULL

enum receive_opcode {
	GOT_WRITE_IMMEDIATE,
	GOT_SEND,
	GOT_SEND_IMMEDIATE,
	GOT_SEND_INVALIDATE,
};

struct pieces {
	struct kvec each[STANDIN_MAX_SGES];
	u32 count;
};

/* The WQE that is running. It is too large for the stack. */
static struct {
	struct standin_wqe wqe;
	struct receive receive;
	struct pieces local;
	struct pieces remote;
	struct qp *peer;
	bool peer_failed;
	enum ib_event_type peer_event;
} message;

static void run_stalled(struct work_struct *work);
static DECLARE_DELAYED_WORK(timer, run_stalled);
static LIST_HEAD(stalled);

static bool reach_all(struct ib_pd *pd, const struct standin_sge *sges,
		      u32 count, int access, struct pieces *pieces)
{
	pieces->count = count;
	for (u32 i = 0; i < count; i++) {
		pieces->each[i].iov_base = memory_reach(pd, &sges[i], access);
		pieces->each[i].iov_len = sges[i].length;
		if (!pieces->each[i].iov_base)
			return false;
	}
	return true;
}

/* Copy all of @from, or as much as fits. Both lists are used up. */
static void copy(struct pieces *to, struct pieces *from)
{
	struct kvec *in = from->each, *out = to->each;

	while (in < from->each + from->count && out < to->each + to->count) {
		const size_t size = min(in->iov_len, out->iov_len);

		memmove(out->iov_base, in->iov_base, size);
		*in = (struct kvec){ in->iov_base + size, in->iov_len - size };
		*out = (struct kvec){ out->iov_base + size,
				      out->iov_len - size };
		in += !in->iov_len;
		out += !out->iov_len;
	}
}

/* An error that no receive can report is an event at the peer. */
static enum standin_cqe_status refuse(enum standin_cqe_status status)
{
	message.peer_failed = true;
	message.peer_event = status == STANDIN_CQE_REMOTE_ACCESS ?
				     IB_EVENT_QP_ACCESS_ERR :
				     IB_EVENT_QP_REQ_ERR;
	return status;
}

static bool reach_remote(int access)
{
	const struct standin_sge *remote = &message.wqe.remote;

	/* An empty message needs no key. */
	return message.peer->attr.qp_access_flags & access &&
	       reach_all(message.peer->ibqp.pd, remote, remote->length ? 1 : 0,
			 access, &message.remote);
}

static void complete_receive(enum receive_opcode opcode,
			     enum standin_cqe_status status)
{
	const struct completion_fields fields = {
		.status = status,
		.opcode = opcode,
		.wqe_index = message.receive.wqe_index,
		.immediate = opcode == GOT_SEND ? 0 : message.wqe.immediate,
		.length = message.wqe.remote.length,
		.is_receive = true,
		.solicited = message.wqe.solicited,
	};

	message.peer->standin.halted = status != STANDIN_CQE_OK;
	cq_complete(message.peer, &fields);
}

static enum standin_cqe_status run_send(enum receive_opcode opcode)
{
	struct receive *receive = &message.receive;
	u64 room = 0;

	if (!receive_take(message.peer, receive))
		return STANDIN_CQE_NO_RECEIVE;
	for (u32 i = 0; i < receive->sge_count; i++)
		room += receive->sges[i].length;
	if (room < message.wqe.remote.length) {
		complete_receive(opcode, STANDIN_CQE_LOCAL_LENGTH);
		return STANDIN_CQE_REMOTE_INVALID;
	}
	if (!reach_all(receive->pd, receive->sges,
		       message.wqe.remote.length ? receive->sge_count : 0,
		       IB_ACCESS_LOCAL_WRITE, &message.remote) ||
	    (opcode == GOT_SEND_INVALIDATE &&
	     !memory_invalidate(message.peer->ibqp.pd,
				message.wqe.immediate))) {
		complete_receive(opcode, STANDIN_CQE_LOCAL_PROTECTION);
		return STANDIN_CQE_REMOTE_OPERATION;
	}
	copy(&message.remote, &message.local);
	complete_receive(opcode, STANDIN_CQE_OK);
	return STANDIN_CQE_OK;
}

static enum standin_cqe_status run_write(bool with_immediate)
{
	if (!reach_remote(IB_ACCESS_REMOTE_WRITE))
		return refuse(STANDIN_CQE_REMOTE_ACCESS);
	if (with_immediate && !receive_take(message.peer, &message.receive))
		return STANDIN_CQE_NO_RECEIVE;
	copy(&message.remote, &message.local);
	if (with_immediate)
		complete_receive(GOT_WRITE_IMMEDIATE, STANDIN_CQE_OK);
	return STANDIN_CQE_OK;
}

static enum standin_cqe_status run_read(void)
{
	if (!reach_remote(IB_ACCESS_REMOTE_READ))
		return refuse(STANDIN_CQE_REMOTE_ACCESS);
	copy(&message.local, &message.remote);
	return STANDIN_CQE_OK;
}

static enum standin_cqe_status run_atomic(void)
{
	const struct standin_wqe *wqe = &message.wqe;
	u64 *target, before;

	if (wqe->remote.address % sizeof(*target))
		return refuse(STANDIN_CQE_REMOTE_INVALID);
	if (!reach_remote(IB_ACCESS_REMOTE_ATOMIC))
		return refuse(STANDIN_CQE_REMOTE_ACCESS);
	target = message.remote.each[0].iov_base;
	before = *target;
	if (wqe->opcode == STANDIN_FETCH_ADD)
		*target = before + wqe->swap_or_add;
	else if (before == wqe->compare)
		*target = wqe->swap_or_add;
	memcpy(message.local.each[0].iov_base, &before, sizeof(before));
	return STANDIN_CQE_OK;
}

static struct qp *find_peer(const struct qp *qp)
{
	struct qp *peer = xa_load(&qps, qp->attr.dest_qp_num);

	if (!peer || !qp->peer_is_local || peer->standin.halted ||
	    peer->attr.dest_qp_num != qp->ibqp.qp_num ||
	    (peer->standin.state != STANDIN_RTR &&
	     peer->standin.state != STANDIN_RTS))
		return NULL;
	return peer;
}

static enum standin_cqe_status reach_local(struct qp *qp)
{
	struct standin_wqe *wqe = &message.wqe;
	const u32 length = wqe->remote.length;

	if (length > MAX_MESSAGE_SIZE)
		return STANDIN_CQE_LOCAL_LENGTH;
	if (!wqe->is_inline)
		return reach_all(qp->ibqp.pd, wqe->sges, wqe->sge_count,
				 wqe->opcode >= STANDIN_READ ?
					 IB_ACCESS_LOCAL_WRITE :
					 0,
				 &message.local) ?
			       STANDIN_CQE_OK :
			       STANDIN_CQE_LOCAL_PROTECTION;
	if (length > qp->caps.inline_size ||
	    length > ib_mtu_enum_to_int(qp->attr.path_mtu)) {
		count_fault("inline data is over the QP's size or the MTU");
		return STANDIN_CQE_BAD_WQE;
	}
	message.local.each[0] = (struct kvec){ wqe->inline_bytes, length };
	message.local.count = 1;
	return STANDIN_CQE_OK;
}

static enum standin_cqe_status execute(struct qp *qp)
{
	enum standin_cqe_status status;

	message.peer_failed = false;
	if (!standin_read_wqe(&qp->context->standin, &qp->standin,
			      &message.wqe))
		return STANDIN_CQE_BAD_WQE;
	status = reach_local(qp);
	if (status != STANDIN_CQE_OK)
		return status;
	if (controls.general_errors) {
		controls.general_errors--;
		return STANDIN_CQE_GENERAL;
	}
	message.peer = find_peer(qp);
	if (!message.peer)
		return STANDIN_CQE_NO_ANSWER;

	switch (message.wqe.opcode) {
	case STANDIN_SEND:
		return run_send(GOT_SEND);
	case STANDIN_SEND_INVALIDATE:
		return run_send(GOT_SEND_INVALIDATE);
	case STANDIN_SEND_IMMEDIATE:
		return run_send(GOT_SEND_IMMEDIATE);
	case STANDIN_WRITE:
	case STANDIN_WRITE_IMMEDIATE:
		return run_write(message.wqe.opcode == STANDIN_WRITE_IMMEDIATE);
	case STANDIN_READ:
		return run_read();
	default:
		return run_atomic();
	}
}

/* Tries are counted in ticks, so a guest that its host starves loses none. */
static bool may_try_again(struct qp *qp, enum standin_cqe_status status)
{
	const struct ib_qp_attr *attr = &qp->attr;
	const u64 patience_ns =
		(TIMEOUT_UNIT_NS << attr->timeout) * (attr->retry_cnt + 1);

	if (status == STANDIN_CQE_NO_RECEIVE)
		return attr->rnr_retry == RETRY_FOR_EVER ||
		       qp->tries++ < attr->rnr_retry;
	if (status == STANDIN_CQE_NO_ANSWER)
		return !attr->timeout || qp->tries++ <= patience_ns / TICK_NSEC;
	return false;
}

static void finish(struct qp *qp, enum standin_cqe_status status)
{
	const struct completion_fields fields = {
		.status = status,
		.opcode = message.wqe.opcode,
		.wqe_index = standin_retire_wqe(&qp->standin, status),
		.length = message.wqe.opcode >= STANDIN_READ ?
				  message.wqe.remote.length :
				  0,
	};

	qp->tries = 0;
	if (qp->standin.own_buffer)
		controls.plain_wqes++;
	else
		controls.dca_wqes++;
	if (status != STANDIN_CQE_OK || message.wqe.signaled || qp->signal_all)
		cq_complete(qp, &fields);
	/* Last, because the peer may be this very QP. */
	if (message.peer_failed)
		qp_fail(message.peer, message.peer_event);
}

static void stall(struct qp *qp)
{
	list_add_tail(&qp->stalled, &stalled);
	schedule_delayed_work(&timer, 1);
}

static void run_now(struct qp *qp)
{
	const struct standin_qp *sq = &qp->standin;

	while (sq->executed != sq->posted && sq->state == STANDIN_RTS &&
	       !sq->halted && !controls.resetting) {
		enum standin_cqe_status status;

		if (controls.paused)
			return stall(qp);
		status = execute(qp);
		if (may_try_again(qp, status))
			return stall(qp);
		finish(qp, status);
	}
}

static void run_stalled(struct work_struct *work)
{
	LIST_HEAD(due);

	mutex_lock(&device_mutex);
	list_splice_init(&stalled, &due);
	while (!list_empty(&due)) {
		struct qp *qp = list_first_entry(&due, struct qp, stalled);

		list_del_init(&qp->stalled);
		run_now(qp);
	}
	mutex_unlock(&device_mutex);
}

void transport_run(struct qp *qp)
{
	if (list_empty(&qp->stalled))
		run_now(qp);
}

void transport_flush(struct qp *qp)
{
	struct completion_fields fields = { .status = STANDIN_CQE_FLUSHED };
	struct standin_qp *sq = &qp->standin;
	u16 left = record_read(&qp->sq_record, sq->executed) - sq->executed;

	/* A record that is written after the doorbell may still be behind. */
	if (left > standin_sq_depth(sq))
		left = 0;
	while (left--) {
		fields.wqe_index = standin_retire_wqe(sq, fields.status);
		cq_complete(qp, &fields);
	}
	sq->posted = sq->executed;
}

void transport_stop(void)
{
	cancel_delayed_work_sync(&timer);
}
