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

static inline void slot_queue_free(struct heap *heap, struct slot_queue *queue)
{
	dca__record_put(&heap->records, queue->slots,
			queue->size * sizeof(*queue->slots));
}

#endif
