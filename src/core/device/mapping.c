// SPDX-License-Identifier: BSD-2-Clause
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../base/pages.h"
#include "../base/poison.h"
#include "mapping.h"

/* Kernel ABI that libc leaves to libnuma and to the kernel's own headers. */
#define NUMA_POLICY_PREFERRED 1
#define MAX_NUMA_NODES 1024
#define MAP_2MB_PAGES (MAP_HUGETLB | 21 << 26)

#define LONG_BITS (sizeof(long) * CHAR_BIT)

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
	probe = dca__map(length, 0);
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
	char *addr = prepare(dca__map(length, MAP_2MB_PAGES), length, config);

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

static void map_huge(struct region *region, const struct pool_config *config)
{
	struct dca_mem *desc = &region->desc;

	desc->addr = map_hugetlb(desc->length, config);
	if (desc->addr) {
		region->backing = BACKING_HUGETLB;
		return;
	}
	desc->addr = map_plain(desc->length, config);
	if (desc->addr && !madvise(desc->addr, desc->length, MADV_HUGEPAGE) &&
	    thp_is_enabled())
		region->backing = BACKING_THP;
}

static int map_from_backend(struct region *region)
{
	struct dca_backend *backend = region->device->backend;
	struct dca_mem *desc = &region->desc;
	int ret = backend->ops.map_mem(backend->priv, desc);

	if (ret)
		return ret;
	region->backing = BACKING_BACKEND;
	if (!desc->addr || (uintptr_t)desc->addr % DCA_PAGE_SIZE) {
		device_lock(region->device);
		device_log(region->device, DCA_LOG_ERROR,
			   "%s supplied memory that starts no page",
			   backend->name);
		device_unlock(region->device);
		dca__region_unmap(region);
		return -EINVAL;
	}
	if (pool_flag(region->device, DCA_POOL_SCRUB))
		memset(desc->addr, 0, desc->length);
	return 0;
}

int dca__region_map(struct region *region)
{
	const struct pool_config *config = &region->device->config;
	struct dca_mem *desc = &region->desc;

	if (region->device->backend->ops.map_mem)
		return map_from_backend(region);

	if (config->flags & DCA_POOL_HUGE_PAGES)
		map_huge(region, config);
	else
		desc->addr = map_plain(desc->length, config);
	return desc->addr ? 0 : -ENOMEM;
}

void dca__region_unmap(struct region *region)
{
	struct dca_backend *backend = region->device->backend;

	/* The child never had the range, and may have put its own there. */
	if (region->device->forked)
		return;
	unpoison(region->desc.addr, region->desc.length);
	if (region->backing == BACKING_BACKEND)
		backend->ops.unmap_mem(backend->priv, &region->desc);
	else
		munmap(region->desc.addr, region->desc.length);
}
