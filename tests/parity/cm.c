// SPDX-License-Identifier: BSD-2-Clause
#include <arpa/inet.h>

#include <rdma/rdma_cma.h>

#include "../verbs/helpers.h"
#include "connect.h"

#define GUEST_ADDRESS "192.0.2.1"
#define RESOLVE_MS 60000

/* The connection that is being made. */
static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener, *client, *server;

static struct rdma_cm_id *await_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_ok(rdma_get_cm_event(channel, &event));
	ck_assert_str_eq(rdma_event_str(event->event), rdma_event_str(type));
	id = event->id;
	assert_ok(rdma_ack_cm_event(event));
	return id;
}

static void begin_listening(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	channel = rdma_create_event_channel();
	ck_assert_ptr_nonnull(channel);
	assert_ok(inet_pton(AF_INET, GUEST_ADDRESS, &address.sin_addr) - 1);
	assert_ok(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	assert_ok(rdma_bind_addr(listener, (struct sockaddr *)&address));
	assert_ok(rdma_listen(listener, 1));
}

struct ibv_context *cm_context(void)
{
	if (!listener)
		begin_listening();
	return listener->verbs;
}

static void find_route(void)
{
	assert_ok(rdma_create_id(channel, &client, NULL, RDMA_PS_TCP));
	assert_ok(rdma_resolve_addr(client, NULL, rdma_get_local_addr(listener),
				    RESOLVE_MS));
	await_event(RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_ok(rdma_resolve_route(client, RESOLVE_MS));
	await_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static struct rdma_conn_param parameters_of(const struct ibv_qp *qp)
{
	return (struct rdma_conn_param){ .responder_resources = 4,
					 .initiator_depth = 4,
					 .retry_count = RETRY_FOR_EVER,
					 .rnr_retry_count = RETRY_FOR_EVER,
					 .qp_num = qp->qp_num };
}

static void request_connection(const struct ibv_qp *active)
{
	struct rdma_conn_param parameters = parameters_of(active);

	assert_ok(rdma_connect(client, &parameters));
	server = await_event(RDMA_CM_EVENT_CONNECT_REQUEST);
}

void cm_accept(const struct ibv_qp *passive)
{
	struct rdma_conn_param parameters = parameters_of(passive);

	assert_ok(rdma_accept(server, &parameters));
	await_event(RDMA_CM_EVENT_ESTABLISHED);
	await_event(RDMA_CM_EVENT_ESTABLISHED);
}

void connect_with_cm(struct ibv_qp *active, struct ibv_qp *passive)
{
	/* A channel of its own, where no earlier connection's end is told. */
	begin_listening();
	find_route();
	request_connection(active);
	cm_accept(passive);
}

void cm_request(struct ibv_pd *pd, struct ibv_qp_init_attr *passive,
		struct ibv_qp_init_attr *active, struct ibv_qp **qps)
{
	find_route();
	assert_ok(rdma_create_qp(client, pd, active));
	request_connection(client->qp);
	assert_ok(rdma_create_qp(server, pd, passive));
	qps[0] = server->qp;
	qps[1] = client->qp;
}
