// SPDX-License-Identifier: BSD-2-Clause
/* Draws registered memory over time, as traffic on the mock NIC rises and falls. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include <libdca/mock_nic.h>

#include "../must.h"
#include "traffic.h"

#define BAR_WIDTH 40

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The figures are the device's, not the pool's own. */
static struct dca_nic_stats ask_device(void)
{
	struct dca_nic_stats stats = { .struct_size = sizeof(stats) };

	MUST(dca_nic_query(&stats));
	if (stats.violations)
		errx(EXIT_FAILURE, "the device saw: %s", stats.last_violation);
	return stats;
}

/* Returns the most that was registered while the messages were under way. */
static uint64_t run_step(struct dca_pool *pool, uint32_t senders,
			 int64_t end_ms)
{
	struct pollfd upkeep = { .fd = MUST(dca_pool_fd(pool)),
				 .events = POLLIN };
	uint64_t most = 0;
	int64_t left_ms;

	traffic_send(senders);
	do {
		uint64_t registered = ask_device().registered_bytes;

		most = registered > most ? registered : most;
	} while (traffic_poll());

	while ((left_ms = end_ms - now_ms()) > 0) {
		if (poll(&upkeep, 1, (int)left_ms) > 0)
			MUST(dca_pool_dispatch(pool, 0, NULL));
	}
	return most;
}

static double mib(uint64_t bytes)
{
	return (double)bytes / (1 << 20);
}

static void draw_bar(uint64_t bytes, uint64_t full)
{
	uint64_t filled = (bytes * BAR_WIDTH + full / 2) / full;
	char bar[BAR_WIDTH + 1] = ".";

	for (uint64_t i = 0; i < filled && i < BAR_WIDTH; i++)
		bar[i] = '#';
	printf(" %9.1f  %s\n", mib(bytes), bar);
	fflush(stdout);
}

/* Returns the last line's bytes. */
static uint64_t draw_chart(struct dca_pool *pool, const struct options *options,
			   uint64_t static_bytes)
{
	const struct {
		const char *name;
		uint32_t senders;
		int steps;
	} phases[] = {
		{ "quiet", options->quiet, 3 },
		{ "burst", options->burst, 3 },
		{ "quiet", options->quiet, 7 },
	};
	int64_t start_ms = now_ms();
	uint64_t bytes = 0;

	printf("%6s  %-5s %8s %9s\n", "time", "phase", "sending", "MiB");
	printf("%-22s", "static rings");
	draw_bar(static_bytes, static_bytes);
	for (size_t i = 0; i < sizeof(phases) / sizeof(*phases); i++) {
		for (int step = 0; step < phases[i].steps; step++) {
			int64_t step_ms = now_ms();

			bytes = run_step(pool, phases[i].senders,
					 step_ms + options->step_ms);
			printf("%4.1f s  %-5s %8u",
			       (double)(step_ms - start_ms) / 1000,
			       phases[i].name, phases[i].senders);
			draw_bar(bytes, static_bytes);
		}
	}
	return bytes;
}

int main(int argc, char **argv)
{
	const struct options options = parse_options(argc, argv);
	/* Each of a connection's two ends would have a ring to send and one to receive. */
	uint64_t static_bytes = UINT64_C(4) * options.connections *
				options.depth * options.size;
	struct dca_pool *pool = traffic_open(&options);
	struct traffic_totals totals;
	uint64_t last;

	printf("Memory registered on the mock NIC by both ends of %u connections.\n"
	       "Static rings would give each end %u send and %u receive buffers of %u bytes.\n\n",
	       options.connections, options.depth, options.depth, options.size);
	last = draw_chart(pool, &options, static_bytes);
	totals = traffic_close();
	printf("\n%" PRIu64
	       " messages (%.1f MiB) arrived intact and in order.\n"
	       "libdca held %.1f MiB at its peak and %.1f MiB at the end, against %.1f MiB.\n",
	       totals.messages, mib(totals.bytes),
	       mib(ask_device().peak_registered_bytes), mib(last),
	       mib(static_bytes));
	return EXIT_SUCCESS;
}
