// SPDX-License-Identifier: BSD-2-Clause
/* Sends every message back, and exits once its connections have closed. */
#include <stdio.h>

#include "transport.h"

/* Messages that await a slot. They stay off the SRQ, which slows the peers. */
STAILQ_HEAD(backlog, message);

static void opened(struct connection *connection)
{
	struct backlog *backlog = must_get(malloc(sizeof(*backlog)), "malloc");

	STAILQ_INIT(backlog);
	connection->context = backlog;
}

static void drop_first(struct connection *connection)
{
	struct backlog *backlog = connection->context;
	struct message *message = STAILQ_FIRST(backlog);

	STAILQ_REMOVE_HEAD(backlog, link);
	message_done(connection->transport, message);
}

static void echo_backlog(struct connection *connection)
{
	struct backlog *backlog = connection->context;
	struct message *next;

	while ((next = STAILQ_FIRST(backlog)) &&
	       connection_send(connection, next->buffer.addr, next->length))
		drop_first(connection);
}

static void received(struct connection *connection, struct message *message)
{
	struct backlog *backlog = connection->context;
	bool blocked = !STAILQ_EMPTY(backlog);

	STAILQ_INSERT_TAIL(backlog, message, link);
	if (!blocked)
		echo_backlog(connection);
}

static void closed(struct connection *connection)
{
	struct backlog *backlog = connection->context;

	while (backlog && !STAILQ_EMPTY(backlog))
		drop_first(connection);
	free(backlog);
}

int main(int argc, char **argv)
{
	static const struct handlers handlers = {
		.opened = opened,
		.received = received,
		.writable = echo_backlog,
		.closed = closed,
	};
	struct transport transport = { .handlers = &handlers };
	struct options options;

	options_parse(argc, argv, true, &options);
	transport_open(&transport, &options);
	must_sys(rdma_listen(transport.anchor, (int)options.connections),
		 "rdma_listen");
	puts("echo-server: listening");
	fflush(stdout);

	transport_run(&transport);
	transport_close(&transport);
	rdma_freeaddrinfo(options.address);
	return EXIT_SUCCESS;
}
