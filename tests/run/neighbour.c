// SPDX-License-Identifier: BSD-2-Clause
/* A library that lookups.c links, and that is loaded after libdca-ibverbs.so. */
#include <dlfcn.h>

void *neighbour_next(const char *name)
{
	/* No tail call, so that this library is the caller. */
	void *volatile found = dlsym(RTLD_NEXT, name);

	return found;
}
