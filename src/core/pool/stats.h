/* SPDX-License-Identifier: BSD-2-Clause */
/* What the query calls and the dump report. */
#ifndef DCA_CORE_STATS_H
#define DCA_CORE_STATS_H

#include <libdca/stats.h>

struct dca_pool_stats dca__pool_stats(const struct dca_pool *pool);
/* For a seized QP. */
struct dca_qp_info dca__qp_info(const struct dca_qp *qp);

#endif
