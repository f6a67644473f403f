/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loans: the send buffers of the verbs layer, which keeps its own queues. They are
 * blocks that come back in any order, and count as attached bytes. Nothing is
 * checked, and a borrower takes one call at a time.
 */
#ifndef DCA_CORE_LOAN_H
#define DCA_CORE_LOAN_H

#include "../qp/sparse.h"
#include "pool.h"

/* Its turns go to @service. Fails as dca_qp_create() does. */
int dca__borrower_init(struct borrower *borrower, struct dca_service *service,
		       bool control, const uint8_t *dest_gid);
/* It may have loans only in a forked child. */
void dca__borrower_free(struct borrower *borrower);
/* As dca_qp_wait(), for what was last refused. */
int dca__borrower_wait(struct borrower *borrower);
/* Fails as dca_qp_claim() does. A success ends any wait, with no event. */
int dca__borrow(struct borrower *borrower, uint32_t length,
		struct block **loan);
void dca__repay(struct borrower *borrower, struct block *loan);
/*
 * Whether one that has @held bytes should take @length more. Under a cap or a limit
 * on pinning, a quarter of what senders can have is kept for those that have
 * nothing. One may hold twice what it leaves of the rest.
 */
bool dca__is_fair_share(struct dca_pool *pool, uint64_t held, uint32_t length);
/* Whether @addr is sure to be free pool memory or on loan, and so not a program's. */
bool dca__is_free_or_on_loan(struct dca_pool *pool, const void *addr);

/* What a loan takes counts once as held, and twice as no longer free. */
static always_inline bool is_surely_fair(const struct dca_pool *pool,
					 uint64_t held, uint64_t length)
{
	return held + 3 * length <= READ_ONCE(pool->least_share) / 2;
}

/* These two keep the books. @attached counts the QPs that hold blocks. */
static always_inline void loan_begin(struct borrower *borrower,
				     uint32_t *attached, struct block *loan)
{
	uint64_t held = borrower->held;

	WRITE_ONCE(borrower->held, held + loan->length);
	if (likely(!held))
		ADD_ONCE(*attached, 1);
	unpoison(block_addr(loan), loan->length);
}

static always_inline void loan_end(struct borrower *borrower,
				   uint32_t *attached, uint32_t length)
{
	uint64_t held = borrower->held - length;

	WRITE_ONCE(borrower->held, held);
	if (likely(!held))
		ADD_ONCE(*attached, -1);
}

/* A copy waits for its class, and most are short enough to need no table. */
static always_inline uint32_t class_of_loan(size_t length)
{
	return likely(length <= 16 * (size_t)GRAIN) ?
		       (uint32_t)(length - 1) / GRAIN :
		       class_of_small(length);
}

/* These two need the shard of @bins, and the QP's @path, which is a fast one. */
static always_inline struct block *borrow_cached(struct borrower *borrower,
						 struct class_bins *bins,
						 uint32_t path, size_t length)
{
	struct bin *bin = bin_of_class(bins, class_of_loan(length));
	struct block *loan = bin_peek(bin);

	if (unlikely(!loan || !try_charge(borrower->qp, borrower->qp->cache,
					  path, bin->size)))
		return NULL;
	bin_pop(bin);
	loan->length = (uint32_t)length;
	loan_begin(borrower, &bins->attached_qps, loan);
	return loan;
}

static always_inline bool repay_cached(struct borrower *borrower,
				       struct class_bins *bins, uint32_t path,
				       struct block *loan)
{
	uint32_t length = loan->length;

	if (unlikely(!try_cache_block(borrower->qp, bins, path, loan)))
		return false;
	loan_end(borrower, &bins->attached_qps, length);
	return true;
}

/* These two take no call. If they fail nothing has changed, so make the call. */
static always_inline struct block *try_borrow(struct borrower *borrower,
					      size_t length)
{
	struct class_bins *bins = borrower->bins;
	struct shard *shard;
	struct block *loan;

	if (unlikely(!bins || length - 1 >= MAX_CLASS_SIZE ||
		     !gate_try(shard = bins->shard)))
		return NULL;
	loan = borrow_cached(borrower, bins, PATH_BLOCKS, length);
	gate_leave(shard);
	return loan;
}

static always_inline bool try_repay(struct borrower *borrower,
				    struct block *loan)
{
	struct class_bins *bins = borrower->bins;
	struct shard *shard;
	bool done;

	if (unlikely(!bins || !gate_try(shard = bins->shard)))
		return false;
	done = repay_cached(borrower, bins, PATH_BLOCKS, loan);
	gate_leave(shard);
	return done;
}

#endif
