/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A CQ's upkeep, which the pool runs as a service. While requests are outstanding
 * it *ticks*: it polls the CQ if the caller has not, and ends tails.
 */
#ifndef DCA_VERBS_UPKEEP_H
#define DCA_VERBS_UPKEEP_H

#include "post.h"

/* Asks for a tick soon. */
void dca__cq_watch(struct dca_verbs_cq *cq);
/* The service's op, so it takes the lock. */
uint64_t dca__cq_upkeep(void *context, uint64_t now_ns);

#endif
