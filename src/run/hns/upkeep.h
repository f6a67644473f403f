/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The driver's service on the pool's worker thread. It lets go of the rings of
 * QPs that have stopped sending, and notices a device that has gone.
 */
#ifndef DCA_RC_UPKEEP_H
#define DCA_RC_UPKEEP_H

#include "context.h"

int dca__rc_upkeep_start(struct rc_context *context);
void dca__rc_upkeep_stop(struct rc_context *context);

#endif
