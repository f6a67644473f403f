// SPDX-License-Identifier: BSD-2-Clause
/* The calls that post and reserve. */
#include "take.h"
#include "wait.h"
#include "watch.h"

/* Takes the chain at @wr with every care, after @ret, for as long as it may wait. */
static int post_carefully(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			  struct ibv_send_wr **bad_wr, int ret)
{
	struct patience patience = { .timeout_ns = qp->attr.timeout_ns };

	if (ret)
		dca__reserves_reopen(qp, wr);
	else
		ret = dca__take(qp, &wr, 0);
	while (ret && !(ret = dca__wait(qp, ret, &patience))) {
		dca__cq_refresh(qp->cq, true);
		qp->cq->post_id = qp->cq->next_id;
		ret = dca__take(qp, &wr, 0);
	}
	if (ret && bad_wr)
		*bad_wr = wr;
	return ret;
}

static never_inline int enter_and_post(struct dca_verbs_qp *qp,
				       struct ibv_send_wr *wr,
				       struct ibv_send_wr **bad_wr)
{
	int cancel_state, ret;

	if (!qp && bad_wr)
		*bad_wr = wr;
	if (!qp || !wr)
		return qp ? 0 : -EINVAL;
	cancel_state = dca__cq_enter(qp->cq, true);
	qp->cq->post_id = qp->cq->next_id;
	ret = post_carefully(qp, wr, bad_wr,
			     READ_ONCE(qp->cq->hub->lost) ? -ENODEV : 0);
	dca__cq_leave(qp->cq, cancel_state);
	return ret;
}

/* These three follow cq_enter_fast(), and drop the lock. */
static never_inline int post_rest(struct dca_verbs_qp *qp,
				  struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad_wr, int ret)
{
	ret = post_carefully(qp, wr, bad_wr, ret);
	lock_drop(&qp->cq->lock);
	return ret;
}

static always_inline int post_now(struct dca_verbs_cq *cq,
				  struct dca_verbs_qp *qp,
				  struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad_wr)
{
	const struct batch batch = { qp->requests.end, wr };
	struct ibv_send_wr *bad = NULL;
	struct ibv_qp *real = qp->real;
	int ret, refusal;

	if (likely(!qp->in_flight))
		qp->progress_ns = cq->now_ns;
	while (likely(!(ret = take_one(cq, qp, wr, 0, USUAL))) &&
	       unlikely(wr = wr->next)) {
		/* Or gcc would keep the counts in registers, which a lone request pays for. */
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		if (!is_usual(cq, qp, wr))
			break;
	}
	if (unlikely(ret) && !*batch.start)
		return post_rest(qp, wr, bad_wr, ret);
	add_signal(cq, newest_request(qp));
	refusal = cq->ops->post_send(real, *batch.start, &bad);
	if (unlikely(refusal)) {
		refusal = dca__submit_refused(qp, *batch.start, bad, refusal);
		ret = dca__take_back(qp, &batch, &bad, refusal);
		wr = bad;
	}
	if (unlikely(wr))
		return post_rest(qp, wr, bad_wr, ret);
	lock_drop_seat(&cq->lock);
	return 0;
}

static always_inline int post_later(struct dca_verbs_cq *cq,
				    struct dca_verbs_qp *qp,
				    struct ibv_send_wr *wr,
				    struct ibv_send_wr **bad_wr)
{
	int ret = 0;

	while (likely(joins_backlog(qp, wr)) &&
	       likely(!(ret = take_later(cq, qp, wr, 0)))) {
		wr = wr->next;
		if (likely(!wr)) {
			lock_drop_seat(&cq->lock);
			return 0;
		}
	}
	return post_rest(qp, wr, bad_wr, ret);
}

int dca_verbs_post_send(struct dca_verbs_qp *qp, struct ibv_send_wr *wr,
			struct ibv_send_wr **bad_wr)
{
	struct dca_verbs_cq *cq;

	if (unlikely(!qp || !wr))
		return enter_and_post(qp, wr, bad_wr);
	cq = qp->cq;
	if (unlikely(!cq_enter_fast(cq, &cq->posts_fast)))
		return enter_and_post(qp, wr, bad_wr);
	cq->post_id = cq->next_id;
	return likely(is_usual(cq, qp, wr)) ? post_now(cq, qp, wr, bad_wr) :
					      post_later(cq, qp, wr, bad_wr);
}

static always_inline int reserve(struct dca_verbs_cq *cq,
				 struct dca_verbs_qp *qp, uint32_t length,
				 struct ibv_sge *sge)
{
	struct record *record = record_peek(cq);
	int ret = -ENOMEM;

	if (unlikely(!record) ||
	    (unlikely(!record_try_borrow(cq, qp, record, length)) &&
	     (ret = dca__record_borrow(qp, record, max_u32(length, 1)))))
		return ret;
	*sge = (struct ibv_sge){ READ_ONCE(record->entries[0].addr), length,
				 record->entries[0].lkey };
	cq->spare = record->wr.next;
	record->flags = HAS_LOAN;
	record->wr.wr_id = 0;
	fifo_push(&qp->reserves, &record->wr);
	if (unlikely(!cq->has_reserves)) {
		cq->has_reserves = true;
		WRITE_ONCE(cq->hub->has_reserves, true);
	}
	return 0;
}

static never_inline int enter_and_reserve(struct dca_verbs_qp *qp,
					  uint32_t length, struct ibv_sge *sge)
{
	struct patience patience = { .timeout_ns = qp->attr.timeout_ns };
	int cancel_state = dca__cq_enter(qp->cq, true);
	int ret = READ_ONCE(qp->cq->hub->lost) ? -ENODEV : 0;

	while (!ret && (ret = reserve(qp->cq, qp, length, sge)))
		ret = dca__wait(qp, ret, &patience);
	dca__cq_leave(qp->cq, cancel_state);
	return ret;
}

int dca_verbs_reserve(struct dca_verbs_qp *qp, uint32_t length,
		      struct ibv_sge *sge)
{
	struct dca_verbs_cq *cq;
	int ret = -EAGAIN;

	if (unlikely(!qp || !sge) ||
	    (unlikely(!qp->may_copy) && !uses_pool(qp)))
		return -EINVAL;
	cq = qp->cq;
	if (likely(cq_enter_fast(cq, &cq->posts_fast))) {
		ret = reserve(cq, qp, length, sge);
		lock_drop_seat(&cq->lock);
	}
	if (unlikely(ret) && (ret = enter_and_reserve(qp, length, sge)))
		return ret;
	/* What the caller leaves unwritten must not be another connection's. */
	if (likely(qp->may_copy))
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
