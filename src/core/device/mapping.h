/* SPDX-License-Identifier: BSD-2-Clause */
/* Anonymous memory from the system: aligned, huge, or on one NUMA node. */
#ifndef DCA_CORE_MAPPING_H
#define DCA_CORE_MAPPING_H

#include "../base/util.h"

#define HUGE_PAGE_SIZE (2U << 20)

struct mem;

size_t dca__system_page_size(void);
/* Zeroed memory on a multiple of @alignment, a power of two; or NULL. */
void *dca__map_aligned(size_t length, size_t alignment);
/* 0 if memory can prefer @node; -EPERM if no policy may be set at all. */
int dca__numa_probe(uint32_t node);

/* These may call the backend, so the pool's lock must not be held. */
int dca__mem_map(struct mem *mem);
void dca__mem_unmap(struct mem *mem);

#endif
