// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libdca/version.h>

#include "load.h"
#include "report.h"

#define MAX_ROUNDS 10000

static FILE *json;
static char last_work[96];

uint32_t read_rounds(const char *text)
{
	char *end;
	long rounds = strtol(text, &end, 10);

	require(!*end && rounds > 0 && rounds <= MAX_ROUNDS,
		"reading --rounds, from 1 to 10000,");
	return (uint32_t)rounds;
}

static const char *library_path(void)
{
	Dl_info info;

	require(dladdr(dca_version(), &info), "dladdr");
	return info.dli_fname;
}

void report_open(const char *json_path)
{
	json = fopen(json_path, "w");
	require(json, json_path);
	fputs("[", json);
	printf("Library: %s\n", library_path());
}

static void print_spread(struct spread spread)
{
	char text[48] = "";

	if (spread.high)
		snprintf(text, sizeof(text), "(%.2f to %.2f)", spread.low,
			 spread.high);
	printf(" %-20s", text);
}

static void write_spread(const char *key, struct spread spread)
{
	if (spread.high)
		fprintf(json, ",\"%s\":[%.3f,%.3f]", key, spread.low,
			spread.high);
}

void report_spread(struct result result, struct spread value,
		   struct spread ratio)
{
	if (strcmp(result.work, last_work) != 0)
		printf("\n%s\n", result.work);
	printf("  %-28s %9.2f %-9s", result.contender, result.value,
	       result.unit);
	print_spread(value);
	if (result.over) {
		printf(" %6.2fx", result.ratio);
		print_spread(ratio);
		printf(" %s", result.over);
	}
	printf("\n");
	fflush(stdout);

	fprintf(json,
		"%s\n{\"work\":\"%s\",\"contender\":\"%s\",\"value\":%.3f,\"unit\":\"%s\"",
		*last_work ? "," : "", result.work, result.contender,
		result.value, result.unit);
	write_spread("quartiles", value);
	if (result.over) {
		fprintf(json, ",\"ratio\":%.3f,\"over\":\"%s\"", result.ratio,
			result.over);
		write_spread("ratio_quartiles", ratio);
	}
	fputs("}", json);
	snprintf(last_work, sizeof(last_work), "%s", result.work);
}

void report(struct result result)
{
	report_spread(result, (struct spread){ 0 }, (struct spread){ 0 });
}

void report_samples(struct result result, double *values, double *ratios,
		    uint32_t count)
{
	struct spread ratio = { 0 };

	result.value = quantile(values, count, MEDIAN);
	if (ratios) {
		result.ratio = quantile(ratios, count, MEDIAN);
		ratio = quartiles(ratios, count);
	} else {
		result.over = NULL;
	}
	report_spread(result, quartiles(values, count), ratio);
}

void report_close(void)
{
	fputs("\n]\n", json);
	require(!fclose(json), "writing the JSON");
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double quantile(double *values, uint32_t count, double fraction)
{
	qsort(values, count, sizeof(*values), compare);
	return values[(uint32_t)(fraction * (count - 1) + 0.5)];
}

struct spread quartiles(double *values, uint32_t count)
{
	return (struct spread){ quantile(values, count, 0.25),
				quantile(values, count, 0.75) };
}
