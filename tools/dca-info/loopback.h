/* SPDX-License-Identifier: BSD-2-Clause */
/* An RC QP that is connected to itself, so that no other host hears of it. */
#ifndef DCA_INFO_LOOPBACK_H
#define DCA_INFO_LOOPBACK_H

#include <infiniband/verbs.h>

#include "report.h"

/* The QP signals only on request, and has one CQ. NULL sets errno. */
struct ibv_qp *loopback_create(struct ibv_pd *pd);
void loopback_destroy(struct ibv_qp *qp);
/* If it cannot be, *why_not is an "unknown" with the reason. */
bool loopback_connect(struct ibv_qp *qp, struct verdict *why_not);
/* Returns 0 or a positive errno. */
int loopback_post(struct ibv_qp *qp, struct ibv_send_wr *wr);
/* Returns whether a completion came in time. */
bool loopback_await(struct ibv_qp *qp, int milliseconds, struct ibv_wc *wc);

#endif
