// SPDX-License-Identifier: BSD-2-Clause
#include "slots.h"

#define LONGEST_SLOT ((uint64_t)INT32_MAX & ~(uint64_t)(DCA_PAGE_SIZE - 1))

int dca__slots_create(struct dca_verbs_qp *qp, uint32_t depth, uint32_t flags,
		      struct dca_qp **ring)
{
	static const uint8_t no_dest[DCA_GID_SIZE];
	struct dca_qp_attr attr = {
		.struct_size = sizeof(attr),
		.send.depth = depth,
		.flags = DCA_QP_SPARSE | flags |
			 (qp->attr.flags & DCA_QP_CONTROL),
		.user_data = (uintptr_t)qp,
		.service = qp->cq->service,
	};
	uint64_t size = dca_service_room(
		attr.service, attr.flags & DCA_QP_CONTROL,
		memcmp(qp->attr.dest_gid, no_dest, DCA_GID_SIZE) != 0);
	int ret = -E2BIG;

	memcpy(attr.dest_gid, qp->attr.dest_gid, DCA_GID_SIZE);
	/* A slot is rounded up, and must fit in one mem too. */
	for (size = min_u64(size, LONGEST_SLOT); size && ret == -E2BIG;
	     size -= size / 16 + 1) {
		attr.send.slot_size = (uint32_t)size;
		ret = dca_qp_create(qp->cq->pool, &attr, ring);
	}
	return ret ? ret : (int)attr.send.slot_size;
}
