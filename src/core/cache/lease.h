/* SPDX-License-Identifier: BSD-2-Clause */
/* Leases: a table of ids, over slabs of small buffers and runs of large ones. */
#ifndef DCA_CORE_LEASE_H
#define DCA_CORE_LEASE_H

#include "../heap/first_fit.h"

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

struct store;

/* May give NO_PLACE. */
int dca__lease_get(struct store *store, size_t length, struct dca_lease *lease,
		   struct shortage *shortage);
int dca__lease_put(struct store *store, uint64_t id);
int dca__lease_find(const struct leases *leases, uint64_t id,
		    struct dca_lease *lease, struct dca_mem *mem);
/* @id is of a lease that is out. */
int dca__lease_share(struct leases *leases, uint64_t id,
		     struct dca_lease *lease);
void dca__leases_init(struct leases *leases);
/* Frees the table, if no lease is out. */
void dca__leases_trim(struct store *store);
/* Frees the idle slabs, and gives their pages. */
uint64_t dca__leases_reclaim(struct store *store);

/* Pages that a lease of @length bytes would take from the heap now. */
uint64_t dca__slab_pages_for(struct store *store, size_t length);
/* Finds a place for @length bytes. May give NO_PLACE. */
int dca__slab_take(struct store *store, size_t length, struct slab **slab,
		   char **addr, struct shortage *shortage);
void dca__slab_give(struct store *store, struct slab *slab, char *addr);
struct mem *dca__slab_mem(const struct slab *slab);

#endif
