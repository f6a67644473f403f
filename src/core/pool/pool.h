/* SPDX-License-Identifier: BSD-2-Clause */
/* The pool, and how a public call enters and leaves it. */
#ifndef DCA_CORE_POOL_H
#define DCA_CORE_POOL_H

#include <libdca/dca.h>

#include "alarm.h"
#include "schedule.h"
#include "stall.h"

/* The pool's lock guards all but the first three, which are constant. */
struct dca_service {
	struct dca_pool *pool;
	struct dca_service_ops ops;
	void *context;
	struct list node;
	struct inbox inbox;
	uint64_t due_ns; /* of its upkeep */
	uint64_t charged_pages; /* by dca_service_charge() */
	uint32_t ops_running; /* it stays listed while any is */
	bool has_events;
};

/* device::lock guards all of it but @name, which is constant. */
struct dca_pool {
	struct qp_set set;
	struct heap heap;
	struct device device;
	struct schedule schedule;
	struct alarm alarm;
	struct list services;
	struct stall_search stall_search; /* of dca_pool_find_stalled() */
	struct stall_search dispatch_search;
	pthread_t worker; /* or the standby, if @has_worker */
	/* A borrower's share, if bins held nothing. It is read without the lock. */
	_Alignas(8) uint64_t least_share;
	uint32_t borrowers;
	bool has_worker, worker_stops;
	bool maintaining;
	bool servicing; /* a thread is running the upkeep of services */
	bool loss_handled;
	bool owns_backend;
	char name[];
};

/* These two bracket a call on the slow path, taking and dropping the lock. */
struct dca_pool *dca__qp_enter(struct dca_qp *qp);
void dca__qp_leave(struct dca_qp *qp);

/* The inbox of a service, or with none the program's; else NULL. Needs the lock. */
struct inbox *dca__inbox_of(struct dca_pool *pool, struct dca_service *service);

/* The struct_size of a caller's struct, or 0 if that is impossible. */
size_t dca__struct_size(const void *sized);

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
	if (unlikely(!shards_spare(&pool->device.shards)->intact))
		dca__device_adopt(&pool->device);
}

static inline void pool_enter(struct dca_pool *pool)
{
	pool_notice_fork(pool);
	device_lock(&pool->device);
}

#endif
