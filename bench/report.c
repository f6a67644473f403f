// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "load.h"
#include "report.h"

static FILE *json;
static char last_work[80];

void report_open(const char *json_path, const char *library)
{
	json = fopen(json_path, "w");
	require(json, json_path);
	fputs("[", json);
	printf("Library: %s\n", library);
}

void report(struct result result)
{
	if (strcmp(result.work, last_work) != 0)
		printf("\n%s\n", result.work);
	printf("  %-28s %10.2f %-12s", result.contender, result.value,
	       result.unit);
	if (result.over)
		printf(" %6.2fx %s", result.ratio, result.over);
	printf("\n");
	fflush(stdout);

	fprintf(json,
		"%s\n{\"work\":\"%s\",\"contender\":\"%s\",\"value\":%.3f,\"unit\":\"%s\"",
		*last_work ? "," : "", result.work, result.contender,
		result.value, result.unit);
	if (result.over)
		fprintf(json, ",\"ratio\":%.3f,\"over\":\"%s\"", result.ratio,
			result.over);
	fputs("}", json);
	snprintf(last_work, sizeof(last_work), "%s", result.work);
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
