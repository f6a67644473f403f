/* SPDX-License-Identifier: BSD-2-Clause */
/* Backing and freeing the slots of a sparse QP. */
#ifndef DCA_CORE_QP_SPARSE_H
#define DCA_CORE_QP_SPARSE_H

#include "qp.h"

/* Pages that @count slots of @length bytes need by themselves. */
uint64_t dca__sparse_pages(uint32_t count, uint32_t length);
/* Backs the next @count slots of the ring. May give LOOK_AGAIN. */
int dca__sparse_back(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
		     uint32_t length);
/* Frees @count slots from @seq on, which the cursor has already let go. */
void dca__sparse_retire(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
			uint32_t count);
/* Gives the slot's length. */
uint32_t dca__sparse_slot(const struct sparse *sparse, enum dca_ring ring,
			  uint32_t seq, struct dca_slot *slot);

#endif
