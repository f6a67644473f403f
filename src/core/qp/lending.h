/* SPDX-License-Identifier: BSD-2-Clause */
/* Passing whole buffers between QPs and their caches, under the pool's lock. */
#ifndef DCA_CORE_LENDING_H
#define DCA_CORE_LENDING_H

#include "qp.h"

/* These three are for a QP on the slow path. The first says whether it got a buffer. */
bool dca__cache_lend(struct dca_qp *qp);
void dca__cache_return(struct dca_qp *qp);
/* Makes the QP's new buffer a member, if it can be one. */
void dca__cache_join(struct dca_qp *qp);
/* Ends every membership, so that each drain frees its pages. */
void dca__caches_close(struct qp_set *set);
/*
 * A QP that claims again as soon as it drains gets its cached buffer back, and
 * would keep a burst's mem for ever. If a mem could be saved, this has each
 * buffer placed afresh at its next attach, and gives true.
 */
bool dca__caches_repack(struct qp_set *set);
/* Frees about @pages that are cached, and says whether there were any. */
bool dca__reclaim(struct qp_set *set, uint64_t pages);

#endif
