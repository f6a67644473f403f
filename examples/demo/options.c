// SPDX-License-Identifier: BSD-2-Clause
/* The demo's command line. usage.txt describes it. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include <libdca/api.h>

#include "options.h"

#define EXIT_USAGE 2
#define MOST_CONNECTIONS 250000
#define LONGEST_STEP_MS 60000

static uint32_t parse_number(const char *name, const char *text, uint64_t max)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);
	unsigned int shift = 0;

	if (*end == 'K' || *end == 'M')
		shift = *end++ == 'K' ? 10 : 20;
	if (!isdigit((unsigned char)*text) || *end || !value ||
	    value > max >> shift)
		errx(EXIT_USAGE,
		     "--%s takes a whole number from 1 to %" PRIu64
		     ", not '%s'",
		     name, max, text);
	return (uint32_t)(value << shift);
}

static void check_together(const struct options *options)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) *
			  (uint64_t)sysconf(_SC_PAGESIZE);

	if (options->burst > options->connections)
		errx(EXIT_USAGE, "--burst %u is more than --connections %u",
		     options->burst, options->connections);
	if (options->quiet > options->burst)
		errx(EXIT_USAGE, "--quiet %u is more than --burst %u",
		     options->quiet, options->burst);
	if ((uint64_t)options->burst * LONGEST_CHAIN * options->size >
	    memory / 2)
		errx(EXIT_USAGE,
		     "such a burst needs over half of this machine's memory; lower --burst or --size");
}

struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "connections", required_argument, NULL, 0 },
		{ "depth", required_argument, NULL, 0 },
		{ "size", required_argument, NULL, 0 },
		{ "burst", required_argument, NULL, 0 },
		{ "quiet", required_argument, NULL, 0 },
		{ "step", required_argument, NULL, 0 },
		{ 0 },
	};
	struct options options = {
		.connections = 10000, .depth = 16, .size = 4096, .step_ms = 250
	};
	const struct {
		uint32_t *value, max;
	} fields[] = {
		{ &options.connections, MOST_CONNECTIONS },
		{ &options.depth, DCA_MAX_DEPTH },
		{ &options.size, LONGEST_MESSAGE },
		{ &options.burst, MOST_CONNECTIONS },
		{ &options.quiet, MOST_CONNECTIONS },
		{ &options.step_ms, LONGEST_STEP_MS },
	};
	int result, index = 0;

	while ((result = getopt_long(argc, argv, "", known, &index)) != -1) {
		if (result)
			errx(EXIT_USAGE, "see scripts/demo --help");
		*fields[index].value = parse_number(known[index].name, optarg,
						    fields[index].max);
	}
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected argument '%s'", argv[optind]);

	if (!options.burst)
		options.burst = options.connections;
	if (!options.quiet)
		options.quiet = (options.burst + 99) / 100;
	check_together(&options);
	return options;
}
