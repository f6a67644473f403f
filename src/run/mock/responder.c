// SPDX-License-Identifier: BSD-2-Clause
/* What a QP does with a message that has reached it. */
#include <inttypes.h>
#include <string.h>

#include "address.h"
#include "transport.h"

static uint64_t bytes_sent(const struct message *message)
{
	return message->stops_midway ? mtu_of(message->sender) : UINT64_MAX;
}

static enum reply fail_receive(struct nic_qp *qp, enum ibv_wc_status status,
			       enum reply reply)
{
	if (nic_has(DCA_NIC_VAGUE_ERRORS)) {
		status = IBV_WC_LOC_QP_OP_ERR;
		reply = REPLY_OPERATION_ERROR;
	}
	dca__nic_end_receive(qp, (struct ibv_wc){ .status = status }, false);
	return reply;
}

/* As on hardware, only as much of the receive is checked as the message fills. */
static enum reply map_receive(struct nic_qp *qp, uint64_t length,
			      struct spans *spans)
{
	const struct key_use use = { &qp->ibv,
				     qp->ibv.srq ? qp->ibv.srq->pd : qp->ibv.pd,
				     IBV_ACCESS_LOCAL_WRITE, false };
	const struct receive *receive = qp->arriving;

	spans->length = spans->count = 0;
	for (uint32_t i = 0; i < receive->num_sge; i++) {
		struct ibv_sge part = receive->sges[i];

		part.length =
			(uint32_t)min_u64(part.length, length - spans->length);
		if (!dca__nic_add_span(&use, &part, spans))
			return fail_receive(qp, IBV_WC_LOC_PROT_ERR,
					    REPLY_OPERATION_ERROR);
	}
	if (spans->length == length)
		return REPLY_ACK;
	dca__nic_violation(DCA_NIC_BAD_BOUNDS,
			   "QP %u: %" PRIu64 " bytes for a receive of %" PRIu64,
			   qp->ibv.qp_num, length, spans->length);
	return fail_receive(qp, IBV_WC_LOC_LEN_ERR, REPLY_INVALID_REQUEST);
}

static void complete_receive(struct nic_qp *qp, const struct message *message,
			     struct ibv_wc wc)
{
	const struct ibv_send_wr *wr = &message->request->wr;

	if (wr->opcode == IBV_WR_SEND_WITH_IMM ||
	    wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
		wc.wc_flags |= IBV_WC_WITH_IMM;
		wc.imm_data = wr->imm_data;
	}
	wc.byte_len += (uint32_t)message->local.length;
	if (is_datagram(qp))
		wc.src_qp = message->sender->ibv.qp_num;
	dca__nic_end_receive(qp, wc, wr->send_flags & IBV_SEND_SOLICITED);
}

static void write_header(const struct spans *buffer,
			 const struct message *message)
{
	struct ibv_grh header = dca__nic_header(&message->request->route,
						message->local.length);
	const struct spans from = {
		sizeof(header), 1, { { (uint8_t *)&header, sizeof(header) } }
	};

	dca__nic_copy(buffer, 0, &from, sizeof(header));
}

static enum reply take_send(struct nic_qp *qp, const struct message *message)
{
	const struct ibv_send_wr *wr = &message->request->wr;
	struct ibv_wc wc = { .opcode = IBV_WC_RECV };
	struct spans buffer;
	enum reply reply;

	if (!dca__nic_take_receive(qp))
		return REPLY_NOT_READY;
	if (qp->ibv.qp_type == IBV_QPT_UD) {
		wc.wc_flags = IBV_WC_GRH;
		wc.byte_len = sizeof(struct ibv_grh);
	}
	reply = map_receive(qp, wc.byte_len + message->local.length, &buffer);
	if (reply != REPLY_ACK)
		return reply;
	if (wc.byte_len)
		write_header(&buffer, message);
	dca__nic_copy(&buffer, wc.byte_len, &message->local,
		      bytes_sent(message));
	if (message->stops_midway)
		return REPLY_ACK;

	if (wr->opcode == IBV_WR_SEND_WITH_INV) {
		if (!dca__nic_invalidate(&qp->ibv, wr->invalidate_rkey))
			return fail_receive(qp, IBV_WC_LOC_ACCESS_ERR,
					    REPLY_ACCESS_ERROR);
		wc.wc_flags = IBV_WC_WITH_INV;
		wc.invalidated_rkey = wr->invalidate_rkey;
	}
	complete_receive(qp, message, wc);
	return REPLY_ACK;
}

/* Checks an RDMA request, which needs @right, and finds the bytes that it names. */
static enum reply map_target(struct nic_qp *qp, const struct message *message,
			     uint32_t right, struct spans *target)
{
	const struct ibv_send_wr *wr = &message->request->wr;
	const struct key_use use = { &qp->ibv, qp->ibv.pd, right, true };
	struct ibv_sge range = { wr->wr.rdma.remote_addr,
				 (uint32_t)message->local.length,
				 wr->wr.rdma.rkey };

	if (is_atomic(wr->opcode))
		range.lkey = wr->wr.atomic.rkey;
	if (!(qp->attr.qp_access_flags & right) ||
	    (fetches(wr->opcode) && !qp->attr.max_dest_rd_atomic)) {
		dca__nic_violation(
			DCA_NIC_BAD_RIGHTS,
			"QP %u: it is not set up for remote %s", qp->ibv.qp_num,
			fetches(wr->opcode) ? "reads or atomics" : "writes");
		return REPLY_INVALID_REQUEST;
	}
	if (is_atomic(wr->opcode) && range.addr % sizeof(uint64_t)) {
		dca__nic_violation(DCA_NIC_BAD_REQUEST,
				   "QP %u: an atomic is not aligned",
				   qp->ibv.qp_num);
		return REPLY_INVALID_REQUEST;
	}
	target->length = target->count = 0;
	return dca__nic_add_span(&use, &range, target) ? REPLY_ACK :
							 REPLY_ACCESS_ERROR;
}

static enum reply take_write(struct nic_qp *qp, const struct message *message)
{
	bool notifies = message->request->wr.opcode != IBV_WR_RDMA_WRITE &&
			!message->stops_midway;
	struct spans target;
	enum reply reply =
		map_target(qp, message, IBV_ACCESS_REMOTE_WRITE, &target);

	if (reply != REPLY_ACK)
		return reply;
	if (notifies && !dca__nic_take_receive(qp))
		return REPLY_NOT_READY;
	dca__nic_copy(&target, 0, &message->local, bytes_sent(message));
	if (notifies)
		complete_receive(
			qp, message,
			(struct ibv_wc){ .opcode = IBV_WC_RECV_RDMA_WITH_IMM });
	return REPLY_ACK;
}

static enum reply take_read(struct nic_qp *qp, const struct message *message)
{
	struct spans source;
	enum reply reply =
		map_target(qp, message, IBV_ACCESS_REMOTE_READ, &source);

	if (reply == REPLY_ACK)
		dca__nic_copy(&message->local, 0, &source, bytes_sent(message));
	return reply;
}

/* The device's lock makes it atomic, against the device's other accesses. */
static enum reply take_atomic(struct nic_qp *qp, const struct message *message)
{
	const struct ibv_send_wr *wr = &message->request->wr;
	uint64_t value;
	const struct spans word = { sizeof(value),
				    1,
				    { { (uint8_t *)&value, sizeof(value) } } };
	struct spans target;
	enum reply reply =
		map_target(qp, message, IBV_ACCESS_REMOTE_ATOMIC, &target);

	if (reply != REPLY_ACK || message->stops_midway)
		return reply;
	dca__nic_copy(&word, 0, &target, sizeof(value));
	dca__nic_copy(&message->local, 0, &word, sizeof(value));
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		value += wr->wr.atomic.compare_add;
	else if (value == wr->wr.atomic.compare_add)
		value = wr->wr.atomic.swap;
	dca__nic_copy(&target, 0, &word, sizeof(value));
	return REPLY_ACK;
}

enum reply dca__nic_respond(struct nic_qp *qp, const struct message *message)
{
	switch (message->request->wr.opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return take_write(qp, message);
	case IBV_WR_RDMA_READ:
		return take_read(qp, message);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return take_atomic(qp, message);
	default:
		return take_send(qp, message);
	}
}
