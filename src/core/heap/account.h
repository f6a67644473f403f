/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who may have how many pages: the cap, the control reserve and the cap of each
 * destination. Cached buffers and what is held for waiters are charged too.
 */
#ifndef DCA_CORE_QUOTA_H
#define DCA_CORE_QUOTA_H

#include "../base/util.h"

struct quota {
	uint64_t pages;
	uint64_t bulk_pages; /* those not charged to control QPs */
};

/* What a charge counts against. A lease has the zero value. */
struct account {
	struct dest *dest;
	bool control;
};

/* The most pages that could ever be charged at once. */
uint64_t dca__quota_limit(const struct dca_pool *pool, bool control,
			  bool has_dest);
bool dca__quota_fits_pool(const struct dca_pool *pool, struct account account,
			  uint64_t pages);
bool dca__quota_fits_dest(const struct dca_pool *pool, struct account account,
			  uint64_t pages);
/* May @qp, or a lease if that is NULL, have @pages more now? 0 or -EAGAIN. */
int dca__quota_admit(struct dca_pool *pool, const struct dca_qp *qp,
		     uint64_t pages);
void dca__quota_charge(struct dca_pool *pool, struct account account,
		       uint64_t pages);
void dca__quota_refund(struct dca_pool *pool, struct account account,
		       uint64_t pages);

#endif
