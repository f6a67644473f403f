// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>
#include <stdio.h>

#include "report.h"

#define MAX_LINES 64

/* FNV-1a, and never 0. */
static uint32_t hash_of(const char *text, uint32_t hash)
{
	for (; *text; text++)
		hash = (hash ^ (uint8_t)*text) * 16777619U;
	return hash | 1;
}

void dca__report_once(const struct ibv_device *device, const char *text)
{
	static uint32_t said[MAX_LINES];
	const uint32_t hash = hash_of(text, hash_of(device->name, 2166136261U));

	for (int i = 0; i < MAX_LINES; i++) {
		uint32_t held = 0;

		if (__atomic_compare_exchange_n(&said[i], &held, hash, false,
						__ATOMIC_RELAXED,
						__ATOMIC_RELAXED)) {
			fprintf(stderr, SPEAKER ": %s: %s%s\n", device->name,
				text,
				i + 1 < MAX_LINES ?
					"" :
					" (the last message shown)");
			return;
		}
		if (held == hash)
			return;
	}
}

static void report_count(const char *what, uint64_t count)
{
	fprintf(stderr, "  %-44s %10" PRIu64 "\n", what, count);
}

void dca__report_summary(const struct ibv_device *device,
			 const struct rc_summary *summary)
{
	flockfile(stderr);
	fprintf(stderr, SPEAKER ": %s: summary\n", device->name);
	report_count("QPs", summary->qps);
	report_count("  could detach", summary->qps - summary->qps_with_rq -
					       summary->qps_without_bits -
					       summary->qps_left_full);
	report_count("  could not: own receive queue, not an SRQ",
		     summary->qps_with_rq);
	report_count("  could not: no status bits", summary->qps_without_bits);
	report_count("  could not: send queue left full",
		     summary->qps_left_full);
	report_count("unsignaled or unpolled tails ended",
		     summary->tails_ended);
	report_count("posts that waited for pages", summary->posts_delayed);
	report_count("posts that got none", summary->posts_timed_out);
	report_count("bytes that the kernel lost with failed QPs",
		     summary->stranded_bytes);
	report_count("peak bytes pinned for rings", summary->peak_pinned_bytes);
	report_count("peak bytes of static rings", summary->peak_static_bytes);
	funlockfile(stderr);
}
