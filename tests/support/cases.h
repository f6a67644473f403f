/* SPDX-License-Identifier: BSD-2-Clause */
/* A suite from a table, for tests that are chosen by tag and have no timeout. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include <check.h>

struct tagged_case {
	const char *name, *tags;
	void (*add)(TCase *tests);
};

/* @open and @close, which may be NULL, run around each test. */
static inline void add_cases(Suite *suite, const struct tagged_case *cases,
			     size_t count, void (*open)(void),
			     void (*close)(void))
{
	for (size_t i = 0; i < count; i++) {
		TCase *tests = tcase_create(cases[i].name);

		if (open)
			tcase_add_checked_fixture(tests, open, close);
		tcase_set_timeout(tests, 0);
		tcase_set_tags(tests, cases[i].tags);
		cases[i].add(tests);
		suite_add_tcase(suite, tests);
	}
}

#endif
