// SPDX-License-Identifier: BSD-2-Clause
/* The linker sends the static library's calls here. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "refusals.h"
#include "wrap.h"

struct refusal refusal_plan;
uint64_t refusals_made;
atomic_long heap_blocks;
atomic_long mapped_pages;

bool is_refused(enum resource resource)
{
	if (!refusal_plan.nth || refusal_plan.resource != resource ||
	    --refusal_plan.nth)
		return false;
	refusal_plan.nth = refusal_plan.lasting;
	refusals_made++;
	errno = ENOMEM;
	return true;
}

/* Relaxed, or the counting itself would hide races from ThreadSanitizer. */
static void count(atomic_long *counter, long change)
{
	atomic_fetch_add_explicit(counter, change, memory_order_relaxed);
}

static void *counted(void *block)
{
	count(&heap_blocks, block != NULL);
	return block;
}

WRAP(void *, malloc, size_t size)
{
	return is_refused(RESOURCE_HEAP) ? NULL : counted(__real_malloc(size));
}

WRAP(void *, calloc, size_t items, size_t size)
{
	return is_refused(RESOURCE_HEAP) ? NULL :
					   counted(__real_calloc(items, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
	return is_refused(RESOURCE_HEAP) ?
		       NULL :
		       counted(__real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, void *block, size_t size)
{
	if (is_refused(RESOURCE_HEAP))
		return NULL;
	return block ? __real_realloc(block, size) :
		       counted(__real_realloc(NULL, size));
}

WRAP(void, free, void *block)
{
	count(&heap_blocks, -(block != NULL));
	__real_free(block);
}

/* What is counted is the text, which the caller frees. */
WRAP(FILE *, open_memstream, char **text, size_t *size)
{
	return is_refused(RESOURCE_HEAP) ?
		       NULL :
		       counted(__real_open_memstream(text, size));
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attr,
     void *(*run)(void *), void *arg)
{
	return is_refused(RESOURCE_HEAP) ?
		       EAGAIN :
		       __real_pthread_create(thread, attr, run, arg);
}

static long system_pages(size_t length)
{
	size_t page_size = (size_t)sysconf(_SC_PAGESIZE);

	return (long)((length + page_size - 1) / page_size);
}

static void *map(void *addr, size_t length)
{
	if (addr != MAP_FAILED)
		count(&mapped_pages, system_pages(length));
	return addr;
}

/* glibc renames mmap when off_t is 64 bits wide, as meson asks. */
#ifdef __GLIBC__
#define MMAP mmap64
#define REAL_MMAP __real_mmap64
#else
#define MMAP mmap
#define REAL_MMAP __real_mmap
#endif

WRAP(void *, MMAP, void *addr, size_t length, int prot, int flags, int fd,
     off_t offset)
{
	return is_refused(RESOURCE_MAPPING) ?
		       MAP_FAILED :
		       map(REAL_MMAP(addr, length, prot, flags, fd, offset),
			   length);
}

WRAP(int, munmap, void *addr, size_t length)
{
	count(&mapped_pages, -system_pages(length));
	require_ok(__real_munmap(addr, length));
	return 0;
}

WRAP(int, madvise, void *addr, size_t length, int advice)
{
	/* The hns model asks this way whether a range is mapped. */
	return advice != MADV_NORMAL && is_refused(RESOURCE_MAPPING) ?
		       -1 :
		       __real_madvise(addr, length, advice);
}
