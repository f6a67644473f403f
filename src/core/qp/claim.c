// SPDX-License-Identifier: BSD-2-Clause
/* Claims that need the pool, and holds. */
#include "device_placer.h"
#include "ring.h"
#include "supply.h"
#include "turns.h"

static int check_usable(struct dca_qp *qp)
{
	struct qp_set *set = qp_set(qp);

	dca__placed_await_ops(qp);
	if (set->device->lost)
		return -ENODEV;
	return qp_body(qp)->quiesced || dca__placed_dropped(qp) ? -EPIPE : 0;
}

static bool can_ever_fit(const struct request *request)
{
	return request->pages <= dca__account_limit(request->set->heap,
						    request->account, false) &&
	       (!request->dest || request->bytes <= request->dest_cap);
}

static int attach_whole(struct dca_qp *qp)
{
	struct request request;
	int ret;

	if (qp->buffer)
		return 0;
	dca__request_of_qp(&request, qp, 0, 0);
	ret = qp_placed(qp) ? dca__placed_attach(&request) :
			      dca__supply(&request);
	if (ret)
		return ret;
	dca__qp_bind(qp, request.buffer);
	for (enum dca_ring ring = 0; !request.buffer->is_placed && ring < RINGS;
	     ring++)
		qp_cursor(qp, ring)->position = 0;
	return 0;
}

static bool others_come_first(const struct dca_qp *qp)
{
	return !waiter_has_turn(qp_waiter(qp)) &&
	       dca__waiters_come_first(qp_set(qp), qp_waiter(qp),
				       layout_account(qp_layout(qp)),
				       qp_annex(qp)->dest);
}

/* Yielding is of use only if it can end in the buffer being freed. */
static bool must_yield(struct dca_qp *qp)
{
	struct buffer *buffer = qp->buffer;

	buffer->yielding = buffer->yielding && !buffer->held &&
			   !layout_is(buffer->layout, DCA_QP_CONTROL) &&
			   !cursor_claimed(qp_cursor(qp, DCA_RING_RECV)) &&
			   (!qp_placed(qp) || dca__placed_can_detach(qp)) &&
			   others_come_first(qp);
	return buffer->yielding;
}

static int claim_in_buffer(struct dca_qp *qp, const struct claim *claim)
{
	const struct ring_geometry *geometry =
		&qp_layout(qp)->rings[claim->ring];
	bool sends = claim->ring == DCA_RING_SEND;
	int ret;

	if (qp->buffer && sends && must_yield(qp))
		return refuse(&qp_set(qp)->device->stats.refused_turn);
	if (qp->buffer && dca__qp_wants_to_move(qp))
		dca__qp_start_move(qp);
	ret = attach_whole(qp);
	if (ret)
		return ret;

	if (sends &&
	    starts_a_lap(qp_cursor(qp, claim->ring), geometry, claim->count))
		qp->buffer->yielding = others_come_first(qp);
	dca__ring_claim(qp, claim);
	return 0;
}

static int claim_blocks(struct dca_qp *qp, const struct claim *claim,
			struct request *request)
{
	int ret = dca__supply(request);

	if (ret)
		return ret;
	dca__sparse_claim(qp, claim, request->last_block);
	dca__bin_refill(&request->set->store,
			&qp->cache->slots->of[class_of(request->order.length)],
			&request->order);
	return 0;
}

static int try_claim(struct dca_qp *qp, const struct claim *claim)
{
	const struct layout *layout = qp_layout(qp);
	struct request request;

	if (qp_is_sparse_now(qp)) {
		dca__request_of_qp(&request, qp, claim->count,
				   claim_length(layout, claim));
		if (!can_ever_fit(&request))
			return -E2BIG;
	}
	if (cursor_claimed(qp_cursor(qp, claim->ring)) + claim->count >
	    layout->rings[claim->ring].depth)
		return -ENOSPC;
	return qp_is_sparse_now(qp) ? claim_blocks(qp, claim, &request) :
				      claim_in_buffer(qp, claim);
}

static int try_hold(struct dca_qp *qp)
{
	struct request request;
	struct buffer *buffer;
	int ret;

	dca__request_of_qp(&request, qp, 0, 0);
	if (!can_ever_fit(&request) || request.bytes > DCA_MAX_BUFFER_SIZE)
		return -E2BIG;
	if (qp_is_sparse_now(qp) && qp_claimed(qp))
		return -EBUSY;
	ret = attach_whole(qp);
	if (ret)
		return ret;

	buffer = qp->buffer;
	buffer->held = true;
	buffer->yielding = false;
	for (uint32_t i = 0; i < buffer->extents.count; i++)
		unpoison(buffer->extents.items[i].addr,
			 (size_t)bytes_in(buffer->extents.items[i].pages));
	return 0;
}

/* A refused QP remembers what it wanted. If it had a turn, it is back in line. */
static void note_refusal(struct dca_qp *qp, const struct claim *claim,
			 bool had_turn)
{
	uint32_t count = claim && qp_is_sparse_now(qp) ? claim->count : 0;
	uint32_t length = count ? claim_length(qp_layout(qp), claim) : 0;
	struct waiter *waiter = qp_waiter(qp);
	struct qp_set *set = qp_set(qp);
	bool lapsed = waiter->state == WAIT_LAPSED, same;
	bool returns = (waiter_has_turn(waiter) || lapsed) &&
		       !set->device->lost;

	if (waiter_waits(waiter) && !(had_turn && waiter_has_turn(waiter)))
		return;
	dca__turn_release(set, waiter);
	same = waiter->count == count && (!count || waiter->length == length);
	if (!returns)
		dca__wait_end(set, waiter);
	/* It fits the bit-field, as a count is at most DCA_MAX_DEPTH. */
	waiter->count = count & (2 * DCA_MAX_DEPTH - 1);
	waiter->length = length;
	if (!returns)
		return;

	waiter->has_failed |= !lapsed;
	dca__queue_move(set, waiter,
			waiter->stood_aside ? WAIT_ASIDE : WAIT_IN_LINE);
	dca__queue_unpark(set, dca__waiter_dest(waiter));
	/* The same turn would fail again, so wait for more than its own grant to be freed. */
	if (same && !lapsed) {
		waiter_set_stuck(&set->queue, waiter, true);
		set->heap->has_more_room = false;
	}
}

/* Makes a claim, or with none a hold. */
static int attempt(struct dca_qp *qp, const struct claim *claim)
{
	struct waiter *waiter = qp_waiter(qp);
	bool had_turn = false;
	int ret;

	/* While the lock is dropped, a turn may come and the QP may change path. */
	do {
		had_turn |= waiter_has_turn(waiter);
		dca__turn_release(qp_set(qp), waiter);
		ret = check_usable(qp);
		if (!ret)
			ret = claim ? try_claim(qp, claim) : try_hold(qp);
		dca__qp_to_slow_path(qp);
	} while (ret == LOOK_AGAIN);

	if (ret == -EAGAIN || ret == -ENOMEM)
		note_refusal(qp, claim, had_turn);
	else if (!ret || had_turn || waiter->state == WAIT_LAPSED)
		dca__wait_end(qp_set(qp), waiter);
	return ret;
}

int dca__claim(struct dca_qp *qp, const struct claim *claim)
{
	int ret = check_claim(&qp_layout(qp)->rings[claim->ring], claim);

	if (ret) {
		if (waiter_has_turn(qp_waiter(qp)))
			dca__wait_end(qp_set(qp), qp_waiter(qp));
		return ret;
	}
	dca__qp_follow_thread(qp);
	return attempt(qp, claim);
}

int dca__qp_hold(struct dca_qp *qp)
{
	return attempt(qp, NULL);
}

int dca__qp_end_hold(struct dca_qp *qp)
{
	if (qp_claimed(qp))
		return -EBUSY;
	if (qp->buffer && qp->buffer->is_placed)
		qp->buffer->held = false;
	else
		dca__qp_drop_buffer(qp);
	return 0;
}
