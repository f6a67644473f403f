// SPDX-License-Identifier: BSD-2-Clause
#include <stdbool.h>

#include "allocations.h"

unsigned int failing_allocation;
size_t allocated_bytes;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);

static bool allocation_fails(size_t size)
{
	__atomic_add_fetch(&allocated_bytes, size, __ATOMIC_RELAXED);
	return failing_allocation && !--failing_allocation;
}

void *__wrap_malloc(size_t size)
{
	return allocation_fails(size) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return allocation_fails(count * size) ? NULL :
						__real_calloc(count, size);
}
