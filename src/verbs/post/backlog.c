// SPDX-License-Identifier: BSD-2-Clause
/* Requests that are posted later than the caller's call: held ones, and empty writes. */
#include <stdalign.h>
#include <stdlib.h>

#include "post.h"

#define LEAST_KEPT 64

bool dca__kept_make_room(struct kept *kept, uint32_t more)
{
	uint32_t capacity = kept->capacity ? kept->capacity : LEAST_KEPT;
	struct ibv_wc *ring;

	if (kept->capacity - kept->count >= more)
		return true;
	while (capacity && capacity - kept->count < more)
		capacity *= 2;
	ring = capacity ? calloc(capacity, sizeof(*ring)) : NULL;
	if (!ring)
		return false;
	for (uint32_t i = 0; i < kept->count; i++)
		ring[i] = *kept_at(kept, i);
	free(kept->ring);
	*kept = (struct kept){ ring, 0, kept->count, capacity };
	return true;
}

/* Takes the place of a record of @size bytes, behind @length to be copied. */
static int place_held(struct dca_verbs_qp *qp, uint32_t length, size_t size,
		      struct dca_slot *slot, struct held **out)
{
	size_t offset = ((size_t)length + alignof(struct held) - 1) &
			~(alignof(struct held) - 1);
	bool on_heap = qp->holds_on_heap || offset + size > qp->longest_copy;
	uint32_t bytes = on_heap ? length : (uint32_t)(offset + size);
	struct held *held;
	int ret = bytes ? claim(qp->slots, bytes, slot) : 0;

	if (ret)
		return ret;
	held = on_heap ? malloc(size) : (void *)((char *)slot->addr + offset);
	if (!held) {
		dca_qp_cancel(qp->slots, DCA_RING_SEND, bytes != 0);
		return -ENOMEM;
	}
	held->next = NULL;
	held->seq = slot->seq;
	held->flags = bytes ? HAS_SLOT : 0;
	held->on_heap = on_heap;
	*out = held;
	return 0;
}

int dca__hold(struct dca_verbs_qp *qp, const struct ibv_send_wr *wr,
	      uint32_t length)
{
	struct dca_verbs_cq *cq = qp->cq;
	int entries = wr->send_flags & IBV_SEND_INLINE ? length != 0 :
							 wr->num_sge;
	size_t entry_bytes = (size_t)entries * sizeof(struct ibv_sge);
	size_t header = wr->opcode == IBV_WR_TSO ? wr->tso.hdr_sz : 0;
	struct dca_slot slot = { 0 };
	struct held *held;
	int ret = place_held(qp, length, sizeof(*held) + entry_bytes + header,
			     &slot, &held);

	if (ret)
		return ret;
	held->wr = *wr;
	held->wr.send_flags &= ~(unsigned int)IBV_SEND_INLINE;
	held->wr.sg_list = held->entries;
	held->wr.num_sge = entries;
	if (length) {
		held->entries[0] = (struct ibv_sge){
			.addr = (uintptr_t)slot.addr,
			.length = gather(slot.addr, wr),
			.lkey = lkey_on_pd(qp, slot.lkey),
		};
		cq->stats.copies++;
		cq->stats.copied_bytes += length;
	} else if (entries) {
		memcpy(held->entries, wr->sg_list, entry_bytes);
	}
	if (header)
		held->wr.tso.hdr =
			memcpy(held->entries + entries, wr->tso.hdr, header);
	held->flags |= (uint16_t)dca__reservations_name(qp, wr, held);

	*qp->held_end = held;
	qp->held_end = &held->next;
	/* Any other QP becomes ready at its next completion. */
	if (!qp->held++ && qp->in_flight < qp->real_depth && !qp->failed)
		list_move_tail(&cq->ready, &qp->ready_node);
	cq->calm = false;
	cq->stats.held++;
	cq->stats.held_back++;
	cq->stats.requests++;
	return 0;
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
	while (qp->held)
		pop_held(qp);
}

uint32_t dca__unpost(struct dca_verbs_qp *qp, const struct ibv_send_wr *wrs,
		     uint32_t count, const struct ibv_send_wr *bad, int *error)
{
	struct dca_verbs_cq *cq = qp->cq;
	/* rxe and siw name no request when it is the doorbell that fails. */
	uint32_t taken = bad ? (uint32_t)(bad - wrs) : 0;
	struct flight **end = &qp->oldest;

	*error = dca__verbs_error(qp->real->pd, verbs_errno(*error));
	/* These two would promise a turn. */
	if (*error == -ENOSPC || *error == -EAGAIN)
		*error = -ENOMEM;
	qp->in_flight -= count - taken;
	cq->in_flight -= count - taken;
	qp->unsignaled = 0;
	for (uint32_t i = 0; i < qp->in_flight; i++, end = &(*end)->next)
		qp->unsignaled = (*end)->flags & (ASKED | UNASKED_SIGNAL) ?
					 0 :
					 qp->unsignaled + 1;
	while (*end) {
		struct flight *flight = *end;

		*end = flight->next;
		if ((flight->flags & (UNASKED_SIGNAL | EMPTY_WRITE)) ==
		    UNASKED_SIGNAL)
			cq->stats.own_signals--;
		make_spare(cq, flight);
	}
	qp->flights_end = end;
	if (qp->unsignaled && qp->may_be_quiet)
		list_move_tail(&cq->quiet, &qp->quiet_node);
	return taken;
}

/* Completes the oldest held request with an error, in room that is made. */
static void fail_held(struct dca_verbs_qp *qp, enum ibv_wc_status status)
{
	struct kept *kept = &qp->cq->kept;
	const struct held *held = qp->first_held;
	uint32_t seq = held->seq, flags = held->flags;

	*kept_at(kept, kept->count++) = (struct ibv_wc){
		.wr_id = held->wr.wr_id,
		.status = status,
		.qp_num = qp->name.number,
	};
	if (flags & HAS_RESERVATIONS)
		dca__reservations_pass(qp, held, NULL);
	pop_held(qp);
	if (flags & HAS_SLOT)
		dca_qp_complete(qp->slots, DCA_RING_SEND, seq);
}

/* Returns false if there is no host memory to keep the completions in. */
static bool flush_held(struct dca_verbs_qp *qp)
{
	if (!dca__kept_make_room(&qp->cq->kept, qp->held))
		return false;
	if (qp->refusal_is_fault)
		fail_held(qp, IBV_WC_LOC_QP_OP_ERR);
	while (qp->held)
		fail_held(qp, IBV_WC_WR_FLUSH_ERR);
	qp->failed = false;
	qp->refusal_is_fault = false;
	if (qp->turn == TURN_FOR_ROOM)
		dca__turn_give(qp);
	return true;
}

static bool send_empty_write(struct dca_verbs_qp *qp)
{
	struct ibv_send_wr *bad = NULL;
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED };
	int ret;

	board(qp, &wr, EMPTY_WRITE | UNASKED_SIGNAL);
	qp->in_flight++;
	qp->cq->in_flight++;
	ret = ibv_post_send(qp->real, &wr, &bad);
	if (ret) {
		dca__unpost(qp, &wr, 1, NULL, &ret);
		return false;
	}
	qp->depth++;
	qp->ending_tail = true;
	qp->unsignaled = 0;
	qp->cq->stats.empty_writes++;
	return true;
}

/* On a QP that has failed the write is only flushed, so it needs no permission. */
static void end_tail(struct dca_verbs_qp *qp)
{
	bool writes = qp->real->qp_type == IBV_QPT_RC ||
		      qp->real->qp_type == IBV_QPT_UC;

	if ((writes && send_empty_write(qp)) || !qp->failed) {
		list_remove(&qp->quiet_node);
	} else {
		list_move(&qp->cq->quiet, &qp->quiet_node);
		qp->cq->has_dead_tails = true;
		qp->cq->calm = false;
	}
}

/*
 * The provider will not take the oldest held request, and no completion is to
 * come. What follows it must not be sent in its place, so the QP fails.
 */
static void give_up(struct dca_verbs_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_qp_init_attr init;
	bool was_alive = !ibv_query_qp(qp->real, &attr, IBV_QP_STATE, &init) &&
			 attr.qp_state == IBV_QPS_RTS;

	attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR };
	ibv_modify_qp(qp->real, &attr, IBV_QP_STATE);
	qp->failed = true;
	qp->refusal_is_fault = was_alive;
	if (qp->in_flight)
		end_tail(qp);
}

static void post_held(struct dca_verbs_qp *qp, uint32_t count)
{
	/* Two signals to a queue keep it busy while the first half is polled. */
	uint32_t every =
		(uint32_t)smaller(qp->signal_every, (qp->real_depth + 1) / 2);
	struct ibv_send_wr wrs[RUN], *bad = NULL;
	const struct held *held = qp->first_held;
	int ret;

	for (uint32_t i = 0; i < count; i++, held = held->next) {
		bool last = i + 1 == count;
		struct flight *flight;

		wrs[i] = held->wr;
		wrs[i].next = last ? NULL : &wrs[i + 1];
		flight = board(qp, &wrs[i], held->flags);
		flight->seq = held->seq;
		pace_signals(qp, &wrs[i], flight, last ? 1 : every);
	}
	qp->in_flight += count;
	qp->cq->in_flight += count;
	ret = ibv_post_send(qp->real, wrs, &bad);
	if (ret)
		count = dca__unpost(qp, wrs, count, bad, &ret);

	for (uint32_t i = 0; i < count; i++) {
		if (qp->first_held->flags & HAS_RESERVATIONS)
			dca__reservations_pass(qp, qp->first_held,
					       flight_of(qp->cq, wrs[i].wr_id));
		pop_held(qp);
	}
	if (!ret)
		return;
	if (awaits_signal(qp))
		list_remove(
			&qp->ready_node); /* It is tried again after that. */
	else
		give_up(qp);
}

void dca__backlog_run(struct dca_verbs_cq *cq)
{
	while (!list_empty(&cq->ready)) {
		struct dca_verbs_qp *qp =
			list_first(&cq->ready, struct dca_verbs_qp, ready_node);
		uint32_t count =
			(uint32_t)smaller(room_on_device(qp), qp->held);

		if (!qp->held || qp->closing ||
		    (qp->failed ? qp->in_flight != 0 :
				  qp->in_flight == qp->real_depth)) {
			list_remove(&qp->ready_node);
		} else if (qp->failed) {
			if (!flush_held(qp))
				return;
		} else if (count) {
			list_move_tail(&cq->ready, &qp->ready_node);
			post_held(qp, (uint32_t)smaller(count, RUN));
		} else {
			return;
		}
	}
}

void dca__end_tails(struct dca_verbs_cq *cq, bool all)
{
	list_for_each_safe(node, &cq->quiet) {
		struct dca_verbs_qp *qp =
			container_of(node, struct dca_verbs_qp, quiet_node);

		if (qp->failed && cq->has_dead_tails)
			continue;
		if (!qp->unsignaled || !qp->in_flight || qp->closing)
			list_remove(node);
		else if (qp->stirred && !all)
			qp->stirred = false;
		else if (!qp->ending_tail && room_on_device(qp))
			end_tail(qp);
	}
}
