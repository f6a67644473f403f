// SPDX-License-Identifier: BSD-2-Clause
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "peers.h"
#include "race.h"
#include "report.h"

#define SENDS_PER_TURN 100000U
#define TIMED_SENDS 1000000U
#define WARMING_SENDS 25008U

_Static_assert(SENDS_PER_TURN % RELAY_BATCH == 0 &&
		       WARMING_SENDS % RELAY_BATCH == 0,
	       "a relay takes whole batches");

struct runner {
	const struct contender *contender;
	struct traffic *traffic;
	double *times_ns;
	double result_ns;
	double ratio;
	struct spread spread_ns, ratio_spread;
};

/* The second thread of a relay. It takes its orders between two barriers. */
struct poller {
	pthread_barrier_t barrier;
	const struct runner *runner; /* NULL tells it to end */
	uint32_t sends;
};

/* Each turn gives @samples times of @sends each; @fraction picks the result. */
struct rules {
	uint32_t turns, samples, sends;
	double fraction;
	struct poller *poller; /* NULL unless it is a relay */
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

static void *run_poller(void *arg)
{
	struct poller *poller = arg;

	dpdk_enter_thread();
	for (;;) {
		pthread_barrier_wait(&poller->barrier);
		if (!poller->runner)
			break;
		poller->runner->contender->relay(poller->runner->traffic,
						 poller->sends, POLLER);
		pthread_barrier_wait(&poller->barrier);
	}
	dpdk_leave_thread();
	return NULL;
}

static double time_relay(struct poller *poller, const struct runner *runner,
			 uint32_t sends)
{
	uint64_t start_ns, time_ns;

	poller->runner = runner;
	poller->sends = sends;
	pthread_barrier_wait(&poller->barrier);
	/* The poller moves first, so this leaves out the time that it takes to wake. */
	await_count(&runner->traffic->polled, RELAY_BATCH);
	start_ns = clock_ns();
	runner->contender->relay(runner->traffic, sends, POSTER);
	time_ns = clock_ns() - start_ns;
	pthread_barrier_wait(&poller->barrier);
	traffic_end_relay(runner->traffic, sends);
	return (double)time_ns / sends;
}

static double time_sends(const struct rules *rules, const struct runner *runner,
			 uint32_t sends)
{
	uint64_t start_ns;

	if (rules->poller)
		return time_relay(rules->poller, runner, sends);
	start_ns = clock_ns();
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
	for (struct runner *at = runners; at < runners + count; at++) {
		if (fraction > MEDIAN) {
			at->ratio = at->result_ns / best->result_ns;
			continue;
		}
		memcpy(values, at->times_ns, samples * sizeof(double));
		at->spread_ns = quartiles(values, samples);
		/* Turn by turn, since the machine's speed drifts. */
		for (uint32_t i = 0; i < samples; i++)
			values[i] = at->times_ns[i] / best->times_ns[i];
		at->ratio = quantile(values, samples, MEDIAN);
		at->ratio_spread = quartiles(values, samples);
	}
	free(values);
	return best;
}

static void finish(const struct race *race, struct runner *runners,
		   uint32_t count, const struct runner *best)
{
	for (uint32_t i = 0; i < count; i++) {
		struct runner *runner = &runners[i];
		void *pool = runner->traffic->pool;

		report_spread(
			(struct result){
				race->work, runner->contender->name,
				runner->result_ns, "ns", runner->ratio,
				runner == best ? NULL : best->contender->name },
			runner->spread_ns, runner->ratio_spread);
		traffic_close(runner->contender, runner->traffic);
		runner->contender->close_pool(pool);
		free(runner->times_ns);
	}
}

static void run(const struct race *race, struct rules rules)
{
	uint32_t samples = rules.turns * rules.samples;
	struct runner runners[MAX_RUNNERS];
	uint32_t count = line_up(race, samples, runners);

	for (uint32_t turn = 0; turn < rules.turns; turn++) {
		for (struct runner *at = runners; at < runners + count; at++) {
			/* The others have had the caches. */
			time_sends(&rules, at, WARMING_SENDS);
			for (uint32_t i = 0; i < rules.samples; i++)
				at->times_ns[turn * rules.samples + i] =
					time_sends(&rules, at, rules.sends);
		}
	}
	finish(race, runners, count,
	       judge(race, runners, count, samples, rules.fraction));
}

void race_medians(const struct race *race, uint32_t rounds)
{
	run(race, (struct rules){ rounds, 1, SENDS_PER_TURN, MEDIAN, NULL });
}

void race_tails(const struct race *race, uint32_t rounds)
{
	run(race,
	    (struct rules){ rounds, TIMED_SENDS / rounds, 1, 0.999, NULL });
}

void race_relays(const struct race *race, uint32_t rounds)
{
	struct poller poller;
	pthread_t thread;

	dpdk_start();
	pthread_barrier_init(&poller.barrier, NULL, 2);
	require(!pthread_create(&thread, NULL, run_poller, &poller),
		"pthread_create");
	run(race, (struct rules){ rounds, 1, SENDS_PER_TURN, MEDIAN, &poller });
	poller.runner = NULL;
	pthread_barrier_wait(&poller.barrier);
	pthread_join(thread, NULL);
	pthread_barrier_destroy(&poller.barrier);
}
