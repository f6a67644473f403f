/* SPDX-License-Identifier: BSD-2-Clause */
/* What all of the core uses: unlocked reads, checks and page counts. */
#ifndef DCA_CORE_UTIL_H
#define DCA_CORE_UTIL_H

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <libdca/api.h>

#include "../../common/list.h"
#include "../../common/util.h"

/* For a field that is read without its lock. These are plain moves. */
#define READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define WRITE_ONCE(field, value) \
	__atomic_store_n(&(field), value, __ATOMIC_RELAXED)

/* READ_ONCE(field) == value. On x86 that is one instruction, which compilers miss. */
#if defined(__x86_64__) && !defined(__clang__)
#define READS_AS(field, value)                                        \
	__extension__({                                               \
		bool equal_;                                          \
		__asm__ volatile("cmp%z1 %2, %1"                      \
				 : "=@ccz"(equal_)                    \
				 : "m"(field),                        \
				   "er"((__typeof__(field))(value))); \
		equal_;                                               \
	})
#else
#define READS_AS(field, value) (READ_ONCE(field) == (value))
#endif

#ifdef DCA_CHECKS
#define CHECKING true
#define CHECK(condition) assert(condition)
#else
#define CHECKING false
#define CHECK(condition) ((void)sizeof(condition))
#endif

#define CACHE_LINE 64

static inline uint64_t pages_for(uint64_t bytes)
{
	return div_round_up(bytes, DCA_PAGE_SIZE);
}

static inline uint64_t bytes_in(uint64_t pages)
{
	return pages * DCA_PAGE_SIZE;
}

/* Tells live threads apart. A new thread may get the value of a dead one. */
static always_inline uintptr_t this_thread(void)
{
#if defined(__clang__) || __GNUC__ >= 11
	/* One load, where pthread_self() is a call. */
	return (uintptr_t)__builtin_thread_pointer();
#else
	return (uintptr_t)pthread_self();
#endif
}

#endif
