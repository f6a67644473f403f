/* SPDX-License-Identifier: BSD-2-Clause */
/* The pool, and how a public call enters and leaves it. */
#ifndef DCA_CORE_POOL_H
#define DCA_CORE_POOL_H

#include <libdca/dca.h>

#include "../qp/qp.h"

/* Times on the caller's clock, which only dca_pool_maintain() reads. */
struct schedule {
	uint64_t now_ns;
	uint64_t retry_ns;
	uint64_t repack_ns;
	uint64_t regrow_ns;
};

/* device::lock guards all of it but @worker and @name, which are constant. */
struct dca_pool {
	struct qp_set set;
	struct heap heap;
	struct device device;
	struct schedule schedule;
	struct worker *worker;
	bool maintaining;
	bool upkeep_asked; /* and maintain has not run since */
	bool loss_handled;
	char name[];
};

/*
 * One call on a QP, in its two forms. The first runs under the lock of the QP's
 * shard, and may give NEEDS_SLOW_PATH. The second runs under the pool's.
 */
struct qp_call {
	int (*on_fast_path)(struct dca_qp *qp, void *args);
	int (*on_slow_path)(struct dca_qp *qp, void *args);
};

/* Takes the locks itself. Gives -ESTALE if the QP is dead. */
int dca__qp_call(struct dca_pool *pool, struct dca_qp *qp,
		 const struct qp_call *call, void *args);
/* These two bracket a call on the slow path, as pool_enter() and pool_leave() do. */
struct dca_pool *dca__qp_enter(struct dca_qp *qp);
void dca__qp_leave(struct dca_qp *qp);

/* Acts on a lost device, once. */
void dca__pool_handle_loss(struct dca_pool *pool);
/* Acts on what the lower layers have flagged, unlocks, and runs the hooks. */
void dca__pool_leave(struct dca_pool *pool);

static inline struct dca_pool *qp_pool(const struct dca_qp *qp)
{
	return container_of(qp_set(qp), struct dca_pool, set);
}

/* The first call in a forked child takes the pool over. Needs no lock. */
static inline void pool_notice_fork(struct dca_pool *pool)
{
	if (unlikely(!pool->device.shards->intact))
		dca__device_adopt(&pool->device);
}

static inline void pool_enter(struct dca_pool *pool)
{
	pool_notice_fork(pool);
	device_lock(&pool->device);
}

static inline void pool_leave(struct dca_pool *pool)
{
	const struct device *device = &pool->device;

	if (unlikely(pool->set.waiters.queued || device->lost ||
		     device->upkeep_wanted || hooks_are_due(&device->hooks)))
		dca__pool_leave(pool);
	else
		device_unlock(&pool->device);
}

#endif
