/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTS_RUNNER_H
#define TESTS_RUNNER_H

#include <check.h>

/* Each test program defines this, and runner.c runs it. */
Suite *test_suite(void);

/* A suite of one case, with @open and @close around each test. */
Suite *suite_with_fixture(const char *name, SFun open, SFun close,
			  double timeout_s, TCase **tests);

#endif
