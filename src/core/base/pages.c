// SPDX-License-Identifier: BSD-2-Clause
#include <sys/mman.h>
#include <unistd.h>

#include "pages.h"

size_t dca__system_page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

void *dca__map(size_t length, int flags)
{
	void *addr = mmap(NULL, length, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	return addr == MAP_FAILED ? NULL : addr;
}

void *dca__map_aligned(size_t length, size_t alignment)
{
	size_t slack = (size_t)sub_or_zero(alignment, dca__system_page_size());
	char *addr = dca__map(length + slack, 0);
	size_t before;

	if (!addr || !slack)
		return addr;
	before = -(uintptr_t)addr & (alignment - 1);
	if (before)
		munmap(addr, before);
	if (before < slack)
		munmap(addr + before + length, slack - before);
	return addr + before;
}
