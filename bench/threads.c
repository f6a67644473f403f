// SPDX-License-Identifier: BSD-2-Clause
/* Two threads on one pool, each with connections of its own. */
#include <pthread.h>
#include <stdlib.h>

#include "bench.h"
#include "classes.h"
#include "ours.h"
#include "report.h"

#define SENDS_PER_TURN 500000U

struct pair {
	const struct contender *contender;
	struct traffic *traffic[2];
	pthread_barrier_t barrier;
	uint32_t rounds;
};

/* Gives the time until both threads have finished. */
static double send_together(struct pair *pair, int thread)
{
	uint64_t start_ns;

	pthread_barrier_wait(&pair->barrier);
	start_ns = clock_ns();
	pair->contender->run(pair->traffic[thread], SENDS_PER_TURN, true);
	pthread_barrier_wait(&pair->barrier);
	return (double)(clock_ns() - start_ns);
}

static void *second_thread(void *arg)
{
	struct pair *pair = arg;

	dpdk_enter_thread();
	for (uint32_t round = 0; round < pair->rounds; round++)
		send_together(pair, 1);
	dpdk_leave_thread();
	return NULL;
}

static void measure(const char *work, const char *name,
		    const struct contender *contender, int pool_count,
		    uint32_t rounds)
{
	struct pair pair = { .contender = contender, .rounds = rounds };
	double *gains = allocate(rounds, sizeof(double));
	double *both = allocate(rounds, sizeof(double));
	void *pools[2];
	pthread_t thread;

	for (int i = 0; i < pool_count; i++)
		pools[i] = contender->open_pool(&COLD_LOAD);
	/* One thread makes all connections, as an accepting thread would. */
	for (int i = 0; i < 2; i++)
		pair.traffic[i] = traffic_open(contender, pools[i % pool_count],
					       &COLD_LOAD);
	pthread_barrier_init(&pair.barrier, NULL, 2);
	require(!pthread_create(&thread, NULL, second_thread, &pair),
		"pthread_create");
	for (uint32_t round = 0; round < rounds; round++) {
		uint64_t start_ns = clock_ns();
		double alone;

		contender->run(pair.traffic[0], SENDS_PER_TURN, true);
		alone = SENDS_PER_TURN / (double)(clock_ns() - start_ns);
		both[round] = 2 * SENDS_PER_TURN / send_together(&pair, 0);
		gains[round] = both[round] / alone;
		both[round] *= 1000;
	}
	pthread_join(thread, NULL);

	report_spread(
		(struct result){ work, name, quantile(both, rounds, MEDIAN),
				 "million/s", quantile(gains, rounds, MEDIAN),
				 "one thread" },
		quartiles(both, rounds), quartiles(gains, rounds));
	pthread_barrier_destroy(&pair.barrier);
	for (int i = 0; i < 2; i++)
		traffic_close(contender, pair.traffic[i]);
	for (int i = 0; i < pool_count; i++)
		contender->close_pool(pools[i]);
	free(gains);
	free(both);
}

void bench_threads(const struct settings *settings)
{
	static const struct {
		const char *work;
		const struct contender *peer, *ours;
	} works[] = {
		{ "Cold sends on two threads", &ucx_rings_locked, &ours_safe },
		{ "Sparse sends on two threads", &dpdk_sends_safe,
		  &ours_sparse_safe },
		{ "Leases on two threads", &dpdk_leases_safe,
		  &ours_leases_safe },
	};
	uint32_t rounds = settings->rounds;

	dpdk_start();
	for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
		const struct contender *peer = works[i].peer,
				       *ours = works[i].ours;

		measure(works[i].work, peer->name, peer, 1, rounds);
		measure(works[i].work, ours->name, ours, 1, rounds);
		/* With nothing shared, this is what the machine allows. */
		measure(works[i].work, "libdca, a pool each", ours, 2, rounds);
	}
}
