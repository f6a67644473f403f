// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>

#include "stock.h"

void *dca__stock(const char *name, const char *version, void **found)
{
	void *function = __atomic_load_n(found, __ATOMIC_RELAXED);

	if (function)
		return function;
	function = dlvsym(RTLD_NEXT, name, version);
	__atomic_store_n(found, function, __ATOMIC_RELAXED);
	return function;
}
