// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../base/poison.h"
#include "../pool/pool.h"
#include "mapping.h"

/* Kernel ABI that libc leaves to libnuma and to the kernel's own headers. */
#define NUMA_POLICY_PREFERRED 1
#define MAX_NUMA_NODES 1024
#define MAP_2MB_PAGES (MAP_HUGETLB | 21 << 26)

#define LONG_BITS (sizeof(long) * CHAR_BIT)

size_t dca__system_page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static char *map(size_t length, int flags)
{
	void *addr = mmap(NULL, length, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	return addr == MAP_FAILED ? NULL : addr;
}

void *dca__map_aligned(size_t length, size_t alignment)
{
	size_t slack = (size_t)sub_or_zero(alignment, dca__system_page_size());
	char *addr = map(length + slack, 0);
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

static int prefer_node(void *addr, size_t length, uint32_t node)
{
	unsigned long nodes[MAX_NUMA_NODES / LONG_BITS] = { 0 };

	nodes[node / LONG_BITS] = 1UL << node % LONG_BITS;
	if (!syscall(SYS_mbind, addr, length, NUMA_POLICY_PREFERRED, nodes,
		     MAX_NUMA_NODES + 1UL, 0U))
		return 0;
	/* Without NUMA, all is node 0. */
	return !node && errno == ENOSYS ? 0 : -errno;
}

int dca__numa_probe(uint32_t node)
{
	size_t length = dca__system_page_size();
	char *probe;
	int ret;

	if (node >= MAX_NUMA_NODES)
		return -EINVAL;
	probe = map(length, 0);
	if (!probe)
		return 0;
	ret = prefer_node(probe, length, node);
	munmap(probe, length);
	return ret;
}

/* The advice is accepted even where the system will never follow it. */
static bool thp_is_enabled(void)
{
	char modes[64] = { 0 };
	int fd = open("/sys/kernel/mm/transparent_hugepage/enabled",
		      O_RDONLY | O_CLOEXEC);
	bool enabled;

	if (fd < 0)
		return false;
	enabled = read(fd, modes, sizeof(modes) - 1) > 0 &&
		  !strstr(modes, "[never]");
	close(fd);
	return enabled;
}

/* Readies a new mapping, before any page of it exists. Unmaps it on failure. */
static char *prepare(char *addr, size_t length,
		     const struct pool_config *config)
{
	int ret = 0;

	if (!addr)
		return NULL;
	if (config->flags & DCA_POOL_NUMA)
		ret = prefer_node(addr, length, config->numa_node);
	/* Copy-on-write would part the parent from the pages that are pinned. */
	if ((!ret || ret == -EPERM) && !madvise(addr, length, MADV_DONTFORK))
		return addr;
	munmap(addr, length);
	return NULL;
}

/*
 * A cgroup's limit is met only when a huge page is first written, which is a
 * SIGBUS for us but EFAULT for a system call. So have one write to the page.
 */
static bool fault_in(char *page)
{
	if (syscall(SYS_getcpu, page, NULL, NULL) && errno == EFAULT)
		return false;
	memset(page, 0, sizeof(unsigned int));
	return true;
}

static char *map_hugetlb(size_t length, const struct pool_config *config)
{
	char *addr = prepare(map(length, MAP_2MB_PAGES), length, config);

	for (size_t done = 0; addr && done < length; done += HUGE_PAGE_SIZE) {
		if (!fault_in(addr + done)) {
			munmap(addr, length);
			return NULL;
		}
	}
	return addr;
}

/* Only an aligned range can be given transparent huge pages. */
static char *map_plain(size_t length, const struct pool_config *config)
{
	size_t alignment = length >= HUGE_PAGE_SIZE ? HUGE_PAGE_SIZE :
						      config->page_size;

	return prepare(dca__map_aligned(length, alignment), length, config);
}

static void map_huge(struct mem *mem, const struct pool_config *config)
{
	struct dca_mem *desc = &mem->desc;

	desc->addr = map_hugetlb(desc->length, config);
	if (desc->addr) {
		mem->backing = BACKING_HUGETLB;
		return;
	}
	desc->addr = map_plain(desc->length, config);
	if (desc->addr && !madvise(desc->addr, desc->length, MADV_HUGEPAGE) &&
	    thp_is_enabled())
		mem->backing = BACKING_THP;
}

static int map_from_backend(struct mem *mem)
{
	struct dca_backend *backend = mem->pool->backend;
	struct dca_mem *desc = &mem->desc;
	int ret = backend->ops.map_mem(backend->priv, desc);

	if (ret)
		return ret;
	mem->backing = BACKING_BACKEND;
	if (!desc->addr || (uintptr_t)desc->addr % DCA_PAGE_SIZE) {
		dca_mem_log(desc, DCA_LOG_ERROR,
			    "%s supplied memory that starts no page",
			    backend->name);
		dca__mem_unmap(mem);
		return -EINVAL;
	}
	if (mem->pool->config.flags & DCA_POOL_SCRUB)
		memset(desc->addr, 0, desc->length);
	return 0;
}

int dca__mem_map(struct mem *mem)
{
	const struct pool_config *config = &mem->pool->config;
	struct dca_mem *desc = &mem->desc;

	if (mem->pool->backend->ops.map_mem)
		return map_from_backend(mem);

	if (config->flags & DCA_POOL_HUGE_PAGES)
		map_huge(mem, config);
	else
		desc->addr = map_plain(desc->length, config);
	return desc->addr ? 0 : -ENOMEM;
}

void dca__mem_unmap(struct mem *mem)
{
	struct dca_backend *backend = mem->pool->backend;

	/* The child never had the range, and may have put its own there. */
	if (mem->pool->forked)
		return;
	unpoison(mem->desc.addr, mem->desc.length);
	if (mem->backing == BACKING_BACKEND)
		backend->ops.unmap_mem(backend->priv, &mem->desc);
	else
		munmap(mem->desc.addr, mem->desc.length);
}
