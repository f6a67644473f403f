/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who may have how many pages: the cap, the control reserve and the cap of each
 * destination. Cached buffers and what is held for waiters are charged too.
 */
#ifndef DCA_CORE_ACCOUNT_H
#define DCA_CORE_ACCOUNT_H

#include "../base/util.h"

struct heap;

struct charges {
	uint64_t pages;
	uint64_t bulk_pages; /* those not charged to control QPs */
};

/* What a charge counts against. A lease has the zero value. */
struct account {
	struct dest *dest;
	bool control;
};

/* The most pages that could ever be charged at once. */
uint64_t dca__account_limit(const struct heap *heap, bool control,
			    bool has_dest);
bool dca__account_fits_pool(const struct heap *heap, struct account account,
			    uint64_t pages);
bool dca__account_fits_dest(const struct heap *heap, struct account account,
			    uint64_t pages);
void dca__account_charge(struct heap *heap, struct account account,
			 uint64_t pages);
void dca__account_refund(struct heap *heap, struct account account,
			 uint64_t pages);

#endif
