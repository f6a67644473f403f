/* SPDX-License-Identifier: BSD-2-Clause */
/* The store: all memory that has left the heap, in use or waiting to be. */
#ifndef DCA_CORE_STORE_H
#define DCA_CORE_STORE_H

#include "buffer.h"
#include "cache.h"
#include "lease.h"

/* The pool's lock guards all of it, but see struct cache. */
struct store {
	struct device *device;
	struct heap *heap;
	struct hash layouts;
	struct buffers buffers;
	struct caches caches;
	struct leases leases;
};

#endif
