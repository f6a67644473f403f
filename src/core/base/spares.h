/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bookkeeping blocks, kept for reuse in power-of-two sizes, so that attaching
 * and detaching in a steady state never call the allocator.
 */
#ifndef DCA_CORE_SPARES_H
#define DCA_CORE_SPARES_H

#include "util.h"

struct spares {
	struct spare *by_order[32];
};

/* The block is uninitialised, and starts a cache line. */
void *dca__spare_get(struct spares *spares, size_t size);
/* @size is as it was asked for. @block may be NULL. */
void dca__spare_put(struct spares *spares, void *block, size_t size);
void dca__spares_free(struct spares *spares);

#endif
