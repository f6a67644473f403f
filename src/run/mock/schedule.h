/* SPDX-License-Identifier: BSD-2-Clause */
/* Which QPs can run, and which wait to retry. An idle QP is on no list. */
#ifndef DCA_RUN_MOCK_SCHEDULE_H
#define DCA_RUN_MOCK_SCHEDULE_H

#include "queues.h"

/* Gives the QP a turn, if it has a request and neither waits nor is stalled. */
void dca__nic_schedule(struct nic_qp *qp);
/* Takes its turn away, and ends its wait. */
void dca__nic_unschedule(struct nic_qp *qp);
/* Each takes a 5-bit code of ibv_qp_attr. */
void dca__nic_wait_rnr(struct nic_qp *qp, uint8_t min_rnr_timer);
void dca__nic_wait_ack(struct nic_qp *qp, uint8_t timeout);
/* Gives a turn to each QP whose wait ends by @now_ns. */
void dca__nic_expire(uint64_t now_ns);
/* The QP whose turn it is, or NULL. */
struct nic_qp *dca__nic_next_turn(void);
/* When there is work next: 0 for now, or NEVER. */
uint64_t dca__nic_next_due(void);

#endif
