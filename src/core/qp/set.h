/* SPDX-License-Identifier: BSD-2-Clause */
/* A pool's QPs, with all that they draw on. */
#ifndef DCA_CORE_SET_H
#define DCA_CORE_SET_H

#include "../cache/store.h"
#include "placer.h"
#include "qptable.h"
#include "queue.h"

/* The mem that upkeep is to register, for waiters or for claims that may not. */
struct deferred_growth {
	uint64_t pages; /* of the largest mem wanted, or 0 */
	uint64_t least_pages; /* of the smallest */
	uint64_t run; /* a free run this long makes it needless */
	/* Empty mems that are too small for a run this long are released first. */
	uint32_t blocked_run;
	/* Maintain's last try was refused, and it has planned the next. */
	bool refused;
	bool tries_least; /* next, as the largest has just been refused */
};

/* The pool's lock guards all of it, but see struct dca_qp and struct qptable. */
struct qp_set {
	struct store store;
	struct device *device;
	struct heap *heap;
	const struct placer *placer;
	struct qptable qps;
	struct queue queue;
	/* Sparse QPs that attached on the slow path, less those that drained there. */
	uint32_t sparse_attached;
	uint32_t moving_qps; /* which have two buffers each */
	uint32_t reclaims; /* for blocks, since the pool last grew */
	struct deferred_growth deferred;
	struct device_placer device_placer;
};

void dca__set_init(struct qp_set *set, struct heap *heap);
void dca__set_free(struct qp_set *set);
/* Sends every claim to the slow path, and tells every waiter. */
void dca__set_lose(struct qp_set *set);

static inline struct qp_set *set_of(const struct store *store)
{
	return container_of(store, struct qp_set, store);
}

#endif
