/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where the control reserve lies: in the first pages of one mem, which bulk
 * requests do not see. It is laid out before any page is taken, so nothing that
 * bulk traffic does, to the runs or to a limit on pinning, can take it away. It
 * keeps its mem from being released, and is lifted when nothing is taken.
 */
#ifndef DCA_CORE_RESERVE_H
#define DCA_CORE_RESERVE_H

#include "mem.h"

/* The pool's lock guards it. If @pages is set and any page is taken, so is @mem. */
struct reserve {
	struct mem *mem;
	struct pagemap bulk_map; /* of @mem */
	/* Constant. It is 0 if there is no reserve, or that is only a count. */
	uint32_t pages;
};

/* Gives 0 if it is laid out or not needed, -ENOSPC for want of a mem, or -ENOMEM. */
int dca__reserve_lay_out(struct heap *heap);
/* Lifts it if no page of the pool is taken, and says whether it is now absent. */
bool dca__reserve_lift(struct heap *heap);

#endif
