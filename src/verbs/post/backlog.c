// SPDX-License-Identifier: BSD-2-Clause
#include <stdalign.h>
#include <stdlib.h>

#include "backlog.h"
#include "flight.h"
#include "reserve.h"
#include "slots.h"
#include "tails.h"
#include "turns.h"

/*
 * The record of a held request, with its entries after it. It lies in the
 * request's slot, behind any bytes that were copied; or else on the heap.
 */
struct held {
	struct held *next;
	uint32_t seq;
	uint16_t flags; /* request_flags */
	bool on_heap;
	struct ibv_send_wr wr;
	struct ibv_sge entries[];
};

/* A copy that takes much of the pool must not need more of it for being held. */
static bool belongs_on_heap(const struct dca_verbs_qp *qp, uint64_t bytes)
{
	return qp->holds_on_heap || bytes > qp->longest_copy / 4;
}

/* Finds a place for a record of @size bytes, and for @length to be copied. */
static int place_record(struct dca_verbs_qp *qp, uint32_t length, size_t size,
			struct dca_slot *slot, struct held **out)
{
	size_t offset = (size_t)round_up(length, alignof(struct held));
	bool on_heap = belongs_on_heap(qp, (uint64_t)offset + size);
	struct held *held;
	int ret;

	if (on_heap) {
		held = malloc(size);
		if (!held)
			return -ENOMEM;
		ret = length ? claim_slot(qp, qp->slots, length, slot) : 0;
		if (ret) {
			free(held);
			return ret;
		}
	} else {
		ret = claim_slot(qp, qp->slots, (uint32_t)(offset + size),
				 slot);
		if (ret)
			return ret;
		held = (void *)((char *)slot->addr + offset);
	}
	held->next = NULL;
	held->seq = slot->seq;
	held->flags = length || !on_heap ? HAS_SLOT : 0;
	held->on_heap = on_heap;
	*out = held;
	return 0;
}

static int make_record(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
		       uint32_t length, struct held **out)
{
	int entries = wr->send_flags & IBV_SEND_INLINE ? length != 0 :
							 wr->num_sge;
	size_t entry_bytes = (size_t)entries * sizeof(struct ibv_sge);
	size_t header = wr->opcode == IBV_WR_TSO ? wr->tso.hdr_sz : 0;
	struct dca_slot slot = { 0 };
	struct held *held;
	int ret = place_record(qp, length, sizeof(*held) + entry_bytes + header,
			       &slot, &held);

	if (ret)
		return ret;
	held->wr = *wr;
	held->wr.send_flags &= ~(unsigned int)IBV_SEND_INLINE;
	held->wr.sg_list = held->entries;
	held->wr.num_sge = entries;
	if (length)
		held->entries[0] = (struct ibv_sge){ (uintptr_t)slot.addr,
						     gather(slot.addr, wr),
						     slot.lkey };
	else if (entries)
		memcpy(held->entries, wr->sg_list, entry_bytes);
	if (header)
		held->wr.tso.hdr =
			memcpy(held->entries + entries, wr->tso.hdr, header);
	if (dca__reservations_name(qp, wr, held))
		held->flags |= HAS_RESERVATIONS;
	*out = held;
	return 0;
}

static bool wants_room(const struct dca_verbs_qp *qp)
{
	return (qp->held || qp->lacks_record) && !qp->closing;
}

/* Only a completion of its own can help it, and that will wake it. */
static bool is_blocked(const struct dca_verbs_qp *qp)
{
	return qp->failed ? qp->in_flight != 0 :
			    qp->in_flight == qp->real_depth;
}

void dca__backlog_wake(struct dca_verbs_qp *qp)
{
	struct dca_verbs_cq *cq = qp->cq;

	if (!wants_room(qp) || is_blocked(qp))
		return;
	/* A flush needs no room, so it must not queue behind those that do. */
	if (qp->failed)
		list_move(&cq->ready, &qp->ready_node);
	else if (list_empty(&qp->ready_node))
		list_add_tail(&cq->ready, &qp->ready_node);
	cq->polls_fast = false;
}

int dca__backlog_add(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
		     uint32_t length)
{
	struct dca_verbs_cq_stats *stats = &qp->cq->stats;
	bool first = !qp->held;
	struct held *held;
	int ret = make_record(qp, wr, length, &held);

	qp->fast_depth = 0;
	qp->lacks_record = ret == -EAGAIN && !length;
	if (!ret) {
		*qp->held_end = held;
		qp->held_end = &held->next;
		qp->held++;
		stats->held++;
		stats->held_back++;
		stats->requests++;
		stats->copies += length != 0;
		stats->copied_bytes += length;
	}
	if (first)
		dca__backlog_wake(qp);
	return ret;
}

static void pop_held(struct dca_verbs_qp *qp)
{
	struct held *held = qp->first_held;

	qp->first_held = held->next;
	if (!held->next)
		qp->held_end = &qp->first_held;
	qp->held--;
	qp->cq->stats.held--;
	if (held->on_heap)
		free(held);
}

void dca__backlog_drop(struct dca_verbs_qp *qp)
{
	list_remove(&qp->ready_node);
	while (qp->held)
		pop_held(qp);
}

static void fail_first_held(struct dca_verbs_qp *qp)
{
	const struct held *held = qp->first_held;
	const struct ibv_wc wc = {
		.wr_id = held->wr.wr_id,
		.status = qp->first_held_is_fault ? IBV_WC_LOC_QP_OP_ERR :
						    IBV_WC_WR_FLUSH_ERR,
		.qp_num = qp->name.number,
	};
	uint32_t seq = held->seq, flags = held->flags;

	kept_push(&qp->cq->kept, &wc);
	qp->first_held_is_fault = false;
	if (flags & HAS_RESERVATIONS)
		dca__reservations_free(qp, held);
	pop_held(qp);
	if (flags & HAS_SLOT)
		dca_qp_complete(qp->slots, DCA_RING_SEND, seq);
}

/* Returns false if some are left, for want of host memory to keep them in. */
static bool flush_held(struct dca_verbs_qp *qp)
{
	struct kept *kept = &qp->cq->kept;

	kept_make_room(kept, qp->held);
	while (qp->held && kept_room(kept))
		fail_first_held(qp);
	qp->failed = qp->held;
	if (room_in_depth(qp))
		dca__turn_give(qp, TURN_FOR_DEPTH);
	return !qp->held;
}

/*
 * The provider will not take the oldest held request, and no completion is to
 * come. What follows it must not be sent in its place, so the QP fails.
 */
static void give_up(struct dca_verbs_qp *qp)
{
	struct ibv_qp_attr attr = { 0 };
	struct ibv_qp_init_attr init;

	qp->first_held_is_fault =
		!ibv_query_qp(qp->real, &attr, IBV_QP_STATE, &init) &&
		attr.qp_state == IBV_QPS_RTS;
	attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR };
	ibv_modify_qp(qp->real, &attr, IBV_QP_STATE);
	qp->failed = true;
	if (qp->in_flight)
		dca__tail_end_in_error(qp);
}

static void post_held(struct dca_verbs_qp *qp, uint32_t count)
{
	/* Two signals to a queue keep it busy while the first half is polled. */
	uint32_t every = min_u32(qp->signal_every, (qp->real_depth + 1) / 2);
	const struct held *held = qp->first_held;
	struct ibv_send_wr wrs[LONGEST_RUN];
	uint32_t taken;
	int ret;

	for (uint32_t i = 0; i < count; i++, held = held->next) {
		bool last = i + 1 == count;
		struct flight *flight;

		wrs[i] = held->wr;
		wrs[i].next = last ? NULL : &wrs[i + 1];
		flight = flight_begin(qp, &wrs[i], held->flags);
		flight->seq = held->seq;
		pace_signals(qp, &wrs[i], flight, last ? 1 : every);
	}
	flights_count(qp, count);
	taken = flights_post(qp, wrs, count, &ret);

	for (uint32_t i = 0; i < taken; i++) {
		if (qp->first_held->flags & HAS_RESERVATIONS)
			dca__reservations_pass(qp, qp->first_held,
					       flight_of(qp->cq, wrs[i].wr_id));
		pop_held(qp);
	}
	/* A refusal is tried again after the next completion, if one will come. */
	if (ret && awaits_signal(qp))
		list_remove(&qp->ready_node);
	else if (ret)
		give_up(qp);
}

/* The request that could not be held can now go straight to the device. */
static void stop_waiting_for_record(struct dca_verbs_qp *qp)
{
	qp->lacks_record = false;
	dca_qp_cancel_wait(qp->slots);
	dca__turn_give(qp, TURN_FOR_MEMORY);
}

void dca__backlog_run(struct dca_verbs_cq *cq)
{
	while (!list_empty(&cq->ready)) {
		struct dca_verbs_qp *qp =
			list_first(&cq->ready, struct dca_verbs_qp, ready_node);
		uint32_t room = min_u32(room_on_device(qp), LONGEST_RUN);

		if (!wants_room(qp) || is_blocked(qp)) {
			list_remove(&qp->ready_node);
		} else if (qp->failed) {
			if (!flush_held(qp))
				return;
		} else if (!room) {
			return;
		} else if (qp->held) {
			list_move_tail(&cq->ready, &qp->ready_node);
			post_held(qp, min_u32(room, qp->held));
		} else {
			stop_waiting_for_record(qp);
		}
	}
}
