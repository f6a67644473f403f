/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory of a mem: from the backend, or huge, or on one NUMA node. */
#ifndef DCA_CORE_MAPPING_H
#define DCA_CORE_MAPPING_H

#include "device.h"

#define HUGE_PAGE_SIZE (2U << 20)

enum page_kind {
	BACKING_SMALL,
	BACKING_THP,
	BACKING_HUGETLB,
	BACKING_BACKEND,
	BACKINGS
};

/* A mem as the backend knows it. It is constant once it is registered. */
struct region {
	struct dca_mem desc;
	struct device *device;
	enum page_kind backing;
};

/* 0 if memory can prefer @node; -EPERM if no policy may be set at all. */
int dca__numa_probe(uint32_t node);

/* These may call the backend, so the pool's lock must not be held. */
int dca__region_map(struct region *region);
void dca__region_unmap(struct region *region);

#endif
