/* SPDX-License-Identifier: BSD-2-Clause */
/* Leases in the waiting queue. */
#ifndef DCA_CORE_LEASE_WAIT_H
#define DCA_CORE_LEASE_WAIT_H

#include "supply.h"

/* Queues a request that was refused. Sets the id and the length in @lease. */
int dca__lease_wait(const struct request *request,
		    const struct dca_lease_attr *attr, struct inbox *inbox,
		    struct dca_lease *lease);
/* Forgets the wait of a lease, if it has one: it has been told, or is being put. */
void dca__lease_end_wait(struct qp_set *set, uint64_t id);
/* NULL if the lease does not wait, and has nothing left to be told. */
struct lease_waiter *dca__lease_waiter(const struct qp_set *set, uint64_t id);

#endif
