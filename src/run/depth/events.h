/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion events. The verbs layer's own completions raise them too, and must
 * not wake the program. So all CQs of a context report to one real channel, and
 * a relay thread reads it. That lets waiting requests go on, and raises an event
 * on the program's channel only for a completion that the program will see.
 */
#ifndef DCA_DEPTH_EVENTS_H
#define DCA_DEPTH_EVENTS_H

#include "records.h"

/* As ibv_req_notify_cq(). */
int dca__depth_arm(struct ibv_cq *ibv, int solicited_only);
/*
 * These two need the context's lock. The first shows the program its channel in
 * place of the real one. The second undoes that, and drops the CQ's events.
 */
void dca__depth_join_channel(struct depth_cq *cq);
void dca__depth_leave_channel(struct depth_cq *cq);
/* Ends the relay, and frees the channels that are left. */
void dca__depth_close_channels(struct depth_context *context);

/* A close will drop completions, so their count no longer shows what is new. */
void dca__depth_expect_purge(struct depth_cq *cq);

#endif
