/* SPDX-License-Identifier: BSD-2-Clause */
/* The optional thread that does the pool's upkeep. */
#ifndef DCA_CORE_WORKER_H
#define DCA_CORE_WORKER_H

#include "pool.h"

/* These two are called without the pool's lock. */
int dca__worker_start(struct dca_pool *pool);
void dca__worker_stop(struct dca_pool *pool);

#endif
