/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reserves: loans that the caller fills in place. Each has a record, which is in
 * dca_verbs_qp::reserves until a post names it, and then in ::spent. There its
 * wr.wr_id is that of the last request to name it, and it is freed once that and
 * all before it have completed.
 */
#ifndef DCA_VERBS_RESERVE_H
#define DCA_VERBS_RESERVE_H

#include "records.h"

/*
 * Spends those that @wr names, which is the CQ's next request. Gives -EINVAL if it
 * names memory that is not its to send; dca__reserves_reopen() must then follow.
 */
int dca__reserves_spend(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr);
/* A post stopped at @rest. What that chain names is the caller's again. */
void dca__reserves_reopen(struct dca_verbs_qp *qp,
			  const struct ibv_send_wr *rest);
/* free_with_spent(), as a call. */
void dca__record_free(struct dca_verbs_qp *qp, struct record *record);
int dca__unreserve(struct dca_verbs_qp *qp, const struct ibv_sge *sge);

/* Takes out a spent one that no outstanding request can name; or gives NULL. */
static always_inline struct record *take_spent(struct dca_verbs_qp *qp)
{
	struct record *reserve;

	if (likely(!qp->has_spent) ||
	    (qp->requests.first &&
	     qp->requests.first->wr_id <= qp->spent.first->wr_id))
		return NULL;
	reserve = fifo_remove(&qp->spent, &qp->spent.first);
	qp->has_spent = qp->spent.first;
	return reserve;
}

/* Frees @record, and then all of those. */
static always_inline void free_with_spent(struct dca_verbs_cq *cq,
					  struct dca_verbs_qp *qp,
					  struct record *record)
{
	do
		record_free(cq, qp, record);
	while ((record = take_spent(qp)));
}

static always_inline bool fetches(enum ibv_wr_opcode opcode)
{
	return opcode >= IBV_WR_RDMA_READ &&
	       opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
}

#endif
