/* SPDX-License-Identifier: BSD-2-Clause */
/* A backend as the core sees it: its ops, and the pools that use it. */
#ifndef DCA_CORE_BACKEND_H
#define DCA_CORE_BACKEND_H

#include <pthread.h>
#include <sys/types.h>

#include <libdca/backend.h>

#include "../base/list.h"

struct dca_backend {
	struct dca_backend_ops ops;
	void *priv;
	_Alignas(8) uint64_t last_key;
	pid_t pid;
	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t unvisited;
	struct list pools;
	uint32_t visitors; /* walking the pools, with the lock dropped */
	bool lost;
	char name[];
};

static inline bool backend_places_pages(const struct dca_backend *backend)
{
	return backend->ops.attach;
}

static inline uint64_t backend_new_key(struct dca_backend *backend)
{
	return __atomic_add_fetch(&backend->last_key, 1, __ATOMIC_RELAXED);
}

int dca__backend_add_pool(struct dca_backend *backend, struct dca_pool *pool);
void dca__backend_remove_pool(struct dca_pool *pool);

#endif
