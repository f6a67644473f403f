/* SPDX-License-Identifier: BSD-2-Clause */
/* A wrapped QP's pool memory: the slots of sparse rings, and copying into them. */
#ifndef DCA_VERBS_SLOTS_H
#define DCA_VERBS_SLOTS_H

#include <string.h>

#include "post.h"

/* Makes a ring with the longest slots that can be, and returns their size. */
int dca__slots_create(struct dca_verbs_qp *qp, uint32_t depth, uint32_t flags,
		      struct dca_qp **ring);

/* Claims a slot of one of the QP's rings, with the lkey that is on its PD. */
static inline int claim_slot(const struct dca_verbs_qp *qp, struct dca_qp *ring,
			     uint32_t length, struct dca_slot *slot)
{
	int ret = dca_qp_claim_bytes(ring, DCA_RING_SEND, length, slot);

	/* A refused registration is a shortage like any other: a turn follows. */
	if (unlikely(ret))
		return ret == -ENOMEM ? -EAGAIN : ret;
	if (unlikely(qp->pd_index))
		dca_verbs_lkey(qp->cq->pool, slot->lkey, qp->pd_index,
			       &slot->lkey);
	return 0;
}

/* Copies an inline request's bytes to @to, and returns how many they are. */
static always_inline uint32_t gather(char *to, const struct ibv_send_wr *wr)
{
	uint32_t length = 0;

	if (wr->num_sge == 1 && (length = wr->sg_list->length)) {
		memcpy(to, (void *)(uintptr_t)wr->sg_list->addr, length);
		return length;
	}
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *from = &wr->sg_list[i];

		if (from->length)
			memcpy(to + length, (void *)(uintptr_t)from->addr,
			       from->length);
		length += from->length;
	}
	return length;
}

#endif
