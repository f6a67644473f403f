/* SPDX-License-Identifier: BSD-2-Clause */
/* What a call does when the queue is full or the pool is short. */
#ifndef DCA_VERBS_WAIT_H
#define DCA_VERBS_WAIT_H

#include "post.h"

/* How far a call has got with waiting. It starts as zeros. */
struct patience {
	uint64_t deadline_ns;
	uint64_t pause_ns;
	uint32_t harvests; /* since the last pause */
	bool tended; /* it has run the pool's upkeep */
};

/*
 * For a call that got @error, with any claim made on @ring. Returns 0 if the call
 * should try again, or else its result. It may drop the lock meanwhile.
 */
int dca__wait(struct dca_verbs_qp *qp, struct dca_qp *ring, int error,
	      struct patience *patience);
/* Sleeps without the lock, a little longer each time. */
void dca__pause(struct dca_verbs_cq *cq, struct patience *patience);

#endif
