/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_wr_start() and its kin, which build a chain for dca_verbs_post_send(). */
#ifndef DCA_DEPTH_QP_EX_H
#define DCA_DEPTH_QP_EX_H

#include <infiniband/verbs.h>

/* The operations that struct ibv_send_wr can express on an RC QP. */
#define BATCH_OPS                                                              \
	((uint64_t)(IBV_QP_EX_WITH_RDMA_WRITE |                                \
		    IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND | \
		    IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |  \
		    IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |                        \
		    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |                      \
		    IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW |        \
		    IBV_QP_EX_WITH_SEND_WITH_INV))

struct batch;
struct depth_qp;

/* Gives NULL if there is no memory. */
struct batch *dca__depth_batch_new(void);
/* Takes NULL too. */
void dca__depth_batch_free(struct batch *batch);
/* The rest are for a served QP that has a batch. */
void dca__depth_replace_posting(struct ibv_qp_ex *ibv);
/*
 * Around a change of state, in which mlx5 puts its own wr_complete back. No thread
 * may call that for a batch of ours.
 */
void dca__depth_pause_building(const struct depth_qp *qp);
void dca__depth_resume_building(const struct depth_qp *qp);

#endif
