/* SPDX-License-Identifier: BSD-2-Clause */
/* Plain verbs: the first RoCE device, and RC QPs on it that connect in pairs. */
#ifndef EXAMPLES_VERBS_PAIRS_H
#define EXAMPLES_VERBS_PAIRS_H

#include <infiniband/verbs.h>

#include "../must.h"

struct ibv_pd *open_device(void);
struct ibv_cq *create_cq(struct ibv_pd *pd, int size);
/* Zeroed, and open to the peer's writes. */
struct ibv_mr *create_region(struct ibv_pd *pd, size_t size);
/* It has no receive queue of its own if @srq is given. */
struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq,
			 struct ibv_srq *srq, uint32_t sends,
			 uint32_t receives);
void connect_both(struct ibv_qp *one, struct ibv_qp *other);

#endif
