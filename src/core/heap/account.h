/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who may have how many pages, under the cap and the control reserve. Whatever
 * has left the heap is charged, cached or not.
 */
#ifndef DCA_CORE_ACCOUNT_H
#define DCA_CORE_ACCOUNT_H

#include "../base/util.h"

struct heap;

enum account {
	ACCOUNT_BULK,
	ACCOUNT_CONTROL, /* may use the control reserve, and goes first */
	ACCOUNTS
};

/* The most pages that could ever be charged at once. */
uint64_t dca__account_limit(const struct heap *heap, enum account account,
			    bool has_dest);
/* The pages that could be charged now. */
uint64_t dca__account_room(const struct heap *heap, enum account account);
void dca__account_charge(struct heap *heap, enum account account,
			 uint64_t pages);
void dca__account_refund(struct heap *heap, enum account account,
			 uint64_t pages);

#endif
