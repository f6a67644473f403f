/* SPDX-License-Identifier: BSD-2-Clause */
/* A CQ's records, and the pool memory that they hold. */
#ifndef DCA_VERBS_RECORDS_H
#define DCA_VERBS_RECORDS_H

#include "post.h"

/* A result beside the pool's: the QP has its share, and must await a completion. */
#define OVER_SHARE (-EDQUOT)

/* So many come from the heap, and stay. Later ones have pages that can go back. */
#define HEAP_RECORDS 16U

/* Adds spare records. Gives the first, or NULL. */
struct ibv_send_wr *dca__records_grow(struct dca_verbs_cq *cq);
/* Frees those that were not used since the last call. Returns whether to go on. */
bool dca__records_trim(struct dca_verbs_cq *cq);
void dca__records_free(struct dca_verbs_cq *cq);
/* Gives @size bytes that last while the record is in use, or NULL. */
void *dca__record_extra(struct request *request, size_t size);
/* What to make of dca_borrow()'s result, if that or the QP is not as usual. */
int dca__borrowed(struct dca_verbs_qp *qp, struct request *request,
		  uint32_t length, int result);

static inline bool records_may_shrink(const struct dca_verbs_cq *cq)
{
	return cq->records > HEAP_RECORDS;
}

/* The first spare record, which stays so; or NULL without memory. */
static always_inline struct request *record_peek(struct dca_verbs_cq *cq)
{
	struct ibv_send_wr *wr = cq->spare;

	if (unlikely(!wr) && !(wr = dca__records_grow(cq)))
		return NULL;
	return request_of(wr);
}

/* Sets the record's loan, with the lkey of the QP's PD. */
static always_inline int record_borrow(struct dca_verbs_qp *qp,
				       struct request *request, uint32_t length)
{
	int ret;

	if (qp->pool_bytes &&
	    unlikely(!dca_is_fair_share(qp->cq->hub->service, qp->pool_bytes,
					length)) &&
	    will_complete(qp) && !(qp->attr.flags & DCA_QP_CONTROL))
		ret = OVER_SHARE;
	else
		ret = dca_borrow(qp->borrower, length, &request->loan);
	if (unlikely(ret || qp->pd_index || qp->awaited) &&
	    (ret = dca__borrowed(qp, request, length, ret)))
		return ret;
	qp->pool_bytes += length;
	return 0;
}

/* For one that is in no queue. Its fields can be read until the next is taken. */
static always_inline void record_free(struct dca_verbs_cq *cq,
				      struct dca_verbs_qp *qp,
				      struct request *request)
{
	request->wr.next = cq->spare;
	cq->spare = &request->wr;
	if (request->flags & HAS_LOAN) {
		qp->pool_bytes -= request->loan.length;
		dca_repay(qp->borrower, request->loan.handle);
	}
}

#endif
