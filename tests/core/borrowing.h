/* SPDX-License-Identifier: BSD-2-Clause */
/* Loans, taken as the verbs layer takes them, apart from the core's own names. */
#ifndef TESTS_BORROWING_H
#define TESTS_BORROWING_H

#include <stdbool.h>

#include <libdca/dca.h>

#include "../../src/core/qp/borrower.h"

struct loan {
	void *addr, *handle;
	uint32_t lkey, length;
};

int open_borrower(struct borrower *borrower, struct dca_service *service,
		  bool control, uint8_t peer);
void close_borrower(struct borrower *borrower);
int take_loan(struct borrower *borrower, uint32_t length, struct loan *loan);
void repay(struct borrower *borrower, void *handle);
int await_loan(struct borrower *borrower);
bool is_fair_share(struct dca_pool *pool, uint64_t held, uint32_t length);
bool is_free_or_on_loan(struct dca_pool *pool, const void *addr);

#endif
