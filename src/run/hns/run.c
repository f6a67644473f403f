// SPDX-License-Identifier: BSD-2-Clause
#include "run.h"

#define MAX_LENGTH 128U

struct rc_run dca__rc_run_of(enum dca_ring ring, struct dca_ring_attr attr,
			     char *static_ring)
{
	if (!attr.depth)
		return (struct rc_run){ 0 };
	if (static_ring)
		return (struct rc_run){ .static_ring = static_ring,
					.entry_size = attr.slot_size,
					.length = attr.depth };
	/* Half the ring at most, since two runs are claimed for a moment. */
	return (struct rc_run){
		.entry_size = attr.slot_size,
		.length = min_u32(min_u32(MAX_LENGTH, attr.depth / 2),
				  DCA_PAGE_SIZE / attr.slot_size),
		.ring = ring,
	};
}

static int claim(struct rc_run *run, struct dca_qp *rings)
{
	const uint32_t last = dca_qp_last_seq(rings, run->ring);
	/* It ends at a multiple of a whole run, and so never crosses a page. */
	const uint32_t count = run->length - (last + 1) % run->length;
	struct dca_slot slots[MAX_LENGTH];
	int ret = dca_qp_claim(rings, run->ring, count, slots);

	if (ret)
		return ret;
	dca_qp_complete(rings, run->ring, last);
	run->next = slots[0].addr;
	run->end = run->next + (size_t)count * run->entry_size;
	return 0;
}

int dca__rc_run_refill(struct rc_run *run, struct dca_qp *rings)
{
	rc_check(rc_run_is_empty(run));
	if (!run->static_ring)
		return claim(run, rings);
	run->next = run->static_ring;
	run->end = run->next + (size_t)run->length * run->entry_size;
	return 0;
}

void dca__rc_run_release(struct rc_run *run, struct dca_qp *rings)
{
	if (!run->next)
		return;
	dca_qp_cancel(rings, run->ring,
		      (uint32_t)(run->end - run->next) / run->entry_size);
	dca_qp_complete(rings, run->ring, dca_qp_last_seq(rings, run->ring));
	run->next = run->end = NULL;
}
