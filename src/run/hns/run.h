/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where a ring's next entry lies. The driver claims slots from the pool a run at
 * a time, so that most posts only step a pointer.
 *
 * Slots do not guard entries from being overwritten: the queues' own heads and
 * tails do. They give addresses, and keep the pages attached. So each run
 * retires the one before it, and a completion retires no slot.
 *
 * A static ring is one run, which starts again when it is used up.
 */
#ifndef DCA_RC_RUN_H
#define DCA_RC_RUN_H

#include <stddef.h>

#include <libdca/qp.h>

#include "base.h"

/*
 * Claimed slots that have not been used, all in one page. The lock of the ring's
 * queue guards it. Its addresses die when the QP is quiesced.
 */
struct rc_run {
	char *next, *end;
	char *static_ring; /* NULL if the ring is in the pool. */
	uint32_t entry_size; /* 0 if there is no such ring. */
	uint32_t length; /* Of a whole run, in entries. */
	enum dca_ring ring;
};

/* An empty run. */
struct rc_run dca__rc_run_of(enum dca_ring ring, struct dca_ring_attr attr,
			     char *static_ring);

static always_inline bool rc_run_is_empty(const struct rc_run *run)
{
	return run->next == run->end;
}

static always_inline void *rc_run_take(struct rc_run *run, uint32_t count)
{
	char *entry = run->next;

	run->next = entry + (size_t)count * run->entry_size;
	rc_check(run->next <= run->end);
	return entry;
}

/* For an empty run. Fails as dca_qp_claim() does. */
int dca__rc_run_refill(struct rc_run *run, struct dca_qp *rings);
/* For a pooled ring: gives back every slot, so that the pool keeps the place. */
void dca__rc_run_release(struct rc_run *run, struct dca_qp *rings);

#endif
