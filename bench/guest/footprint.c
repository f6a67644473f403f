// SPDX-License-Identifier: BSD-2-Clause
/*
 * The whole process's memory, in a burst and at rest after it. Every endpoint
 * sends one message, and the first hundred send LONGEST_BURST.
 * It prints KiB: VmPin at rest and at its peak, then RSS likewise.
 */
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../proc.h"
#include "footprint.h"

#define BUSY_ENDPOINTS 100
#define REST_TICKS 100
#define TICK_US 100000

struct footprint {
	unsigned long pinned, resident;
};

/* Returns the most that was held. */
static struct footprint burst(uint32_t count)
{
	static const uint8_t message[MESSAGE_SIZE];
	uint32_t *unsent = must_get(calloc(count, sizeof(*unsent)), "calloc");
	struct footprint peak = { 0 };
	uint64_t missing = 0;

	for (uint32_t i = 0; i < count; i++) {
		unsent[i] =
			MESSAGE_SIZE * (i < BUSY_ENDPOINTS ? LONGEST_BURST : 1);
		missing += unsent[i];
	}
	while (missing) {
		unsigned long pinned, resident;

		for (uint32_t i = 0; i < count; i++) {
			for (uint32_t took = 1; took && unsent[i];
			     unsent[i] -= took)
				took = try_send(i, message,
						(unsent[i] - 1) % MESSAGE_SIZE +
							1);
		}
		missing -= progress();
		pinned = pinned_kib();
		/* Counting pages is slow, and they grow with what is pinned. */
		if (pinned > peak.pinned || !missing) {
			peak.pinned = MAX(peak.pinned, pinned);
			resident = resident_kib();
			peak.resident = MAX(peak.resident, resident);
		}
	}
	free(unsent);
	return peak;
}

int main(int argc, char **argv)
{
	const struct rlimit descriptors = { 1 << 20, 1 << 20 };
	unsigned long count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	struct footprint peak;

	if (!count || count % 2 || count > 100000)
		errx(2, "give an even number of endpoints, up to 100000");
	must_sys(setrlimit(RLIMIT_NOFILE, &descriptors), "setrlimit");
	open_endpoints((uint32_t)count);
	peak = burst((uint32_t)count);
	for (int tick = 0; tick < REST_TICKS; tick++) {
		usleep(TICK_US);
		progress();
	}
	printf("%lu %lu %lu %lu\n", pinned_kib(), peak.pinned, resident_kib(),
	       peak.resident);
	return EXIT_SUCCESS;
}
