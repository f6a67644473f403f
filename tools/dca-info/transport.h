/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device's queues can do, learnt from one RC QP that talks to itself. */
#ifndef DCA_INFO_TRANSPORT_H
#define DCA_INFO_TRANSPORT_H

#include <libdca/verbs.h>

#include "report.h"

struct transport {
	struct verdict in_order, unsignaled, srq, rnr;
};

void probe_transport(struct ibv_pd *pd, struct transport *can);
/* Whether a lease of @pool, which is on @pd, can be exposed through a window. */
struct verdict probe_windows(struct ibv_pd *pd, struct dca_pool *pool);

#endif
