// SPDX-License-Identifier: BSD-2-Clause
/* The calls that post and reserve. */
#include "take.h"
#include "wait.h"
#include "watch.h"

/* Goes on with a post that has met @ret at @wr, for as long as it may wait. */
static int post_patiently(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			  struct ibv_send_wr **bad_wr, int ret)
{
	struct patience patience = { .timeout_ns = qp->attr.timeout_ns };
	int cancel_state = defer_cancel();

	while (ret && !(ret = dca__wait(qp, ret, &patience))) {
		dca__cq_refresh(qp->cq, true);
		qp->cq->post_id = qp->cq->next_id;
		ret = dca__take(qp, &wr);
	}
	allow_cancel(cancel_state);
	if (ret && bad_wr)
		*bad_wr = wr;
	return ret;
}

/* The first batch of a post has left @wr, with @ret. This drops the lock. */
static never_inline int post_rest(struct dca_verbs_qp *qp,
				  struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad_wr, int ret)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (ret > 0)
		ret = dca__take(qp, &wr);
	else
		dca__reserves_reopen(qp, wr);
	if (ret)
		ret = post_patiently(qp, wr, bad_wr, ret);
	lock_drop(&cq->lock);
	return ret;
}

static never_inline int enter_and_post(struct dca_verbs_qp *qp,
				       struct ibv_send_wr *wr,
				       struct ibv_send_wr **bad_wr)
{
	struct dca_verbs_cq *cq;
	int cancel_state, ret;

	if (!qp && bad_wr)
		*bad_wr = wr;
	if (!qp || !wr)
		return qp ? 0 : -EINVAL;
	cq = qp->cq;
	cancel_state = dca__cq_enter(cq, true);
	cq->post_id = cq->next_id;
	ret = READ_ONCE(cq->hub->lost) ? -ENODEV : dca__take(qp, &wr);
	if (ret)
		ret = post_patiently(qp, wr, bad_wr, ret);
	dca__cq_leave(cq, cancel_state);
	return ret;
}

int dca_verbs_post_send(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr)
{
	struct dca_verbs_cq *cq;
	int ret;

	if (unlikely(!qp || !wr || !cq_enter_fast(qp->cq, &qp->cq->posts_fast)))
		return enter_and_post(qp, wr, bad_wr);
	cq = qp->cq;
	cq->post_id = cq->next_id;
	ret = take_batch(cq, qp, &wr, 0);
	if (unlikely(ret))
		return post_rest(qp, wr, bad_wr, ret);
	lock_drop_seat(&cq->lock);
	return 0;
}

static always_inline int reserve(struct dca_verbs_cq *cq,
				 struct dca_verbs_qp *qp, uint32_t length,
				 struct ibv_sge *sge)
{
	struct request *record = record_peek(cq);
	int ret = likely(record) ?
			  record_borrow(qp, record, max_u32(length, 1)) :
			  -ENOMEM;

	if (unlikely(ret))
		return ret;
	cq->spare = record->wr.next;
	record->flags = HAS_LOAN;
	record->wr.wr_id = 0;
	fifo_push(&qp->reserves, &record->wr);
	if (unlikely(!cq->has_reserves)) {
		cq->has_reserves = true;
		WRITE_ONCE(cq->hub->has_reserves, true);
	}
	*sge = (struct ibv_sge){ (uintptr_t)record->loan.addr, length,
				 record->loan.lkey };
	return 0;
}

static never_inline int enter_and_reserve(struct dca_verbs_qp *qp,
					  uint32_t length, struct ibv_sge *sge)
{
	struct patience patience = { .timeout_ns = qp->attr.timeout_ns };
	struct dca_verbs_cq *cq = qp->cq;
	int cancel_state = dca__cq_enter(cq, true);
	int ret = READ_ONCE(cq->hub->lost) ? -ENODEV :
					     reserve(cq, qp, length, sge);

	if (ret) {
		int inner_state = defer_cancel();

		while (ret && !(ret = dca__wait(qp, ret, &patience)))
			ret = reserve(cq, qp, length, sge);
		allow_cancel(inner_state);
	}
	dca__cq_leave(cq, cancel_state);
	return ret;
}

int dca_verbs_reserve(struct dca_verbs_qp *qp, uint32_t length,
		      struct ibv_sge *sge)
{
	int ret = -EAGAIN;
	bool may_touch;

	if (unlikely(!qp || !sge))
		return -EINVAL;
	may_touch = qp->may_copy;
	if (unlikely(!may_touch) && !uses_pool(qp))
		return -EINVAL;
	if (likely(cq_enter_fast(qp->cq, &qp->cq->posts_fast))) {
		ret = reserve(qp->cq, qp, length, sge);
		lock_drop_seat(&qp->cq->lock);
	}
	if (unlikely(ret) && (ret = enter_and_reserve(qp, length, sge)))
		return ret;
	/* What the caller leaves unwritten must not be another connection's. */
	if (likely(may_touch))
		memset((void *)(uintptr_t)sge->addr, 0, length);
	return 0;
}

int dca_verbs_unreserve(struct dca_verbs_qp *qp, const struct ibv_sge *sge)
{
	int ret;

	if (!qp || !sge)
		return -EINVAL;
	lock_take(&qp->cq->lock);
	ret = dca__unreserve(qp, sge);
	lock_drop(&qp->cq->lock);
	return ret;
}
