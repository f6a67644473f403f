// SPDX-License-Identifier: BSD-2-Clause
/* Opens many connections, sends on all of them and checks every echo. */
#include "transport.h"

static uint32_t finished, dropped, lost;

static size_t compose(uint32_t number, uint32_t index, uint8_t *text)
{
	uint32_t seed = number * 7919 + index * 104729;
	uint32_t length = 1 + seed % MESSAGE_SIZE;

	for (uint32_t i = 0; i < length; i++)
		text[i] = (uint8_t)((seed + i) * 2654435761U >> 24);
	return length;
}

static bool is_to_drop(const struct connection *connection)
{
	return transport.drop_every &&
	       connection->sent > transport.messages / 2 &&
	       (connection->number + 1) % transport.drop_every == 0;
}

void on_writable(struct connection *to)
{
	uint8_t text[MESSAGE_SIZE];

	while (to->sent < transport.messages && !is_to_drop(to) &&
	       to->sent - to->received < CREDITS &&
	       connection_send(to, text, compose(to->number, to->sent, text)))
		to->sent++;
	if (is_to_drop(to) || to->received == transport.messages)
		connection_close(to);
}

void on_message(struct connection *from, const void *bytes, size_t length)
{
	uint8_t text[MESSAGE_SIZE];

	if (length != compose(from->number, from->received++, text) ||
	    memcmp(bytes, text, length) != 0)
		errx(EXIT_FAILURE, "a wrong echo on connection %u",
		     from->number);
	on_writable(from);
}

void on_close(struct connection *connection)
{
	if (is_to_drop(connection))
		dropped++;
	else if (connection->received == transport.messages)
		finished++;
	else
		lost++;
}

int main(int argc, char **argv)
{
	transport_open(argc, argv, false);
	for (uint32_t i = 0; i < transport.count; i++)
		transport_connect();
	transport_run();
	printf("echo-client: finished=%u dropped=%u lost=%u\n", finished,
	       dropped, lost);
	return lost ? EXIT_FAILURE : EXIT_SUCCESS;
}
