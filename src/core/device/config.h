/* SPDX-License-Identifier: BSD-2-Clause */
/* A pool's attributes, checked, rounded and with defaults filled in. */
#ifndef DCA_CORE_CONFIG_H
#define DCA_CORE_CONFIG_H

#include <libdca/pool.h>

#include "../base/util.h"

struct dca_backend;

/* Constant. A limit that was not set is the largest value of its type. */
struct pool_config {
	uint64_t flags;
	uint64_t unit_pages;
	uint64_t floor_pages;
	uint64_t cap_pages;
	uint64_t control_pages;
	uint64_t dest_pages;
	uint64_t headroom_pages;
	uint64_t largest_mem_pages; /* whole units */
	uint64_t machine_pages; /* all of its memory */
	uint64_t reserved_size;
	uint64_t idle_ns;
	size_t page_size; /* of the system, or what the backend pretends */
	uint32_t max_mems;
	uint32_t maintain_budget;
	uint32_t numa_node;
};

int dca__config_read(const struct dca_backend *backend,
		     const struct dca_pool_attr *attr,
		     struct pool_config *config);

#endif
