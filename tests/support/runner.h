/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTS_RUNNER_H
#define TESTS_RUNNER_H

#include <check.h>

/* Each test program defines this, and runner.c runs it. */
Suite *test_suite(void);

#endif
