/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating and destroying CQs. */
#ifndef DCA_DEPTH_CQ_H
#define DCA_DEPTH_CQ_H

#include "records.h"

/* As ibv_create_cq_ex(). */
struct ibv_cq_ex *dca__depth_create_cq_ex(struct ibv_context *ibv,
					  struct ibv_cq_init_attr_ex *attr);
/* Leaves a CQ that has no served QP as the provider made it. Needs the lock. */
void dca__depth_unlist_cq(struct depth_cq *cq);

#endif
