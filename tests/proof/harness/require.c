// SPDX-License-Identifier: BSD-2-Clause
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "require.h"

static struct step {
	const char *format;
	long long values[6];
} steps[1 << 14];
static size_t step_count;

void (*on_unmet)(void);

void unmet(const char *file, int line, const char *text, int64_t value,
	   int64_t expected)
{
	void (*last_words)(void) = on_unmet;

	fprintf(stderr, "%s:%d: %s: got %lld, expected %lld\n", file, line,
		text, (long long)value, (long long)expected);
	if (last_words) {
		on_unmet = NULL;
		last_words();
	}
	abort();
}

void trace_values(const char *format, const long long values[6])
{
	if (step_count == LENGTH(steps))
		return;
	steps[step_count].format = format;
	memcpy(steps[step_count++].values, values, sizeof(steps->values));
}

void trace_restart(void)
{
	step_count = 0;
}

static void print_steps(int signal_number)
{
	for (size_t i = 0; i < step_count; i++) {
		const long long *values = steps[i].values;
		char line[256];
		size_t length;

		/* No stream, since one may allocate. */
		snprintf(line, sizeof(line), steps[i].format, values[0],
			 values[1], values[2], values[3], values[4], values[5]);
		length = strlen(line);
		line[length] = '\n';
		if (write(STDERR_FILENO, line, length + 1) < 0)
			break;
	}
	raise(signal_number);
}

void trace_deaths(void)
{
	struct sigaction action = { .sa_handler = print_steps,
				    .sa_flags = (int)SA_RESETHAND };

	sigaction(SIGABRT, &action, NULL);
	sigaction(SIGSEGV, &action, NULL);
}

uint64_t argument(int argc, char **argv, int index, uint64_t otherwise)
{
	uint64_t value;
	char *end;

	if (index >= argc)
		return otherwise;
	value = strtoull(argv[index], &end, 10);
	if (*end || end == argv[index] || *argv[index] == '-') {
		fprintf(stderr, "'%s' is no number\n", argv[index]);
		exit(2);
	}
	return value;
}
