// SPDX-License-Identifier: BSD-2-Clause
/* Sends every message back, and exits once its connections have closed. */
#include "transport.h"

void on_writable(struct connection *to)
{
	while (to->sent != to->received) {
		struct iovec next = to->unanswered[to->sent % CREDITS];

		if (!connection_send(to, next.iov_base, next.iov_len))
			return;
		free(next.iov_base);
		to->sent++;
	}
}

/* It keeps a copy: leases that waited here could leave no memory to reply with. */
void on_message(struct connection *from, const void *bytes, size_t length)
{
	if (from->received - from->sent == CREDITS) {
		connection_close(from);
		return;
	}
	from->unanswered[from->received++ % CREDITS] = (struct iovec){
		memcpy(must_get(malloc(length + 1), "malloc"), bytes, length),
		length
	};
	on_writable(from);
}

void on_close(struct connection *connection)
{
	for (uint32_t i = connection->sent; i != connection->received; i++)
		free(connection->unanswered[i % CREDITS].iov_base);
}

int main(int argc, char **argv)
{
	transport_open(argc, argv, true);
	must_sys(rdma_listen(transport.anchor, (int)transport.count), "listen");
	puts("echo-server: listening");
	fflush(stdout);
	return transport_run() ? EXIT_SUCCESS : EXIT_FAILURE;
}
