// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "report.h"
#include "stock.h"

void *dca__stock(const char *name, const char *version, void **found)
{
	void *function = __atomic_load_n(found, __ATOMIC_RELAXED);

	if (function)
		return function;
	function = dlvsym(RTLD_NEXT, name, version);
	/* The loader lets a program call only what its libibverbs has. */
	if (!function) {
		fprintf(stderr, SPEAKER ": libibverbs has no %s\n", name);
		abort();
	}
	__atomic_store_n(found, function, __ATOMIC_RELAXED);
	return function;
}
