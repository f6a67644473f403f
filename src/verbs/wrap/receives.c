// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "../post/watch.h"
#include "mail.h"
#include "receives.h"
#include "upkeep.h"

/* Private receives, where neither the caller nor the provider says how many. */
#define UNKNOWN_DEPTH_RECEIVES 256U
#define WITHDRAW_PATIENCE_NS (10 * NS_PER_SEC)

static struct dca_verbs_srq *find_srq(struct hub *hub,
				      const struct ibv_srq *real)
{
	list_for_each(node, &hub->srqs) {
		struct dca_verbs_srq *srq =
			container_of(node, struct dca_verbs_srq, node);

		if (srq->queue.srq == real)
			return srq;
	}
	return NULL;
}

/* The SRQ may have posted more than a small CQ holds. Expects the SRQ's lock. */
static bool withdraw_surplus(struct dca_verbs_srq *srq)
{
	uint64_t deadline_ns = monotonic_ns() + WITHDRAW_PATIENCE_NS, pause_ns;

	while (recv_posted(&srq->queue) > srq->queue.ceiling &&
	       (pause_ns = dca__srq_withdraw(srq)) != NEVER &&
	       monotonic_ns() < deadline_ns) {
		lock_drop(&srq->lock);
		nap(min_u64(pause_ns, NS_PER_MS));
		lock_take(&srq->lock);
	}
	return recv_posted(&srq->queue) <= srq->queue.ceiling;
}

static int open_shared(struct dca_verbs_qp *qp, struct dca_verbs_srq *srq)
{
	struct dca_verbs_cq *cq = qp->recv_cq;
	uint32_t ceiling;
	int ret;

	lock_take(&cq->lock);
	lock_take(&srq->lock);
	ceiling = srq->queue.ceiling;
	ret = dca__room_feed(&cq->room, srq, cq == qp->cq || cq->room.senders);
	lock_drop(&cq->lock);
	if (!ret && srq->queue.ceiling < ceiling && !withdraw_surplus(srq)) {
		srq_limit(srq, ceiling);
		ret = -E2BIG;
	}
	if (!ret) {
		dca__srq_join(srq, &qp->receiver, qp->real);
		qp->receives = &srq->queue;
		qp->has_elastic_receives = srq->min_posted < srq->max_posted;
	}
	lock_drop(&srq->lock);
	if (ret == -E2BIG) {
		lock_take(&cq->lock);
		cq->likely_srq = NULL;
		dca__room_unfeed(&cq->room, srq);
		lock_drop(&cq->lock);
	}
	return ret;
}

/* Receives that stay posted must fit the pool, or some would wait for ever. */
static int commit(struct hub *hub, uint64_t bytes)
{
	uint64_t budget = dca__hub_budget(hub, true);

	if (bytes <= sub_or_zero(budget, READ_ONCE(hub->receive_bytes))) {
		__atomic_add_fetch(&hub->receive_bytes, bytes,
				   __ATOMIC_RELAXED);
		return 0;
	}
	dca_service_log(hub->service, DCA_LOG_WARNING,
			"receives of %" PRIu64 " bytes do not fit: the cap and "
			"RLIMIT_MEMLOCK leave %" PRIu64
			", and others keep %" PRIu64,
			bytes, budget, READ_ONCE(hub->receive_bytes));
	return bytes > budget ? -E2BIG : -ENOMEM;
}

static uint64_t committed(const struct dca_verbs_qp *qp)
{
	return qp->attr.min_receives *
	       dca__hub_lease_cost(qp->cq->hub, qp->attr.receive_size);
}

static int new_queue(struct dca_verbs_qp *qp)
{
	const struct dca_verbs_qp_attr *attr = &qp->attr;
	struct recv_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return -ENOMEM;
	*queue = (struct recv_queue){ .lock = &qp->recv_cq->lock,
				      .least = attr->min_receives,
				      .ceiling = attr->max_receives,
				      .buffer_size = attr->receive_size,
				      .pd_index = qp->pd_index,
				      .hub = qp->cq->hub,
				      .qp = qp->real,
				      .qp_num = qp->real->qp_num };
	if (dca__recv_init(queue, attr->max_receives, attr->receive_flags)) {
		free(queue);
		return -ENOMEM;
	}
	qp->receives = queue;
	qp->has_elastic_receives = attr->min_receives < attr->max_receives;
	qp->recv_cq->private_queues++;
	return 0;
}

static void release_private(struct dca_verbs_qp *qp, uint32_t claimed)
{
	struct dca_verbs_cq *cq = qp->recv_cq;

	__atomic_sub_fetch(&cq->hub->receive_bytes, committed(qp),
			   __ATOMIC_RELAXED);
	lock_take(&cq->lock);
	cq->room.our_receives -= claimed;
	dca__room_plan(&cq->room);
	lock_drop(&cq->lock);
}

static int open_private(struct dca_verbs_qp *qp, uint32_t depth)
{
	struct dca_verbs_qp_attr *attr = &qp->attr;
	struct dca_verbs_cq *cq = qp->recv_cq;
	int ret;

	if (!cq || qp->real->srq || (!depth && qp->depth_is_trusted))
		return -EINVAL;
	if (!qp->may_copy)
		return -EOPNOTSUPP;
	if (!attr->max_receives)
		attr->max_receives = depth ? depth :
					     max_u32(UNKNOWN_DEPTH_RECEIVES,
						     attr->min_receives);
	if (!attr->min_receives)
		attr->min_receives = attr->max_receives;
	if (attr->min_receives > attr->max_receives ||
	    attr->max_receives > (depth ? depth : DCA_MAX_DEPTH))
		return -E2BIG;
	ret = commit(cq->hub, committed(qp));
	if (ret)
		return ret;

	lock_take(&cq->lock);
	attr->max_receives = dca__room_claim(
		&cq->room, attr->min_receives, attr->max_receives,
		(cq == qp->cq && qp->depth) || cq->room.senders);
	lock_drop(&cq->lock);
	ret = attr->max_receives ? new_queue(qp) : -E2BIG;
	if (ret)
		release_private(qp, attr->max_receives);
	return ret;
}

static void count_own_receives(struct dca_verbs_qp *qp, int64_t change)
{
	struct dca_verbs_cq *cq = qp->recv_cq;

	lock_take(&cq->lock);
	cq->room.callers_receives += (uint64_t)change;
	/* Those of another's SRQ cannot be counted, nor a queue of unknown size. */
	cq->room.has_unsized_queues |= qp->real->srq ||
				       (!change && !qp->depth_is_trusted);
	dca__room_plan(&cq->room);
	lock_drop(&cq->lock);
}

int dca__receives_open(struct dca_verbs_qp *qp, uint32_t depth)
{
	struct dca_verbs_srq *srq =
		qp->real->srq ? find_srq(qp->cq->hub, qp->real->srq) : NULL;

	if (qp->attr.receive_size)
		return open_private(qp, depth);
	qp->own_receives = depth;
	if (qp->recv_cq && srq)
		return open_shared(qp, srq);
	if (qp->recv_cq)
		count_own_receives(qp, depth);
	return 0;
}

int dca__receives_start(struct dca_verbs_qp *qp)
{
	int ret = 0;

	if (!qp->attr.receive_size)
		return 0;
	/* No receive can be posted in RESET, and no call comes when it leaves that. */
	if (last_state(qp->real) == IBV_QPS_RESET)
		ret = move_qp(qp->real, IBV_QPS_INIT);
	if (ret && !verbs_is_iwarp(qp->real->context))
		return ret;
	lock_take(qp->receives->lock);
	ret = dca__recv_refill(qp->receives);
	/* Those that are posted cannot be taken back, so upkeep adds the rest. */
	if (qp->receives->pending) {
		/* If this fails, each completion only takes longer to explain. */
		map_add(&qp->recv_cq->visitor.queues, &qp->receives->qp_num);
		ret = 0;
	}
	lock_drop(qp->receives->lock);
	return ret;
}

static void close_shared(struct dca_verbs_qp *qp)
{
	struct dca_verbs_srq *srq = srq_of(qp->receives);
	uint64_t below;

	lock_take(&srq->lock);
	below = dca__srq_leave(srq, &qp->receiver);
	lock_drop(&srq->lock);
	if (below)
		dca__sweep(srq, below);
}

void dca__receives_close(struct dca_verbs_qp *qp)
{
	if (!qp->receives) {
		if (qp->recv_cq)
			count_own_receives(qp, -(int64_t)qp->own_receives);
	} else if (qp->receives->srq) {
		close_shared(qp);
	} else {
		/* A lease that a refill took early still has its event. */
		dca__take_mail(qp->cq->hub);
		dca__recv_free(qp->receives);
		free(qp->receives);
		release_private(qp, qp->attr.max_receives);
		qp->recv_cq->private_queues--;
	}
}
