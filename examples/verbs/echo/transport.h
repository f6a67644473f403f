/* SPDX-License-Identifier: BSD-2-Clause */
/* A message transport on one thread, for the echo client and server. */
#ifndef ECHO_TRANSPORT_H
#define ECHO_TRANSPORT_H

#include <stdbool.h>
#include <stdio.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>
#include <rdma/rdma_cma.h>

#include "../must.h"

#define MESSAGE_SIZE 1024
/* Messages that a client may send ahead of their echoes. */
#define CREDITS 4

struct connection {
	struct rdma_cm_id *id;
	struct dca_verbs_qp *qp; /* NULL unless it is open */
	uint32_t number, sent, received;
	struct iovec unanswered[CREDITS]; /* the server's */
};

extern struct transport {
	uint32_t count, cap_kib, messages, drop_every; /* the options */
	struct rdma_addrinfo *address;
	struct rdma_cm_id *anchor; /* gives the PD; a server listens on it */
} transport;

void transport_open(int argc, char **argv, bool server);
void transport_connect(void);
/* Runs until all have closed, then frees all. False if the device went first. */
bool transport_run(void);
/* Copies the bytes. If it cannot, on_writable() or on_close() follows. */
bool connection_send(struct connection *to, const void *bytes, size_t length);
void connection_close(struct connection *connection);

/* Each program defines these. */
void on_writable(struct connection *to);
void on_message(struct connection *from, const void *bytes, size_t length);
void on_close(struct connection *connection);

#endif
