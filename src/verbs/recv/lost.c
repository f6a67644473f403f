// SPDX-License-Identifier: BSD-2-Clause
/* Receives that a QP took from an SRQ and has not completed: see srq.h. */
#include <string.h>

#include "srq.h"

#define FIRST_LOOK_PAUSE_NS (4 * NS_PER_MS)
#define LONGEST_LOOK_PAUSE_NS (500 * NS_PER_MS)
/* A recovery asks the device about each QP, so it waits for at least so many. */
#define LEAST_RECOVERY 64U
/* No PSN, which has 24 bits. */
#define UNKNOWN_PSN UINT32_MAX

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
	       !begins_with(lease.addr, CANARY ^ queue->first_posted))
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
	*receiver = (struct receiver){ .low = last_state(real) > IBV_QPS_INIT ?
						      queue->first_id :
						      queue->first_posted,
				       .real = real,
				       .psn = UNKNOWN_PSN };
	list_init(&receiver->node);
	srq->members++;
	/* A datagram is one packet, so it never holds a receive. */
	if (real->qp_type != IBV_QPT_UD)
		list_add(&srq->receivers, &receiver->node);
}

uint64_t dca__srq_leave(struct dca_verbs_srq *srq, struct receiver *receiver)
{
	struct recv_queue *queue = &srq->queue;

	list_remove(&receiver->node);
	srq->members--;
	find_consumed(queue);
	srq->deaths = (uint32_t)min_u64(srq->deaths + 1,
					recv_overtaken(queue) +
						queue->stats.set_aside);
	if (!recv_overtaken(queue))
		return 0;
	dca__recv_ask_upkeep(queue, 0);
	/* QPs can go faster than upkeep comes. */
	return 2 * recv_overtaken(queue) >= queue->ceiling &&
			       gather_stragglers(queue, queue->first_posted) ?
		       queue->first_posted :
		       0;
}

/*
 * A QP takes a receive as a packet moves its PSN. So while that stands still, it
 * can hold none that was posted after we first saw it there. Needs no lock.
 */
static void bound_receiver(struct dca_verbs_srq *srq, struct receiver *receiver)
{
	struct ibv_qp_attr attr;
	uint32_t psn = query_qp(receiver->real, IBV_QP_RQ_PSN, &attr) ?
			       UNKNOWN_PSN :
			       attr.rq_psn;

	lock_take(&srq->lock);
	srq->reports_psns |= psn && psn != UNKNOWN_PSN;
	if (psn != receiver->psn || psn == UNKNOWN_PSN ||
	    (!psn && !srq->reports_psns))
		receiver->high = srq->queue.next_id;
	receiver->psn = psn;
	lock_drop(&srq->lock);
}

static bool may_be_held(const struct dca_verbs_srq *srq, uint64_t id)
{
	list_for_each(node, &srq->receivers) {
		const struct receiver *receiver =
			container_of(node, struct receiver, node);

		if (id >= receiver->low && id < receiver->high)
			return true;
	}
	return false;
}

static bool is_orphan(const struct dca_verbs_srq *srq, struct list *node)
{
	return straggler_of(node)->is_aside &&
	       !may_be_held(srq, straggler_of(node)->id);
}

/*
 * Puts what no wrapped QP can hold. A QP that is not wrapped cannot be asked, so
 * it puts nothing once there is a sign of one: a completion, or more such
 * receives than wrapped QPs have gone. It also leaves the first max_posted alone.
 */
static void recover(struct dca_verbs_srq *srq)
{
	struct recv_queue *queue = &srq->queue;
	uint32_t orphans = 0, spared = 0;

	list_for_each(node, &queue->straggler_list)
		orphans += is_orphan(srq, node);
	if (srq->has_strangers || orphans > srq->deaths)
		return;
	list_for_each_safe(node, &queue->straggler_list) {
		if (spared++ < srq->max_posted || !is_orphan(srq, node))
			continue;
		recv_discard(queue, dca__recv_take_overtaken(
					    queue, straggler_of(node)->id));
		queue->stats.recovered++;
		srq->deaths--;
	}
}

void dca__srq_swept(struct dca_verbs_srq *srq, uint64_t below)
{
	uint64_t step = max_u32(srq->max_posted, LEAST_RECOVERY);
	struct recv_queue *queue = &srq->queue;
	bool recovers;

	lock_take(&srq->lock);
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
	recovers = !srq->has_strangers &&
		   queue->stats.set_aside >=
			   max_u64(srq->next_recovery, srq->max_posted + step);
	lock_drop(&srq->lock);
	if (!recovers)
		return;

	list_for_each(node, &srq->receivers)
		bound_receiver(srq, container_of(node, struct receiver, node));
	lock_take(&srq->lock);
	recover(srq);
	srq->next_recovery = queue->stats.set_aside + step;
	lock_drop(&srq->lock);
}
