// SPDX-License-Identifier: BSD-2-Clause
/* Opens many connections, sends on all of them and checks every echo. */
#include <stdio.h>

#include "transport.h"

/* Messages that one connection sends ahead of their echoes. */
#define PIPELINE 4

struct stream {
	struct connection *connection;
	uint32_t number, sent, echoed;
	bool blocked, dropped;
};

struct client {
	struct options options;
	struct stream *streams;
	uint32_t opened, finished, dropped;
};

static uint32_t compose(const struct stream *stream, uint32_t index,
			uint8_t *text)
{
	uint32_t seed = stream->number * 7919 + index * 104729;
	uint32_t length = 1 + seed % MESSAGE_SIZE;

	for (uint32_t i = 0; i < length; i++)
		text[i] = (uint8_t)((seed + i) * 2654435761U >> 24);
	return length;
}

static bool time_to_drop(const struct options *options,
			 const struct stream *stream)
{
	return options->drop_every && stream->sent > options->messages / 2 &&
	       (stream->number + 1) % options->drop_every == 0;
}

static void send_more(struct connection *connection)
{
	const struct client *client = connection->transport->context;
	struct stream *stream = connection->context;
	uint8_t text[MESSAGE_SIZE];

	stream->blocked = false;
	while (stream->sent < client->options.messages &&
	       stream->sent - stream->echoed < PIPELINE) {
		uint32_t length = compose(stream, stream->sent, text);

		stream->blocked = !connection_send(connection, text, length);
		if (stream->blocked)
			return;
		stream->sent++;
		if (time_to_drop(&client->options, stream)) {
			stream->dropped = true;
			connection_close(connection);
			return;
		}
	}
}

/* All start together, so that all are connected at once. */
static void opened(struct connection *connection)
{
	struct client *client = connection->transport->context;
	struct stream *stream = connection->context;

	stream->connection = connection;
	if (++client->opened < client->options.connections)
		return;
	for (uint32_t i = 0; i < client->opened; i++)
		send_more(client->streams[i].connection);
}

static void received(struct connection *connection, struct message *message)
{
	const struct client *client = connection->transport->context;
	struct stream *stream = connection->context;
	uint8_t text[MESSAGE_SIZE];

	if (message->length != compose(stream, stream->echoed, text) ||
	    memcmp(message->buffer.addr, text, message->length) != 0)
		errx(EXIT_FAILURE, "echo %u of connection %u is wrong",
		     stream->echoed, stream->number);
	message_done(connection->transport, message);

	if (++stream->echoed == client->options.messages)
		connection_close(connection);
	else if (!stream->blocked)
		send_more(connection);
}

static void closed(struct connection *connection)
{
	struct client *client = connection->transport->context;
	const struct stream *stream = connection->context;

	if (stream->dropped)
		client->dropped++;
	else if (stream->echoed == client->options.messages)
		client->finished++;
	else
		errx(EXIT_FAILURE, "connection %u was lost after %u echoes",
		     stream->number, stream->echoed);
}

int main(int argc, char **argv)
{
	static const struct handlers handlers = {
		.opened = opened,
		.received = received,
		.writable = send_more,
		.closed = closed,
	};
	struct client client = { 0 };
	struct transport transport = { .handlers = &handlers,
				       .context = &client };
	const struct options *options = &client.options;

	options_parse(argc, argv, false, &client.options);
	transport_open(&transport, options);
	client.streams =
		must_get(calloc(options->connections, sizeof(*client.streams)),
			 "calloc");
	for (uint32_t i = 0; i < options->connections; i++) {
		client.streams[i].number = i;
		connection_start(&transport, options->address->ai_dst_addr,
				 &client.streams[i]);
	}

	transport_run(&transport);
	printf("echo-client: finished=%u dropped=%u\n", client.finished,
	       client.dropped);
	transport_close(&transport);
	free(client.streams);
	rdma_freeaddrinfo(options->address);
	return EXIT_SUCCESS;
}
