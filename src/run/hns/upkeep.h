/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The thread of a context. It lets go of the rings of QPs that have stopped
 * sending, maintains the pool, and notices a device that has gone.
 */
#ifndef DCA_RC_UPKEEP_H
#define DCA_RC_UPKEEP_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "../../common/list.h"

struct rc_context;

/* What the thread knows of a QP. The upkeep's mutex guards it. */
struct rc_watch {
	struct list node;
	uint64_t quiet_since_ns; /* 0 until the first look. */
	uint32_t head, tail; /* Of the send queue, at the last look. */
	bool is_left_full; /* And is counted so. */
};

/*
 * A QP that may detach is watched for as long as it has a slot claimed. The
 * thread holds the mutex while it looks at them, and so only tries their locks.
 */
struct rc_upkeep {
	pthread_mutex_t mutex;
	pthread_cond_t wake;
	struct list watched;
	bool is_resting; /* In a long sleep, which a new watch must end. */
	bool is_stopping;
	bool is_pressed; /* A post waits for pages. Atomic. */
	pthread_t thread;
	bool has_thread;
};

void dca__rc_upkeep_init(struct rc_upkeep *upkeep);
int dca__rc_upkeep_start(struct rc_context *context);
void dca__rc_upkeep_fini(struct rc_upkeep *upkeep);

void dca__rc_watch(struct rc_upkeep *upkeep, struct rc_watch *watch);
/* Harmless if the QP is not watched. */
void dca__rc_unwatch(struct rc_upkeep *upkeep, struct rc_watch *watch);

#endif
