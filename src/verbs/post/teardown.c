// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stopping a QP. It posts nothing to drain it, as iWARP refuses posts in ERR,
 * and needs no asynchronous event, as those are the caller's to read.
 */
#include <stdlib.h>
#include <unistd.h>

#include "../srq/srq.h"
#include "backlog.h"
#include "directory.h"
#include "flight.h"
#include "harvest.h"
#include "reserve.h"
#include "wait.h"

#define FLUSH_PATIENCE_NS (50 * NS_PER_MS)
#define ACK_TIMEOUT_UNIT_NS UINT64_C(4096)

/* How long a peer with this QP's settings goes on with a message that stalls. */
static uint64_t retry_span_ns(struct ibv_qp *real)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = { 0 };

	if (ibv_query_qp(real, &attr, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT, &init))
		return 0;
	return (ACK_TIMEOUT_UNIT_NS << (attr.timeout & 31)) *
	       (attr.retry_cnt + 1U);
}

/* Returns 1 if flushes will come, 0 if none will, or an error if it still runs. */
static int stop(struct dca_verbs_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_qp_init_attr init;
	int ret = ibv_modify_qp(qp->real, &attr, IBV_QP_STATE);

	if (!ret)
		return 1;
	ret = dca__verbs_error(qp->real->pd, verbs_errno(ret));
	if (ret == -ENODEV || qp->cq->lost || !qp->in_flight)
		return 0;
	if (ibv_query_qp(qp->real, &attr, IBV_QP_STATE, &init))
		return ret;
	if (attr.qp_state == IBV_QPS_RESET)
		return 0;
	return attr.qp_state == IBV_QPS_ERR ? 1 : ret;
}

/* A provider may drop flushes, and its QP reads no memory in ERR even so. */
static void await_flush_and_sleepers(struct dca_verbs_qp *qp, bool flushing)
{
	uint64_t deadline_ns = monotonic_ns() + FLUSH_PATIENCE_NS;
	struct patience patience = { 0 };

	for (;;) {
		dca__harvest(qp->cq, UINT32_MAX);
		if (!qp->sleepers && (!flushing || !awaits_signal(qp) ||
				      monotonic_ns() >= deadline_ns))
			return;
		dca__pause(qp->cq, &patience);
	}
}

static bool is_of_qp(const struct ibv_wc *wc, const void *name)
{
	return wc->qp_num == ((const struct qp_name *)name)->number;
}

/* From now on the CQ reports nothing of the QP. */
static void silence(struct dca_verbs_cq *cq, const struct qp_name *name)
{
	dca__harvest(cq, UINT32_MAX);
	dca__harvest_purge(cq, is_of_qp, name);
	dca__ghosts_add(&cq->ghosts, name->number);
}

static void release(struct dca_verbs_qp *qp)
{
	list_remove(&qp->tail_node);
	list_remove(&qp->turn_node);
	dca__flights_drop(qp);
	dca__backlog_drop(qp);
	dca__reservations_drop(qp);
	dca_qp_destroy(qp->slots);
}

/* A child has no pool memory, and another thread may have left a list half made. */
static void forget_in_child(struct dca_verbs_qp *qp)
{
	if (qp->reserves)
		dca_qp_destroy(qp->reserves);
	dca_qp_destroy(qp->slots);
	qp->cq->stats.qps--;
	if (!pthread_mutex_trylock(&qp->cq->queues->qps_lock)) {
		pthread_mutex_unlock(&qp->cq->queues->qps_lock);
		dca__qp_unlist(qp);
	}
	free(qp);
}

static void take_back_receives(struct dca_verbs_qp *qp, uint64_t span_ns)
{
	struct verbs_queues *queues = qp->cq->queues;
	const struct ibv_qp *real = qp->real;

	if (real->recv_cq != real->send_cq) {
		struct dca_verbs_cq *cq =
			dca__cq_lock_wrapper(queues, real->recv_cq);

		if (cq) {
			silence(cq, &qp->name);
			lock_drop(&cq->lock);
		}
	}
	if (real->srq)
		dca__srq_lose_qp(queues, real->srq, span_ns);
}

int dca_verbs_qp_destroy(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq;
	uint64_t span_ns;
	int ret;

	if (!qp)
		return -EINVAL;
	cq = qp->cq;
	if (getpid() != cq->owner) {
		forget_in_child(qp);
		return 0;
	}
	span_ns = qp->real->srq ? retry_span_ns(qp->real) : 0;

	lock_take(&cq->lock);
	ret = stop(qp);
	if (ret < 0) {
		lock_drop(&cq->lock);
		return ret;
	}
	qp->closing = true;
	qp->fast_depth = 0;
	await_flush_and_sleepers(qp, ret);
	release(qp);
	/* This also gives the room that it had to other QPs. */
	silence(cq, &qp->name);
	lock_drop(&cq->lock);

	take_back_receives(qp, span_ns);
	dca__qp_unlist(qp);
	lock_take(&cq->lock);
	cq->stats.qps--;
	lock_drop(&cq->lock);
	free(qp);
	return 0;
}
