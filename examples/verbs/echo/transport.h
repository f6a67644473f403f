/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A small message transport on one thread, as middleware would write it.
 *
 *   loop.c        the device, the pool and the epoll loop
 *   connection.c  rdma_cm: connecting, accepting and closing
 *   send.c        rings, tokens, waiters and unsignaled sends
 *   receive.c     one SRQ, with buffers from leases
 *
 * client.c and server.c use it through struct handlers.
 */
#ifndef ECHO_TRANSPORT_H
#define ECHO_TRANSPORT_H

#include <stdbool.h>
#include <sys/queue.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>
#include <rdma/rdma_cma.h>

#include "../must.h"

#define MESSAGE_SIZE 1024
#define RING_DEPTH 16
#define RECEIVE_BUFFERS 256
#define RESOLVE_MS 5000
/* Beside its ring's sends, a QP may have one nudge and one drain out. */
#define SEND_QUEUE_DEPTH (RING_DEPTH + 2)

/* Kept in the bits of a wr_id that a token leaves free. */
enum request {
	REQUEST_RECEIVE,
	REQUEST_SEND,
	REQUEST_NUDGE,
	REQUEST_DRAIN,
};

struct options {
	struct rdma_addrinfo *address;
	uint32_t connections;
	uint32_t messages;
	uint32_t drop_every;
	uint32_t cap_kib;
};

struct message {
	STAILQ_ENTRY(message) link; /* for whoever holds it */
	struct dca_lease buffer;
	uint32_t length;
};

struct connection {
	struct transport *transport;
	struct rdma_cm_id *id;
	struct dca_qp *ring;
	void *context; /* the application's */
	uint32_t unsignaled;
	bool has_turn, ring_full, nudging;
	bool accepted, closing, drained, disconnected;
};

struct handlers {
	/* The connection can send from now on. */
	void (*opened)(struct connection *connection);
	/* The message is the handler's until message_done(). */
	void (*received)(struct connection *connection,
			 struct message *message);
	/* connection_send() may work again. */
	void (*writable)(struct connection *connection);
	/* It is about to be freed. */
	void (*closed)(struct connection *connection);
};

struct transport {
	const struct handlers *handlers;
	void *context; /* the application's */
	struct rdma_event_channel *events;
	struct rdma_cm_id
		*anchor; /* names the device; a server listens on it */
	struct ibv_pd *pd;
	struct ibv_comp_channel *completions;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct dca_backend *backend;
	struct dca_pool *pool;
	struct message messages[RECEIVE_BUFFERS];
	int epoll_fd, wake_fd;
	uint32_t room; /* connections that may still be opened */
	uint32_t unfinished; /* the loop runs until this many have closed */
	uint64_t sends, signaled, waits, nudges, failed_sends;
};

/* options.c */
void options_parse(int argc, char **argv, bool server, struct options *options);

/* loop.c */
void transport_open(struct transport *transport, const struct options *options);
void transport_run(struct transport *transport);
void transport_close(struct transport *transport);

/* connection.c */
void connection_start(struct transport *transport, struct sockaddr *peer,
		      void *context);
void connection_close(struct connection *connection);
void connection_drained(struct connection *connection);
void connection_handle_events(struct transport *transport);

/* send.c. connection_send() is false if the caller must wait for writable. */
bool connection_send(struct connection *connection, const void *data,
		     uint32_t length);
void send_drain(struct connection *connection);
void send_completed(struct transport *transport, const struct ibv_wc *wc);
void send_serve_waiters(struct transport *transport);
void send_nudge_stalled(struct transport *transport, uint64_t now_ns);

/* receive.c */
void receive_open(struct transport *transport);
void receive_close(struct transport *transport);
void receive_completed(struct transport *transport, const struct ibv_wc *wc);
void message_done(struct transport *transport, struct message *message);

static inline enum request request_of(const struct ibv_wc *wc)
{
	return (enum request)(wc->wr_id >> DCA_TOKEN_BITS);
}

static inline struct connection *connection_of(const struct dca_qp *ring)
{
	return (struct connection *)(uintptr_t)dca_qp_user_data(ring);
}

#endif
