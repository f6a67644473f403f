/* SPDX-License-Identifier: BSD-2-Clause */
/* Running what is due. Each of these drops the pool's lock on its way. */
#ifndef DCA_CORE_UPKEEP_H
#define DCA_CORE_UPKEEP_H

#include "pool.h"

/* Maintains the pool if that is due on CLOCK_MONOTONIC, and runs the services. */
void dca__upkeep(struct dca_pool *pool);
/* Runs the upkeep of each service that is due, unless another thread is at it. */
void dca__services_run(struct dca_pool *pool);
/* Takes the events that services have for the program. Gives how many. */
uint32_t dca__services_take_events(struct dca_pool *pool, uint32_t max,
				   struct dca_event *events);
/* Has each service name its connections. */
void dca__services_dump(struct dca_pool *pool, struct dca_dump *dump);
/* Tells of the turns and leases in an inbox. This one keeps the lock. */
uint32_t dca__inbox_take(struct dca_pool *pool, struct inbox *inbox,
			 uint32_t max, struct dca_event *events);

#endif
