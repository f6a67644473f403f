// SPDX-License-Identifier: BSD-2-Clause
/* Receives on a QP's own ring would keep it attached, so all share an SRQ. */
#include "transport.h"

void message_done(struct transport *transport, struct message *message)
{
	struct ibv_sge sge = {
		.addr = (uintptr_t)message->buffer.addr,
		.length = MESSAGE_SIZE,
		.lkey = message->buffer.lkey,
	};
	struct ibv_recv_wr wr = {
		.wr_id = (uint64_t)(message - transport->messages),
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ibv_recv_wr *refused;

	must(ibv_post_srq_recv(transport->srq, &wr, &refused), "post receive");
}

void receive_open(struct transport *transport)
{
	struct ibv_srq_init_attr init = {
		.attr = { .max_wr = RECEIVE_BUFFERS, .max_sge = 1 },
	};

	transport->srq = must_get(ibv_create_srq(transport->pd, &init),
				  "ibv_create_srq");
	for (int i = 0; i < RECEIVE_BUFFERS; i++) {
		struct message *message = &transport->messages[i];

		must(dca_lease_get(transport->pool, MESSAGE_SIZE,
				   &message->buffer),
		     "dca_lease_get");
		message_done(transport, message);
	}
}

void receive_close(struct transport *transport)
{
	/* The device may write to a posted buffer until the SRQ is gone. */
	must(ibv_destroy_srq(transport->srq), "ibv_destroy_srq");
	for (int i = 0; i < RECEIVE_BUFFERS; i++)
		must(dca_lease_put(transport->pool,
				   transport->messages[i].buffer.id),
		     "dca_lease_put");
}

void receive_completed(struct transport *transport, const struct ibv_wc *wc)
{
	struct message *message = &transport->messages[wc->wr_id];
	struct connection *connection = NULL;
	struct dca_qp *ring;

	if (!dca_pool_find_qp(transport->pool, wc->qp_num, &ring))
		connection = connection_of(ring);
	if (connection && wc->status != IBV_WC_SUCCESS)
		connection_close(connection);
	if (!connection || connection->closing) {
		message_done(transport, message);
		return;
	}
	message->length = wc->byte_len;
	transport->handlers->received(connection, message);
}
