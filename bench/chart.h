/* SPDX-License-Identifier: BSD-2-Clause */
/* Line charts of bytes over time, one above another, as SVG, with a logarithmic scale. */
#ifndef BENCH_CHART_H
#define BENCH_CHART_H

#include <stdint.h>

#define TICKS 200U
#define TICKS_PER_SECOND 10U
#define MAX_SERIES 8U

struct series {
	const char *name;
	const char *colour;
	double bytes[TICKS];
};

struct panel {
	const char *title;
	struct series series[MAX_SERIES];
	uint32_t count;
};

void draw_chart(const char *path, const char *title, const struct panel *panels,
		uint32_t count);

#endif
