/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_start_poll() and its kin, on dca_verbs_poll_cq(). */
#ifndef DCA_DEPTH_CQ_EX_H
#define DCA_DEPTH_CQ_EX_H

#include <infiniband/verbs.h>

/* For a wrapped CQ that has only the fields of struct ibv_wc. */
void dca__depth_replace_polling(struct ibv_cq_ex *ibv);

#endif
