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

#define DEFAULT_ROUNDS 101

/* The argument of --rounds. */
uint32_t read_rounds(const char *text);
void report_open(const char *json_path);
void report(struct result result);
/* A spread of zeros is not shown. */
void report_spread(struct result result, struct spread value,
		   struct spread ratio);
/* The medians and quartiles of both, which it sorts. @ratios may be NULL. */
void report_samples(struct result result, double *values, double *ratios,
		    uint32_t count);
void report_close(void);

#define MEDIAN 0.5

/* Sorts @values. */
double quantile(double *values, uint32_t count, double fraction);
struct spread quartiles(double *values, uint32_t count);

#endif
