// SPDX-License-Identifier: BSD-2-Clause
/* Receives that a QP took from an SRQ and has not completed: see srq.h. */
#include <string.h>

#include "srq.h"

#define FIRST_LOOK_PAUSE_NS (4 * NS_PER_MS)
#define LONGEST_LOOK_PAUSE_NS (500 * NS_PER_MS)
/* A recovery asks the device about each QP, so it waits for at least so many. */
#define LEAST_RECOVERY 64U
#define PSN_MASK 0xffffffU
#define UNKNOWN_PSN UINT32_MAX
#define FAILED_PSN (UINT32_MAX - 1) /* the QP is in ERR, and takes no more */
#define LEAST_MTU 256

static racy_read bool begins_with(const volatile uint64_t *buffer,
				  uint64_t canary)
{
	return *buffer == canary;
}

/*
 * If every receive is taken by a message that never ends, no completion shows it.
 * But each has had its first packet written over the canary.
 */
static void find_consumed(struct recv_queue *queue)
{
	struct dca_lease lease;

	while (recv_posted(queue) &&
	       !dca_lease_find(queue->hub->pool,
			       *recv_slot(queue, queue->first_posted),
			       &lease) &&
	       !begins_with(lease.addr, queue->first_posted))
		queue->first_posted++;
}

static struct straggler *straggler_of(struct list *node)
{
	return container_of(node, struct straggler, node);
}

/* Makes stragglers of the ids below @end. Returns whether any is not aside. */
static bool gather_stragglers(struct recv_queue *queue, uint64_t end)
{
	for (uint64_t id = queue->next_id - queue->mask - 1; id < end; id++) {
		if (dca__recv_evict(queue, id))
			break;
	}
	return queue->stragglers.count > queue->stats.set_aside;
}

uint64_t dca__srq_look_for_lost(struct dca_verbs_srq *srq, uint64_t *pause_ns)
{
	struct recv_queue *queue = &srq->queue;
	uint64_t below = srq->overtaken_below;

	if (queue->first_posted == below)
		find_consumed(queue);
	srq->overtaken_below = queue->first_posted;
	queue->lacks_sweep = false;

	/* Most overtaken receives complete by the next look, and need no sweep. */
	srq->look_pause_ns = recv_overtaken(queue) ? 0 : 2 * srq->look_pause_ns;
	srq->look_pause_ns =
		min_u64(max_u64(srq->look_pause_ns, FIRST_LOOK_PAUSE_NS),
			LONGEST_LOOK_PAUSE_NS);
	*pause_ns = srq->look_pause_ns;
	return recv_overtaken(queue) && gather_stragglers(queue, below) ?
		       below :
		       0;
}

void dca__srq_join(struct dca_verbs_srq *srq, struct receiver *receiver,
		   struct ibv_qp *real)
{
	const struct recv_queue *queue = &srq->queue;

	/* One that is connected may have begun a message before it was wrapped. */
	*receiver = (struct receiver){
		.low = last_state(real) > IBV_QPS_INIT ||
				       verbs_is_iwarp(real->context) ?
			       queue->first_id :
			       queue->first_posted,
		.real = real,
		.psn = UNKNOWN_PSN,
		.mark_psn = UNKNOWN_PSN
	};
	srq->members++;
	list_add(&srq->receivers, &receiver->node);
}

uint64_t dca__srq_leave(struct dca_verbs_srq *srq, struct receiver *receiver)
{
	struct recv_queue *queue = &srq->queue;

	list_remove(&receiver->node);
	srq->members--;
	find_consumed(queue);
	if (!recv_overtaken(queue))
		return 0;
	dca__recv_ask_upkeep(queue, 0);
	/* QPs can go faster than upkeep comes. */
	if (2 * recv_overtaken(queue) < queue->ceiling ||
	    !gather_stragglers(queue, queue->first_posted))
		return 0;
	/* One that failed to be wrapped leaves while it still runs. */
	if (last_state(receiver->real) == IBV_QPS_ERR)
		srq->leaving = receiver->real;
	return queue->first_posted;
}

/* A datagram is one packet, so it never holds a receive. */
static bool can_hold(const struct receiver *receiver)
{
	return receiver->real->qp_type != IBV_QPT_UD;
}

/* Gives the PSN that a QP expects, or one of the two values that are none. */
static uint32_t ask_psn(struct ibv_qp *real)
{
	struct ibv_qp_attr attr;

	if (query_qp(real, IBV_QP_STATE | IBV_QP_RQ_PSN, &attr) ||
	    attr.qp_state < IBV_QPS_RTR)
		return UNKNOWN_PSN;
	return attr.qp_state == IBV_QPS_ERR ? FAILED_PSN :
					      attr.rq_psn & PSN_MASK;
}

/*
 * RDMA requests move a PSN too. Once it has gone further than one message can take
 * it, an RC QP has ended any that it had begun. A sweep must then see its completion.
 */
static void follow_psn(const struct recv_queue *queue,
		       struct receiver *receiver, uint32_t psn,
		       uint64_t consumed)
{
	receiver->low = max_u64(receiver->low, receiver->next_low);
	if (psn > PSN_MASK || receiver->real->qp_type != IBV_QPT_RC)
		return;
	if (receiver->mark_psn != UNKNOWN_PSN) {
		if (((psn - receiver->mark_psn) & PSN_MASK) <=
		    queue->buffer_size / LEAST_MTU + 1)
			return;
		receiver->next_low = receiver->mark;
	}
	receiver->mark_psn = psn;
	receiver->mark = consumed;
}

/*
 * A QP takes a receive as a packet moves its PSN. So while that stands still, it
 * can hold none that was posted after we first saw it there. Needs no lock.
 */
static void bound_receiver(struct dca_verbs_srq *srq, struct receiver *receiver,
			   uint64_t consumed)
{
	uint32_t psn;

	if (!can_hold(receiver))
		return;
	psn = ask_psn(receiver->real);
	lock_take(&srq->lock);
	srq->psns_move |= psn != receiver->psn &&
			  (psn | receiver->psn) <= PSN_MASK;
	if (psn != receiver->psn || psn == UNKNOWN_PSN)
		receiver->high = srq->queue.next_id;
	receiver->psn = psn;
	follow_psn(&srq->queue, receiver, psn, consumed);
	lock_drop(&srq->lock);
}

/* irdma, for one, gives back the PSN that it was told, which proves nothing. */
static bool may_be_held(const struct dca_verbs_srq *srq, uint64_t id)
{
	list_for_each(node, &srq->receivers) {
		const struct receiver *receiver =
			container_of(node, struct receiver, node);

		if (id >= receiver->low && can_hold(receiver) &&
		    (id < receiver->high ||
		     !(srq->psns_move || receiver->psn == FAILED_PSN)))
			return true;
	}
	return false;
}

static void recover(struct dca_verbs_srq *srq)
{
	struct recv_queue *queue = &srq->queue;

	/* No sweep empties the loopback's CQ. */
	if (queue->withdrawing)
		return;
	list_for_each_safe(node, &queue->straggler_list) {
		uint64_t id = straggler_of(node)->id;

		if (!straggler_of(node)->is_aside || id >= srq->strangers_low ||
		    may_be_held(srq, id))
			continue;
		recv_discard(queue, dca__recv_take_overtaken(queue, id));
		queue->stats.recovered++;
	}
	srq->least_aside = queue->stats.set_aside;
}

void dca__srq_survey(struct dca_verbs_srq *srq, uint64_t below)
{
	const struct recv_queue *queue = &srq->queue;
	bool is_due;

	lock_take(&srq->lock);
	/* Most sweeps find all their completions, and need not ask the kernel. */
	is_due = (below && queue->stragglers.count > queue->stats.set_aside) ||
		 (srq->is_cut && srq->has_strangers);
	lock_drop(&srq->lock);
	if (is_due)
		dca__srq_look_for_strangers(srq);
}

void dca__srq_swept(struct dca_verbs_srq *srq, uint64_t below)
{
	uint64_t step = max_u32(srq->max_posted, LEAST_RECOVERY);
	struct recv_queue *queue = &srq->queue;
	bool recovers;

	srq->leaving = NULL;
	lock_take(&srq->lock);
	srq->least_aside = min_u64(srq->least_aside, queue->stats.set_aside);
	/* Those that are aside come first, so the walk starts at the other end. */
	for (struct list *node = queue->straggler_list.prev;
	     node != &queue->straggler_list && !straggler_of(node)->is_aside;
	     node = node->prev) {
		if (straggler_of(node)->id >= below)
			continue;
		straggler_of(node)->is_aside = true;
		queue->stats.set_aside++;
		queue->pending--;
	}
	dca__recv_refill(queue);
	recovers = below && srq->strangers_low &&
		   queue->stats.set_aside >= srq->least_aside + step;
	lock_drop(&srq->lock);
	if (!recovers)
		return;

	list_for_each(node, &srq->receivers)
		bound_receiver(srq, container_of(node, struct receiver, node),
			       below);
	lock_take(&srq->lock);
	recover(srq);
	lock_drop(&srq->lock);
}
