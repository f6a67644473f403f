/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a new QP joins the pool, or gets static rings as under libhns. Two
 * faults of the kernel touch pooled QPs alone, so static rings limit both:
 *
 * - It loses the pages of a QP that meets a fatal event, which a peer can cause.
 * - It frees detached pages only after a second in which no pooled QP stopped,
 *   that is, went to ERR or RESET or was destroyed.
 */
#ifndef DCA_RC_ADMISSION_H
#define DCA_RC_ADMISSION_H

#include <pthread.h>
#include <stdbool.h>

#include <libdca/stats.h>

#include "driver.h"

/* The mutex guards all, and is taken last. */
struct rc_admission {
	pthread_mutex_t mutex;
	uint64_t ring_bytes; /* Of all QPs that exist, were they static. */
	uint64_t static_bytes; /* Of those that are. */
	/* The latest series of stops that left the kernel no quiet second. */
	uint64_t first_stop_ns, last_stop_ns;
};

void dca__rc_note_stop(struct rc_admission *admission, uint64_t now_ns);
/* Whether a QP with @size bytes of rings may join the pool. */
bool dca__rc_admits(struct rc_admission *admission,
		    const struct rc_settings *settings,
		    const struct dca_pool_stats *pool, uint64_t size,
		    uint64_t now_ns);
/* Counts a QP in, or with a negative @size out. Gives the new ring_bytes. */
uint64_t dca__rc_count_rings(struct rc_admission *admission, int64_t size,
			     bool is_static);

#endif
