// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends of one kind for bench/count to count, in a pool that has reached its
 * steady state. It prints how many counted_sends() made.
 *
 * usage: dca-bench-instructions KIND [CONNECTIONS]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ours.h"

#define SENDS 16384U

struct kind {
	const char *name;
	const struct contender *contender;
	struct load load;
};

static struct kind find_kind(const char *name)
{
	const struct kind kinds[] = {
		{ "cold", &ours_safe, COLD_LOAD },
		{ "cold-single", &ours_single, COLD_LOAD },
		{ "warm", &ours_safe, WARM_LOAD },
		{ "lease", &ours_leases_safe, COLD_LOAD },
		{ "lease-single", &ours_leases_single, COLD_LOAD },
		{ "dest", &ours_dest, COLD_LOAD },
		{ "two-rings", &ours_two_rings, COLD_LOAD },
		{ "sparse", &ours_sparse_safe, COLD_LOAD },
		{ "sparse-dest", &ours_sparse_dest, COLD_LOAD },
		{ "sparse-warm", &ours_sparse_safe, WARM_LOAD },
		{ "placed", &ours_placed, WARM_LOAD },
		{ "token", &ours_tokens, COLD_LOAD },
		{ "tokens", &ours_token_batches, COLD_LOAD },
		{ "batch",
		  &ours_batch,
		  { .connections = 16384, .batch = MAX_BATCH } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strcmp(kinds[i].name, name))
			return kinds[i];
	}
	fail("finding that kind of send");
}

__attribute__((noinline)) void counted_sends(const struct contender *contender,
					     struct traffic *traffic)
{
	contender->run(traffic, SENDS, true);
}

int main(int argc, char **argv)
{
	struct traffic *traffic;
	struct kind kind;

	require(argc == 2 || argc == 3, "reading KIND [CONNECTIONS]");
	kind = find_kind(argv[1]);
	if (argc == 3)
		kind.load.connections = (uint32_t)strtoul(argv[2], NULL, 10);
	require(kind.load.connections, "reading CONNECTIONS");
	traffic = traffic_open(kind.contender,
			       kind.contender->open_pool(&kind.load),
			       &kind.load);
	counted_sends(kind.contender, traffic);
	printf("%u\n", SENDS);
	return EXIT_SUCCESS;
}
