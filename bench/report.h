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

/* The quartiles over the rounds. */
struct spread {
	double low, high;
};

void report_open(const char *json_path, const char *library);
void report(struct result result);
/* A spread of zeros is not shown. */
void report_spread(struct result result, struct spread value,
		   struct spread ratio);
void report_close(void);

#define MEDIAN 0.5

/* Sorts @values. */
double quantile(double *values, uint32_t count, double fraction);
struct spread quartiles(double *values, uint32_t count);

#endif
