// SPDX-License-Identifier: BSD-2-Clause
#include "reserve.h"

static always_inline uint64_t offset_in(const struct ibv_send_wr *reserve,
					const struct ibv_sge *entry)
{
	return entry->addr - record_of(reserve)->entries[0].addr;
}

/* The link to the reserve in which @entry begins, or to the NULL at the end. */
static always_inline struct ibv_send_wr **find(struct fifo *fifo,
					       const struct ibv_sge *entry)
{
	struct ibv_send_wr **link = &fifo->first;

	while (*link &&
	       offset_in(*link, entry) >= record_of(*link)->entries[0].length)
		link = &(*link)->next;
	return link;
}

/* The empty rest of a buffer points just past it, where another may begin. */
static always_inline bool is_empty_rest(const struct ibv_send_wr *wr,
					const struct ibv_sge *entry)
{
	return unlikely(!entry->length) && entry != wr->sg_list &&
	       entry->addr == entry[-1].addr + entry[-1].length;
}

/* Bytes past its end are another connection's, and so will its own soon be. */
static always_inline bool may_use(const struct ibv_send_wr *wr,
				  const struct ibv_sge *entry,
				  const struct ibv_send_wr *reserve)
{
	return offset_in(reserve, entry) + entry->length <=
		       record_of(reserve)->entries[0].length &&
	       !fetches(wr->opcode);
}

/* For an entry that may be of the pool, and is in no reserve that is open. */
static never_inline int spend_again(struct dca_verbs_qp *qp,
				    const struct ibv_send_wr *wr,
				    const struct ibv_sge *entry)
{
	struct ibv_send_wr *reserve = *find(&qp->spent, entry);

	if (!reserve)
		return dca__is_free_or_on_loan(qp->cq->hub->pool,
					       (void *)(uintptr_t)entry->addr) ?
			       -EINVAL :
			       0;
	if (reserve->wr_id < qp->cq->post_id || !may_use(wr, entry, reserve))
		return -EINVAL;
	reserve->wr_id = qp->cq->next_id;
	return 0;
}

int dca__reserves_spend(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *entry = &wr->sg_list[i];
		struct ibv_send_wr **link = find(&qp->reserves, entry);
		struct ibv_send_wr *reserve = *link;

		if (reserve && !is_empty_rest(wr, entry)) {
			if (unlikely(!may_use(wr, entry, reserve)))
				return -EINVAL;
			fifo_remove(&qp->reserves, link);
			reserve->wr_id = qp->cq->next_id;
			fifo_push(&qp->spent, reserve);
			qp->has_spent = true;
		} else if (entry->length &&
			   atomic_load_explicit(
				   verbs_mems_like(qp->cq->hub->device,
						   entry->lkey),
				   memory_order_relaxed) &&
			   spend_again(qp, wr, entry)) {
			return -EINVAL;
		}
	}
	return 0;
}

static bool names(const struct ibv_send_wr *chain,
		  const struct ibv_send_wr *reserve)
{
	for (; chain; chain = chain->next) {
		for (int i = 0; i < chain->num_sge; i++) {
			if (offset_in(reserve, &chain->sg_list[i]) <
				    record_of(reserve)->entries[0].length &&
			    !is_empty_rest(chain, &chain->sg_list[i]))
				return true;
		}
	}
	return false;
}

void dca__reserves_reopen(struct dca_verbs_qp *qp,
			  const struct ibv_send_wr *rest)
{
	for (struct ibv_send_wr **link = &qp->spent.first; *link;) {
		if ((*link)->wr_id >= qp->cq->post_id && names(rest, *link))
			fifo_push(&qp->reserves,
				  &fifo_remove(&qp->spent, link)->wr);
		else
			link = &(*link)->next;
	}
	qp->has_spent = qp->spent.first;
}

void dca__record_free(struct dca_verbs_qp *qp, struct record *record)
{
	free_with_spent(qp->cq, qp, record);
}

int dca__unreserve(struct dca_verbs_qp *qp, const struct ibv_sge *sge)
{
	struct ibv_send_wr **link = find(&qp->reserves, sge);
	struct record *reserve;

	if (!*link)
		return -EINVAL;
	reserve = fifo_remove(&qp->reserves, link);
	/* One that was reopened may be named by a request that was taken. */
	if (qp->requests.first &&
	    qp->requests.first->wr_id <= reserve->wr.wr_id) {
		fifo_push(&qp->spent, &reserve->wr);
		qp->has_spent = true;
	} else {
		dca__record_free(qp, reserve);
	}
	return 0;
}
