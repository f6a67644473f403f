/* SPDX-License-Identifier: BSD-2-Clause */
/* A backend as the core sees it: its ops, and the pools that use it. */
#ifndef DCA_CORE_BACKEND_H
#define DCA_CORE_BACKEND_H

#include <pthread.h>
#include <sys/types.h>
#include <unistd.h>

#include <libdca/backend.h>

#include "../base/util.h"

struct dca_backend {
	/* Constant, but for @last_key and @pin_room, which are atomic. */
	struct dca_backend_ops ops;
	void *priv;
	_Alignas(8) uint64_t last_key;
	_Alignas(8) uint64_t pin_room;
	pid_t pid;

	/* Guards the rest. No other lock is held with it. */
	pthread_mutex_t lock;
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

/* A forked child has one thread, and the lock's owner may not be it. */
static inline bool backend_is_inherited(const struct dca_backend *backend)
{
	return backend->pid != getpid();
}

/* @node is the pool's device::backend_node. The pool's lock is not held. */
int dca__backend_add_pool(struct dca_backend *backend, struct list *node);
void dca__backend_remove_pool(struct dca_backend *backend, struct list *node);

#endif
