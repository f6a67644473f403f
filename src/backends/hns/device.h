/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DCA_HNS_DEVICE_H
#define DCA_HNS_DEVICE_H

#include "status.h"

/* The backend's private state. */
struct hns_device {
	struct hns_status status;
	enum dca_hns_numbering numbering;
	int fd; /* Borrowed; -1 once abandoned. */
};

extern const struct dca_backend_ops dca__hns_ops;

/* The ops that work on a QP. */
int dca__hns_qp_attach(void *priv, void *state, struct dca_attachment *answer);
int dca__hns_qp_detach(void *priv, void *state, uint32_t send_index);
int dca__hns_qp_query(void *priv, void *state, uint32_t index,
		      struct dca_page_run *run);
bool dca__hns_qp_is_stranded(void *priv, void *state);
void dca__hns_qp_stop(void *priv, void *state);

/* Whether the rings are ones that dca_hns_fill_qp_rings() gives. */
bool dca__hns_layout_is_valid(const struct dca_qp_attr *attr);

#endif
