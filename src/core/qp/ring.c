// SPDX-License-Identifier: BSD-2-Clause
#include "ring.h"
#include "sparse.h"

static void claim_whole(const struct buffer *buffer, struct cursor *cursor,
			const struct claim *claim)
{
	const struct ring_geometry *geometry =
		&buffer->layout->rings[claim->ring];
	uint32_t position = cursor->position, seq = cursor->head;
	struct dca_slot *slot = claim->slots;

	for (uint32_t left = claim->count, run; left; left -= run) {
		size_t stride = geometry->stride;
		struct dca_slot next;

		if (position == geometry->depth)
			position = 0;
		next = slot_at(buffer, geometry, position, seq);
		run = buffer->extents.count == 1 && !geometry->gap ?
			      min_u32(left, geometry->depth - position) :
			      1;
		position += run;
		for (uint32_t end = seq + run; seq != end; seq++) {
			unpoison(next.addr, geometry->slot_size);
			*slot++ =
				(struct dca_slot){ next.addr, next.lkey, seq };
			next.addr = (char *)next.addr + stride;
		}
	}
}

void dca__ring_claim(struct dca_qp *qp, const struct claim *claim)
{
	const struct buffer *buffer = qp->buffer;
	const struct ring_geometry *geometry =
		&buffer->layout->rings[claim->ring];
	struct cursor *cursor = qp_cursor(qp, claim->ring);

	if (buffer->is_sparse) {
		for (uint32_t i = 0; i < claim->count; i++)
			dca__sparse_slot(&buffer->sparse, claim->ring,
					 cursor->head + i, &claim->slots[i]);
	} else {
		claim_whole(buffer, cursor, claim);
	}
	if (starts_a_lap(cursor, geometry, claim->count))
		cursor->position -= geometry->depth;
	cursor->position += claim->count;
	WRITE_ONCE(cursor->head, cursor->head + claim->count);
}

/* Gives the slot's length. */
static uint32_t find_slot(const struct dca_qp *qp, enum dca_ring ring,
			  uint32_t seq, struct dca_slot *slot)
{
	const struct buffer *buffer = qp->buffer;
	const struct ring_geometry *geometry = &buffer->layout->rings[ring];

	if (buffer->is_sparse)
		return dca__sparse_slot(&buffer->sparse, ring, seq, slot);
	*slot = slot_at(buffer, geometry,
			position_of(qp_cursor(qp, ring), geometry->depth, seq),
			seq);
	return geometry->slot_size;
}

void dca__ring_poison(struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		      uint32_t count)
{
	struct dca_slot slot;

	if (!POISONING || !qp->buffer || buffer_outlasts_drain(qp->buffer))
		return;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t length = find_slot(qp, ring, seq + i, &slot);

		poison(slot.addr, length);
	}
}

int dca__shard_claim(struct dca_qp *qp, const struct claim *claim)
{
	uint8_t path = READ_ONCE(qp->path);
	struct cursor *cursor = qp_cursor(qp, claim->ring);
	const struct ring_geometry *geometry;
	struct buffer *buffer;
	int ret;

	if (path < PATH_COLD)
		return NEEDS_SLOW_PATH;
	buffer = path == PATH_COLD ? cache_top(qp->cache) : qp->buffer;
	if (!buffer || (path == PATH_WATCHED && buffer_was_dropped(buffer)))
		return NEEDS_SLOW_PATH;

	geometry = &buffer->layout->rings[claim->ring];
	ret = check_claim(geometry, claim);
	if (ret)
		return ret;
	if (cursor_claimed(cursor) + claim->count > geometry->depth)
		return -ENOSPC;

	if (path == PATH_COLD) {
		warm_up(qp, qp->cache, buffer);
		cursor->position = 0;
	} else if (starts_a_lap(cursor, geometry, claim->count) &&
		   READ_ONCE(set_of(buffer->layout->store)->waiters.queued)) {
		return NEEDS_SLOW_PATH;
	}
	dca__ring_claim(qp, claim);
	return 0;
}

/* Which slots a completion or a cancellation gives back. */
enum end {
	OLDEST,
	NEWEST
};

/* Gives the seq of the first. */
static uint32_t give_back(struct dca_qp *qp, enum dca_ring ring, uint32_t count,
			  enum end end)
{
	struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t seq = end == OLDEST ? cursor->tail : cursor->head - count;

	dca__ring_poison(qp, ring, seq, count);
	if (end == OLDEST) {
		WRITE_ONCE(cursor->tail, seq + count);
	} else {
		cursor->position = position_of(
			cursor, qp_layout(qp)->rings[ring].depth, seq);
		WRITE_ONCE(cursor->head, seq);
	}
	return seq;
}

static int give_back_on_shard(struct dca_qp *qp, enum dca_ring ring,
			      uint32_t count, enum end end)
{
	bool warm = qp->path == PATH_WARM;
	bool drains;

	if (!count)
		return 0;
	drains = count == cursor_claimed(qp_cursor(qp, ring));
	if (drains && !warm && !buffer_outlasts_drain(qp->buffer) &&
	    count == qp_claimed(qp))
		return NEEDS_SLOW_PATH;
	give_back(qp, ring, count, end);
	if (drains && warm)
		cool_down(qp, qp->cache);
	return 0;
}

static int give_back_on_pool(struct dca_qp *qp, enum dca_ring ring,
			     uint32_t count, enum end end)
{
	uint32_t seq;

	if (!count)
		return 0;
	seq = give_back(qp, ring, count, end);
	/* A device takes its pages back before the flush completions come. */
	if (!qp->buffer)
		return 0;
	if (qp->buffer->is_sparse)
		dca__sparse_retire(qp, ring, seq, count);
	if (!qp_claimed(qp) && !buffer_outlasts_drain(qp->buffer))
		dca__qp_drop_buffer(qp);
	return 0;
}

static int give_back_slots(struct dca_qp *qp, enum dca_ring ring,
			   uint32_t count, enum end end)
{
	return qp_is_on_fast_path(qp) ?
		       give_back_on_shard(qp, ring, count, end) :
		       give_back_on_pool(qp, ring, count, end);
}

int dca__ring_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t seq)
{
	int32_t count = slots_up_to(qp_cursor(qp, ring), seq);

	return count < 0 ? count :
			   give_back_slots(qp, ring, (uint32_t)count, OLDEST);
}

int dca__ring_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	if (count > cursor_claimed(qp_cursor(qp, ring)))
		return -EINVAL;
	return give_back_slots(qp, ring, count, NEWEST);
}

int dca__ring_find(const struct dca_qp *qp, enum dca_ring ring, uint32_t seq,
		   struct dca_slot *slot, uint32_t *length)
{
	uint32_t found_length;

	if (slots_up_to(qp_cursor(qp, ring), seq) <= 0)
		return -ESTALE;
	if (!qp->buffer || buffer_was_dropped(qp->buffer))
		return -EPIPE;
	found_length = find_slot(qp, ring, seq, slot);
	if (length)
		*length = found_length;
	return 0;
}
