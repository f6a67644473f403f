// SPDX-License-Identifier: BSD-2-Clause
/*
 * usage: sweep [SCENARIOS [SEED]]
 *
 * A scenario is a short episode. It is run again with its Nth allocation,
 * mapping or backend op failing, for every N, once and from then on. The
 * reference judges each error, and that the pool works and nothing has leaked.
 */
#include <inttypes.h>

#include "reference.h"

#define SCENARIO_STEPS 100

static const struct refusal plans[] = {
	{ .resource = RESOURCE_HEAP },
	{ .resource = RESOURCE_MAPPING },
	{ .resource = RESOURCE_DEVICE, .error = -ENOMEM },
	{ .resource = RESOURCE_DEVICE, .error = -EBUSY },
	{ .resource = RESOURCE_DEVICE, .error = -ENODEV },
};

static void run_seeded(uint64_t seed)
{
	run_episode(&(struct dice){ .state = seed }, SCENARIO_STEPS, false);
}

/* What would make an episode unrepeatable, or depend on the machine. */
static void create_with_flags(uint64_t flags)
{
	uint64_t before = refusals_made;
	int ret = rig_open_device(RIG_MOCK, 0);

	if (!ret)
		ret = rig_open_pool(
			&SIZED(dca_pool_attr, .min_size = 1, .flags = flags));
	require(!ret || refusals_made != before);
	require(!ret || ret == (spy.lost ? -ENODEV : -ENOMEM));
	suspend_refusals();
	if (!ret)
		require_eq(rig_stats().mems, 1);
	rig_close();
}

/* Returns how many runs met a failure. */
static uint64_t sweep(void (*scenario)(uint64_t), uint64_t value, size_t kinds)
{
	uint64_t runs = 0;

	for (size_t i = 0; i < 2 * kinds; i++) {
		struct refusal plan = plans[i / 2];
		uint64_t before;

		plan.lasting = i % 2;
		do {
			plan.nth++;
			trace_restart();
			trace("seed %lld: refuse resource %lld at call %lld, lasting %lld, error %lld",
			      (long long)value, plan.resource, plan.nth,
			      plan.lasting, plan.error);
			before = refusals_made;
			refusal_plan = plan;
			scenario(value);
		} while (refusals_made != before);
		runs += plan.nth - 1;
	}
	return runs;
}

int main(int argc, char **argv)
{
	uint64_t scenarios = argument(argc, argv, 1, 60);
	uint64_t seed = argument(argc, argv, 2, 1), runs = 0;

	trace_deaths();
	for (uint64_t i = 0; i < scenarios; i++)
		runs += sweep(run_seeded, seed + i, LENGTH(plans));
	runs += sweep(create_with_flags, DCA_POOL_HUGE_PAGES, LENGTH(plans));
	runs += sweep(create_with_flags, DCA_POOL_WORKER, 1);
	printf("%" PRIu64 " runs met a failure\n", runs);
	return 0;
}
