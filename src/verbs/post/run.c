// SPDX-License-Identifier: BSD-2-Clause
#include "run.h"
#include "backlog.h"
#include "flight.h"
#include "reserve.h"
#include "slots.h"
#include "tails.h"

/* Most bytes that requests share a slot for, and how each is aligned in it. */
#define SHARED_SLOT_SIZE 65536U
#define COPY_ALIGNMENT 64U

struct run {
	uint32_t count;
	uint32_t bytes; /* of its slot; 0 if it needs none */
};

static uint64_t aligned(uint64_t offset)
{
	return (offset + COPY_ALIGNMENT - 1) & ~(uint64_t)(COPY_ALIGNMENT - 1);
}

static uint32_t opcode_bit(enum ibv_wr_opcode opcode)
{
	return 1U << (opcode % 32);
}

/* The bytes of @wr to be copied, or why it cannot be taken. */
static always_inline int64_t measure(const struct dca_verbs_qp *qp,
				     const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	if (!(wr->send_flags & IBV_SEND_INLINE))
		return (uint32_t)wr->num_sge > qp->max_entries ? -EINVAL : 0;
	if (unlikely(wr->opcode >= IBV_WR_RDMA_READ &&
		     wr->opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD))
		return -EINVAL;
	if (wr->num_sge == 1) {
		length = wr->sg_list->length;
	} else if (wr->num_sge < 0) {
		return -EINVAL;
	} else {
		for (int i = 0; i < wr->num_sge; i++)
			length += wr->sg_list[i].length;
	}
	if (unlikely(length > qp->longest_copy))
		return qp->longest_copy ? -E2BIG : -EOPNOTSUPP;
	return (int64_t)length;
}

/*
 * The longest run from @first, which copies @length bytes. An opcode that is new
 * to the provider begins a run, as a refusal in the middle of one leaves a tail.
 */
static struct run plan_run(const struct dca_verbs_qp *qp,
			   const struct ibv_send_wr *first, uint32_t length)
{
	uint64_t room = min_u64(room_on_device(qp), room_in_depth(qp));
	uint64_t most_bytes = min_u64(SHARED_SLOT_SIZE, qp->longest_copy);
	struct run run = { 1, length };

	/* A shared slot is freed by the last request, so that must end last. */
	room = min_u64(room, qp->unordered ? 1 : LONGEST_RUN);
	for (const struct ibv_send_wr *wr = first->next; wr && run.count < room;
	     wr = wr->next, run.count++) {
		int64_t more = measure(qp, wr);
		uint64_t bytes = aligned(run.bytes) + (uint64_t)more;

		if (more < 0 || bytes > most_bytes ||
		    (wr->opcode != first->opcode &&
		     !(qp->accepted_opcodes & opcode_bit(wr->opcode))))
			break;
		run.bytes = (uint32_t)bytes;
	}
	return run;
}

/*
 * Fills @wrs with the library's copies of @count requests, each with a flight. The
 * inline ones go to @slot, and get one of @entries. Returns the request after them.
 */
static struct ibv_send_wr *build_run(struct dca_verbs_qp *qp,
				     struct ibv_send_wr *from, uint32_t count,
				     struct dca_slot slot,
				     struct ibv_send_wr *wrs,
				     struct ibv_sge *entries)
{
	struct dca_verbs_cq_stats *stats = &qp->cq->stats;
	uintptr_t to = (uintptr_t)slot.addr;

	for (struct ibv_send_wr *wr = wrs; wr < wrs + count; wr++) {
		*wr = *from;
		wr->next = wr + 1;
		if (from->send_flags & IBV_SEND_INLINE) {
			uint32_t length = gather((char *)to, from);

			wr->send_flags &= ~(unsigned int)IBV_SEND_INLINE;
			wr->sg_list = entries;
			wr->num_sge = length != 0;
			*entries++ = (struct ibv_sge){ to, length, slot.lkey };
			to = (uintptr_t)aligned(to + length);
			stats->copies += length != 0;
			stats->copied_bytes += length;
		}
		pace_signals(qp, wr, flight_begin(qp, wr, 0), qp->signal_every);
		from = from->next;
	}
	wrs[count - 1].next = NULL;
	flights_count(qp, count);
	return from;
}

/* Gives reservations to the @count newest flights. Returns the request after them. */
static struct ibv_send_wr *name_reservations(struct dca_verbs_qp *qp,
					     struct ibv_send_wr *from,
					     const struct ibv_send_wr *wrs,
					     uint32_t count)
{
	for (uint32_t i = 0; i < count; i++, from = from->next) {
		struct flight *flight = flight_of(qp->cq, wrs[i].wr_id);

		if (dca__reservations_name(qp, from, flight))
			flight->flags |= HAS_RESERVATIONS;
	}
	return from;
}

static void uncount_copies(struct dca_verbs_qp *qp,
			   const struct ibv_send_wr *refused, uint32_t count)
{
	for (; count; count--, refused = refused->next) {
		uint64_t length = (uint64_t)measure(qp, refused);

		qp->cq->stats.copies -= length != 0;
		qp->cq->stats.copied_bytes -= length;
	}
}

static int post_run(struct dca_verbs_qp *qp, struct ibv_send_wr **next,
		    struct run run)
{
	struct ibv_send_wr wrs[LONGEST_RUN], *after;
	struct ibv_sge entries[LONGEST_RUN];
	struct dca_slot slot = { 0 };
	uint32_t taken;
	int ret = run.bytes ? claim_slot(qp, qp->slots, run.bytes, &slot) : 0;

	if (unlikely(ret))
		return ret;
	after = build_run(qp, *next, run.count, slot, wrs, entries);
	if (qp->unsignaled && !dca__tail_leave(qp))
		add_own_signal(qp, &wrs[run.count - 1], newest_flight(qp));
	taken = flights_post(qp, wrs, run.count, &ret);

	if (unlikely(ret || !list_empty(&qp->unnamed))) {
		after = name_reservations(qp, *next, wrs, taken);
		uncount_copies(qp, after, run.count - taken);
	}
	if (run.bytes && taken) {
		newest_flight(qp)->flags |= HAS_SLOT;
		newest_flight(qp)->seq = slot.seq;
	} else if (run.bytes) {
		dca_qp_cancel(qp->slots, DCA_RING_SEND, 1);
	}
	if (taken)
		qp->accepted_opcodes |= opcode_bit(wrs->opcode);
	qp->cq->stats.requests += taken;
	*next = after;
	return ret;
}

int dca__take_some(struct dca_verbs_qp *qp, struct ibv_send_wr **next)
{
	int64_t length = measure(qp, *next);
	struct run run;
	int ret;

	if (unlikely(length < 0))
		return (int)length;
	if (unlikely(!room_in_depth(qp)))
		return -ENOSPC;
	if (qp->held || qp->failed || !room_on_device(qp)) {
		ret = dca__backlog_add(qp, *next, (uint32_t)length);
		if (!ret)
			*next = (*next)->next;
		return ret;
	}
	/* A pool that is too short for the run may serve its first request. */
	for (run = plan_run(qp, *next, (uint32_t)length);;
	     run = (struct run){ 1, (uint32_t)length }) {
		ret = post_run(qp, next, run);
		if (ret != -EAGAIN || run.count == 1)
			return ret;
	}
}
