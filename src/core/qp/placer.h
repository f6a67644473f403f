/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Placers: who chooses the pages of a QP's whole buffer. That is the core for
 * most backends, and the device for those that have an attach op. Everything
 * that differs between the two is behind this interface, off the fast path.
 */
#ifndef DCA_CORE_PLACER_H
#define DCA_CORE_PLACER_H

#include "../heap/mem.h"

struct qp_set;
struct request;
struct shortage;

/* Each QP is on the slow path. Those marked may drop the pool's lock. */
struct placer {
	void (*init)(struct qp_set *set);
	/* Waits until no backend op runs on the QP. Drops the lock. */
	void (*await_ops)(struct dca_qp *qp);
	/* Whether the QP's buffer was taken from it since its last reset. */
	bool (*was_dropped)(struct dca_qp *qp);
	/* Supplies a request for a whole buffer, as dca__supply(). Drops the lock. */
	int (*attach)(struct request *request);
	/*
	 * The request::place that sets a buffer aside for a turn. If it cannot
	 * name the pages, it charges them and gives no buffer.
	 */
	int (*reserve)(struct request *request, struct shortage *shortage);
	/* Whether the buffer would be freed if the QP stayed drained. */
	bool (*frees_drained)(const struct dca_qp *qp);
	/* The QP is being quiesced. Drops the lock. */
	void (*stop)(struct dca_qp *qp);
	/* The QP has been reset. */
	void (*restart)(struct dca_qp *qp);
	/* The device is gone, and so is any word that it shared. */
	void (*lose)(struct qp_set *set);
	/* Lets time pass, and gives when to call again. Drops the lock. */
	uint64_t (*upkeep)(struct qp_set *set, uint64_t now_ns);
	/*
	 * Agrees to release the empty mem in @mem, or puts another there. For
	 * the thread that is resizing. Returns as dca_pool_shrink() does, and
	 * drops the lock.
	 */
	int (*withdraw)(struct qp_set *set, uint64_t reserved_size,
			struct mem **mem);
	/*
	 * The core may put anything anywhere: there are leases, sparse and
	 * direct QPs, and withdraw() always agrees.
	 */
	bool core_decides;
};

extern const struct placer dca__host_placer, dca__device_placer;

/* The device placer's part of a qp_set. */
struct device_placer {
	struct list attached; /* QPs that the device may hold pages for */
	struct list due; /* for the batch of detaches that is under way */
	uint64_t next_batch_ns;
	uint64_t upkeep_ns; /* the time of the latest upkeep */
	uint64_t freeing_since_ns; /* when pages last set out to become free */
	uint64_t next_shrink_ns; /* no empty mem is asked for before this */
	uint64_t mems_added; /* the resizer's count, as upkeep last saw it */
	uint32_t attaching; /* buffers that have a record, and no QP yet */
	uint32_t fruitless_growths; /* since an attach or a shrink succeeded */
	bool sampling; /* maintain has been asked to look at them often */
	bool stopped_a_qp; /* or lost a buffer, since the latest upkeep */
	bool pressed; /* a claim has been refused for lack of pages */
};

#endif
