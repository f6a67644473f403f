/* SPDX-License-Identifier: BSD-2-Clause */
/* Sparse buffers, in which each claimed slot has its own backing. */
#ifndef DCA_CORE_SPARSE_H
#define DCA_CORE_SPARSE_H

#include "../heap/mem.h"
#include "layout.h"

struct sparse_slot {
	struct mem *mem;
	uint32_t offset;
	uint32_t length;
};

/* Indexed by the low bits of seq. It grows and shrinks with the claims. */
struct slot_queue {
	struct sparse_slot *slots;
	uint32_t size;
};

struct sparse {
	struct slot_queue queues[RINGS];
	/* The unused end of one page, which the next small slots share. */
	struct mem *open_mem;
	uint32_t open_offset;
};

/* Pages that @count slots of @length bytes need by themselves. */
uint64_t dca__sparse_pages(uint32_t count, uint32_t length);
/* Backs the next @count slots of the ring. May give RETRY. */
int dca__sparse_back(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
		     uint32_t length);
/* Frees @count slots from @seq on, which the cursor has already let go. */
void dca__sparse_retire(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
			uint32_t count);
/* Gives the slot's length. */
uint32_t dca__sparse_slot(const struct sparse *sparse, enum dca_ring ring,
			  uint32_t seq, struct dca_slot *slot);
void dca__sparse_free(struct dca_pool *pool, struct sparse *sparse);

#endif
