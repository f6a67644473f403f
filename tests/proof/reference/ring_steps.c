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
	if (!claimed(qp))
		qp->sends_since_drained = 0;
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
					 .room = length,
					 .lkey = slot->lkey };
		range_take(range, qp->index);
	}
	qp->sends_since_drained += ring == DCA_RING_SEND ? count : 0;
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
	struct want want = sparse ? want_of_blocks(count, length) :
				    want_of_buffer(qp);

	want.ring = ring;
	error_if(&errors, !shape.depth, -EINVAL);
	error_if(&errors, count > shape.depth || length > shape.slot_size,
		 -E2BIG);
	/* Between these two it depends on how well the slots share pages. */
	error_if(&errors,
		 sparse && want.bytes >
				   limit_for(qp->asker.control, qp->asker.dest),
		 -E2BIG);
	error_if(&errors,
		 sparse && ret == -E2BIG &&
			 want.page_bytes > limit_for(qp->asker.control, false),
		 -E2BIG);
	error_if(&errors, claimed_on(qp, ring) + count > shape.depth, -ENOSPC);

	if (gave_error(&errors) || ret)
		require(!slots[0].addr);
	if (!ret)
		take_slots(qp, ring, count, sparse ? length : shape.slot_size,
			   slots);
	else if (!errors.any && qp->whole)
		check_yield(qp, ring, ret);
	else if (!errors.any)
		check_refusal(&qp->asker, &want, ret);
	note_attempt(qp, &want, ret);
}

int claim(struct ref_qp *qp, enum dca_ring ring, uint32_t count)
{
	struct dca_slot slots[MAX_DEPTH + 1];
	int ret;

	trace("qp %lld: claim on ring %lld: %lld slots", qp->index, ring,
	      count);
	before_attempt(qp);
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

	if ((ret == -EAGAIN || ret == -ENOMEM) && one_in(ref.dice, 4)) {
		check_step();
		step_wait(qp);
	}
}

static void claim_bytes(struct ref_qp *qp, enum dca_ring ring, uint32_t length)
{
	struct dca_slot slot = { 0 };
	int ret;

	trace("qp %lld: claim on ring %lld: %lld bytes", qp->index, ring,
	      length);
	before_attempt(qp);
	if (ring == DCA_RING_SEND && one_in(ref.dice, 4)) {
		int claimed =
			dca_qp_claim_many(&qp->rig.qp, 1, &length, &slot, &ret);

		require_eq(claimed, !ret);
	} else {
		ret = dca_qp_claim_bytes(qp->rig.qp, ring, length, &slot);
	}
	judge_claim(qp, ring, 1, length ? length : 1, ret, &slot);
}

void step_claim_bytes(struct ref_qp *qp)
{
	enum dca_ring ring = some_ring(qp);
	uint32_t most = ring_of(&qp->rig.attr, ring).slot_size;

	claim_bytes(qp, ring,
		    one_in(ref.dice, 8) ? most + roll(ref.dice, 2) :
					  roll(ref.dice, most + 1));
}

void claim_what_it_wants(struct ref_qp *qp)
{
	const struct want *want = &qp->asker.want;

	if (want->count == 1)
		claim_bytes(qp, want->ring, want->length);
	else if (want->count)
		claim(qp, want->ring, want->count);
	else if (qp_is(qp, DCA_QP_SPARSE))
		step_attach(qp);
	else
		claim(qp,
		      qp->rig.attr.send.depth ? DCA_RING_SEND : DCA_RING_RECV,
		      1);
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

/* Does to the reference what completing @seq does, and gives what that should. */
static int retire(struct ref_qp *qp, enum dca_ring ring, uint32_t seq)
{
	struct ref_ring *cursor = &qp->rings[ring];
	uint32_t count = seq + 1 - cursor->tail;

	if (count > claimed_on(qp, ring))
		return -ESTALE;
	if (!qp_is(qp, DCA_QP_UNORDERED)) {
		give_slots(qp, ring, cursor->tail, count);
		cursor->tail += count;
	} else if (count && !slot_range(qp, ring, seq)->retired) {
		give_slots(qp, ring, seq, 1);
		slot_range(qp, ring, seq)->retired = true;
		while (claimed_on(qp, ring) &&
		       slot_range(qp, ring, cursor->tail)->retired)
			cursor->tail++;
	} else {
		return -ESTALE;
	}
	recount_bytes(qp);
	return 0;
}

static void complete(struct ref_qp *qp, enum dca_ring ring, uint32_t count)
{
	uint32_t seq = qp->rings[ring].tail + count - 1;
	bool by_token = one_in(ref.dice, 2);
	int expected;

	trace("qp %lld: complete on ring %lld: seq %lld, by token %lld",
	      qp->index, ring, seq, by_token);
	expected = retire(qp, ring, seq);
	require_eq(by_token ? complete_by_token(qp, ring, seq) :
			      dca_qp_complete(qp->rig.qp, ring, seq),
		   expected);
}

void drain(struct ref_qp *qp)
{
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		while (claimed_on(qp, ring))
			complete(qp, ring,
				 qp_is(qp, DCA_QP_UNORDERED) ?
					 1 :
					 claimed_on(qp, ring));
	}
}

void step_complete_many(void)
{
	uint64_t tokens[QPS], user_data[QPS], owners[QPS];
	int results[QPS], expected[QPS], successes = 0;
	uint32_t count = 0;

	for (uint32_t left = roll(ref.dice, QPS + 1); left; left--) {
		struct ref_qp *qp = &ref_qps[roll(ref.dice, ref.qp_count)];
		enum dca_ring ring;
		uint32_t seq;

		if (!qp->rig.qp)
			continue;
		ring = some_ring(qp);
		seq = qp->rings[ring].tail + roll(ref.dice, 3);
		trace("qp %lld: complete on ring %lld: seq %lld, in a batch",
		      qp->index, ring, seq);
		tokens[count] = dca_qp_token(qp->rig.qp, ring, seq);
		expected[count] = retire(qp, ring, seq);
		user_data[count] = UINT64_MAX;
		owners[count] = expected[count] ? UINT64_MAX : qp->index;
		successes += !expected[count++];
	}
	require_eq(dca_pool_complete_many(rig.pool, count, tokens, user_data,
					  results),
		   successes);
	for (uint32_t i = 0; i < count; i++)
		require(results[i] == expected[i] && user_data[i] == owners[i]);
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
	for (uint32_t i = 1; valid && i <= count; i++)
		valid = !slot_range(qp, ring, qp->rings[ring].head - i)
				 ->retired;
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
	if (nth >= claimed_on(qp, ring) || range->retired)
		require_eq(ret, -ESTALE);
	else if (!range->addr)
		require(ret == -EPIPE || is_lost());
	else
		require(!ret && slot.addr == range->addr && slot.seq == seq &&
			slot.lkey == range->lkey && length == range->length);
}

void step_attach(struct ref_qp *qp)
{
	struct want want = want_of_buffer(qp);
	struct errors errors;
	int ret;

	trace("qp %lld: attach", qp->index);
	before_attempt(qp);
	ret = dca_qp_attach(qp->rig.qp);
	errors = errors_of_use(qp, ret);
	error_if(&errors, is_sparse_now(qp) && claimed(qp), -EBUSY);
	error_if(&errors,
		 qp->buffer_size > limit_for(qp->asker.control, qp->asker.dest),
		 -E2BIG);
	if (!gave_error(&errors) && ret) {
		require(!qp->whole);
		check_refusal(&qp->asker, &want, ret);
	} else if (!ret) {
		qp->held = true;
		note_grant(qp, true);
	}
	note_attempt(qp, &want, ret);
}

void step_detach(struct ref_qp *qp)
{
	trace("qp %lld: detach", qp->index);
	require_eq(dca_qp_detach(qp->rig.qp), claimed(qp) ? -EBUSY : 0);
	qp->held &= claimed(qp) != 0;
	recount_bytes(qp);
}
