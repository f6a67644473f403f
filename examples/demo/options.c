// SPDX-License-Identifier: BSD-2-Clause
/* The demo's command line. usage.txt describes it. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libdca/api.h>

#include "options.h"

#define EXIT_USAGE 2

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

static void parse_layout(const char *text, struct options *options)
{
	bool both = !strcmp(text, "both");

	options->paged = both || !strcmp(text, "paged");
	options->sparse = both || !strcmp(text, "sparse");
	if (!options->paged && !options->sparse)
		errx(EXIT_USAGE,
		     "--layout takes paged, sparse or both, not '%s'", text);
}

static void check_together(const struct options *options)
{
	uint64_t ring_size = (uint64_t)options->depth * options->slot_size;
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) *
			  (uint64_t)sysconf(_SC_PAGESIZE);

	if (options->burst > options->qps)
		errx(EXIT_USAGE, "--burst %u is more than --qps %u",
		     options->burst, options->qps);
	if (options->quiet > options->burst)
		errx(EXIT_USAGE, "--quiet %u is more than --burst %u",
		     options->quiet, options->burst);
	if (ring_size > DCA_MAX_BUFFER_SIZE)
		errx(EXIT_USAGE, "--depth times --slot-size is over %llu bytes",
		     DCA_MAX_BUFFER_SIZE);
	if (ring_size * options->burst > memory / 2)
		errx(EXIT_USAGE,
		     "a burst of %u such rings needs over half of this machine's memory; lower --burst",
		     options->burst);
}

struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "qps", required_argument, NULL, 'n' },
		{ "depth", required_argument, NULL, 'd' },
		{ "slot-size", required_argument, NULL, 's' },
		{ "unit-size", required_argument, NULL, 'u' },
		{ "quiet", required_argument, NULL, 'q' },
		{ "burst", required_argument, NULL, 'b' },
		{ "layout", required_argument, NULL, 'l' },
		{ 0 },
	};
	struct options options = {
		.qps = 100000,
		.depth = 16,
		.slot_size = 4096,
		.unit_size = 1 << 20,
		.paged = true,
		.sparse = true,
	};
	int letter, index = 0;

	while ((letter = getopt_long(argc, argv, "", known, &index)) != -1) {
		const char *name = known[index].name;

		if (letter == 'n')
			options.qps = parse_number(name, optarg, DCA_MAX_QPS);
		else if (letter == 'd')
			options.depth =
				parse_number(name, optarg, DCA_MAX_DEPTH);
		else if (letter == 's')
			options.slot_size =
				parse_number(name, optarg, DCA_MAX_BUFFER_SIZE);
		else if (letter == 'u')
			options.unit_size =
				parse_number(name, optarg, DCA_MAX_MEM_SIZE);
		else if (letter == 'q')
			options.quiet = parse_number(name, optarg, DCA_MAX_QPS);
		else if (letter == 'b')
			options.burst = parse_number(name, optarg, DCA_MAX_QPS);
		else if (letter == 'l')
			parse_layout(optarg, &options);
		else
			errx(EXIT_USAGE, "see scripts/demo --help");
	}
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected argument '%s'", argv[optind]);

	if (!options.burst)
		options.burst = (options.qps + 6) / 7;
	if (!options.quiet)
		options.quiet = (options.burst + 99) / 100;
	check_together(&options);
	return options;
}
