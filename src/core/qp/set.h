/* SPDX-License-Identifier: BSD-2-Clause */
/* A pool's QPs, with all that they draw on. */
#ifndef DCA_CORE_SET_H
#define DCA_CORE_SET_H

#include "../cache/store.h"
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
};

/* Used only where the device places pages: see device_placer.h. */
struct device_placer {
	struct list attached; /* QPs that the device may hold pages for */
	struct list due; /* for the batch of detaches that is under way */
	uint64_t next_batch_ns;
	uint64_t upkeep_ns; /* the time of the latest upkeep */
	uint64_t freeing_since_ns; /* of the last detach, stop or growth */
	uint64_t next_shrink_ns; /* no empty mem is asked for before this */
	uint64_t mems_added; /* the resizer's count, as upkeep last saw it */
	uint32_t attaching; /* buffers that have a record, and no QP yet */
	uint32_t fruitless_growths; /* since an attach or a shrink succeeded */
	bool sampling; /* maintain has been asked to look at them often */
	bool stopped_a_qp; /* or lost a buffer, since the latest upkeep */
	bool pressed; /* a claim has been refused for lack of pages */
};

/* The pool's lock guards all of it, but see struct dca_qp and struct qptable. */
struct qp_set {
	struct store store;
	struct device *device;
	struct heap *heap;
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
/* Sends every claim to the slow path, and tells every waiter. */
void dca__set_lose(struct qp_set *set);

static inline struct qp_set *set_of(const struct store *store)
{
	return container_of(store, struct qp_set, store);
}

#endif
