// SPDX-License-Identifier: BSD-2-Clause
#include "attach.h"

/* Passes of packing, which come twice each idle_ns. */
#define RECEIVE_PASSES 8U

void dca__qp_bind(struct dca_qp *qp, struct buffer *buffer)
{
	WRITE_ONCE(buffer->owner, qp);
	qp->buffer = buffer;
}

static void release(struct dca_qp *qp, struct buffer *buffer)
{
	struct qp_set *set = qp_set(qp);

	dca__dest_refund(set, qp_annex(qp)->dest,
			 bytes_in(buffer->layout->pages));
	buffer->held = buffer->yielding = false;
	if (buffer->is_placed || dca__buffer_is_in_emptying_mem(buffer))
		dca__buffer_free(buffer);
	else
		dca__bin_give(&set->store, &qp->cache->buffers, buffer);
}

/*
 * Receives may never complete, and a QP that moves is slow until they do. So
 * all that were posted must first be seen to complete, within a few passes.
 */
static bool receives_flow(struct dca_qp *qp, uint32_t pass)
{
	const struct cursor *cursor = qp_cursor(qp, DCA_RING_RECV);
	struct buffer *buffer = qp->buffer;

	if (!cursor_claimed(cursor))
		return true;
	if (buffer->recv_owner != qp ||
	    pass - buffer->recv_pass > RECEIVE_PASSES) {
		buffer->recv_owner = qp;
		buffer->recv_head = cursor->head;
		buffer->recv_pass = pass;
	}
	return (int32_t)(cursor->tail - buffer->recv_head) >= 0;
}

bool dca__qp_wants_to_move(struct dca_qp *qp)
{
	const struct buffer *buffer = qp->buffer;
	uint32_t pass = READ_ONCE(buffer->layout->store->packing_pass);

	/* The addresses of a held, placed or direct buffer are promised. */
	return dca__buffer_is_in_emptying_mem(buffer) &&
	       !buffer_outlasts_drain(buffer) && !buffer->older &&
	       !layout_is(buffer->layout, DCA_QP_DIRECT) &&
	       buffer->move_tried != pass && receives_flow(qp, pass);
}

void dca__qp_start_move(struct dca_qp *qp)
{
	struct buffer *older = qp->buffer, *buffer;
	uint64_t bytes = bytes_in(older->layout->pages), *retired;
	struct qp_set *set = qp_set(qp);
	struct dest *dest = qp_annex(qp)->dest;
	struct shortage shortage;

	older->move_tried = set->store.packing_pass;
	if (set->queue.queued ||
	    !dca__dest_add(dest, bytes, qp->cache->dest_cap))
		return;
	buffer = dca__bin_take(&qp->cache->buffers);
	if (!buffer && dca__buffer_take(older->layout, &buffer, &shortage)) {
		dca__dest_refund(set, dest, bytes);
		return;
	}

	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		buffer->first_seq[ring] = qp_cursor(qp, ring)->head;
	retired = buffer->retired;
	buffer->retired = older->retired;
	older->retired = retired;
	buffer->older = older;
	set->moving_qps++;
	dca__qp_bind(qp, buffer);
}

void dca__qp_finish_move(struct dca_qp *qp)
{
	struct buffer *buffer = qp->buffer;
	bool in_use = false;

	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		const struct cursor *cursor = qp_cursor(qp, ring);
		uint32_t *first = &buffer->first_seq[ring];

		/* It stays between the two, which completions and cancels move. */
		if ((int32_t)(*first - cursor->head) > 0)
			*first = cursor->head;
		if ((int32_t)(*first - cursor->tail) < 0)
			*first = cursor->tail;
		in_use |= *first != cursor->tail;
	}
	if (in_use)
		return;
	release(qp, buffer->older);
	buffer->older = NULL;
	qp_set(qp)->moving_qps--;
}

void dca__qp_drop_buffer(struct dca_qp *qp)
{
	struct buffer *buffer = qp->buffer;

	CHECK(!buffer || !buffer->older);
	qp->buffer = NULL;
	if (buffer)
		release(qp, buffer);
}
