/* SPDX-License-Identifier: BSD-2-Clause */
/* The optional thread that calls dca_pool_maintain(). */
#ifndef DCA_CORE_WORKER_H
#define DCA_CORE_WORKER_H

#include "../base/util.h"

struct dca_pool;
struct worker;

/* These two are called without the pool's lock. */
int dca__worker_start(struct dca_pool *pool);
void dca__worker_stop(struct dca_pool *pool);
/* Has it call maintain now. */
void dca__worker_kick(struct worker *worker);

#endif
