/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When requests run: in any poll, and otherwise soon on the device's own thread.
 * A post runs none, so that a buffer which is reused too early shows.
 */
#ifndef DCA_RUN_MOCK_PROGRESS_H
#define DCA_RUN_MOCK_PROGRESS_H

#include "nic.h"

/* Runs all that is due by @now_ns. Returns how many requests have ended. */
uint64_t dca__nic_run_until(uint64_t now_ns);
/* For a call that looks for results. */
void dca__nic_catch_up(void);
/* For a call that may have made work. */
void dca__nic_kick(void);

/* It does nothing if the thread runs, or if the settings forbid it. */
int dca__nic_start_thread(void);
/* Drops the lock, to wait for the thread. */
void dca__nic_stop_thread(void);

#endif
