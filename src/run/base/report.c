// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "../../common/util.h"
#include "report.h"

#define MAX_LINES 64
#define HASH_START 2166136261U

/* A step of FNV-1a. */
static uint32_t mix(uint32_t hash, char byte)
{
	return (hash ^ (uint8_t)byte) * 16777619U;
}

/* Never 0. Digits of the text are left out: they differ for each QP. */
static uint32_t hash_of(const char *device, const char *text)
{
	uint32_t hash = HASH_START;

	for (; *device; device++)
		hash = mix(hash, *device);
	for (; *text; text++) {
		if (!isdigit((unsigned char)*text))
			hash = mix(hash, *text);
	}
	return hash | 1;
}

/* A thread that was cancelled in here would keep the driver's locks for ever. */
static void say(const char *device, const char *text, const char *note)
{
	int cancel_state = defer_cancel();

	fprintf(stderr, SPEAKER ": %s: %s%s\n", device, text, note);
	allow_cancel(cancel_state);
}

void dca__report_once(const struct ibv_device *device, const char *text)
{
	static uint32_t said[MAX_LINES];
	const uint32_t hash = hash_of(device->name, text);

	for (int i = 0; i < MAX_LINES; i++) {
		uint32_t held = 0;

		if (__atomic_compare_exchange_n(&said[i], &held, hash, false,
						__ATOMIC_RELAXED,
						__ATOMIC_RELAXED))
			say(device->name, text,
			    i + 1 < MAX_LINES ? "" :
						" (the last message shown)");
		if (!held || held == hash)
			return;
	}
}

void dca__report_log(void *device, enum dca_log_level level,
		     const char *message)
{
	if (level != DCA_LOG_DEBUG)
		dca__report_once(device, message);
}

void dca__report_summary(const struct ibv_device *device,
			 const struct figure *figures, size_t count)
{
	int cancel_state = defer_cancel();

	flockfile(stderr);
	fprintf(stderr, SPEAKER ": %s: summary\n", device->name);
	for (size_t i = 0; i < count; i++)
		fprintf(stderr, "  %-44s %10" PRIu64 "\n", figures[i].label,
			figures[i].value);
	funlockfile(stderr);
	allow_cancel(cancel_state);
}
