/* SPDX-License-Identifier: BSD-2-Clause */
/* malloc() and calloc() of the test and of libdca, by the linker's --wrap. */
#ifndef TESTS_VERBS_ALLOCATIONS_H
#define TESTS_VERBS_ALLOCATIONS_H

#include <stddef.h>

extern unsigned int failing_allocation; /* 1 fails the next. */
extern size_t allocated_bytes; /* Freed or not. */

#endif
