/* SPDX-License-Identifier: BSD-2-Clause */
/* The host placer, for backends that leave placement to the core. */
#ifndef DCA_CORE_HOST_PLACER_H
#define DCA_CORE_HOST_PLACER_H

#include "supply.h"

/* Takes a demand for a QP, and charges it. May give LOOK_AGAIN. */
int dca__host_take(struct dca_qp *qp, const struct demand *demand,
		   struct extents *extents);

#endif
