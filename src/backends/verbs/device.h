/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_VERBS_DEVICE_H
#define DCA_VERBS_DEVICE_H

#include <stdatomic.h>

#include <libdca/backend.h>
#include <libdca/verbs.h>

#define REMOTE_ACCESS                                                  \
	((uint32_t)(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
		    IBV_ACCESS_REMOTE_ATOMIC))

/* A verbs backend's private state. */
struct verbs_device {
	struct ibv_pd *pd;
	uint32_t access;
	uint32_t max_windows; /* 0 if it has no type 2 windows */
	uint32_t invalidate_flags; /* how it marks a send-with-invalidate */
	atomic_size_t registered_bytes;
};

/* NULL if the pool's backend is of another kind. */
struct verbs_device *dca__verbs_device(const struct dca_pool *pool);

/* Turns a failed verb's errno into ours: -ENODEV if the device is dead. */
int dca__verbs_error(struct ibv_pd *pd, int error);

/* The destroying verbs return an errno, but some providers give -1. */
static inline int verbs_errno(int result)
{
	return result > 0 ? result : errno;
}

static inline struct ibv_mr *verbs_region(const struct dca_mem *mem)
{
	return (struct ibv_mr *)(uintptr_t)mem->handle;
}

#endif
