// SPDX-License-Identifier: BSD-2-Clause
/* What slots and leases take up. Small ones share pages, so there are only bounds. */
#include "reference.h"

#define LARGEST_SLAB (16 * PAGE)

uint64_t block_bytes(uint64_t length)
{
	uint64_t step = 64;

	while (step < PAGE && length > 16 * step)
		step *= 2;
	return align_up(length, step);
}

uint64_t block_footprint(uint64_t length)
{
	return block_bytes(length) % PAGE ? LARGEST_SLAB : block_bytes(length);
}

uint64_t most_footprint(struct ref_qp *qp)
{
	return is_sparse_now(qp) ? sum_slots(qp, block_footprint) : qp->bytes;
}

uint64_t sum_slots(struct ref_qp *qp, uint64_t (*bytes_of)(uint64_t length))
{
	uint64_t sum = 0;

	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		for (uint32_t seq = qp->rings[ring].tail;
		     seq != qp->rings[ring].head; seq++) {
			const struct range *slot = slot_range(qp, ring, seq);

			sum += slot->addr ? bytes_of(slot->length) : 0;
		}
	}
	return sum;
}
