// SPDX-License-Identifier: BSD-2-Clause
#include "backlog.h"
#include "events.h"
#include "reserve.h"
#include "submit.h"

/* Most that one QP posts before the next has its turn. */
#define LONGEST_BATCH 32U

void dca__retire_rare(struct dca_verbs_qp *qp, uint32_t flags)
{
	if (flags & HIDDEN) {
		qp->depth--;
		qp->fast_depth = 0;
	}
	if (flags & EMPTY_WRITE)
		qp->has_empty_write = false;
	if (flags & PROBE) {
		qp->sig_all = SIG_ALL_KNOWN;
		qp->depth -= qp->attr.depth == 1;
		qp->cq->room.in_flight++;
		qp->cq->probes--;
		__atomic_sub_fetch(&qp->cq->hub->probes, 1, __ATOMIC_RELAXED);
	}
}

void dca__follow_up(struct dca_verbs_qp *qp)
{
	if (unlikely(qp->failed) && !outstanding(qp))
		qp->failed = false;
	if (qp->backlog)
		backlog_wake(qp);
	if (likely(!qp->awaited))
		return;
	if (outstanding(qp) < qp->depth)
		dca__event_give(qp, AWAITS_COMPLETION);
	if (!outstanding(qp))
		dca__event_give(qp, AWAITS_DRAIN);
}

bool dca__flush_oldest(struct dca_verbs_qp *qp, bool reports)
{
	struct record *request = record_of(qp->requests.first);
	struct dca_verbs_cq *cq = qp->cq;

	if (reports && !(request->flags & HIDDEN)) {
		const struct ibv_wc wc = {
			.wr_id = request->wr_id,
			.status = request->flags & REFUSED ?
					  IBV_WC_LOC_QP_OP_ERR :
					  IBV_WC_WR_FLUSH_ERR,
			.qp_num = qp->real->qp_num,
		};

		kept_make_room(&cq->kept, 1);
		if (!kept_room(&cq->kept))
			return false;
		kept_push(&cq->kept, &wc, NULL);
		WRITE_ONCE(cq->polls_fast, false);
		qp->failures++;
	}
	dca__retire_rare(qp, request->flags);
	if (qp->in_flight) {
		qp->unsignaled = min_u32(qp->unsignaled, --qp->in_flight);
		cq->room.in_flight--;
	} else {
		qp->backlog = request->wr.next;
		qp->backlogged--;
		cq->stats.held--;
	}
	dca__record_free(qp, fifo_remove(&qp->requests, &qp->requests.first));
	return true;
}

/* Posts the @count oldest of the backlog, which count as in flight already. */
static int post_batch(struct dca_verbs_qp *qp, struct ibv_send_wr *last,
		      uint32_t count)
{
	uint32_t every = qp->signal_every, before = qp->in_flight - count;
	struct ibv_send_wr *rest = last->next;
	int ret;

	/* With two signals to a queue, more can follow once the first half is done. */
	if (rest)
		every = min_u32(every, (qp->real_depth + 1) / 2);
	last->next = NULL;
	ret = dca__submit(qp, qp->backlog, every);
	last->next = rest;
	if (unlikely(ret)) {
		count = qp->in_flight - before;
		rest = qp->backlog;
		for (uint32_t i = 0; i < count; i++)
			rest = rest->next;
	}
	qp->backlog = rest;
	qp->backlogged -= count;
	qp->cq->stats.held -= count;
	allow_fast_path(qp);
	return ret;
}

/*
 * The provider will not take the oldest of the backlog, and no completion is to
 * come. What follows it must not be sent in its place, so the QP fails.
 */
static never_inline void give_up(struct dca_verbs_qp *qp)
{
	struct ibv_send_wr *refused = qp->backlog;
	struct ibv_qp_attr attr;

	if (query_qp(qp->real, IBV_QP_STATE, &attr))
		attr.qp_state = last_state(qp->real);
	if (attr.qp_state == IBV_QPS_RTS)
		record_of(refused)->flags |= REFUSED;
	move_qp(qp->real, IBV_QPS_ERR);
	fail(qp);
	if (!qp->in_flight)
		return;

	/*
	 * A tail that has succeeded is not flushed. So the refused request goes as
	 * an empty one, whose flush shows that the tail is over.
	 */
	refused->opcode = IBV_WR_SEND;
	refused->num_sge = 0;
	refused->send_flags = IBV_SEND_SIGNALED;
	qp->in_flight++;
	qp->cq->room.in_flight++;
	if (!post_batch(qp, refused, 1))
		return;
	/* iWARP refuses that too. Reviews go on, once its flushes are polled. */
	qp->checked_ns = 0;
	qp->cq->review_is_due = true;
	list_move(&qp->cq->active, &qp->active_node);
}

/* Counts as in flight those that there is room for, and gives the last; or NULL. */
static struct ibv_send_wr *take_room(struct dca_verbs_cq *cq,
				     struct dca_verbs_qp *qp)
{
	const uint32_t all = qp->backlogged,
		       most = qp->in_flight + LONGEST_BATCH;
	struct ibv_send_wr *last = NULL;

	if (all && !qp->has_rare_backlog &&
	    outstanding(qp) <= min_u32(qp->real_depth, most) &&
	    is_within_share(&cq->room, qp->in_flight + 3 * all)) {
		qp->in_flight += all;
		cq->room.in_flight += all;
		return newest_request(qp);
	}
	for (struct ibv_send_wr *wr = qp->backlog;
	     wr && qp->in_flight < most &&
	     has_room(cq, qp, record_of(wr)->flags & ASKED);
	     wr = wr->next) {
		/* It will only be flushed, and its region may be gone by now. */
		if (wr->opcode == IBV_WR_BIND_MW && is_in_error(qp)) {
			wr->opcode = IBV_WR_SEND;
			wr->num_sge = 0;
		}
		qp->in_flight++;
		cq->room.in_flight++;
		last = wr;
	}
	return last;
}

/* Returns whether the QP may be able to post more. */
static bool post_some(struct dca_verbs_cq *cq, struct dca_verbs_qp *qp)
{
	const uint32_t before = qp->in_flight;
	struct ibv_send_wr *last = take_room(cq, qp);
	const uint32_t count = qp->in_flight - before;
	int cancel_state, ret;

	if (!last)
		return false;
	ret = post_batch(qp, last, count);
	if (likely(!ret))
		return count == LONGEST_BATCH;
	/* It is tried again after the next completion, or else by a review. */
	if (awaits_signal(qp) || qp->in_flight >= qp->real_depth)
		return false;
	cancel_state = defer_cancel();
	give_up(qp);
	allow_cancel(cancel_state);
	return true;
}

/* Returns false if some are left, for want of host memory to keep them in. */
static never_inline bool flush_backlog(struct dca_verbs_qp *qp)
{
	while (qp->backlog && dca__flush_oldest(qp, true))
		;
	dca__follow_up(qp);
	return !qp->backlog;
}

void dca__backlog_run(struct dca_verbs_cq *cq)
{
	while (!list_empty(&cq->ready)) {
		struct dca_verbs_qp *qp =
			list_first(&cq->ready, struct dca_verbs_qp, ready_node);

		if (unlikely(qp->failed)) {
			if (!qp->in_flight && !flush_backlog(qp))
				return;
		} else if (post_some(cq, qp)) {
			list_remove(&qp->ready_node);
			backlog_wake(qp);
			continue;
		} else if (qp->backlog && !awaits_signal(qp) &&
			   qp->in_flight < qp->real_depth) {
			/* The CQ is full, and no completion of its own will wake it. */
			return;
		}
		list_remove(&qp->ready_node);
	}
}
