/* SPDX-License-Identifier: BSD-2-Clause */
/* With checks on, ASan and Valgrind report a touch of unclaimed memory. */
#ifndef DCA_CORE_POISON_H
#define DCA_CORE_POISON_H

#include "util.h"

#ifdef DCA_CHECKS
#define POISONING true
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif
#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#endif
#else
#define POISONING false
#endif

static inline void poison(void *addr, size_t length)
{
#ifdef ASAN_POISON_MEMORY_REGION
	ASAN_POISON_MEMORY_REGION(addr, length);
#endif
#ifdef VALGRIND_MAKE_MEM_NOACCESS
	VALGRIND_MAKE_MEM_NOACCESS(addr, length);
#endif
	(void)addr;
	(void)length;
}

static inline void unpoison(void *addr, size_t length)
{
#ifdef ASAN_UNPOISON_MEMORY_REGION
	ASAN_UNPOISON_MEMORY_REGION(addr, length);
#endif
	/* Defined, since Valgrind cannot see a device write. */
#ifdef VALGRIND_MAKE_MEM_DEFINED
	VALGRIND_MAKE_MEM_DEFINED(addr, length);
#endif
	(void)addr;
	(void)length;
}

#endif
