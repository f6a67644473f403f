// SPDX-License-Identifier: BSD-2-Clause
#include "borrowing.h"
#include "../../src/core/pool/loan.h"

int open_borrower(struct borrower *borrower, struct dca_service *service,
		  bool control, uint8_t peer)
{
	const uint8_t gid[DCA_GID_SIZE] = { peer };

	return dca__borrower_init(borrower, service, control, gid);
}

void close_borrower(struct borrower *borrower)
{
	dca__borrower_free(borrower);
}

int take_loan(struct borrower *borrower, uint32_t length, struct loan *loan)
{
	struct block *block = try_borrow(borrower, length);
	int ret = block ? 0 : dca__borrow(borrower, length, &block);

	if (!ret)
		*loan = (struct loan){ block_addr(block), block,
				       block->mem->region.desc.lkey,
				       block->length };
	return ret;
}

void repay(struct borrower *borrower, void *handle)
{
	if (!try_repay(borrower, handle))
		dca__repay(borrower, handle);
}

int await_loan(struct borrower *borrower)
{
	return dca__borrower_wait(borrower);
}

bool is_fair_share(struct dca_pool *pool, uint64_t held, uint32_t length)
{
	return dca__is_fair_share(pool, held, length);
}

bool is_free_or_on_loan(struct dca_pool *pool, const void *addr)
{
	return dca__is_free_or_on_loan(pool, addr);
}
