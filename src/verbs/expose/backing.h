/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory of an exposure.
 *
 * A lease that stays out pins its whole mem, and a region over it is charged to
 * RLIMIT_MEMLOCK a second time. So a backing is usually a mapping of its own, which
 * the pool counts toward its cap. It is a lease if it is a page or less behind a
 * window, if the backend's hooks supply the memory, or if no mapping can be had.
 *
 * A mapping for windows stays registered as a *spare*, for the next exposure.
 */
#ifndef DCA_VERBS_BACKING_H
#define DCA_VERBS_BACKING_H

#include "../base/hub.h"

struct backing {
	void *addr;
	size_t mapped; /* bytes; 0 for a lease */
	uint64_t lease_id;
	struct ibv_mr *region; /* what gives its lkey, and takes a window */
	/* Its alone; none for a lease behind a window. */
	struct exact_region own;
	bool for_window; /* @own grants a peer nothing */
	uint8_t pd_index;
	uint64_t spare_ns; /* since when it has been one */
	struct list node; /* in backings::spares */
};

/* Spares and the mappings in use come to one unit at most, or twice the latter. */
struct backings {
	pthread_mutex_t lock; /* for the rest; it comes after exposures::lock */
	uint64_t mapped_bytes, spare_bytes; /* the first includes the second */
	struct list spares; /* oldest first */
	uint32_t spare_count;
};

/* Cancellation must be deferred for all of these. */

void dca__backings_init(struct backings *backings);
/*
 * Gives @length zeroed bytes. With remote @access it has a region that grants
 * exactly that, and with none it is for a window.
 */
int dca__backing_get(struct hub *hub, struct backings *backings,
		     uint8_t pd_index, uint32_t length, uint32_t access,
		     struct backing **out);
/* No window may be bound to it. If its own key cannot be ended, nothing changes. */
int dca__backing_put(struct hub *hub, struct backings *backings,
		     struct backing *backing);
/* Frees the spares from before @before_ns. Gives the oldest one's time, or NEVER. */
uint64_t dca__backings_trim(struct hub *hub, struct backings *backings,
			    uint64_t before_ns);
/* Frees the spares, once the hub's service has gone. A child calls no verb. */
void dca__backings_free(struct hub *hub, struct backings *backings);

#endif
