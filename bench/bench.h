/* SPDX-License-Identifier: BSD-2-Clause */
/* The groups of measurements. Each reports its own results. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "load.h"

struct settings {
	uint32_t rounds;
	const char *svg_path;
	/* Instructions per cold send with few and with many QPs; or 0. */
	double instructions[2];
};

void bench_cold(const struct settings *settings);
void bench_paths(const struct settings *settings);
void bench_sparse(const struct settings *settings);
void bench_leases(const struct settings *settings);
void bench_poller(const struct settings *settings);
void bench_buffers(const struct settings *settings);
void bench_scale(const struct settings *settings);
void bench_tail(const struct settings *settings);
void bench_threads(const struct settings *settings);
void bench_upkeep(const struct settings *settings);
void bench_memory(const struct settings *settings);

#endif
