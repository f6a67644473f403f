// SPDX-License-Identifier: BSD-2-Clause
/* Cold sends for callgrind to count: dca-bench-instructions QPS SENDS. */
#include <stdlib.h>

#include "ours.h"

__attribute__((noinline)) void counted_sends(struct traffic *traffic,
					     uint64_t sends)
{
	ours_single.run(traffic, sends, true);
}

int main(int argc, char **argv)
{
	struct load load = { 0 };
	struct traffic *traffic;

	require(argc == 3, "reading QPS and SENDS");
	load.connections = (uint32_t)strtoul(argv[1], NULL, 10);
	require(load.connections > WINDOW, "reading QPS");
	traffic =
		traffic_open(&ours_single, ours_single.open_pool(&load), &load);
	counted_sends(traffic, strtoull(argv[2], NULL, 10));
	return EXIT_SUCCESS;
}
