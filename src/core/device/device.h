/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool's tie to its backend, and the pool's lock.
 *
 * The lock guards every layer of the core, and comes before any shard's.
 * Functions expect it held unless they say otherwise. It lies this low because
 * it is dropped around every backend op.
 */
#ifndef DCA_CORE_DEVICE_H
#define DCA_CORE_DEVICE_H

#include <libdca/stats.h>

#include "../base/shard.h"
#include "../base/table.h"
#include "backend.h"
#include "config.h"
#include "hooks.h"

struct device {
	/* Set at creation, or while a forked child has one thread. No lock. */
	struct pool_config config;
	struct dca_backend *backend;
	pid_t pid;
	bool threaded;
	bool forked; /* this is a child's copy, and so is lost too */
	bool torn; /* another thread was changing the pool at the fork */

	_Alignas(SHARD_SIZE) pthread_mutex_t lock;
	pthread_cond_t changed; /* an op or a job has ended */
	struct shards shards;
	/* Threads that are waiting for the lock, and that have got it so. Atomic. */
	uint32_t contenders, contenders_served;
	uint32_t ops_running;
	uint32_t jobs_running;
	/* No op may start, but for deregistration. Never cleared. */
	bool lost;
	/* Asks the top layer to have dca_pool_maintain() called soon. */
	bool upkeep_wanted;
	struct table *tables; /* those of every layer, to trim and to free */
	struct hooks hooks;
	/* The counters that cannot be derived. Nothing is decided by them. */
	struct dca_pool_stats stats;

	struct list backend_node; /* guarded by the backend's lock */
};

/* These two need no lock. */
int dca__device_init(struct device *device, struct dca_backend *backend,
		     const struct dca_pool_attr *attr,
		     const struct pool_config *config);
void dca__device_free(struct device *device);

/* Starts a table that lasts as long as the pool. */
void dca__device_add_table(struct device *device, struct table *table,
			   const struct table_kind *kind);
/* Takes over a forked child's copy. The lock is not held. */
void dca__device_adopt(struct device *device);
/* Gives -ENODEV if no backend op may start. */
int dca__device_check(struct device *device);
void dca__device_lose(struct device *device);

/* These two bracket a backend op, and drop the lock for it. */
void dca__op_begin(struct device *device);
void dca__op_end(struct device *device);
/* Records an op's failure, and gives the errno that it amounts to. */
int dca__op_failed(struct device *device, const char *op, int ret);

/*
 * A job is work that drops the lock on its way, and that one thread does at a
 * time. Beginning waits until @running is false, and sets it.
 */
void dca__job_begin(struct device *device, bool *running);
void dca__job_await(struct device *device, const bool *running);
void dca__job_end(struct device *device, bool *running);
/* Drops the lock until an op or a job ends, or dca__device_notify(). */
void dca__device_sleep(struct device *device);
void dca__device_notify(struct device *device);

#define device_log(device, ...) dca__log(&(device)->hooks, __VA_ARGS__)

/* Waits for the lock, in a way that dca__device_yield() can see. */
void dca__device_contend(struct device *device);
/* Between two slices of long work: lets a thread that waits have the lock. */
void dca__device_yield(struct device *device);

static inline void device_lock(struct device *device)
{
	if (device->threaded && pthread_mutex_trylock(&device->lock))
		dca__device_contend(device);
}

static inline void device_unlock(struct device *device)
{
	if (device->threaded)
		pthread_mutex_unlock(&device->lock);
}

/* If it does, there are no leases, bins, or sparse or direct QPs. */
static inline bool device_places_pages(const struct device *device)
{
	return backend_places_pages(device->backend);
}

static inline bool pool_flag(const struct device *device, uint64_t flag)
{
	return device->config.flags & flag;
}

/* Counts a refusal in one of device::stats, and gives -EAGAIN. */
static inline int refuse(uint64_t *counter)
{
	(*counter)++;
	return -EAGAIN;
}

#endif
