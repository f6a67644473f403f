// SPDX-License-Identifier: BSD-2-Clause
/*
 * librdmacm's rsocket, with its defaults. In rdma-core 44 a process hangs once
 * it has accepted five connections. So here every endpoint connects to one of
 * many small processes, which are not measured and which echo what they get.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <unistd.h>

#include <rdma/rsocket.h>

#include "footprint.h"

#define ACCEPTS 3

static struct endpoint {
	int fd;
	uint32_t expected;
} * endpoints;
static uint32_t endpoint_count;

static int open_socket(uint32_t endpoint,
		       int (*attach)(int, const struct sockaddr *, socklen_t))
{
	const struct sockaddr_in peer = {
		.sin_family = AF_INET,
		.sin_port = htons((uint16_t)(7000 + endpoint / ACCEPTS)),
		.sin_addr = { inet_addr("192.0.2.1") },
	};
	int fd = must_sys(rsocket(AF_INET, SOCK_STREAM, 0), "rsocket");

	must_sys(attach(fd, (const struct sockaddr *)&peer, sizeof(peer)),
		 "rbind or rconnect");
	return fd;
}

static void *echo(void *socket)
{
	const int fd = *(int *)socket;
	uint8_t text[MESSAGE_SIZE];
	ssize_t length;

	while ((length = rrecv(fd, text, sizeof(text), 0)) > 0)
		rsend(fd, text, (size_t)length, 0);
	return NULL;
}

/* It lasts as long as the guest. */
static _Noreturn void be_a_peer(uint32_t first, int ready)
{
	int listener = open_socket(first, rbind), accepted[ACCEPTS];
	pthread_t thread;

	must_sys(rlisten(listener, ACCEPTS), "rlisten");
	close(ready);
	for (int i = 0; i < ACCEPTS; i++) {
		accepted[i] =
			must_sys(raccept(listener, NULL, NULL), "raccept");
		must(pthread_create(&thread, NULL, echo, &accepted[i]),
		     "thread");
	}
	for (;;)
		pause();
}

void open_endpoints(uint32_t count)
{
	int ready[2];
	char nothing;

	endpoint_count = count;
	endpoints = must_get(calloc(count, sizeof(*endpoints)), "calloc");
	must_sys(pipe(ready), "pipe");
	for (uint32_t i = 0; i < count; i += ACCEPTS) {
		if (!must_sys(fork(), "fork"))
			be_a_peer(i, ready[1]);
	}
	/* The pipe ends once all of them listen. */
	close(ready[1]);
	must_sys((int)read(ready[0], &nothing, 1), "read");

	for (uint32_t i = 0; i < count; i++)
		endpoints[i].fd = open_socket(i, rconnect);
}

static uint32_t bytes_moved(ssize_t result)
{
	if (result < 0 && errno == EAGAIN)
		return 0;
	return (uint32_t)must_sys((int)result, "rsend or rrecv");
}

uint32_t try_send(uint32_t endpoint, const void *bytes, uint32_t length)
{
	uint32_t sent = bytes_moved(
		rsend(endpoints[endpoint].fd, bytes, length, MSG_DONTWAIT));

	endpoints[endpoint].expected += sent;
	return sent;
}

uint64_t progress(void)
{
	uint8_t text[MESSAGE_SIZE];
	uint64_t received = 0;

	for (struct endpoint *to = endpoints; to < endpoints + endpoint_count;
	     to++) {
		for (uint32_t got = 1; got && to->expected; received += got) {
			got = bytes_moved(rrecv(to->fd, text, sizeof(text),
						MSG_DONTWAIT));
			to->expected -= got;
		}
	}
	return received;
}
