// SPDX-License-Identifier: BSD-2-Clause
#include "ring.h"

void dca__ring_claim(struct dca_qp *qp, const struct claim *claim)
{
	struct buffer *buffer = qp->buffer;
	const struct ring_geometry *geometry =
		&buffer->layout->rings[claim->ring];
	const struct stretch *stretch = &buffer->stretches[claim->ring];
	struct cursor *cursor = qp_cursor(qp, claim->ring);

	for (uint32_t i = 0; i < claim->count; i++) {
		if (cursor->position == geometry->depth)
			cursor->position = 0;
		claim->slots[i] = slot_at(buffer, geometry, cursor->position++,
					  cursor->head + i);
		unpoison(claim->slots[i].addr, geometry->slot_size);
	}
	WRITE_ONCE(cursor->head, cursor->head + claim->count);

	if (cursor->position < geometry->depth &&
	    cursor->position - stretch->first >= stretch->count)
		dca__buffer_set_stretch(buffer, claim->ring, cursor->position);
}

int dca__ring_try_claim(struct dca_qp *qp, const struct claim *claim)
{
	struct cache *cache = qp->cache;
	const struct ring_geometry *geometry =
		&cache->layout->rings[claim->ring];
	const struct cursor *cursor = qp_cursor(qp, claim->ring);
	int ret = check_claim(geometry, claim);
	uint32_t path = qp->path;

	if (ret)
		return ret;
	if (path & PATH_ATTACHED && !buffer_is_usable(qp->buffer) &&
	    (qp->buffer->is_placed || dca__qp_wants_to_move(qp)))
		return NEEDS_SLOW_PATH;
	if (cursor_claimed(cursor) + claim->count > geometry->depth)
		return -ENOSPC;
	if (path & PATH_SPARSE)
		return dca__sparse_try_claim(qp, claim);

	if (!(path & PATH_ATTACHED)) {
		if (!try_attach(qp, cache, path))
			return NEEDS_SLOW_PATH;
		qp->send.position = 0;
	} else if (starts_a_lap(cursor, geometry, claim->count) &&
		   READ_ONCE(set_of(cache->store)->queue.queued)) {
		/* Others wait, so it may have to yield at the end of this lap. */
		return NEEDS_SLOW_PATH;
	}
	dca__ring_claim(qp, claim);
	return 0;
}

/* Of a slot that is at most a lap behind the head. */
static uint32_t position_of(const struct dca_qp *qp, enum dca_ring ring,
			    uint32_t seq)
{
	const struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t behind = cursor->head - seq;

	return cursor->position - behind +
	       (behind > cursor->position ? qp_layout(qp)->rings[ring].depth :
					    0);
}

static struct dca_slot find_in_buffer(const struct dca_qp *qp,
				      enum dca_ring ring, uint32_t seq)
{
	const struct buffer *buffer = qp->buffer;

	if (buffer->older && (int32_t)(seq - buffer->first_seq[ring]) < 0)
		buffer = buffer->older;
	return slot_at(buffer, &buffer->layout->rings[ring],
		       position_of(qp, ring, seq), seq);
}

void dca__ring_poison(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		      uint32_t count)
{
	if (!POISONING || !qp->buffer || buffer_outlasts_drain(qp->buffer) ||
	    qp_set(qp)->device->forked)
		return;
	for (uint32_t i = 0; i < count; i++)
		poison(find_in_buffer(qp, ring, seq + i).addr,
		       qp_layout(qp)->rings[ring].slot_size);
}

/* The word of buffer::retired that has a slot's bit, which it gives in @bit. */
static uint64_t *retired_word(const struct dca_qp *qp, enum dca_ring ring,
			      uint32_t seq, uint64_t *bit)
{
	uint32_t number = position_of(qp, ring, seq);

	for (enum dca_ring earlier = 0; earlier < ring; earlier++)
		number += qp_layout(qp)->rings[earlier].depth;
	*bit = UINT64_C(1) << number % 64;
	return &qp->buffer->retired[number / 64];
}

/* For a seq that lies within the cursor. */
static bool retired_early(struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	uint64_t bit;

	if (!qp->cache->unordered)
		return false;
	if (qp_is_sparse_now(qp))
		return !dca__sparse_find(qp, ring, seq);
	return *retired_word(qp, ring, seq, &bit) & bit;
}

static void mark_retired(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
			 bool retired)
{
	uint64_t bit, *word = retired_word(qp, ring, seq, &bit);

	*word = retired ? *word | bit : *word & ~bit;
}

/* Which slots a completion or a cancellation gives back. */
enum end {
	OLDEST,
	NEWEST
};

static void move_cursor(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
			enum end end)
{
	struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t seq = end == OLDEST ? cursor->tail : cursor->head - count;

	dca__ring_poison(qp, ring, seq, count);
	if (end == NEWEST) {
		cursor->position = position_of(qp, ring, seq);
		WRITE_ONCE(cursor->head, seq);
		return;
	}
	for (uint32_t i = 0; qp->cache->unordered && i < count; i++)
		mark_retired(qp, ring, seq + i, false);
	WRITE_ONCE(cursor->tail, seq + count);
}

static int give_back(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
		     enum end end)
{
	/* A device takes its pages back before the flush completions come. */
	struct buffer *buffer = qp_buffer(qp);
	bool drains;

	if (!count)
		return 0;
	if (qp_is_sparse_now(qp))
		return end == OLDEST ? dca__sparse_complete(qp, ring, count) :
				       dca__sparse_cancel(qp, ring, count);

	drains = buffer && !buffer_outlasts_drain(buffer) &&
		 count == qp_claimed(qp);
	if (qp_is_on_fast_path(qp)) {
		if (drains && (dca__buffer_is_in_emptying_mem(buffer) ||
			       !try_detach(qp, qp->cache, qp->path)))
			return NEEDS_SLOW_PATH;
		move_cursor(qp, ring, count, end);
		return 0;
	}
	move_cursor(qp, ring, count, end);
	if (buffer && buffer->older)
		dca__qp_finish_move(qp);
	if (drains)
		dca__qp_drop_buffer(qp);
	return 0;
}

static bool is_within(const struct cursor *cursor, uint32_t seq)
{
	return seq - cursor->tail < cursor_claimed(cursor);
}

static int complete_unordered(struct dca_qp *qp, enum dca_ring ring,
			      uint32_t seq)
{
	const struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t count = 1;

	if (!is_within(cursor, seq))
		return -ESTALE;
	if (qp_is_sparse_now(qp)) {
		struct block *block = dca__sparse_find(qp, ring, seq);

		return block ? dca__sparse_retire(qp, ring, block) : -ESTALE;
	}
	if (retired_early(qp, ring, seq))
		return -ESTALE;
	if (seq != cursor->tail) {
		dca__ring_poison(qp, ring, seq, 1);
		mark_retired(qp, ring, seq, true);
		return 0;
	}
	while (is_within(cursor, seq + count) &&
	       retired_early(qp, ring, seq + count))
		count++;
	return give_back(qp, ring, count, OLDEST);
}

int dca__ring_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	const struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t count = seq + 1 - cursor->tail;

	if (qp->cache->unordered)
		return complete_unordered(qp, ring, seq);
	return count > cursor_claimed(cursor) ?
		       -ESTALE :
		       give_back(qp, ring, count, OLDEST);
}

int dca__ring_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	const struct cursor *cursor = qp_cursor(qp, ring);

	if (count > cursor_claimed(cursor))
		return -EINVAL;
	for (uint32_t i = 1; qp->cache->unordered && i <= count; i++) {
		if (retired_early(qp, ring, cursor->head - i))
			return -EINVAL;
	}
	return give_back(qp, ring, count, NEWEST);
}

void dca__rings_clear(struct dca_qp *qp)
{
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		give_back(qp, ring, cursor_claimed(qp_cursor(qp, ring)),
			  OLDEST);
}

int dca__ring_find(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		   struct dca_slot *slot, uint32_t *length)
{
	const struct buffer *buffer = qp_buffer(qp);
	uint32_t found_length;

	if (!is_within(qp_cursor(qp, ring), seq) ||
	    retired_early(qp, ring, seq))
		return -ESTALE;
	if (qp_is_sparse_now(qp)) {
		const struct block *block = dca__sparse_find(qp, ring, seq);

		*slot = slot_of_block(block, seq);
		found_length = block->length;
	} else if (buffer && !buffer_was_dropped(buffer)) {
		*slot = find_in_buffer(qp, ring, seq);
		found_length = buffer->layout->rings[ring].slot_size;
	} else {
		return -EPIPE;
	}
	if (length)
		*length = found_length;
	return 0;
}

uint32_t dca__ring_claimed(const struct dca_qp *qp, enum dca_ring ring)
{
	const struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t claimed = cursor_claimed(cursor);
	uint64_t bit;

	if (qp_is_sparse_now(qp)) {
		dca__sparse_bytes(qp, ring, &claimed);
	} else if (qp->cache->unordered) {
		for (uint32_t seq = cursor->tail; seq != cursor->head; seq++)
			claimed -= (*retired_word(qp, ring, seq, &bit) & bit) !=
				   0;
	}
	return claimed;
}

uint64_t dca__qp_bytes(const struct dca_qp *qp)
{
	const struct buffer *buffer = qp_buffer(qp);
	uint64_t bytes = 0;

	if (qp_body(qp)->borrows)
		return READ_ONCE(
			((struct borrower *)(uintptr_t)qp_user_data(qp))->held);
	if (buffer)
		return bytes_in(buffer->layout->pages) *
		       (buffer->older ? 2 : 1);
	for (enum dca_ring ring = 0; qp_is_sparse_now(qp) && ring < RINGS;
	     ring++)
		bytes += dca__sparse_bytes(qp, ring, NULL);
	return bytes;
}
