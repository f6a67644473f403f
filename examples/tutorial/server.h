/* SPDX-License-Identifier: BSD-2-Clause */
/* An echo server on one thread. docs/tutorial.md explains it. */
#ifndef TUTORIAL_SERVER_H
#define TUTORIAL_SERVER_H

#include <stdbool.h>
#include <sys/queue.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

enum {
	MESSAGE_SIZE = 1024, /* the longest message */
	RECEIVES = 4, /* posted on each connection */
	REAL_DEPTH = 4, /* replies on the wire */
	DEPTH = 256, /* replies outstanding */
};

struct server {
	/* Set these, and then call server_open(). */
	struct ibv_pd *pd;
	uint64_t cap; /* on the pool's bytes */
	uint64_t patience_ns; /* with a peer that takes no reply */

	struct dca_pool *pool;
	struct ibv_comp_channel *channel;
	LIST_HEAD(, connection) connections;
	uint64_t next_check_ns;
	uint64_t echoes, shortages, dropped;
};

struct connection {
	LIST_ENTRY(connection) node;
	struct server *server;
	void *peer; /* the transport's */
	struct ibv_cq *real_cq;
	struct dca_verbs_cq *cq;
	struct dca_verbs_qp *qp;
	struct dca_lease message; /* not yet answered, unless its id is 0 */
	uint32_t length; /* of that message */
	bool is_leaving;
};

void server_open(struct server *server);
/* Sleeps until there is work, and does it. Returns whether @fd is readable. */
bool server_step(struct server *server, int fd);
void server_close(struct server *server);

/* Returns NULL if there is no room for it. The peer has then been closed. */
struct connection *connection_open(struct server *server, void *peer);
void connection_close(struct connection *c);

/* The transport defines these: main.c with rdma_cm, and test.c on the mock NIC. */
struct ibv_qp *peer_create_qp(void *peer, struct ibv_qp_init_attr *init);
void peer_close(void *peer);

#endif
