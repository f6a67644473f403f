// SPDX-License-Identifier: BSD-2-Clause
/* The tutorial's server over rdma_cm. It runs until SIGINT or SIGTERM. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include <rdma/rdma_cma.h>

#include "../verbs/must.h"
#include "server.h"

static struct server server = { .cap = 128 << 20, .patience_ns = 10000000000 };
static volatile sig_atomic_t stopping;

struct ibv_qp *peer_create_qp(void *peer, struct ibv_qp_init_attr *init)
{
	struct rdma_cm_id *id = peer;

	return rdma_create_qp(id, server.pd, init) ? NULL : id->qp;
}

void peer_close(void *peer)
{
	rdma_disconnect(peer);
	rdma_destroy_ep(peer);
}

static void accept_peer(struct rdma_cm_id *id)
{
	/* With 7, the peer retries for ever while this end has no receive. */
	struct rdma_conn_param param = { .rnr_retry_count = 7 };
	struct connection *c = connection_open(&server, id);

	if (!c)
		return;
	id->context = c;
	if (rdma_accept(id, &param))
		connection_close(c);
}

static void take_cm_event(struct rdma_event_channel *cm)
{
	struct rdma_cm_event *taken, event;

	if (rdma_get_cm_event(cm, &taken))
		return;
	event = *taken;
	rdma_ack_cm_event(taken);
	if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		accept_peer(event.id);
	else if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		stopping = true;
	else if (event.event != RDMA_CM_EVENT_ESTABLISHED && event.id->context)
		connection_close(event.id->context);
}

static void stop(int signal_number)
{
	(void)signal_number;
	stopping = true;
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo *address, hints = { .ai_flags = RAI_PASSIVE,
						 .ai_port_space = RDMA_PS_TCP };
	struct rdma_event_channel *cm;
	struct rdma_cm_id *listener;

	if (argc != 3 || rdma_getaddrinfo(argv[1], argv[2], &hints, &address) ||
	    rdma_create_ep(&listener, address, NULL, NULL) || !listener->verbs)
		errx(2, "usage: ADDRESS PORT, of an RDMA device");
	cm = must_get(rdma_create_event_channel(), "rdma_cm");
	must_sys(rdma_migrate_id(listener, cm), "rdma_migrate_id");
	/* Closing a connection withdraws its events, after poll() has seen them. */
	must_sys(fcntl(cm->fd, F_SETFL, O_NONBLOCK), "fcntl");
	server.pd = listener->pd;
	server_open(&server);
	must_sys(rdma_listen(listener, 1024), "rdma_listen");
	signal(SIGINT, stop);
	signal(SIGTERM, stop);
	puts("listening");
	fflush(stdout);

	while (!stopping) {
		if (server_step(&server, cm->fd))
			take_cm_event(cm);
	}

	server_close(&server);
	rdma_destroy_ep(listener);
	rdma_destroy_event_channel(cm);
	rdma_freeaddrinfo(address);
	printf("echoes=%" PRIu64 " dropped=%" PRIu64 "\n", server.echoes,
	       server.dropped);
	return EXIT_SUCCESS;
}
