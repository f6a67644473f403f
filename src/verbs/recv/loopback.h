/* SPDX-License-Identifier: BSD-2-Clause */
/* A private QP that is connected to itself: the one way to withdraw a receive. */
#ifndef DCA_VERBS_LOOPBACK_H
#define DCA_VERBS_LOOPBACK_H

#include <stdbool.h>

#include <infiniband/verbs.h>

/* Most empty sends in flight. Each consumes a receive. */
#define LOOPBACK_BATCH 64

struct loopback {
	struct ibv_qp *qp; /* NULL until it is needed */
	struct ibv_cq *cq;
	uint32_t sends; /* not yet completed */
	bool unavailable;
};

bool dca__loopback_open(struct loopback *loopback, struct ibv_srq *srq);
void dca__loopback_close(struct loopback *loopback);
bool dca__loopback_send(struct loopback *loopback, uint32_t count);

#endif
