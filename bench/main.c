// SPDX-License-Identifier: BSD-2-Clause
/* The benchmark. scripts/bench builds and runs it, and documents its options. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "report.h"

/* Memory comes first, while the heap has nothing to reuse. */
static const struct group {
	const char *name;
	void (*run)(const struct settings *settings);
} groups[] = {
	{ "memory", bench_memory }, { "cold", bench_cold },
	{ "sparse", bench_sparse }, { "leases", bench_leases },
	{ "poller", bench_poller }, { "threads", bench_threads },
	{ "paths", bench_paths },   { "buffers", bench_buffers },
	{ "scale", bench_scale },   { "tail", bench_tail },
	{ "upkeep", bench_upkeep },
};

static uint32_t group_bit(const char *name)
{
	for (uint32_t i = 0; i < ARRAY_SIZE(groups); i++) {
		if (!strcmp(groups[i].name, name))
			return 1U << i;
	}
	fprintf(stderr, "bench: no group is named '%s'\n", name);
	exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "rounds", required_argument, NULL, 'r' },
		{ "json", required_argument, NULL, 'j' },
		{ "svg", required_argument, NULL, 's' },
		{ "instructions", required_argument, NULL, 'i' },
		{ 0 },
	};
	struct settings settings = { .rounds = DEFAULT_ROUNDS,
				     .svg_path = "memory.svg" };
	const char *json_path = "bench.json";
	uint32_t chosen = 0;
	char *rest;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'r') {
			settings.rounds = read_rounds(optarg);
		} else if (option == 'j') {
			json_path = optarg;
		} else if (option == 's') {
			settings.svg_path = optarg;
		} else if (option == 'i') {
			settings.instructions[0] = strtod(optarg, &rest);
			settings.instructions[1] = strtod(rest, NULL);
		} else {
			return EXIT_FAILURE;
		}
	}
	for (int arg = optind; arg < argc; arg++)
		chosen |= group_bit(argv[arg]);

	report_open(json_path);
	for (uint32_t i = 0; i < ARRAY_SIZE(groups); i++) {
		if (!chosen || chosen & 1U << i)
			groups[i].run(&settings);
	}
	report_close();
	return EXIT_SUCCESS;
}
