/* SPDX-License-Identifier: BSD-2-Clause */
/* The results, as a table on standard output and as JSON in a file. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include <stdint.h>

struct result {
	const char *work;
	const char *contender;
	double value;
	const char *unit;
	double ratio; /* to @over; unused if that is NULL */
	const char *over;
};

void report_open(const char *json_path, const char *library);
void report(struct result result);
void report_close(void);

#define MEDIAN 0.5

/* Sorts @values. */
double quantile(double *values, uint32_t count, double fraction);

#endif
