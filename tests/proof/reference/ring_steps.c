// SPDX-License-Identifier: BSD-2-Clause
/* Steps that take and give back slots and holds. */
#include <string.h>

#include "reference.h"

#define SPARSE_ALIGNMENT 64

/* The older of two buffers goes with the last slot that lies in it. */
static bool uses_older_buffer(struct ref_qp *qp)
{
	bool in_use = false;

	for (struct ref_ring *ring = qp->rings; ring < qp->rings + RINGS;
	     ring++) {
		if (ring->moved_at > ring->head)
			ring->moved_at = ring->head;
		in_use |= ring->moved_at > ring->tail;
	}
	return in_use;
}

static void note_move(struct ref_qp *qp)
{
	if (!qp->whole || qp->moving || !ref.before.emptying_mems ||
	    rig_info(qp->rig.qp).charged_bytes == qp->buffer_size)
		return;
	require(!qp->held && !qp_is(qp, DCA_QP_DIRECT));
	qp->moving = true;
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		qp->rings[ring].moved_at = qp->rings[ring].head;
}

void recount_bytes(struct ref_qp *qp)
{
	if (!rig_places_pages() && !qp->held && !claimed(qp))
		qp->whole = false;
	if (qp->dropped)
		return;
	qp->moving = qp->moving && uses_older_buffer(qp);
	if (is_sparse_now(qp))
		qp->bytes = sum_slots(qp, block_bytes);
	else
		qp->bytes = qp->whole ? qp->buffer_size << qp->moving : 0;
}

static void give_slots(struct ref_qp *qp, enum dca_ring ring, uint32_t seq,
		       uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		range_give(slot_range(qp, ring, seq + i));
}

void forget_slots(struct ref_qp *qp)
{
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		give_slots(qp, ring, qp->rings[ring].tail,
			   claimed_on(qp, ring));
}

static bool needs_runs(const struct ref_qp *qp)
{
	const struct dca_qp_attr *attr = &qp->rig.attr;

	return qp_is(qp, DCA_QP_DIRECT) || attr->send.slot_size > PAGE ||
	       attr->sge.slot_size > PAGE || attr->recv.slot_size > PAGE;
}

static struct errors errors_of_use(const struct ref_qp *qp, int ret)
{
	struct errors errors = { .ret = ret };

	trace("  gave %lld", ret);
	error_if(&errors, is_lost(), -ENODEV);
	error_if(&errors, qp->quiesced || qp->dropped, -EPIPE);
	return errors;
}

static void note_grant(struct ref_qp *qp, bool whole)
{
	uint64_t before = qp->bytes;

	qp->whole = whole;
	recount_bytes(qp);
	if (qp->bytes > before)
		check_grant(qp);
}

static void take_slots(struct ref_qp *qp, enum dca_ring ring, uint32_t count,
		       uint32_t length, const struct dca_slot *slots)
{
	note_move(qp);
	for (const struct dca_slot *slot = slots; slot < slots + count;
	     slot++) {
		struct range *range = slot_range(qp, ring, slot->seq);

		require_eq(slot->seq, qp->rings[ring].head++);
		require(!is_sparse_now(qp) ||
			!((uintptr_t)slot->addr % SPARSE_ALIGNMENT));
		*range = (struct range){ .addr = slot->addr,
					 .length = length,
					 .lkey = slot->lkey };
		range_take(range, qp->index);
	}
	rig_check_slot(&qp->rig, ring, &slots[count - 1]);
	rig_catch_up(&qp->rig);
	note_grant(qp, !is_sparse_now(qp));
}

static void judge_claim(struct ref_qp *qp, enum dca_ring ring, uint32_t count,
			uint32_t length, int ret, const struct dca_slot *slots)
{
	struct dca_ring_attr shape = ring_of(&qp->rig.attr, ring);
	struct errors errors = errors_of_use(qp, ret);
	bool sparse = is_sparse_now(qp);
	uint64_t bytes = qp->buffer_size;

	if (sparse && length)
		bytes = count * align_up(block_bytes(length), PAGE);
	error_if(&errors, !shape.depth, -EINVAL);
	error_if(&errors, count > shape.depth || length > shape.slot_size,
		 -E2BIG);
	/* Between these two it depends on how well the slots share pages. */
	error_if(&errors,
		 sparse &&
			 count * block_bytes(length) > limit_for(qp, qp->dest),
		 -E2BIG);
	error_if(&errors,
		 sparse && ret == -E2BIG && bytes > limit_for(qp, false),
		 -E2BIG);
	error_if(&errors, claimed_on(qp, ring) + count > shape.depth, -ENOSPC);

	if (gave_error(&errors) || ret)
		require(!slots[0].addr);
	if (!ret)
		take_slots(qp, ring, count, sparse ? length : shape.slot_size,
			   slots);
	else if (!errors.any && qp->whole)
		require(ret == -EAGAIN && ref.before.waiting_qps &&
			ring == DCA_RING_SEND && !qp->held &&
			!qp_is(qp, DCA_QP_CONTROL));
	else if (!errors.any)
		check_refusal(qp, ret, bytes,
			      sparse ? length > PAGE : needs_runs(qp));
	note_attempt(qp, ret);
}

int claim(struct ref_qp *qp, enum dca_ring ring, uint32_t count)
{
	struct dca_slot slots[MAX_DEPTH + 1];
	int ret;

	trace("qp %lld: claim on ring %lld: %lld slots", qp->index, ring,
	      count);
	slots[0].addr = NULL;
	ret = dca_qp_claim(qp->rig.qp, ring, count, slots);
	if (count)
		judge_claim(qp, ring, count,
			    ring_of(&qp->rig.attr, ring).slot_size, ret, slots);
	else
		require(!ret && !slots[0].addr);
	return ret;
}

static enum dca_ring some_ring(const struct ref_qp *qp)
{
	enum dca_ring ring = roll(ref.dice, RINGS + 1) % RINGS;

	return ring_of(&qp->rig.attr, ring).depth || one_in(ref.dice, 16) ?
		       ring :
		       DCA_RING_SEND;
}

/* Most often 1, and at times a count that is just too large. */
static uint32_t some_count(uint32_t most)
{
	if (!one_in(ref.dice, 3))
		return 1;
	return roll(ref.dice, (most < 8 || one_in(ref.dice, 8) ? most : 8) + 2);
}

void step_claim(struct ref_qp *qp)
{
	enum dca_ring ring = some_ring(qp);
	int ret =
		claim(qp, ring, some_count(ring_of(&qp->rig.attr, ring).depth));

	if (ret == -EAGAIN && one_in(ref.dice, 4))
		step_wait(qp);
}

void step_claim_bytes(struct ref_qp *qp)
{
	enum dca_ring ring = some_ring(qp);
	uint32_t most = ring_of(&qp->rig.attr, ring).slot_size;
	uint32_t length = one_in(ref.dice, 8) ? most + roll(ref.dice, 2) :
						roll(ref.dice, most + 1);
	struct dca_slot slot = { 0 };
	int ret;

	trace("qp %lld: claim on ring %lld: %lld bytes", qp->index, ring,
	      length);
	ret = dca_qp_claim_bytes(qp->rig.qp, ring, length, &slot);
	judge_claim(qp, ring, 1, length ? length : 1, ret, &slot);
}

static int complete_by_token(struct ref_qp *qp, enum dca_ring ring,
			     uint32_t seq)
{
	uint64_t callers_bits = (uint64_t)seq << DCA_TOKEN_BITS;
	uint64_t token = dca_qp_token(qp->rig.qp, ring, seq);
	uint64_t user_data = UINT64_MAX;
	int ret = dca_pool_complete(rig.pool, token | callers_bits, &user_data);

	require_eq(token >> DCA_TOKEN_BITS, 0);
	require_eq(user_data, ret ? UINT64_MAX : qp->index);
	return ret;
}

static void complete(struct ref_qp *qp, enum dca_ring ring, uint32_t count)
{
	uint32_t seq = qp->rings[ring].tail + count - 1;
	bool valid = count <= claimed_on(qp, ring);
	bool by_token = one_in(ref.dice, 2);

	trace("qp %lld: complete on ring %lld: seq %lld, by token %lld",
	      qp->index, ring, seq, by_token);
	if (valid) {
		give_slots(qp, ring, qp->rings[ring].tail, count);
		qp->rings[ring].tail += count;
	}
	require_eq(by_token ? complete_by_token(qp, ring, seq) :
			      dca_qp_complete(qp->rig.qp, ring, seq),
		   valid ? 0 : -ESTALE);
	recount_bytes(qp);
}

void drain(struct ref_qp *qp)
{
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		if (claimed_on(qp, ring))
			complete(qp, ring, claimed_on(qp, ring));
	}
}

/* From the seq before the last retired, to the one after the newest. */
void step_complete(struct ref_qp *qp)
{
	enum dca_ring ring = some_ring(qp);

	complete(qp, ring, roll(ref.dice, claimed_on(qp, ring) + 3) - 1);
}

void step_cancel(struct ref_qp *qp)
{
	enum dca_ring ring = some_ring(qp);
	uint32_t count = some_count(claimed_on(qp, ring));
	bool valid = count <= claimed_on(qp, ring);

	trace("qp %lld: cancel on ring %lld: %lld slots", qp->index, ring,
	      count);
	if (valid) {
		qp->rings[ring].head -= count;
		give_slots(qp, ring, qp->rings[ring].head, count);
	}
	require_eq(dca_qp_cancel(qp->rig.qp, ring, count), valid ? 0 : -EINVAL);
	rig_catch_up(&qp->rig);
	recount_bytes(qp);
}

void step_find_slot(struct ref_qp *qp)
{
	enum dca_ring ring = some_ring(qp);
	uint32_t nth = roll(ref.dice, claimed_on(qp, ring) + 2) - 1;
	uint32_t seq = qp->rings[ring].tail + nth, length;
	const struct range *range = slot_range(qp, ring, seq);
	struct dca_slot slot;
	int ret;

	trace("qp %lld: find on ring %lld: seq %lld", qp->index, ring, seq);
	ret = dca_qp_find_slot(qp->rig.qp, ring, seq, &slot, &length);
	if (nth >= claimed_on(qp, ring))
		require_eq(ret, -ESTALE);
	else if (!range->addr)
		require(ret == -EPIPE || is_lost());
	else
		require(!ret && slot.addr == range->addr && slot.seq == seq &&
			slot.lkey == range->lkey && length == range->length);
}

void step_attach(struct ref_qp *qp)
{
	struct errors errors;
	int ret;

	trace("qp %lld: attach", qp->index);
	ret = dca_qp_attach(qp->rig.qp);
	errors = errors_of_use(qp, ret);
	error_if(&errors, is_sparse_now(qp) && claimed(qp), -EBUSY);
	error_if(&errors, qp->buffer_size > limit_for(qp, qp->dest), -E2BIG);
	if (!gave_error(&errors) && ret) {
		require(!qp->whole);
		check_refusal(qp, ret, qp->buffer_size, needs_runs(qp));
	} else if (!ret) {
		qp->held = true;
		note_grant(qp, true);
	}
	note_attempt(qp, ret);
}

void step_detach(struct ref_qp *qp)
{
	trace("qp %lld: detach", qp->index);
	require_eq(dca_qp_detach(qp->rig.qp), claimed(qp) ? -EBUSY : 0);
	qp->held &= claimed(qp) != 0;
	recount_bytes(qp);
}
