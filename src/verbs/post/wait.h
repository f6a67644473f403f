/* SPDX-License-Identifier: BSD-2-Clause */
/* What a call does when it cannot go on: poll, sleep, or promise an event. */
#ifndef DCA_VERBS_WAIT_H
#define DCA_VERBS_WAIT_H

#include "post.h"

/* One call's state. It starts as zeros, but for the timeout. */
struct patience {
	uint64_t timeout_ns;
	uint64_t deadline_ns;
	uint64_t pause_ns;
	uint64_t ask_device_ns;
	uint32_t harvests; /* since it last slept */
	bool tended;
};

/* These drop the lock meanwhile. The last two need cancellation deferred. */

/* After a post or a reserve met @error. Gives 0 to try again, or its result. */
int dca__wait(struct dca_verbs_qp *qp, int error, struct patience *patience);
/* Gives 0 after a pause; or -ETIMEDOUT, -EPIPE or -ENODEV. */
int dca__sleep_on(struct dca_verbs_qp *qp, struct patience *patience);
/* Only naps, for a little longer each time. */
void dca__pause(struct dca_verbs_cq *cq, struct patience *patience);

#endif
