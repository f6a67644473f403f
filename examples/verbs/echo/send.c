// SPDX-License-Identifier: BSD-2-Clause
#include "transport.h"

#define SIGNAL_EVERY 8
#define STALLED_BATCH 16

static int post(struct connection *connection, enum request request,
		uint32_t seq, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *refused;

	wr->wr_id = dca_qp_token(connection->ring, DCA_RING_SEND, seq) |
		    (uint64_t)request << DCA_TOKEN_BITS;
	return ibv_post_send(connection->id->qp, wr, &refused);
}

/* Its completion retires every earlier send, and the peer sees nothing. */
static int post_empty(struct connection *connection, enum request request)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
	};

	connection->unsignaled = 0;
	return post(connection, request,
		    dca_qp_last_seq(connection->ring, DCA_RING_SEND), &wr);
}

static bool claim(struct connection *connection, struct dca_slot *slot)
{
	int ret = dca_qp_claim(connection->ring, DCA_RING_SEND, 1, slot);

	connection->has_turn = false;
	if (ret == -ENOSPC) {
		connection->ring_full = true;
	} else if (ret == -EAGAIN || ret == -ENOMEM) {
		must(dca_qp_wait(connection->ring), "dca_qp_wait");
		connection->transport->waits++;
	} else if (ret) {
		connection_close(connection);
	}
	return !ret;
}

bool connection_send(struct connection *connection, const void *data,
		     uint32_t length)
{
	struct ibv_sge sge = { .length = length };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct dca_slot slot;

	if (!claim(connection, &slot))
		return false;
	memcpy(slot.addr, data, length);
	sge.addr = (uintptr_t)slot.addr;
	sge.lkey = slot.lkey;

	if (++connection->unsignaled == SIGNAL_EVERY ||
	    dca_qp_should_signal(connection->ring)) {
		wr.send_flags = IBV_SEND_SIGNALED;
		connection->unsignaled = 0;
		connection->transport->signaled++;
	}
	if (post(connection, REQUEST_SEND, slot.seq, &wr)) {
		dca_qp_cancel(connection->ring, DCA_RING_SEND, 1);
		connection_close(connection);
		return false;
	}
	connection->transport->sends++;
	return true;
}

/* On a QP in ERR this is flushed last, after every send. */
void send_drain(struct connection *connection)
{
	must(post_empty(connection, REQUEST_DRAIN), "drain");
}

void send_completed(struct transport *transport, const struct ibv_wc *wc)
{
	struct connection *connection;
	uint64_t user_data;

	/* Whatever the status. A token that outlived its QP is -ESTALE. */
	if (dca_pool_complete(transport->pool, wc->wr_id, &user_data))
		return;
	connection = (struct connection *)(uintptr_t)user_data;

	if (request_of(wc) == REQUEST_DRAIN) {
		connection_drained(connection);
		return;
	}
	if (request_of(wc) == REQUEST_NUDGE)
		connection->nudging = false;
	if (wc->status != IBV_WC_SUCCESS) {
		transport->failed_sends += request_of(wc) == REQUEST_SEND;
		connection_close(connection);
	} else if (connection->ring_full) {
		connection->ring_full = false;
		transport->handlers->writable(connection);
	}
}

void send_serve_waiters(struct transport *transport)
{
	struct dca_qp *ring;

	while (!dca_pool_next_ready(transport->pool, &ring)) {
		struct connection *connection = connection_of(ring);

		connection->has_turn = true;
		transport->handlers->writable(connection);
		/* A turn that is not used holds memory that others need. */
		if (connection->has_turn)
			dca_qp_cancel_wait(ring);
	}
}

/* A QP that fell quiet after an unsignaled send would keep its ring for ever. */
void send_nudge_stalled(struct transport *transport, uint64_t now_ns)
{
	struct dca_qp *rings[STALLED_BATCH];
	int count;

	do {
		count = dca_pool_find_stalled(transport->pool, now_ns,
					      STALLED_BATCH, rings);
		for (int i = 0; i < count; i++) {
			struct connection *connection = connection_of(rings[i]);

			if (!connection->unsignaled || connection->nudging)
				continue;
			connection->nudging = true;
			transport->nudges++;
			if (post_empty(connection, REQUEST_NUDGE))
				connection_close(connection);
		}
	} while (count == STALLED_BATCH);
}
