// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>
#include <unistd.h>

#include "transport.h"

#define MAX_NUMBER 1000000

static _Noreturn void usage(const char *program, bool server)
{
	fprintf(stderr,
		"usage: %s [OPTION...] ADDRESS PORT\n"
		"  -c COUNT  connections before it exits; default 16\n"
		"  -m KIB    cap on pinned memory; default none\n",
		program);
	if (!server)
		fputs("  -n COUNT  messages on each connection; default 20\n"
		      "  -d N      drop every Nth connection in mid-send\n",
		      stderr);
	exit(2);
}

static uint32_t parse_number(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < 1 || number > MAX_NUMBER)
		errx(2, "'%s' is no number from 1 to %d", text, MAX_NUMBER);
	return (uint32_t)number;
}

void options_parse(int argc, char **argv, bool server, struct options *options)
{
	struct rdma_addrinfo hints = {
		.ai_flags = server ? RAI_PASSIVE : 0,
		.ai_port_space = RDMA_PS_TCP,
	};
	int option;

	*options = (struct options){ .connections = 16, .messages = 20 };
	while ((option = getopt(argc, argv, server ? "c:m:" : "c:m:n:d:")) >
	       0) {
		if (option == 'c')
			options->connections = parse_number(optarg);
		else if (option == 'm')
			options->cap_kib = parse_number(optarg);
		else if (option == 'n')
			options->messages = parse_number(optarg);
		else if (option == 'd')
			options->drop_every = parse_number(optarg);
		else
			usage(argv[0], server);
	}
	if (argc - optind != 2)
		usage(argv[0], server);
	if (rdma_getaddrinfo(argv[optind], argv[optind + 1], &hints,
			     &options->address))
		errx(2, "cannot resolve %s port %s", argv[optind],
		     argv[optind + 1]);
}
