/* SPDX-License-Identifier: BSD-2-Clause */
/* Assertions that need no Check, so that they run on every target. */
#ifndef PROOF_REQUIRE_H
#define PROOF_REQUIRE_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define PAGE (4 * KIB)
#define MS UINT64_C(1000000)
#define SECOND (1000 * MS)
#define LENGTH(array) (sizeof(array) / sizeof(*(array)))

/* A growable struct with its size set, and then the given fields. */
#define SIZED(type, ...) \
	((struct type){ .struct_size = sizeof(struct type), __VA_ARGS__ })

#define require(condition) \
	((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition, 0, 1))
#define require_eq(value, expected)                                \
	require_equal(__FILE__, __LINE__, #value " == " #expected, \
		      (int64_t)(value), (int64_t)(expected))
#define require_ok(call) require_equal(__FILE__, __LINE__, #call, call, 0)

/* If set, it runs before a failed requirement aborts. */
extern void (*on_unmet)(void);

_Noreturn void unmet(const char *file, int line, const char *text,
		     int64_t value, int64_t expected);

static inline void require_equal(const char *file, int line, const char *text,
				 int64_t value, int64_t expected)
{
	if (value != expected)
		unmet(file, line, text, value, expected);
}

/* Remembers a step. Each conversion in @format is %lld. Not thread-safe. */
#define trace(format, ...) trace_values(format, (long long[6]){ __VA_ARGS__ })
void trace_values(const char *format, const long long values[6]);
void trace_restart(void);
/* Has the steps printed if the program aborts or crashes. */
void trace_deaths(void);

/* A number from the command line, or @otherwise if there is none. */
uint64_t argument(int argc, char **argv, int index, uint64_t otherwise);

static inline uint64_t align_up(uint64_t value, uint64_t step)
{
	return (value + step - 1) / step * step;
}

#endif
