// SPDX-License-Identifier: BSD-2-Clause
/*
 * usage: property [STEPS [SEED]]
 *
 * Random calls, each checked against the reference. Every episode has its own
 * seed, so "property 1 SEED" repeats one that failed.
 */
#include <inttypes.h>
#include <unistd.h>

#include "reference.h"

/* The last steps say what was done, and this what came of it. */
static void dump_pool(void)
{
	if (rig.pool)
		dca_pool_dump(rig.pool, DCA_DUMP_TEXT, stdout);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	uint64_t wanted = argument(argc, argv, 1, 500000);
	uint64_t first = argument(argc, argv, 2, 1), seed = first, steps = 0;

	trace_deaths();
	on_unmet = dump_pool;
	for (; steps < wanted; seed++) {
		struct dice dice = { .state = seed };
		uint32_t length = 20U << roll(&dice, 8);

		trace_restart();
		trace("seed %lld", (long long)seed);
		steps += run_episode(&dice, length, one_in(&dice, 4));
	}
	printf("%" PRIu64 " steps in %" PRIu64
	       " episodes, with system pages of %ld bytes\n",
	       steps, seed - first, sysconf(_SC_PAGESIZE));
	return 0;
}
