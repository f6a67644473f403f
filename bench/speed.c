// SPDX-License-Identifier: BSD-2-Clause
/* The groups that are races: what is timed, and against which peers. */
#include <stdio.h>

#include "bench.h"
#include "classes.h"
#include "ours.h"
#include "race.h"
#include "report.h"

static void race(const struct settings *settings, struct race race)
{
	race_medians(&race, settings->rounds);
}

void bench_cold(const struct settings *settings)
{
	race(settings,
	     (struct race){ "Cold send",
			    COLD_LOAD,
			    2,
			    { &ucx_rings, &dpdk_rings, &ours_single } });
	race(settings,
	     (struct race){ "Cold send, thread-safe",
			    COLD_LOAD,
			    2,
			    { &ucx_rings_locked, &dpdk_rings, &ours_safe } });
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
	race(settings,
	     (struct race){
		     "Cold send with tokens, 1,000,000 connections",
		     { .connections = 1000000 },
		     1,
		     { &ucx_rings, &ours_tokens, &ours_token_batches } });
	race(settings, (struct race){ "Cold send, with an option",
				      COLD_LOAD,
				      1,
				      { &ucx_rings, &ours_tokens, &ours_dest,
					&ours_two_rings } });
}

void bench_sparse(const struct settings *settings)
{
	race(settings,
	     (struct race){ "Sparse send",
			    COLD_LOAD,
			    2,
			    { &ucx_sends, &dpdk_sends, &ours_sparse_single } });
	race(settings,
	     (struct race){ "Sparse send, thread-safe",
			    COLD_LOAD,
			    2,
			    { &ucx_sends_locked, &dpdk_sends_safe,
			      &ours_sparse_safe, &ours_sparse_dest } });
}

void bench_leases(const struct settings *settings)
{
	race(settings, (struct race){ "Lease get and put",
				      COLD_LOAD,
				      2,
				      { &ucx_leases, &dpdk_leases,
					&ours_leases_single } });
	race(settings, (struct race){ "Lease get and put, thread-safe",
				      COLD_LOAD,
				      2,
				      { &ucx_leases_locked, &dpdk_leases_safe,
					&ours_leases_safe } });
}

void bench_poller(const struct settings *settings)
{
	struct race races[] = {
		{ "Poster and poller: cold send of 64 B",
		  COLD_LOAD,
		  2,
		  { &ucx_sends_locked, &dpdk_sends_safe, &ours_safe,
		    &ours_token_batches_safe } },
		{ "Poster and poller: sparse send",
		  COLD_LOAD,
		  2,
		  { &ucx_sends_locked, &dpdk_sends_safe, &ours_sparse_safe } },
		{ "Poster and poller: lease",
		  COLD_LOAD,
		  2,
		  { &ucx_leases_locked, &dpdk_leases_safe,
		    &ours_leases_safe } },
	};

	races[0].load.length = SLOT_SIZE;
	for (size_t i = 0; i < ARRAY_SIZE(races); i++)
		race_relays(&races[i], settings->rounds);
}

void bench_buffers(const struct settings *settings)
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
	race_tails(
		&(struct race){ "Cold send, p99.9, with the clock's own cost",
				COLD_LOAD,
				1,
				{ &ucx_rings, &ours_single, &ours_safe } },
		settings->rounds);
}
