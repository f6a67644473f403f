/* SPDX-License-Identifier: BSD-2-Clause */
/* A CQ's records, and the pool memory that they hold. */
#ifndef DCA_VERBS_RECORDS_H
#define DCA_VERBS_RECORDS_H

#include "../../core/pool/loan.h"
#include "post.h"

/* A result beside the pool's: the QP has its share, and must await a completion. */
#define OVER_SHARE (-EDQUOT)

/* Adds spare records. Gives the first, or NULL. */
struct ibv_send_wr *dca__records_grow(struct dca_verbs_cq *cq);
/* Frees those that were not used since the last call. Returns whether to go on. */
bool dca__records_trim(struct dca_verbs_cq *cq);
void dca__records_free(struct dca_verbs_cq *cq);
/* Gives @size bytes that last while the record is in use, or NULL. */
void *dca__record_extra(struct record *request, size_t size);
/* Sets the record's loan, with the lkey of the QP's PD. */
int dca__record_borrow(struct dca_verbs_qp *qp, struct record *record,
		       uint32_t length);

/* The first spare record, which stays so; or NULL without memory. */
static always_inline struct record *record_peek(struct dca_verbs_cq *cq)
{
	struct ibv_send_wr *wr = cq->spare;

	if (unlikely(!wr) && !(wr = dca__records_grow(cq)))
		return NULL;
	return record_of(wr);
}

static always_inline void record_lend(struct record *record, struct block *loan,
				      uint32_t length)
{
	/*
	 * A record mostly gets the loan that it had last. Left unwritten, its address
	 * can be used before the processor has followed the bin's pointers.
	 */
	if (unlikely(record->entries[0].addr != (uintptr_t)block_addr(loan)))
		record->entries[0].addr = (uintptr_t)block_addr(loan);
	record->entries[0].length = length;
	record->entries[0].lkey = loan->mem->region.desc.lkey;
	record->loan = loan;
}

/* dca__record_borrow(), if that takes no call. */
static always_inline bool record_try_borrow(struct dca_verbs_cq *cq,
					    struct dca_verbs_qp *qp,
					    struct record *record,
					    uint64_t length)
{
	struct block *loan = NULL;

	if (!qp->borrower.held ||
	    likely(is_surely_fair(cq->pool, qp->borrower.held, length)))
		loan = try_borrow(&qp->borrower,
				  (size_t)min_u64(length, SIZE_MAX));
	if (likely(loan))
		record_lend(record, loan, (uint32_t)length);
	return loan;
}

/* For one that is in no queue. Its fields can be read until the next is taken. */
static always_inline void record_free(struct dca_verbs_cq *cq,
				      struct dca_verbs_qp *qp,
				      struct record *record)
{
	record->wr.next = cq->spare;
	cq->spare = &record->wr;
	if (record->flags & HAS_LOAN &&
	    unlikely(!try_repay(&qp->borrower, record->loan)))
		dca__repay(&qp->borrower, record->loan);
}

#endif
