/* SPDX-License-Identifier: BSD-2-Clause */
/* The QPs that have slots claimed, and will detach once they stop sending. */
#ifndef DCA_RC_WATCH_H
#define DCA_RC_WATCH_H

#include <pthread.h>

#include <libdca/service.h>

#include "../../common/list.h"

/* What upkeep knows of a QP. The mutex of the rc_watches guards it. */
struct rc_watch {
	struct list node;
	uint64_t quiet_since_ns; /* 0 until the first look. */
	uint32_t head, tail; /* Of the send queue, at the last look. */
	bool is_left_full; /* And is counted so. */
};

/* Upkeep holds the mutex while it looks at QPs, and so only tries their locks. */
struct rc_watches {
	pthread_mutex_t mutex;
	struct list all;
	struct dca_service *upkeep;
	bool is_pressed; /* A post waits for pages. Atomic. */
};

static inline void rc_watch(struct rc_watches *watches, struct rc_watch *watch)
{
	bool is_first;

	pthread_mutex_lock(&watches->mutex);
	is_first = list_empty(&watches->all);
	watch->quiet_since_ns = 0;
	list_add_tail(&watches->all, &watch->node);
	pthread_mutex_unlock(&watches->mutex);
	/* From then on it ticks by itself, so that no warm post has to wake it. */
	if (is_first)
		dca_service_schedule(watches->upkeep, 0);
}

/* Harmless if the QP is not watched. */
static inline void rc_unwatch(struct rc_watches *watches,
			      struct rc_watch *watch)
{
	pthread_mutex_lock(&watches->mutex);
	list_remove(&watch->node);
	pthread_mutex_unlock(&watches->mutex);
}

#endif
