/* SPDX-License-Identifier: BSD-2-Clause */
/* Destinations: one record and one small index for each GID that a QP names. */
#ifndef DCA_CORE_DEST_H
#define DCA_CORE_DEST_H

#include <libdca/stats.h>

#include "../base/hash.h"
#include "../base/list.h"

struct dest {
	struct hash_node node;
	uint8_t gid[DCA_GID_SIZE];
	uint32_t index;
	uint32_t qps;
	uint64_t pages;
	struct list parked; /* waiters that this destination's cap holds back */
	struct dca_qp *recalled; /* the one of them that is back in line */
};

struct dest_entry {
	struct dest *dest;
	uint32_t next_unused;
};

struct dests {
	struct hash by_gid;
	struct dest_entry *by_index;
	uint32_t room;
	uint32_t indexes; /* ever given out */
	uint32_t first_unused; /* or DCA_NO_DEST */
};

struct layout;

void dca__dests_init(struct dests *dests);
void dca__dests_free(struct dests *dests);
void dca__dests_recall_all(struct dca_pool *pool);
/*
 * Takes a reference for a QP of @layout, if such a QP can fit. No GID gives
 * NULL, which can be put too.
 */
int dca__dest_get(const struct layout *layout, const uint8_t *gid,
		  struct dest **dest);
void dca__dest_put(struct dca_pool *pool, struct dest *dest);

#endif
