// SPDX-License-Identifier: BSD-2-Clause
#include "transport.h"

#define RETRY_MOST 7

static struct connection *connection_new(struct transport *transport)
{
	struct connection *connection =
		must_get(calloc(1, sizeof(*connection)), "calloc");

	connection->transport = transport;
	transport->room--;
	return connection;
}

/* Creating the ring pins nothing. */
static void create_queues(struct connection *connection)
{
	struct transport *transport = connection->transport;
	struct ibv_qp_init_attr init = {
		.send_cq = transport->cq,
		.recv_cq = transport->cq,
		.srq = transport->srq,
		.cap = { .max_send_wr = SEND_QUEUE_DEPTH, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct dca_qp_attr attr = {
		.struct_size = sizeof(attr),
		.send = { .depth = RING_DEPTH, .slot_size = MESSAGE_SIZE },
		.user_data = (uintptr_t)connection,
	};

	must_sys(rdma_create_qp(connection->id, transport->pd, &init),
		 "rdma_create_qp");
	attr.qp_num = connection->id->qp->qp_num;
	must(dca_qp_create(transport->pool, &attr, &connection->ring),
	     "dca_qp_create");
}

static void connection_free(struct connection *connection)
{
	struct transport *transport = connection->transport;

	transport->handlers->closed(connection);
	if (connection->ring) {
		/* The real QP goes first: it must not touch a ring lent anew. */
		rdma_destroy_qp(connection->id);
		dca_qp_destroy(connection->ring);
	}
	rdma_destroy_id(connection->id);
	free(connection);
	transport->unfinished--;
}

/* It is freed later, once drained and disconnected, so handlers may call it. */
void connection_close(struct connection *connection)
{
	if (connection->closing)
		return;
	connection->closing = true;
	dca_qp_quiesce(connection->ring);
	/* This moves the QP to ERR. It fails if no peer is left to answer. */
	if (rdma_disconnect(connection->id))
		connection->disconnected = true;
	send_drain(connection);
}

void connection_drained(struct connection *connection)
{
	connection->drained = true;
	if (connection->disconnected)
		connection_free(connection);
}

static void disconnected(struct connection *connection)
{
	connection->disconnected = true;
	if (connection->drained)
		connection_free(connection);
	else
		connection_close(connection);
}

void connection_start(struct transport *transport, struct sockaddr *peer,
		      void *context)
{
	struct connection *connection = connection_new(transport);

	connection->context = context;
	must_sys(rdma_create_id(transport->events, &connection->id, connection,
				RDMA_PS_TCP),
		 "rdma_create_id");
	must_sys(rdma_resolve_addr(connection->id, NULL, peer, RESOLVE_MS),
		 "rdma_resolve_addr");
}

static void answer(struct transport *transport, struct rdma_cm_id *id,
		   struct rdma_conn_param *param)
{
	struct connection *connection;

	if (!transport->room) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return;
	}
	connection = connection_new(transport);
	connection->id = id;
	id->context = connection;
	connection->accepted = true;
	create_queues(connection);
	/* A message may overtake the event that says it is established. */
	if (rdma_accept(id, param))
		connection_free(connection);
	else
		transport->handlers->opened(connection);
}

static void handle_event(struct transport *transport, struct rdma_cm_id *id,
			 enum rdma_cm_event_type type)
{
	struct rdma_conn_param param = {
		.retry_count = RETRY_MOST,
		.rnr_retry_count = RETRY_MOST,
	};
	struct connection *connection = id->context;

	switch (type) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		answer(transport, id, &param);
		break;
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		must_sys(rdma_resolve_route(id, RESOLVE_MS), "resolve route");
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		create_queues(connection);
		must_sys(rdma_connect(id, &param), "rdma_connect");
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		if (!connection->accepted)
			transport->handlers->opened(connection);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		disconnected(connection);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_REJECTED:
		warnx("cannot connect: %s", rdma_event_str(type));
		if (connection->accepted)
			disconnected(connection);
		else
			connection_free(connection);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		dca_backend_set_lost(transport->backend);
		break;
	default:
		break;
	}
}

void connection_handle_events(struct transport *transport)
{
	struct rdma_cm_event *event;

	while (!rdma_get_cm_event(transport->events, &event)) {
		enum rdma_cm_event_type type = event->event;
		struct rdma_cm_id *id = event->id;

		/* An id cannot be destroyed before its event is acknowledged. */
		rdma_ack_cm_event(event);
		handle_event(transport, id, type);
	}
}
