// SPDX-License-Identifier: BSD-2-Clause
/* Maintain and shrink, with few mems and with many. No peer has either. */
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"
#include "ours.h"
#include "report.h"

#define FEW_MEMS 100U
#define MANY_MEMS 10000U
#define QUIET_CALLS 1000U
#define HOUR_NS (3600 * UINT64_C(1000000000))

enum step {
	GROW,
	MAINTAIN_QUIET,
	SHRINK,
	MAINTAIN_RELEASE,
	STEPS
};

static double each_since(uint64_t start_ns, uint32_t count)
{
	return (double)(clock_ns() - start_ns) / count;
}

static void time_steps(uint32_t mems, double *times_ns)
{
	struct dca_pool *pool = ours_open_pool(RING_SIZE, 0);
	uint64_t start_ns = clock_ns();

	for (uint32_t i = 0; i < mems; i++)
		require(!dca_pool_grow(pool, 1), "dca_pool_grow");
	times_ns[GROW] = each_since(start_ns, mems);

	dca_pool_maintain(pool, 0, NULL);
	start_ns = clock_ns();
	for (uint32_t i = 0; i < QUIET_CALLS; i++)
		dca_pool_maintain(pool, i, NULL);
	times_ns[MAINTAIN_QUIET] = each_since(start_ns, QUIET_CALLS);

	start_ns = clock_ns();
	for (uint32_t i = 0; i < mems / 2; i++)
		require(dca_pool_shrink(pool, 0, NULL) > 0, "dca_pool_shrink");
	times_ns[SHRINK] = each_since(start_ns, mems / 2);

	start_ns = clock_ns();
	dca_pool_maintain(pool, HOUR_NS, NULL);
	times_ns[MAINTAIN_RELEASE] = each_since(start_ns, mems / 2);
	require(!ours_stats(pool).mems, "releasing every mem");
	ours_close_pool(pool);
}

void bench_upkeep(const struct settings *settings)
{
	static const char *const names[STEPS] = {
		"grow, each mem",
		"maintain, nothing due",
		"shrink, each mem",
		"maintain, each mem released",
	};
	uint32_t rounds = settings->rounds / 8 + 1;
	double *times = allocate(2 * STEPS * (size_t)rounds, sizeof(double));

	for (uint32_t run = 0; run < 2 * rounds; run++) {
		double steps[STEPS];

		time_steps(run % 2 ? MANY_MEMS : FEW_MEMS, steps);
		for (uint32_t step = 0; step < STEPS; step++)
			times[(2 * step + run % 2) * rounds + run / 2] =
				steps[step];
	}
	for (size_t step = 0; step < STEPS; step++) {
		double *few = &times[2 * step * rounds];
		double many = quantile(few + rounds, rounds, MEDIAN);

		report((struct result){
			"Upkeep with 10,000 mems", names[step], many, "ns",
			many / quantile(few, rounds, MEDIAN), "100 mems" });
	}
	free(times);
}
