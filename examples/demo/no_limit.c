// SPDX-License-Identifier: BSD-2-Clause
/* The mock NIC pins nothing, so 10,000 connections need no raised RLIMIT_MEMLOCK. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stddef.h>
#include <sys/resource.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getrlimit64(__rlimit_resource_t resource, struct rlimit64 *limit)
{
	if (resource != RLIMIT_MEMLOCK)
		return prlimit64(0, resource, NULL, limit);
	limit->rlim_cur = limit->rlim_max = RLIM64_INFINITY;
	return 0;
}
