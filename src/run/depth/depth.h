/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * dca-run --depth: each RC QP gets a shallow real send queue, and the verbs
 * layer keeps the depth that the program asked for.
 *
 * The program holds the provider's own objects, so a call that is not known here
 * still works on them. Each function below does what the ibv_ call of that name
 * does, on a context of any kind, and fails in the same way.
 */
#ifndef DCA_DEPTH_DEPTH_H
#define DCA_DEPTH_DEPTH_H

#include <infiniband/verbs.h>

#include "../base/settings.h"

/* Takes over the inline calls of a new context. Gives 0 or a negative errno. */
int dca__depth_open(struct ibv_context *ibv, const struct settings *settings);
/* Comes before ibv_close_device(). */
void dca__depth_close(struct ibv_context *ibv);
void dca__depth_report(struct ibv_context *ibv);

int dca__depth_dealloc_pd(struct ibv_pd *pd);

struct ibv_comp_channel *
dca__depth_create_comp_channel(struct ibv_context *ibv);
int dca__depth_destroy_comp_channel(struct ibv_comp_channel *ibv);
int dca__depth_get_cq_event(struct ibv_comp_channel *ibv, struct ibv_cq **cq,
			    void **cq_context);

struct ibv_cq *dca__depth_create_cq(struct ibv_context *ibv, int cqe,
				    void *cq_context,
				    struct ibv_comp_channel *channel,
				    int comp_vector);
int dca__depth_resize_cq(struct ibv_cq *ibv, int cqe);
int dca__depth_destroy_cq(struct ibv_cq *ibv);

struct ibv_qp *dca__depth_create_qp(struct ibv_pd *pd,
				    struct ibv_qp_init_attr *init);
int dca__depth_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr,
			 int mask);
int dca__depth_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init);
int dca__depth_destroy_qp(struct ibv_qp *ibv);

#endif
