/* SPDX-License-Identifier: BSD-2-Clause */
/* QPs that are their own peers, through which windows are bound and invalidated. */
#ifndef TESTS_VERBS_BINDING_H
#define TESTS_VERBS_BINDING_H

#include "device.h"

#define QPS 8

extern struct ibv_qp *qps[QPS]; /* On the first PD. */

void open_qps(void);
/* One more, which goes with the others. */
struct ibv_qp *add_qp(struct ibv_pd *pd, enum ibv_qp_type type);
void close_qps(void);

/* On Soft-RoCE, to invalidate a window twice is a violation. */
void act_as_soft_roce(void);
/*
 * Posts one bind or invalidation, which must succeed. Beyond the device's own
 * rules, a window must never get the same key twice. Thread-safe, as the next is.
 */
void execute(struct ibv_qp *qp, const struct ibv_send_wr *wr);
/* The peer sends with invalidate, through the QP that bound the window. */
void peer_invalidate(uint32_t rkey);
/* Whether some peer can reach some byte of the lease. */
bool is_exposed(const struct dca_lease *lease);

#endif
