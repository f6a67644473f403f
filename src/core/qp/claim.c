// SPDX-License-Identifier: BSD-2-Clause
/* Claims that need the pool, and holds. */
#include "ring.h"
#include "sparse.h"
#include "supply.h"

static int check_usable(struct dca_qp *qp)
{
	qp_set(qp)->placer->await_ops(qp);
	if (qp_set(qp)->device->lost)
		return -ENODEV;
	if (qp_body(qp)->quiesced || qp_set(qp)->placer->was_dropped(qp))
		return -EPIPE;
	return 0;
}

static int attach_whole(struct dca_qp *qp)
{
	return qp->buffer ? 0 : qp_set(qp)->placer->attach(qp);
}

static uint64_t limit_of(const struct dca_qp *qp)
{
	struct account account = qp_account(qp);

	return dca__account_limit(qp_set(qp)->heap, account.control,
				  account.dest);
}

/* Sets @pages to what it would wait for, once that is known. */
static int try_claim(struct dca_qp *qp, const struct claim *claim,
		     uint64_t *pages)
{
	const struct layout *layout = qp_layout(qp);
	const struct ring_geometry *geometry = &layout->rings[claim->ring];
	const struct cursor *cursor = qp_cursor(qp, claim->ring);
	uint32_t length = claim->length ? claim->length : geometry->slot_size;
	int ret = check_usable(qp);
	bool sparse, lapped;

	if (ret)
		return ret;
	sparse = layout_is(layout, DCA_QP_SPARSE) && !qp_has_whole_buffer(qp);
	*pages = sparse ? dca__sparse_pages(claim->count, length) :
			  layout->pages;
	if (sparse && *pages > limit_of(qp))
		return -E2BIG;
	if (cursor_claimed(cursor) + claim->count > geometry->depth)
		return -ENOSPC;
	if (claim->ring == DCA_RING_SEND && dca__wait_must_yield(qp))
		return refuse(&layout->store->device->stats.refused_turn);

	ret = sparse ? dca__sparse_back(qp, claim->ring, claim->count, length) :
		       attach_whole(qp);
	if (ret)
		return ret;

	lapped = starts_a_lap(cursor, geometry, claim->count);
	dca__ring_claim(qp, claim);
	if (lapped && claim->ring == DCA_RING_SEND && !qp_has_turn(qp))
		dca__wait_note_lap(qp);
	return 0;
}

int dca__pool_claim(struct dca_qp *qp, const struct claim *claim)
{
	int ret = check_claim(&qp_layout(qp)->rings[claim->ring], claim);
	uint64_t pages = 0;

	if (ret)
		return ret;
	dca__qp_rehome(qp);
	do {
		ret = try_claim(qp, claim, &pages);
		dca__qp_to_slow_path(qp);
	} while (ret == LOOK_AGAIN);
	dca__wait_note_result(qp, ret, pages);
	return ret;
}

static int try_hold(struct dca_qp *qp)
{
	const struct layout *layout = qp_layout(qp);
	int ret = check_usable(qp);
	struct buffer *buffer;

	if (ret)
		return ret;
	if (layout->pages >
	    min_u64(limit_of(qp), pages_for(DCA_MAX_BUFFER_SIZE)))
		return -E2BIG;
	if (qp->buffer && qp->buffer->is_sparse)
		return -EBUSY;
	ret = attach_whole(qp);
	if (ret)
		return ret;

	buffer = qp->buffer;
	buffer->held = true;
	buffer->yielding = false;
	dca__cache_leave(buffer);
	for (uint32_t i = 0; i < buffer->extents.count; i++)
		unpoison(buffer->extents.items[i].addr,
			 (size_t)bytes_in(buffer->extents.items[i].pages));
	return 0;
}

int dca__qp_hold(struct dca_qp *qp)
{
	int ret;

	do {
		ret = try_hold(qp);
		dca__qp_to_slow_path(qp);
	} while (ret == LOOK_AGAIN);
	dca__wait_note_result(qp, ret, qp_layout(qp)->pages);

	return ret;
}

int dca__qp_end_hold(struct dca_qp *qp)
{
	if (qp_claimed(qp))
		return -EBUSY;
	if (qp->buffer && qp->buffer->lingers)
		qp->buffer->held = false;
	else
		dca__qp_drop_buffer(qp);
	return 0;
}
