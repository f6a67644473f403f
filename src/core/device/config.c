// SPDX-License-Identifier: BSD-2-Clause
#include <unistd.h>

#include "../base/pages.h"
#include "backend.h"
#include "config.h"
#include "mapping.h"

#define KNOWN_FLAGS                                             \
	(DCA_POOL_SINGLE_THREADED | DCA_POOL_DEFERRED_GROWTH |  \
	 DCA_POOL_HUGE_PAGES | DCA_POOL_NUMA | DCA_POOL_SCRUB | \
	 DCA_POOL_WORKER | DCA_POOL_NO_THREAD)
#define DEFAULT_UNIT_SYSTEM_PAGES 16

static bool flags_are_valid(const struct dca_backend *backend,
			    const struct dca_pool_attr *attr)
{
	uint64_t flags = attr->flags;

	if (flags & ~KNOWN_FLAGS || attr->reserved)
		return false;
	if (flags & (DCA_POOL_SINGLE_THREADED | DCA_POOL_NO_THREAD) &&
	    flags & DCA_POOL_WORKER)
		return false;
	if (backend->ops.map_mem &&
	    flags & (DCA_POOL_HUGE_PAGES | DCA_POOL_NUMA))
		return false;
	return flags & DCA_POOL_NUMA || !attr->numa_node;
}

static void warn(const struct dca_pool_attr *attr, const char *message)
{
	if (attr->log)
		attr->log(attr->context, DCA_LOG_WARNING, message);
}

/* Whether this system and backend can do what the flags ask of the memory. */
static int check_memory(const struct dca_backend *backend,
			const struct dca_pool_attr *attr)
{
	int ret;

	if (attr->flags & DCA_POOL_SCRUB &&
	    backend->ops.flags & DCA_BACKEND_NO_CPU_ACCESS) {
		warn(attr, "cannot scrub memory that the CPU may not touch");
		return -EOPNOTSUPP;
	}
	if (!(attr->flags & DCA_POOL_NUMA))
		return 0;
	ret = dca__numa_probe(attr->numa_node);
	if (ret == -EPERM) {
		warn(attr,
		     "mbind is not permitted here, so memory may come from any NUMA node");
		return 0;
	}
	if (ret)
		warn(attr, "this process has no such NUMA node");
	return ret ? -EINVAL : 0;
}

static uint64_t default_unit(const struct dca_backend *backend, uint64_t cap,
			     uint64_t page_size, uint64_t step)
{
	uint64_t unit = backend->ops.unit_size;

	if (!unit)
		unit = DEFAULT_UNIT_SYSTEM_PAGES * page_size;
	return min_u64(unit, max_u64(round_down(cap, step), step));
}

static uint64_t or_none(uint64_t limit)
{
	return limit ? limit : UINT64_MAX;
}

static uint64_t machine_pages(void)
{
	uint64_t system_pages = (uint64_t)sysconf(_SC_PHYS_PAGES);

	return min_u64(min_u64(system_pages, UINT32_MAX) *
			       (dca__system_page_size() / DCA_PAGE_SIZE),
		       UINT32_MAX);
}

/* Sizes are rounded as pages, where no value can overflow. */
int dca__config_read(const struct dca_backend *backend,
		     const struct dca_pool_attr *attr,
		     struct pool_config *config)
{
	uint64_t page_size =
		max_u64(dca__system_page_size(), backend->ops.page_size);
	uint64_t step = attr->flags & DCA_POOL_HUGE_PAGES ? HUGE_PAGE_SIZE :
							    page_size;
	uint64_t cap = or_none(attr->max_size), unit = attr->unit_size;
	int ret = flags_are_valid(backend, attr) ? check_memory(backend, attr) :
						   -EINVAL;

	if (ret)
		return ret;
	if (!unit)
		unit = default_unit(backend, cap, page_size, step);
	if (unit > DCA_MAX_MEM_SIZE)
		return -E2BIG;
	unit = pages_for(round_up(unit, step));

	*config = (struct pool_config){
		.flags = attr->flags,
		.unit_pages = unit,
		.floor_pages = round_up(pages_for(attr->min_size), unit),
		.cap_pages = round_down(cap / DCA_PAGE_SIZE, unit),
		.control_pages = pages_for(attr->control_size),
		.dest_pages = or_none(attr->dest_max_size) / DCA_PAGE_SIZE,
		.headroom_pages = pages_for(attr->headroom_size),
		.largest_mem_pages =
			round_down(pages_for(DCA_MAX_MEM_SIZE), unit),
		.machine_pages = machine_pages(),
		.reserved_size = attr->reserved_size,
		.idle_ns = attr->idle_ns ? attr->idle_ns : NS_PER_SEC,
		.page_size = (size_t)page_size,
		.max_mems = min_u32((uint32_t)or_none(attr->max_mems),
				    (uint32_t)or_none(backend->ops.max_mems)),
		.maintain_budget = (uint32_t)or_none(attr->maintain_budget),
		.numa_node = attr->numa_node,
	};

	if (attr->max_size ?
		    config->floor_pages > config->cap_pages ||
			    config->control_pages >= config->cap_pages :
		    config->control_pages)
		return -EINVAL;
	if (max_u64(config->floor_pages,
		    min_u64(config->headroom_pages, config->cap_pages)) >
		    config->machine_pages ||
	    div_round_up(config->floor_pages, config->largest_mem_pages) >
		    config->max_mems)
		return -E2BIG;
	return 0;
}
