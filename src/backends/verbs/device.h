/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs backend's state, which the layers in src/verbs may read. */
#ifndef DCA_VERBS_DEVICE_H
#define DCA_VERBS_DEVICE_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include <libdca/backend.h>
#include <libdca/verbs.h>

#include "../../common/list.h"
#include "../../common/map.h"
#include "../../common/providers.h"
#include "keys.h"

#define REMOTE_ACCESS                                                  \
	((uint32_t)(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
		    IBV_ACCESS_REMOTE_ATOMIC))

#define LKEY_FILTER_BITS 10

/* One PD, and what its device can do. Only @query_trust changes. */
struct verbs_domain {
	struct ibv_pd *pd;
	uint32_t access; /* of each region */
	uint32_t max_windows; /* 0 if it has no type 2 windows */
	bool soft_roce;
	uint32_t vendor_id, max_cqe, max_qp_wr, max_sge;
	atomic_uint query_trust; /* see src/verbs/wrap/provider.c */
};

/* One mem's region on each PD. dca_mem::handle points here. */
struct verbs_regions {
	struct list node; /* in verbs_device::regions */
	struct ibv_mr *on[]; /* by PD index; NULL once deregistered */
};

/* Where the wrappers of src/verbs find one another, given a real queue. */
struct verbs_wrappers {
	pthread_mutex_t hubs_lock;
	struct list hubs; /* one for each pool that has wrappers */
	pthread_mutex_t lock;
	struct map cqs, qps;
};

/* A verbs backend's private state. Only the fields from the lock on change. */
struct verbs_device {
	struct dca_backend *backend;
	struct dca_verbs_attr attr; /* for its hooks */
	struct verbs_domain domains[DCA_VERBS_MAX_PDS];
	uint32_t domain_count;
	pthread_mutex_t lock; /* for changes to the next two */
	/* The core abandons a mem whose device is lost, so close frees these. */
	struct list regions;
	struct key_map keys; /* empty unless there are several PDs */
	atomic_size_t registered_bytes; /* summed over the PDs */
	/* Mems by the hash of each lkey. It is read with no lock. */
	atomic_uint lkey_filter[1 << LKEY_FILTER_BITS];
	struct verbs_wrappers wrappers;
};

/* NULL if the pool's backend is of another kind. */
struct verbs_device *dca__verbs_device(const struct dca_pool *pool);
/* The index of @pd, or -EINVAL if the backend does not register on it. */
int dca__verbs_pd_index(const struct verbs_device *device,
			const struct ibv_pd *pd);

/*
 * What RLIMIT_MEMLOCK leaves for the backend's mems, with those that it has; or
 * UINT64_MAX. It makes system calls, and tells the core how much room is left.
 */
uint64_t dca__verbs_pin_limit(struct verbs_device *device);
/* For the log: the whole process's VmPin, and its limit in words. */
uint64_t dca__verbs_pinned_bytes(void);
void dca__verbs_describe_memlock(char *text, size_t size);

/* Turns a failed verb's errno, of either sign, into ours. A dead device's is -ENODEV. */
int dca__verbs_error(struct ibv_pd *pd, int error);

/*
 * The positive errno of a verb that gave @result, not 0. Providers variously
 * return an errno, its negative (siw, cxgb4, qedr, erdma), or -1 and set errno.
 */
static inline int verbs_errno(int result)
{
	if (result == -1)
		return errno;
	return result > 0 ? result : -result;
}

static inline bool verbs_is_iwarp(const struct ibv_context *context)
{
	return context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* If this is 0, no mem has @lkey on any PD. */
static inline atomic_uint *verbs_mems_like(struct verbs_device *device,
					   uint32_t lkey)
{
	return &device->lkey_filter[lkey * 0x9e3779b1U >>
				    (32 - LKEY_FILTER_BITS)];
}

static inline struct verbs_regions *verbs_regions(const struct dca_mem *mem)
{
	return (struct verbs_regions *)(uintptr_t)mem->handle;
}

/* regions.c: the backend's ops. */
int dca__verbs_map_mem(void *priv, struct dca_mem *mem);
void dca__verbs_unmap_mem(void *priv, const struct dca_mem *mem);
int dca__verbs_reg_mem(void *priv, struct dca_mem *mem);
int dca__verbs_dereg_mem(void *priv, const struct dca_mem *mem);

/* A region over exactly some bytes, beside those of the mems. */
struct exact_region {
	struct ibv_mr *mr; /* NULL if there is none */
	bool by_hook;
};

/* exact.c. Neither is a cancellation point, and a failure changes nothing. */
int dca__verbs_reg_exact(const struct verbs_device *device, struct ibv_pd *pd,
			 void *addr, size_t length, uint32_t access,
			 struct exact_region *region);
/* It succeeds if there is none, or if the device is gone. */
int dca__verbs_dereg_exact(const struct verbs_device *device,
			   struct exact_region *region);

#endif
