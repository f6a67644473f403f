// SPDX-License-Identifier: BSD-2-Clause
/* Races: contenders take short turns, so that noise falls on all alike. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "ours.h"
#include "peers.h"
#include "report.h"

#define SENDS_PER_TURN 100000U
#define TIMED_SENDS 1000000U
#define MAX_RUNNERS 6

struct race {
	const char *work;
	struct load load;
	/* Ratios are to the fastest of the first @peers. */
	uint32_t peers;
	const struct contender *contenders[MAX_RUNNERS];
};

struct runner {
	const struct contender *contender;
	struct traffic *traffic;
	double *times_ns;
	double result_ns;
	double ratio;
};

static uint32_t line_up(const struct race *race, uint32_t samples,
			struct runner *runners)
{
	uint32_t count = 0;

	for (; count < MAX_RUNNERS && race->contenders[count]; count++) {
		const struct contender *contender = race->contenders[count];

		runners[count] = (struct runner){
			.contender = contender,
			.traffic = traffic_open(
				contender, contender->open_pool(&race->load),
				&race->load),
			.times_ns = allocate(samples, sizeof(double)),
		};
	}
	return count;
}

static double time_sends(const struct runner *runner, uint32_t sends)
{
	uint64_t start_ns = clock_ns();

	runner->contender->run(runner->traffic, sends, true);
	return (double)(clock_ns() - start_ns) / sends;
}

/* Fills in each result, and gives the best of the peers. */
static const struct runner *judge(const struct race *race,
				  struct runner *runners, uint32_t count,
				  uint32_t samples, double fraction)
{
	double *values = allocate(samples, sizeof(double));
	const struct runner *best = runners;

	for (struct runner *at = runners; at < runners + count; at++) {
		memcpy(values, at->times_ns, samples * sizeof(double));
		at->result_ns = quantile(values, samples, fraction);
		if (at < runners + race->peers &&
		    at->result_ns < best->result_ns)
			best = at;
	}
	/* Medians are compared turn by turn, since the machine's speed drifts. */
	for (struct runner *at = runners; at < runners + count; at++) {
		for (uint32_t i = 0; i < samples; i++)
			values[i] = at->times_ns[i] / best->times_ns[i];
		at->ratio = fraction > MEDIAN ?
				    at->result_ns / best->result_ns :
				    quantile(values, samples, MEDIAN);
	}
	free(values);
	return best;
}

static void finish(const struct race *race, struct runner *runners,
		   uint32_t count, const char *best)
{
	for (uint32_t i = 0; i < count; i++) {
		struct runner *runner = &runners[i];
		void *pool = runner->traffic->pool;

		report((struct result){ race->work, runner->contender->name,
					runner->result_ns, "ns", runner->ratio,
					i < race->peers ? NULL : best });
		traffic_close(runner->contender, runner->traffic);
		runner->contender->close_pool(pool);
		free(runner->times_ns);
	}
}

/* Each turn gives @samples times of @sends each; @fraction picks the result. */
static void run(const struct race *race, uint32_t turns, uint32_t samples,
		uint32_t sends, double fraction)
{
	struct runner runners[MAX_RUNNERS];
	uint32_t count = line_up(race, turns * samples, runners);
	const struct runner *best;

	for (uint32_t turn = 0; turn < turns; turn++) {
		for (struct runner *at = runners; at < runners + count; at++) {
			/* The others have had the caches. */
			time_sends(at, SENDS_PER_TURN / 4);
			for (uint32_t i = 0; i < samples; i++)
				at->times_ns[turn * samples + i] =
					time_sends(at, sends);
		}
	}
	best = judge(race, runners, count, turns * samples, fraction);
	finish(race, runners, count, best->contender->name);
}

static void race(const struct settings *settings, struct race race)
{
	run(&race, settings->rounds, 1, SENDS_PER_TURN, MEDIAN);
}

void bench_cold(const struct settings *settings)
{
	race(settings,
	     (struct race){ "Cold send",
			    COLD_LOAD,
			    2,
			    { &ucx_rings, &dpdk_rings, &ours_single } });
	race(settings, (struct race){ "Cold send, thread-safe",
				      COLD_LOAD,
				      1,
				      { &ucx_rings_locked, &ours_safe } });
}

void bench_paths(const struct settings *settings)
{
	struct load batches = COLD_LOAD;

	batches.batch = MAX_BATCH;
	race(settings,
	     (struct race){ "Warm send",
			    WARM_LOAD,
			    1,
			    { &static_rings, &ours_single, &ours_safe } });
	race(settings, (struct race){ "Cold batch of 16",
				      batches,
				      1,
				      { &ucx_batch, &ours_batch } });
	race(settings, (struct race){ "Cold send, with an option",
				      COLD_LOAD,
				      1,
				      { &ucx_rings, &ours_tokens, &ours_dest,
					&ours_two_rings } });
}

void bench_leases(const struct settings *settings)
{
	static const uint32_t kib[] = { 4, 64 };
	char work[40];

	for (size_t i = 0; i < ARRAY_SIZE(kib); i++) {
		snprintf(work, sizeof(work), "Get and put %u KiB", kib[i]);
		race(settings,
		     (struct race){
			     work,
			     { .connections = 1, .length = kib[i] << 10 },
			     4,
			     { &ucx_buffers, &dpdk_buffers, &mimalloc_buffers,
			       &ucx_buffers_locked, &ours_leases_single,
			       &ours_leases_safe } });
	}
}

void bench_scale(const struct settings *settings)
{
	const double *counts = settings->instructions;
	const char *counted = "Instructions per cold send";
	char work[40];

	for (uint32_t qps = 1000; qps <= 1000000; qps *= 10) {
		snprintf(work, sizeof(work), "Cold send, %u QPs", qps);
		race(settings, (struct race){ work,
					      { .connections = qps },
					      1,
					      { &ucx_rings, &ours_single } });
	}
	if (!counts[0])
		return;
	report((struct result){ counted, "1,000 QPs", counts[0], "instructions",
				0, NULL });
	report((struct result){ counted, "1,000,000 QPs", counts[1],
				"instructions", counts[1] / counts[0],
				"1,000 QPs" });
}

void bench_tail(const struct settings *settings)
{
	run(&(struct race){ "Cold send, p99.9, with the clock's own cost",
			    COLD_LOAD,
			    1,
			    { &ucx_rings, &ours_single, &ours_safe } },
	    settings->rounds, TIMED_SENDS / settings->rounds, 1, 0.999);
}
