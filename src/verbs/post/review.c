// SPDX-License-Identifier: BSD-2-Clause
#include "review.h"
#include "../recv/rnr.h"
#include "events.h"
#include "take.h"
#include "watch.h"

/* QPs in one review, so that it costs no more as stalled ones grow in number. */
#define REVIEW_BATCH 128U
/* A CQ on which nothing has moved for so long is watched slowly, or not at all. */
#define LINGER_NS (32 * NS_PER_MS)
/* The device is asked about a QP that makes no progress after so long. */
#define FIRST_CHECK_NS (100 * NS_PER_MS)
/* Kept completions that a CQ has room for at rest. */
#define MOST_KEPT_AT_REST 256U

static struct dca_verbs_qp *qp_of_node(struct list *node)
{
	return container_of(node, struct dca_verbs_qp, active_node);
}

/*
 * The device has taken the command to flush the QP, so it reads no more, and the CQ
 * is empty. It still owes a completion for a signaled request, and for any behind a
 * failure. Of the rest, the DOOMED were never begun and the others succeeded.
 */
static void flush_for_device(struct dca_verbs_qp *qp)
{
	const struct ibv_send_wr *wr = qp->requests.first;

	for (uint32_t i = 0; i < qp->in_flight; i++, wr = wr->next) {
		if ((wr->send_flags & IBV_SEND_SIGNALED || qp->failures ||
		     qp->hidden_failed) &&
		    !(record_of(wr)->flags & DOOMED))
			return;
	}
	fail(qp);
	while (qp->in_flight &&
	       dca__flush_oldest(qp,
				 record_of(qp->requests.first)->flags & DOOMED))
		;
	dca__follow_up(qp);
}

/* Soft-RoCE in Linux 6.1 does not flush what is posted in ERR, until told again. */
static void check_state(struct dca_verbs_qp *qp)
{
	const struct ibv_send_wr *newest = qp->requests.first;
	struct dca_verbs_cq *cq = qp->cq;
	struct ibv_qp_attr attr;

	qp->checked_ns = cq->now_ns;
	if (dca__hub_note_error(cq->hub,
				query_qp(qp->real, IBV_QP_STATE, &attr)))
		attr.qp_state = qp->has_failed ? IBV_QPS_ERR :
						 last_state(qp->real);
	if (attr.qp_state != IBV_QPS_ERR)
		return;
	for (uint32_t i = 1; i < qp->in_flight; i++)
		newest = newest->next;
	if (newest->wr_id < qp->flushed_below) {
		flush_for_device(qp);
		return;
	}
	move_qp(qp->real, IBV_QPS_ERR);
	qp->flushed_below = cq->next_id;
	qp->checked_ns = 0;
}

/* The pauses between checks double, so a QP that stays stalled costs ever less. */
static bool check_is_due(const struct dca_verbs_qp *qp, uint64_t stalled_ns)
{
	return (is_in_error(qp) || stalled_ns >= FIRST_CHECK_NS) &&
	       stalled_ns >= 2 * sub_or_zero(qp->checked_ns, qp->progress_ns);
}

/* A tail is ended once it has stopped growing. */
static void review_tail(struct dca_verbs_qp *qp)
{
	uint64_t id = newest_request(qp)->wr_id;

	if (id == qp->tail_id)
		dca__end_tail(qp);
	qp->tail_id = id;
}

/* Returns whether the QP needs another review. */
static bool review_qp(struct dca_verbs_qp *qp, bool emptied)
{
	uint64_t stalled_ns = qp->cq->now_ns - qp->progress_ns;

	if (CHECKING)
		dca__qp_check(qp);
	if (qp->checks_rnr_timer && last_state(qp->real) >= IBV_QPS_RTS) {
		qp->checks_rnr_timer = false;
		dca__lower_rnr_timer(qp->real, qp->has_elastic_receives);
	}
	if (qp->in_flight && emptied && check_is_due(qp, stalled_ns))
		check_state(qp);
	if (qp->unsignaled)
		review_tail(qp);
	if (qp->backlog && !awaits_signal(qp)) {
		/* Soft devices free their queue with no completion, so try again. */
		qp->real_depth += !qp->depth_is_trusted &&
				  qp->in_flight == qp->real_depth;
		/* With nothing in flight, no flush will tell of ERR. */
		if (!qp->in_flight && last_state(qp->real) == IBV_QPS_ERR)
			fail(qp);
		backlog_wake(qp);
		/* It can have lent room, which those before it may not. */
		if (qp->cq->room.lent && !qp->cq->room.has_own_signals &&
		    record_of(qp->backlog)->flags & ASKED)
			list_move(&qp->cq->ready, &qp->ready_node);
	}
	if (will_complete(qp) ||
	    (qp->unsignaled && (qp->may_write || stalled_ns < STALL_NS)))
		return true;
	/* No completion will come, which a drain must be told. */
	if (qp->awaited)
		dca__event_give(qp, AWAITS_DRAIN);
	return qp->checks_rnr_timer;
}

/* Frees what a burst has left. Returns whether any may be left. */
static bool trim(struct dca_verbs_cq *cq)
{
	bool has_large_ring = cq->kept.capacity > MOST_KEPT_AT_REST;

	if (cq->now_ns < cq->trim_ns)
		return cq->may_trim || (has_large_ring && !cq->kept.count);
	cq->trim_ns = time_after(cq->now_ns, cq->hub->info.idle_ns / 2);
	if (has_large_ring && !cq->kept.count && cq->watch != WATCH_BUSY)
		dca__kept_resize(&cq->kept, 0);
	cq->may_trim = dca__records_trim(cq);
	return cq->may_trim ||
	       (cq->kept.capacity > MOST_KEPT_AT_REST && !cq->kept.count);
}

static void choose_watch(struct dca_verbs_cq *cq)
{
	/* It rises as a request is taken, and again as that ends. */
	uint64_t activity =
		2 * cq->next_id - cq->room.in_flight - cq->stats.held;
	bool may_trim = trim(cq);

	if (activity != cq->activity) {
		cq->active_ns = cq->now_ns;
		cq->may_trim = may_trim = cq->records > HEAP_RECORDS;
	}
	cq->activity = activity;
	if (cq->now_ns - cq->active_ns < LINGER_NS)
		dca__cq_set_watch(cq, WATCH_BUSY);
	else if (!list_empty(&cq->active) || cq->ghosts.count || may_trim)
		dca__cq_set_watch(cq, WATCH_SLOW);
	else
		dca__cq_set_watch(cq, WATCH_NONE);
}

void dca__review(struct dca_verbs_cq *cq, bool emptied)
{
	int cancel_state = defer_cancel();
	struct list again;

	cq->review_is_due = false;
	dca__cq_read_clock(cq);
	cq->review_ns = cq->now_ns + TICK_NS;
	list_init(&again);
	for (uint32_t i = 0; i < REVIEW_BATCH && !list_empty(&cq->active);
	     i++) {
		struct dca_verbs_qp *qp = qp_of_node(cq->active.next);

		if (review_qp(qp, emptied)) {
			list_move_tail(&again, &qp->active_node);
		} else {
			list_remove(&qp->active_node);
			qp->fast_depth = 0;
			/* The provider may have refused a request for another reason. */
			qp->real_depth =
				max_u32(qp->real_depth, qp->stated_depth);
		}
	}
	while (!list_empty(&again))
		list_move_tail(&cq->active, again.next);

	if (list_empty(&cq->ready))
		cq->room.lent = 0;
	dca__backlog_run(cq);
	if (emptied && cq->ghosts.count)
		dca__ghosts_expire(&cq->ghosts);
	choose_watch(cq);
	allow_cancel(cancel_state);
}

void dca__end_tails(struct dca_verbs_cq *cq)
{
	if (!cq->may_have_tails)
		return;
	cq->may_have_tails = false;
	list_for_each_safe(node, &cq->active)
		dca__end_tail(qp_of_node(node));
}

static uint64_t bytes_of(const struct fifo *fifo)
{
	struct ibv_send_wr *const *link = &fifo->first;
	uint64_t bytes = 0;

	for (; *link; link = &(*link)->next) {
		if (record_of(*link)->flags & HAS_LOAN)
			bytes += record_of(*link)->entries[0].length;
	}
	CHECK(link == fifo->end);
	return bytes;
}

void dca__qp_check(const struct dca_verbs_qp *qp)
{
	uint32_t count = 0, tail = 0;

	for (const struct ibv_send_wr *wr = qp->requests.first; wr;
	     wr = wr->next) {
		CHECK(wr->wr_id <
		      (wr->next ? wr->next->wr_id : qp->cq->next_id));
		CHECK((wr == qp->backlog) == (count == qp->in_flight));
		if (count++ < qp->in_flight)
			tail = wr->send_flags & IBV_SEND_SIGNALED ? 0 :
								    tail + 1;
	}
	CHECK(count == outstanding(qp) && count <= qp->depth);
	CHECK(tail == qp->unsignaled && !qp->backlog == !qp->backlogged);
	CHECK(qp->in_flight <= qp->real_depth + qp->failed);
	CHECK(!qp->failed || count);
	CHECK(!qp->fast_depth ||
	      (!qp->backlog && !qp->unsignaled && !qp->failed && !qp->awaited &&
	       !list_empty(&qp->active_node)));
	CHECK(qp->has_spent == !!qp->spent.first && (count || !qp->has_spent));
	CHECK(qp->borrower.held == bytes_of(&qp->requests) +
					   bytes_of(&qp->reserves) +
					   bytes_of(&qp->spent));
}
