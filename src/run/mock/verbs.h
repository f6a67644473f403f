/* SPDX-License-Identifier: BSD-2-Clause */
/* The ops of a context, and what the files that define verbs share. */
#ifndef DCA_RUN_MOCK_VERBS_H
#define DCA_RUN_MOCK_VERBS_H

#include "queues.h"

/* post.c */
int dca__nic_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		       struct ibv_send_wr **bad_wr);
int dca__nic_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
		       struct ibv_recv_wr **bad_wr);
int dca__nic_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			   struct ibv_recv_wr **bad_wr);
int dca__nic_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw,
		     struct ibv_mw_bind *bind);
/* Posts all of a chain, or none. It takes the lock itself. */
int dca__nic_post_all(struct nic_qp *qp, const struct ibv_send_wr *wr);

/* wr_calls.c */
#define NIC_SEND_OPS (2U * IBV_QP_EX_WITH_SEND_WITH_INV - 1)
void dca__nic_add_wr_calls(struct nic_qp *qp);
/* mlx5 does this at RESET and RTS, which undoes an interposer's replacement. */
void dca__nic_restore_wr_complete(struct nic_qp *qp);

/* poll.c */
int dca__nic_poll_cq(struct ibv_cq *ibv, int max, struct ibv_wc *wc);
int dca__nic_req_notify_cq(struct ibv_cq *ibv, int solicited_only);
void dca__nic_add_poll_calls(struct ibv_cq_ex *cq);

/* cq.c */
struct ibv_cq_ex *dca__nic_create_cq_ex(struct ibv_context *context,
					struct ibv_cq_init_attr_ex *attr);
void dca__nic_cq_release(struct nic_object *object);
void dca__nic_channel_release(struct nic_object *object);

/* srq.c */
void dca__nic_srq_release(struct nic_object *object);

/* qp.c */
struct ibv_qp *dca__nic_create_qp_ex(struct ibv_context *context,
				     struct ibv_qp_init_attr_ex *attr);
void dca__nic_qp_release(struct nic_object *object);

/* queries.c */
void dca__nic_add_queries(struct verbs_context *verbs);

#endif
