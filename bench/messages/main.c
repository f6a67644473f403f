// SPDX-License-Identifier: BSD-2-Clause
/* The groups "messages" and "stalls". scripts/bench documents their options. */
#include <getopt.h>
#include <math.h>
#include <stdio.h>

#include "../../examples/verbs/port/pairs.h"
#include "../report.h"
#include "device.h"
#include "stalls.h"
#include "workload.h"

/* Whole laps of the endpoints, also in the longest bursts. */
#define MESSAGES_PER_TURN (2 * ENDPOINTS * LONGEST_BURST)
#define WARMING_MESSAGES (ENDPOINTS * LONGEST_BURST)

enum place {
	UCX,
	PLAIN,
	OURS,
	OURS_SHARED, /* only beside private receives */
	PLACES
};

struct entrant {
	const struct transport *transport;
	const char *name;
	struct session *session;
	double *times_ns;
};

/* Gives the median of the turn-by-turn ratios, as the machine's speed drifts. */
static double report_over(const char *work, const struct entrant *entrant,
			  const struct entrant *other, uint32_t rounds)
{
	double *times_ns = allocate(2 * (size_t)rounds, sizeof(double));
	double *ratios = times_ns + rounds, ratio;

	for (uint32_t i = 0; i < rounds; i++) {
		times_ns[i] = entrant->times_ns[i];
		ratios[i] = times_ns[i] / other->times_ns[i];
	}
	report_samples((struct result){ work, entrant->name, .unit = "ns",
					.over = other->name },
		       times_ns, entrant == other ? NULL : ratios, rounds);
	ratio = quantile(ratios, rounds, MEDIAN);
	free(times_ns);
	return ratio;
}

/* Gives libdca's time over UCX's. */
static double race(struct ibv_pd *pd, const struct kind *kind, uint32_t rounds)
{
	struct entrant entrants[PLACES] = {
		[UCX] = { &with_ucx, .name = with_ucx.name },
		[PLAIN] = { &with_plain_verbs, .name = with_plain_verbs.name },
		[OURS] = { &with_libdca, .name = with_libdca.name },
		[OURS_SHARED] = { &with_libdca, .name = "libdca with an SRQ" },
	};
	const int count = kind->has_private_receives ? PLACES : OURS_SHARED;
	struct kind shared = *kind;
	char work[96];
	double ratio;

	shared.has_private_receives = false;
	device_settings.has_threads = kind->has_poller;
	for (int i = 0; i < count; i++) {
		entrants[i].session = entrants[i].transport->open(
			pd, i == OURS_SHARED ? &shared : kind);
		entrants[i].times_ns = allocate(rounds, sizeof(double));
	}
	for (uint32_t round = 0; round < rounds; round++) {
		for (struct entrant *at = entrants; at < entrants + count;
		     at++) {
			/* The others have had the caches. */
			time_messages(at->transport, at->session,
				      WARMING_MESSAGES);
			at->times_ns[round] = time_messages(
				at->transport, at->session, MESSAGES_PER_TURN);
		}
	}

	snprintf(work, sizeof(work), "Message, %s: %s", kind->name,
		 kind->description);
	report_over(work, &entrants[UCX], &entrants[UCX], rounds);
	report_over(work, &entrants[PLAIN], &entrants[UCX], rounds);
	ratio = report_over(work, &entrants[OURS], &entrants[UCX], rounds);
	report_over(work, &entrants[OURS], &entrants[PLAIN], rounds);
	if (count == PLACES)
		report_over(work, &entrants[OURS], &entrants[OURS_SHARED],
			    rounds);
	for (int i = 0; i < count; i++) {
		entrants[i].transport->close(entrants[i].session);
		free(entrants[i].times_ns);
	}
	device_settings.has_threads = false;
	return ratio;
}

static void race_all(struct ibv_pd *pd, uint32_t rounds)
{
	double log_sum = 0, count = 0;

	for (const struct kind *kind = kinds; kind->name; kind++) {
		const double ratio = race(pd, kind, rounds);

		if (!kind->has_poller) {
			log_sum += log(ratio);
			count++;
		}
	}
	report((struct result){ "Messages on one thread, geometric mean",
				"libdca over UCX", exp(log_sum / count),
				.unit = "times" });
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", required_argument, NULL, 'j' },
		{ "kind", required_argument, NULL, 'k' },
		{ "rounds", required_argument, NULL, 'r' },
		{ 0 },
	};
	const char *json_path = "messages.json";
	const struct kind *kind = NULL;
	struct ibv_pd *pd = open_device();
	uint32_t rounds = DEFAULT_ROUNDS;

	for (int option;
	     (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		require(option != '?', "reading the options");
		if (option == 'j')
			json_path = optarg;
		else if (option == 'k')
			kind = kind_named(optarg);
		else
			rounds = read_rounds(optarg);
	}
	report_open(json_path);
	for (char **group = argv + optind; *group; group++) {
		if (!strcmp(*group, "stalls"))
			bench_stalls(pd, rounds);
		else if (strcmp(*group, "messages") != 0)
			errx(EXIT_FAILURE, "no group is named '%s'", *group);
		else if (kind)
			race(pd, kind, rounds);
		else
			race_all(pd, rounds);
	}
	report_close();
	return EXIT_SUCCESS;
}
