// SPDX-License-Identifier: BSD-2-Clause
/*
 * Closing or resetting a QP. It posts nothing in ERR, as iWARP refuses that, and
 * needs no asynchronous event, as those are the caller's to read.
 */
#include "../expose/exposure.h"
#include "../post/events.h"
#include "../post/harvest.h"
#include "../post/review.h"
#include "../post/take.h"
#include "../post/wait.h"
#include "../post/watch.h"
#include "dump.h"
#include "qp.h"

#define LONGEST_LINGER_NS NS_PER_SEC
#define FLUSH_PATIENCE_NS (50 * NS_PER_MS)

/* Lets what was taken go out, for as long as the QP makes progress. */
static void linger(struct dca_verbs_qp *qp)
{
	uint64_t deadline_ns = monotonic_ns() + LONGEST_LINGER_NS;
	struct patience patience = { 0 };
	struct dca_verbs_cq *cq = qp->cq;

	while (outstanding(qp) && !READ_ONCE(cq->hub->lost)) {
		dca__end_tail(qp);
		if (dca__harvest(cq, UINT32_MAX).found)
			patience.pause_ns = 0;
		if (!outstanding(qp) || qp->failed ||
		    last_state(qp->real) == IBV_QPS_ERR ||
		    (last_state(qp->real) == IBV_QPS_RESET &&
		     !verbs_is_iwarp(qp->real->context)) ||
		    cq->now_ns - qp->progress_ns >= STALL_NS ||
		    monotonic_ns() >= deadline_ns)
			return;
		dca__pause(cq, &patience);
	}
}

static uint32_t posted_privately(struct dca_verbs_qp *qp)
{
	struct recv_queue *queue = qp->receives;
	struct dca_verbs_cq *cq = qp->recv_cq;
	uint32_t posted;

	if (!qp->attr.receive_size)
		return 0;
	lock_take(&cq->lock);
	dca__recv_stop(queue);
	dca__cq_refresh(cq, false);
	dca__harvest(cq, UINT32_MAX);
	posted = queue->pending - queue->kept;
	lock_drop(&cq->lock);
	return posted;
}

/*
 * RESET stops a QP with no flush. It then goes on to ERR, where callers expect it.
 * Gives 1 if it cannot: irdma takes RESET for ERR, and then refuses INIT.
 */
static int reset(struct ibv_qp *real)
{
	int ret = move_qp(real, IBV_QPS_RESET);

	if (ret)
		return ret;
	return move_qp(real, IBV_QPS_INIT) || move_qp(real, IBV_QPS_ERR);
}

static bool may_have_callers_receives(const struct dca_verbs_qp *qp)
{
	return !qp->receives && !qp->real->srq &&
	       (qp->own_receives || !qp->depth_is_trusted);
}

/* Returns 1 if flushes will come, 0 if none will, or an error if it still runs. */
static int stop(struct dca_verbs_qp *qp)
{
	struct ibv_qp *real = qp->real;
	struct ibv_qp_attr attr;
	bool took_reset = false;
	int ret;

	/*
	 * Destroying a QP flushes nothing, so the caller's CQ may have no room for that.
	 * But a caller that has flushed its receives may still poll a CQ of its own, and
	 * iWARP flushes anyway: siw and erdma take RESET, and go on running.
	 */
	if (may_have_callers_receives(qp) && !verbs_is_iwarp(real->context) &&
	    (qp->recv_cq || last_state(real) != IBV_QPS_ERR)) {
		ret = reset(real);
		if (!ret)
			return 0;
		took_reset = ret > 0;
	}
	/* Private receives are counted as they come back. */
	qp->may_flush_late = !qp->attr.receive_size;
	ret = move_qp(real, IBV_QPS_ERR);
	if (!ret)
		return 1;
	if (took_reset || ret == -ENODEV || READ_ONCE(qp->cq->hub->lost) ||
	    (!qp->in_flight && !qp->receives))
		return 0;
	if (query_qp(real, IBV_QP_STATE, &attr))
		return ret;
	if (attr.qp_state == IBV_QPS_RESET)
		return 0;
	return attr.qp_state == IBV_QPS_ERR ? 1 : ret;
}

/*
 * A flush is the proof that the device has let go of a request's memory. If some
 * do not come, or a tail has none to give, a reset is the proof instead.
 */
static int await_flushes(struct dca_verbs_qp *qp)
{
	uint64_t deadline_ns = monotonic_ns() + FLUSH_PATIENCE_NS;
	struct patience patience = { 0 };
	struct dca_verbs_cq *cq = qp->cq;
	bool is_owed;
	int ret;

	for (;;) {
		lock_drop(&cq->lock);
		is_owed = posted_privately(qp);
		lock_take(&cq->lock);
		dca__harvest(cq, UINT32_MAX);
		is_owed |= awaits_signal(qp);
		if (!is_owed || monotonic_ns() >= deadline_ns)
			break;
		dca__pause(cq, &patience);
	}
	if (!is_owed && !qp->in_flight)
		return 0;
	qp->may_flush_late |= is_owed;
	ret = reset(qp->real);
	return is_owed && ret < 0 && ret != -ENODEV ? ret : 0;
}

static int quiesce(struct dca_verbs_qp *qp)
{
	struct patience patience = { 0 };
	struct dca_verbs_cq *cq = qp->cq;
	int ret;

	dca__cq_refresh(cq, false);
	qp->closing = true;
	while (qp->sleepers)
		dca__pause(cq, &patience);
	if (qp->backlog || uses_pool(qp) || qp->receives)
		linger(qp);
	/* If the device can touch no pool memory, nothing needs to be stopped. */
	ret = uses_pool(qp) || qp->receives ? stop(qp) : 0;
	if (ret > 0) {
		/* Its backlog must not be posted, to be refused or flushed in turn. */
		if (outstanding(qp))
			fail(qp);
		ret = await_flushes(qp);
	}
	qp->closing = !ret;
	return ret;
}

static void free_fifo(struct dca_verbs_qp *qp, struct fifo *fifo)
{
	while (fifo->first)
		record_free(qp->cq, qp, fifo_remove(fifo, &fifo->first));
}

static void release(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (CHECKING)
		dca__qp_check(qp);
	while (outstanding(qp))
		dca__flush_oldest(qp, false);
	free_fifo(qp, &qp->reserves);
	qp->failed = qp->checks_rnr_timer = false;
	list_remove(&qp->active_node);
	list_remove(&qp->ready_node);
	for (int i = 0; i < LIKELY_SENDERS; i++) {
		if (cq->likely_senders[i] == qp)
			cq->likely_senders[i] = NULL;
	}
	dca__event_cancel(qp, AWAITS_EVENT);
	dca__borrower_free(&qp->borrower);
	cq->room.senders--;
	dca__room_plan(&cq->room);
}

static bool is_of_qp(const struct kept_wc *kept, const void *qp_num)
{
	return kept->wc.qp_num == *(const uint32_t *)qp_num;
}

/* Drops the QP's completions that wait. This also passes on its room. */
static void purge(struct dca_verbs_cq *cq, uint32_t qp_num)
{
	dca__cq_refresh(cq, false);
	dca__harvest(cq, UINT32_MAX);
	dca__harvest_purge(cq, is_of_qp, &qp_num);
}

int dca_verbs_cq_purge(struct dca_verbs_cq *cq, uint32_t qp_num)
{
	int cancel_state;

	if (!cq)
		return -EINVAL;
	cancel_state = defer_cancel();
	lock_take(&cq->lock);
	purge(cq, qp_num);
	lock_drop(&cq->lock);
	allow_cancel(cancel_state);
	return 0;
}

/* From now on the CQ reports nothing of the QP. */
static void silence(struct dca_verbs_cq *cq, struct dca_verbs_qp *qp)
{
	purge(cq, qp->real->qp_num);
	map_remove(&cq->qps, &qp->name);
	if (qp->receives)
		map_remove(&cq->visitor.queues, &qp->receives->qp_num);
	if (qp->may_flush_late)
		dca__ghosts_add(&cq->ghosts, qp->real->qp_num,
				qp->receives && qp->real->srq);
	if (cq->watch == WATCH_NONE)
		dca__cq_set_watch(cq, WATCH_SLOW);
}

static void forget(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	dca__dump_delist(qp);
	pthread_mutex_lock(&cq->hub->upkeep_lock);
	lock_take(&cq->lock);
	release(qp);
	silence(cq, qp);
	lock_drop(&cq->lock);
	if (qp->recv_cq && qp->recv_cq != cq) {
		lock_take(&qp->recv_cq->lock);
		silence(qp->recv_cq, qp);
		lock_drop(&qp->recv_cq->lock);
	}
	dca__qp_unwrap(qp);
	pthread_mutex_unlock(&cq->hub->upkeep_lock);
}

/* A child has no pool memory, and another thread may have left a list half made. */
static void forget_in_child(struct dca_verbs_qp *qp)
{
	dca__exposures_forget_in_child(qp);
	dca__borrower_free(&qp->borrower);
	if (qp->attr.receive_size) {
		dca__recv_free(qp->receives);
		free(qp->receives);
	}
	qp->cq->room.senders--;
}

int dca_verbs_qp_destroy(struct dca_verbs_qp *qp)
{
	int cancel_state, ret = 0;

	if (!qp)
		return -EINVAL;
	cancel_state = defer_cancel();
	if (hub_is_inherited(qp->cq->hub)) {
		forget_in_child(qp);
	} else {
		lock_take(&qp->cq->lock);
		ret = quiesce(qp);
		lock_drop(&qp->cq->lock);
		if (!ret)
			ret = dca__exposures_end_all(qp);
		if (!ret) {
			forget(qp);
			dca__qp_free(qp);
		}
	}
	allow_cancel(cancel_state);
	return ret;
}

/* Forgets the QP's requests, its failures, and what it had learned of its peer. */
static void start_afresh(struct dca_verbs_qp *qp)
{
	const bool was_probing = qp->sig_all == SIG_ALL_PROBING;

	while (outstanding(qp))
		dca__flush_oldest(qp, false);
	dca__follow_up(qp);
	list_remove(&qp->ready_node);
	if (was_probing)
		qp->sig_all = SIG_ALL_UNKNOWN;
	if (qp->may_write && !qp->reads_lag &&
	    !(qp->attr.flags & DCA_VERBS_QP_PEER_TAKES_WRITES)) {
		qp->may_write = false;
		qp->wants_write = true;
	}
	qp->has_failed = qp->hidden_failed = false;
	qp->failures = 0;
	qp->fast_depth = 0;
}

int dca_verbs_qp_reset(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq;
	int cancel_state, ret;

	if (!qp || uses_pool(qp) || qp->receives)
		return -EINVAL;
	cq = qp->cq;
	cancel_state = defer_cancel();
	pthread_mutex_lock(&cq->hub->upkeep_lock);
	/* Under the lock, so that the backlog is never posted to a QP in RESET. */
	lock_take(&cq->lock);
	ret = move_qp(qp->real, IBV_QPS_RESET);
	if (!ret) {
		start_afresh(qp);
		purge(cq, qp->real->qp_num);
	}
	lock_drop(&cq->lock);
	if (!ret && qp->recv_cq && qp->recv_cq != cq) {
		lock_take(&qp->recv_cq->lock);
		purge(qp->recv_cq, qp->real->qp_num);
		lock_drop(&qp->recv_cq->lock);
	}
	pthread_mutex_unlock(&cq->hub->upkeep_lock);
	allow_cancel(cancel_state);
	return ret;
}
