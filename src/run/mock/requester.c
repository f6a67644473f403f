// SPDX-License-Identifier: BSD-2-Clause
/* Running a request: its checks, its way to the peer, and its retries. */
#include <string.h>

#include "address.h"
#include "schedule.h"
#include "transport.h"

#define RNR_RETRY_FOR_EVER 7
/* No call sets it. This code is 640 us. */
#define SRD_RNR_TIMER 12
/* A Q_Key with this bit stands for the sender's own. */
#define OWN_QKEY (1U << 31)

void dca__nic_conclude(struct nic_qp *qp, struct request *request,
		       enum ibv_wc_status status, uint64_t length)
{
	dca__nic_end_request(qp, request, status, length);
	if (!status || flushes_sends(qp))
		return;
	if (is_datagram(qp) && !nic_has(DCA_NIC_NO_SQE)) {
		qp->attr.qp_state = IBV_QPS_SQE;
		dca__nic_flush_sends(qp);
	} else {
		dca__nic_move_to_err(qp);
	}
}

static enum outcome fail(struct nic_qp *qp, struct request *request,
			 enum ibv_wc_status status)
{
	dca__nic_conclude(qp, request, status, 0);
	return REQUEST_ENDED;
}

static enum outcome succeed(struct nic_qp *qp, struct request *request,
			    uint64_t length)
{
	const struct dca_nic_attr *attr = &dca__nic.attr;

	dca__nic.stats.requests++;
	if (attr->on_request)
		attr->on_request(attr->context, &qp->ibv, &request->wr);
	dca__nic_conclude(qp, request, IBV_WC_SUCCESS, length);
	return REQUEST_ENDED;
}

static bool has_opcode(const struct nic_qp *qp, enum ibv_wr_opcode opcode)
{
	if (is_datagram(qp))
		return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	if (is_atomic(opcode) && nic_has(DCA_NIC_IWARP))
		return false;
	return opcode != IBV_WR_TSO &&
	       (!fetches(opcode) || qp->attr.max_rd_atomic);
}

static enum ibv_wc_status status_of_bad(const struct ibv_sge *sge)
{
	if (nic_has(DCA_NIC_FLUSHES_FAULTS))
		return IBV_WC_WR_FLUSH_ERR;
	if (nic_has(DCA_NIC_VAGUE_ERRORS) && !dca__nic_valid_key(sge->lkey))
		return IBV_WC_LOC_QP_OP_ERR;
	return IBV_WC_LOC_PROT_ERR;
}

/* Only now are the request's keys checked, and later still its bytes read. */
static enum ibv_wc_status map_local(struct message *message)
{
	const struct ibv_send_wr *wr = &message->request->wr;
	struct nic_qp *qp = message->sender;
	struct key_use use = { &qp->ibv, qp->ibv.pd, 0, false };
	struct spans *spans = &message->local;
	uint64_t length;

	if (fetches(wr->opcode))
		use.rights =
			IBV_ACCESS_LOCAL_WRITE |
			(nic_has(DCA_NIC_IWARP) ? IBV_ACCESS_REMOTE_WRITE : 0);
	spans->length = spans->count = 0;
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (wr->send_flags & IBV_SEND_INLINE) {
			spans->parts[spans->count++] =
				(struct span){ (uint8_t *)(uintptr_t)sge->addr,
					       sge->length };
			spans->length += sge->length;
		} else if (!dca__nic_add_span(&use, sge, spans)) {
			return status_of_bad(sge);
		}
	}

	length = spans->length;
	if (is_atomic(wr->opcode) ?
		    length == sizeof(uint64_t) :
		    length <= (is_datagram(qp) ? NIC_MTU : NIC_MAX_MESSAGE))
		return IBV_WC_SUCCESS;
	dca__nic_violation(DCA_NIC_BAD_REQUEST,
			   "QP %u: a request cannot have %llu bytes",
			   qp->ibv.qp_num, (unsigned long long)length);
	return IBV_WC_LOC_LEN_ERR;
}

static uint32_t destination_of(const struct message *message)
{
	return is_datagram(message->sender) ?
		       message->request->wr.wr.ud.remote_qpn :
		       message->sender->attr.dest_qp_num;
}

static bool accepts(const struct nic_qp *peer, const struct message *message)
{
	const struct nic_qp *qp = message->sender;
	uint32_t qkey = message->request->wr.wr.ud.remote_qkey;

	if (peer->ibv.qp_type != qp->ibv.qp_type ||
	    peer->attr.qp_state < IBV_QPS_RTR ||
	    peer->attr.qp_state == IBV_QPS_ERR)
		return false;
	if (is_datagram(qp))
		return peer->attr.qkey ==
		       (qkey & OWN_QKEY ? qp->attr.qkey : qkey);
	return peer->attr.dest_qp_num == qp->ibv.qp_num &&
	       peer->attr.rq_psn == qp->attr.sq_psn;
}

static enum reply deliver_to_sink(const struct message *message)
{
	const struct spans *local = &message->local;

	if (!fetches(message->request->wr.opcode))
		return REPLY_ACK;
	for (uint32_t i = 0; i < local->count; i++)
		memset(local->parts[i].bytes, 0,
		       (size_t)local->parts[i].length);
	return REPLY_ACK;
}

/* Sets *peer to the QP that replied, if one did. */
static enum reply deliver(const struct message *message, struct nic_qp **peer)
{
	const struct nic_qp *qp = message->sender;
	struct nic_qp *found;

	if (!dca__nic_route_arrives(is_datagram(qp) ? &message->request->route :
						      &qp->attr.ah_attr.grh))
		return REPLY_NONE;
	if (destination_of(message) == DCA_NIC_SINK)
		return deliver_to_sink(message);
	found = find_qp(destination_of(message));
	if (!found || !accepts(found, message))
		return REPLY_NONE;
	*peer = found;
	return dca__nic_respond(found, message);
}

static void advance_psns(const struct message *message, struct nic_qp *peer)
{
	struct nic_qp *qp = message->sender;
	uint64_t packets = div_round_up(message->local.length, mtu_of(qp));

	qp->attr.sq_psn += (uint32_t)max_u64(packets, 1);
	qp->attr.sq_psn &= PSN_MASK;
	if (peer && !is_datagram(qp))
		peer->attr.rq_psn = qp->attr.sq_psn;
}

static enum outcome retry_silence(struct nic_qp *qp, struct request *request)
{
	/* An SRD QP has no timeout to set, and its device gives up by itself. */
	if (is_datagram(qp) || qp->retries++ > qp->attr.retry_cnt)
		return fail(qp, request, IBV_WC_RETRY_EXC_ERR);
	dca__nic_wait_ack(qp, qp->attr.timeout);
	return REQUEST_WAITS;
}

static enum outcome retry_not_ready(struct nic_qp *qp, struct request *request,
				    struct nic_qp *peer)
{
	if (nic_has(DCA_NIC_IWARP)) {
		dca__nic_violation(DCA_NIC_NO_RECEIVE,
				   "QP %u: a send has found no receive",
				   peer->ibv.qp_num);
		/* TCP has taken it, so the sender is told of no failure. */
		succeed(qp, request, 0);
		raise_on_qp(peer, IBV_EVENT_QP_FATAL);
		dca__nic_move_to_err(peer);
		dca__nic_move_to_err(qp);
		return REQUEST_ENDED;
	}
	dca__nic.stats.rnr_naks++;
	qp->retries = 0;
	if (qp->attr.rnr_retry != RNR_RETRY_FOR_EVER &&
	    qp->rnr_retries++ >= qp->attr.rnr_retry)
		return fail(qp, request, IBV_WC_RNR_RETRY_EXC_ERR);
	dca__nic_wait_rnr(qp, is_datagram(qp) ? SRD_RNR_TIMER :
						peer->attr.min_rnr_timer);
	return REQUEST_WAITS;
}

static enum outcome fail_both(struct nic_qp *qp, struct request *request,
			      struct nic_qp *peer, enum reply reply)
{
	static const enum ibv_wc_status statuses[] = {
		[REPLY_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
		[REPLY_ACCESS_ERROR] = IBV_WC_REM_ACCESS_ERR,
		[REPLY_OPERATION_ERROR] = IBV_WC_REM_OP_ERR,
	};
	enum ibv_wr_opcode opcode = request->wr.opcode;

	/* A send has told the peer by a completion. Nothing else has one there. */
	if (opcode != IBV_WR_SEND && opcode != IBV_WR_SEND_WITH_IMM &&
	    opcode != IBV_WR_SEND_WITH_INV)
		raise_on_qp(peer, reply == REPLY_ACCESS_ERROR ?
					  IBV_EVENT_QP_ACCESS_ERR :
					  IBV_EVENT_QP_REQ_ERR);
	fail(qp, request, statuses[reply]);
	dca__nic_move_to_err(peer);
	return REQUEST_ENDED;
}

/* Its sender hears nothing of what became of it. */
static enum outcome end_unreliably(struct nic_qp *qp, struct request *request,
				   struct nic_qp *peer, enum reply reply)
{
	succeed(qp, request, 0);
	if (reply == REPLY_NONE || reply == REPLY_NOT_READY)
		dca__nic.stats.dropped_datagrams++;
	else if (reply != REPLY_ACK)
		dca__nic_move_to_err(peer);
	return REQUEST_ENDED;
}

static enum outcome transmit(struct nic_qp *qp, struct request *request,
			     bool stops_midway)
{
	struct nic_qp *peer = NULL;
	enum ibv_wc_status status;
	struct message message;
	enum reply reply;

	message.sender = qp;
	message.request = request;
	message.stops_midway = stops_midway;
	status = map_local(&message);
	if (status)
		return fail(qp, request, status);
	/* The last timeout has passed, so nothing more is sent. */
	reply = qp->retries > qp->attr.retry_cnt ? REPLY_NONE :
						   deliver(&message, &peer);

	if (qp->ibv.qp_type == IBV_QPT_UD)
		return end_unreliably(qp, request, peer, reply);
	if (reply == REPLY_ACK && stops_midway)
		return REQUEST_MIDWAY;
	if (reply == REPLY_ACK) {
		advance_psns(&message, peer);
		return succeed(qp, request, message.local.length);
	}
	if (!peer)
		return retry_silence(qp, request);
	if (reply == REPLY_NOT_READY)
		return retry_not_ready(qp, request, peer);
	return fail_both(qp, request, peer, reply);
}

enum outcome dca__nic_execute(struct nic_qp *qp, struct request *request,
			      bool stops_midway)
{
	const struct ibv_send_wr *wr = &request->wr;
	bool is_done;

	if (flushes_sends(qp))
		return fail(qp, request, IBV_WC_WR_FLUSH_ERR);
	if (!has_opcode(qp, wr->opcode)) {
		dca__nic_violation(DCA_NIC_BAD_REQUEST,
				   "QP %u: it cannot carry out opcode %d",
				   qp->ibv.qp_num, wr->opcode);
		return fail(qp, request, IBV_WC_LOC_QP_OP_ERR);
	}
	if (wr->opcode != IBV_WR_BIND_MW && wr->opcode != IBV_WR_LOCAL_INV)
		return transmit(qp, request, stops_midway);

	if (stops_midway)
		return REQUEST_MIDWAY;
	is_done = wr->opcode == IBV_WR_BIND_MW ?
			  dca__nic_bind(&qp->ibv, &request->bind) :
			  dca__nic_invalidate(&qp->ibv, wr->invalidate_rkey);
	return is_done ? succeed(qp, request, 0) :
			 fail(qp, request, IBV_WC_MW_BIND_ERR);
}
