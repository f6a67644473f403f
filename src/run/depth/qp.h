/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's life, and the choice between serving it and passing it through. */
#ifndef DCA_DEPTH_QP_H
#define DCA_DEPTH_QP_H

#include "records.h"

/* As ibv_create_qp_ex(). */
struct ibv_qp *dca__depth_create_qp_ex(struct ibv_context *ibv,
				       struct ibv_qp_init_attr_ex *init);
/* Sends what is held, and frees any records. The real QP stays. */
void dca__depth_forget_qp(struct ibv_qp *ibv);

#endif
