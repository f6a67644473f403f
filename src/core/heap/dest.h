/* SPDX-License-Identifier: BSD-2-Clause */
/* Destinations: one record and one small index for each GID that a QP names. */
#ifndef DCA_CORE_DEST_H
#define DCA_CORE_DEST_H

#include <libdca/stats.h>

#include "../base/hash.h"
#include "../base/table.h"

/* It lives while a QP names it. The pool's lock guards it. */
struct dest {
	struct hash_node node;
	uint8_t gid[DCA_GID_SIZE];
	uint32_t index;
	uint32_t qps;
	uint64_t pages;
	struct list refunded_node;

	/* The waiting queue's own. */
	struct list parked; /* waiters that this destination's cap holds back */
	struct dca_qp *recalled; /* the one of them that is back in line */
};

struct dests {
	struct hash by_gid;
	struct table by_index;
	/* Those with parked waiters and a refund that the queue has not seen. */
	struct list refunded;
};

void dca__dests_init(struct dests *dests);
void dca__dests_free(struct dests *dests);
struct dest *dca__dest_find(const struct dests *dests, const uint8_t *gid);
/* Takes a reference. No GID gives NULL, which can be put too. */
int dca__dest_get(struct dests *dests, const uint8_t *gid, struct dest **dest);
void dca__dest_put(struct dests *dests, struct dest *dest);
/* NULL and all zeros name no destination. */
bool dca__gid_is_set(const uint8_t *gid);

static inline struct dest *dest_at(const struct dests *dests, uint32_t index)
{
	return table_record(&dests->by_index, struct dest, index);
}

static inline void dests_note_refund(struct dests *dests, struct dest *dest)
{
	if (!list_empty(&dest->parked))
		list_move_tail(&dests->refunded, &dest->refunded_node);
}

#endif
