/* SPDX-License-Identifier: BSD-2-Clause */
/* The data path's calls, which libibverbs makes inline through a context. */
#ifndef DCA_DEPTH_POST_H
#define DCA_DEPTH_POST_H

#include "records.h"

/* As ibv_post_send(). */
static always_inline int depth_post(struct dca_verbs_qp *qp,
				    struct ibv_send_wr *wr,
				    struct ibv_send_wr **bad_wr)
{
	const int ret = dca_verbs_post_send(qp, wr, bad_wr);

	if (likely(!ret))
		return 0;
	return ret == -ENOSPC ? ENOMEM : -ret;
}

/* Let a served QP's posts skip the table, until it is about to be freed. */
void dca__depth_add_shortcut(const struct depth_qp *qp);
void dca__depth_remove_shortcut(const struct ibv_qp *ibv);
/* The provider's post, but each bind of type 1 goes to its ibv_bind_mw(). */
int dca__depth_post_or_bind(struct ibv_qp *ibv, struct ibv_send_wr *wr,
			    struct ibv_send_wr **bad_wr);
void dca__depth_replace_data_path(struct ibv_context_ops *ops);
/* In a forked child: posts and polls on what it inherited give EACCES. */
void dca__depth_shut_data_path(struct ibv_context_ops *ops);

#endif
