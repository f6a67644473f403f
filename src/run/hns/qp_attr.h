/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that carry a QP's attributes. They touch no state of ours. */
#ifndef DCA_RC_QP_ATTR_H
#define DCA_RC_QP_ATTR_H

#include <infiniband/verbs.h>

#include "abi.h"

int dca__rc_send_modify(const struct ibv_qp *qp, const struct ibv_qp_attr *attr,
			int mask, union hns_modify_reply *hns_reply);
/* Fills all of @attr but its cap. */
int dca__rc_send_query(const struct ibv_qp *qp, int mask,
		       struct ibv_qp_attr *attr);

#endif
