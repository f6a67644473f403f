/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory of this process, as the kernel tells it. */
#ifndef BENCH_PROC_H
#define BENCH_PROC_H

#include <stdio.h>

#include "../examples/verbs/must.h"

static inline unsigned long proc_kib(const char *path, const char *name)
{
	FILE *file = must_get(fopen(path, "r"), path);
	char line[256];

	while (strncmp(must_get(fgets(line, sizeof(line), file), name), name,
		       strlen(name)) != 0)
		;
	fclose(file);
	return strtoul(line + strlen(name), NULL, 10);
}

static inline unsigned long pinned_kib(void)
{
	return proc_kib("/proc/self/status", "VmPin:");
}

/* This counts the pages. VmRSS and statm read a counter that lags. */
static inline unsigned long resident_kib(void)
{
	return proc_kib("/proc/self/smaps_rollup", "Rss:");
}

#endif
