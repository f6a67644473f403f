/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Assertions that cost nothing when they hold. Check's own write to a file at
 * each success, which is too slow for a loop of millions.
 */
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPECT_RANGE(text, value, low, high)                     \
	expect_range(__FILE__, __LINE__, text, (int64_t)(value), \
		     (int64_t)(low), (int64_t)(high))

#define expect_eq(value, expected)                                \
	expect_equal(__FILE__, __LINE__, #value " == " #expected, \
		     (int64_t)(value), (int64_t)(expected))
#define expect_le(value, high) \
	EXPECT_RANGE(#value " <= " #high, value, INT64_MIN, high)
#define expect_ge(value, low) \
	EXPECT_RANGE(#value " >= " #low, value, low, INT64_MAX)
#define expect_ok(call) EXPECT_RANGE(#call, call, 0, 0)
#define expect(condition) EXPECT_RANGE(#condition, (bool)(condition), 1, 1)

static inline void expect_range(const char *file, int line, const char *text,
				int64_t value, int64_t low, int64_t high)
{
	if (value < low || value > high)
		ck_abort_msg("%s:%d: %s: got %lld, expected %lld", file, line,
			     text, (long long)value,
			     (long long)(value < low ? low : high));
}

static inline void expect_equal(const char *file, int line, const char *text,
				int64_t value, int64_t expected)
{
	expect_range(file, line, text, value, expected, expected);
}

#endif
