// SPDX-License-Identifier: BSD-2-Clause
/*
 * Carries messages of one kind, for bench/count. With no argument, it lists the
 * kinds that one thread carries.
 * usage: PROGRAM [KIND [libdca | plain | ucx]]
 */
#include <stdio.h>

#include "../../examples/verbs/port/pairs.h"
#include "workload.h"

/* Each endpoint sends the longest burst twice. */
#define MESSAGES (2 * ENDPOINTS * LONGEST_BURST)

static const struct transport *transport_named(const char *name)
{
#ifdef HAVE_UCX
	if (!strcmp(name, "ucx"))
		return &with_ucx;
#endif
	if (!strcmp(name, "plain"))
		return &with_plain_verbs;
	if (strcmp(name, "libdca") != 0)
		errx(EXIT_FAILURE, "no transport is named '%s'", name);
	return &with_libdca;
}

/* Callgrind counts within this function, which it finds by name. */
__attribute__((noinline)) void counted_sends(const struct transport *transport,
					     struct session *session)
{
	time_messages(transport, session, MESSAGES);
}

int main(int argc, char **argv)
{
	const struct transport *transport;
	const struct kind *kind;
	struct session *session;

	if (argc < 2) {
		for (kind = kinds; kind->name; kind++) {
			if (!kind->has_poller)
				puts(kind->name);
		}
		return EXIT_SUCCESS;
	}
	kind = kind_named(argv[1]);
	require(!kind->has_poller, "counting what two threads spin for");
	transport = transport_named(argc > 2 ? argv[2] : "libdca");
	session = transport->open(open_device(), kind);
	time_messages(transport, session, MESSAGES);
	counted_sends(transport, session);
	printf("%u\n", MESSAGES);
	return EXIT_SUCCESS;
}
