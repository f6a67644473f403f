// SPDX-License-Identifier: BSD-2-Clause
/* Claims that need the pool, and holds. */
#include "ring.h"

static int check_usable(struct dca_qp *qp)
{
	dca__qp_await_ops(qp);
	if (qp_pool(qp)->lost)
		return -ENODEV;
	if (qp_body(qp)->quiesced || (qp_placed(qp) && dca__placed_dropped(qp)))
		return -EPIPE;
	return 0;
}

/* Gives RETRY if it dropped the pool's lock, whether or not it attached. */
static int attach_whole(struct dca_qp *qp)
{
	int ret;

	if (qp->buffer)
		return 0;
	if (qp_placed(qp))
		return dca__placed_attach(qp);

	ret = dca__buffer_attach(qp);
	for (enum dca_ring ring = 0; !ret && ring < RINGS; ring++)
		qp_cursor(qp, ring)->position = 0;
	return ret;
}

static uint64_t limit_of(const struct dca_qp *qp)
{
	struct account account = qp_account(qp);

	return dca__quota_limit(qp_pool(qp), account.control, account.dest);
}

/* Sets @pages to what it would wait for, once that is known. */
static int try_claim(struct dca_qp *qp, const struct claim *claim,
		     uint64_t *pages)
{
	const struct layout *layout = qp_body(qp)->layout;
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
		return refuse(&layout->pool->stats.refused_turn);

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
	int ret = check_claim(&qp_body(qp)->layout->rings[claim->ring], claim);
	uint64_t pages = 0;

	if (ret)
		return ret;
	dca__qp_rehome(qp);
	do {
		ret = try_claim(qp, claim, &pages);
		dca__qp_to_slow_path(qp);
	} while (ret == RETRY);
	dca__wait_note_result(qp, ret, pages);
	return ret;
}

static int try_hold(struct dca_qp *qp)
{
	const struct layout *layout = qp_body(qp)->layout;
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

int dca_qp_attach(struct dca_qp *qp)
{
	int ret;

	if (!qp)
		return -EINVAL;

	dca__qp_enter(qp);
	do {
		ret = try_hold(qp);
		dca__qp_to_slow_path(qp);
	} while (ret == RETRY);
	dca__wait_note_result(qp, ret, qp_body(qp)->layout->pages);
	dca__qp_leave(qp);
	return ret;
}

int dca_qp_detach(struct dca_qp *qp)
{
	int ret = 0;

	if (!qp)
		return -EINVAL;

	dca__qp_enter(qp);
	if (qp_claimed(qp))
		ret = -EBUSY;
	else if (qp->buffer && qp->buffer->lingers)
		qp->buffer->held = false;
	else
		dca__qp_drop_buffer(qp);
	dca__qp_leave(qp);
	return ret;
}
