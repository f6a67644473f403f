/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTS_PROC_H
#define TESTS_PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <check.h>

/* The number after @label, at the start of a line of a file in /proc or /sys. */
static inline uint64_t read_number(const char *path, const char *label)
{
	FILE *file = fopen(path, "r");
	uint64_t number = 0;
	bool found = false;
	char line[256];

	ck_assert_ptr_nonnull(file);
	while (!found && fgets(line, sizeof(line), file)) {
		found = !strncmp(line, label, strlen(label));
		if (found)
			number = strtoull(line + strlen(label), NULL, 10);
	}
	fclose(file);
	ck_assert_msg(found, "%s lacks '%s'", path, label);
	return number;
}

#endif
