/* SPDX-License-Identifier: BSD-2-Clause */
/* A line chart of bytes over time, as SVG, with a logarithmic scale. */
#ifndef BENCH_CHART_H
#define BENCH_CHART_H

#include <stdint.h>

#define TICKS 200U
#define TICKS_PER_SECOND 10U

struct series {
	const char *name;
	const char *colour;
	double bytes[TICKS];
};

void draw_chart(const char *path, const char *title,
		const struct series *series, uint32_t count);

#endif
