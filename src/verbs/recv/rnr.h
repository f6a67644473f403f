/* SPDX-License-Identifier: BSD-2-Clause */
/* How long a peer pauses when it finds no receive. */
#ifndef DCA_VERBS_RNR_H
#define DCA_VERBS_RNR_H

#include "../base/util.h"

/* Lowers the 655 ms that rdma_cm sets on a connected QP, unless that may harm. */
void dca__lower_rnr_timer(struct ibv_qp *qp, bool has_elastic_receives);

#endif
