// SPDX-License-Identifier: BSD-2-Clause
/*
 * The whole process's memory, in a burst and at rest after it. Every endpoint
 * sends one message, and the first hundred send LONGEST_BURST.
 * It prints KiB: VmPin at rest and at its peak, then RSS likewise.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "footprint.h"

#define BUSY_ENDPOINTS 100
#define REST_TICKS 100
#define TICK_US 100000

static unsigned long status_kib(const char *name)
{
	FILE *status = must_get(fopen("/proc/self/status", "r"), "status");
	char line[256];

	while (strncmp(must_get(fgets(line, sizeof(line), status), name), name,
		       strlen(name)) != 0)
		;
	fclose(status);
	return strtoul(line + strlen(name), NULL, 10);
}

/* Returns the most that was pinned. */
static unsigned long burst(uint32_t count)
{
	static const uint8_t message[MESSAGE_SIZE];
	uint32_t *unsent = must_get(calloc(count, sizeof(*unsent)), "calloc");
	unsigned long peak = 0;
	uint64_t missing = 0;

	for (uint32_t i = 0; i < count; i++) {
		unsent[i] =
			MESSAGE_SIZE * (i < BUSY_ENDPOINTS ? LONGEST_BURST : 1);
		missing += unsent[i];
	}
	while (missing) {
		unsigned long pinned;

		for (uint32_t i = 0; i < count; i++) {
			for (uint32_t took = 1; took && unsent[i];
			     unsent[i] -= took)
				took = try_send(i, message,
						(unsent[i] - 1) % MESSAGE_SIZE +
							1);
		}
		missing -= progress();
		pinned = status_kib("VmPin:");
		peak = pinned > peak ? pinned : peak;
	}
	free(unsent);
	return peak;
}

int main(int argc, char **argv)
{
	const struct rlimit descriptors = { 1 << 20, 1 << 20 };
	unsigned long count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0, peak;

	if (!count || count % 2 || count > 100000)
		errx(2, "give an even number of endpoints, up to 100000");
	must_sys(setrlimit(RLIMIT_NOFILE, &descriptors), "setrlimit");
	open_endpoints((uint32_t)count);
	peak = burst((uint32_t)count);
	for (int tick = 0; tick < REST_TICKS; tick++) {
		usleep(TICK_US);
		progress();
	}
	printf("%lu %lu %lu %lu\n", status_kib("VmPin:"), peak,
	       status_kib("VmRSS:"), status_kib("VmHWM:"));
	return EXIT_SUCCESS;
}
