/* SPDX-License-Identifier: BSD-2-Clause */
/* What the query calls and the dump report. Looking changes nothing. */
#ifndef DCA_CORE_STATS_H
#define DCA_CORE_STATS_H

#include "pool.h"

/* For a QP on either path. It enters the shard itself. */
struct dca_qp_info dca__qp_info(const struct dca_qp *qp);
uint64_t dca__attached_qps(const struct dca_pool *pool);
uint64_t dca__leases_out(const struct dca_pool *pool);

#endif
