// SPDX-License-Identifier: BSD-2-Clause
/* The mock NIC pins nothing, so 10,000 connections need no raised RLIMIT_MEMLOCK. */
#include <stddef.h>
#include <sys/resource.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
	if (resource != RLIMIT_MEMLOCK)
		return prlimit(0, resource, NULL, limit);
	limit->rlim_cur = limit->rlim_max = RLIM_INFINITY;
	return 0;
}
