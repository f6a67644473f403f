/* SPDX-License-Identifier: BSD-2-Clause */
/* Leases: a table of ids, over slabs of small buffers and runs of large ones. */
#ifndef DCA_CORE_LEASE_H
#define DCA_CORE_LEASE_H

#include "../base/list.h"

/* Small leases come in powers of two from 64 bytes to 8 KiB. */
#define MIN_LEASE_ORDER 6U
#define MAX_SMALL_ORDER 13U
/* Larger ones take whole pages. A class slabs one doubling, up to 2 GiB. */
#define LEASE_CLASSES (31U - MIN_LEASE_ORDER + 1)

struct lease_class {
	struct list with_room;
	struct slab *idle; /* kept, so that a lone get and put are cheap */
};

struct leases {
	struct lease_entry *entries;
	uint32_t room;
	uint32_t touched; /* entries from here on are unused too */
	uint32_t first_unused;
	uint32_t generation;
	uint32_t count;
	uint64_t pages; /* in slabs that hold a lease */
	uint64_t idle_pages;
	struct lease_class classes[LEASE_CLASSES];
};

void dca__leases_init(struct leases *leases);
/* Frees the table, if no lease is out. */
void dca__leases_trim(struct dca_pool *pool);
/* Frees the idle slabs, and gives their pages. */
uint64_t dca__leases_reclaim(struct dca_pool *pool);

/* Finds a place for @length bytes. May give RETRY. */
int dca__slab_take(struct dca_pool *pool, size_t length, struct slab **slab,
		   char **addr);
void dca__slab_give(struct slab *slab, char *addr);
struct mem *dca__slab_mem(const struct slab *slab);

#endif
