// SPDX-License-Identifier: BSD-2-Clause
#include "ring.h"

/* A search through fewer slots than this is not worth remembering. */
#define SHORT_RING 8U

static void count_attached(struct dca_qp *qp, int change)
{
	uint32_t *count = qp_is_on_fast_path(qp) ?
				  &qp->cache->slots->attached_qps :
				  &qp_set(qp)->sparse_attached;

	ADD_ONCE(*count, change);
}

static void append(struct dca_qp *qp, struct cursor *cursor,
		   struct block *block, uint32_t length, struct dca_slot *slot)
{
	block->length = length;
	block_set_tag(block, qp_id(qp), block_class(block));
	if (cursor_claimed(cursor))
		sparse_link(qp->cache, cursor, block, rounded_size(length));
	else
		cursor->newest = block->next;
	if (qp->cache->unordered)
		block->stamp = cursor->head;
	*slot = slot_of_block(block, cursor->head);
	unpoison(slot->addr, length);
	WRITE_ONCE(cursor->head, cursor->head + 1);
}

int dca__sparse_try_claim(struct dca_qp *qp, const struct claim *claim)
{
	struct cache *cache = qp->cache;
	uint32_t length = claim_length(cache->layout, claim);
	struct bin *bin = &cache->slots->of[class_of(length)];
	struct cursor *cursor = qp_cursor(qp, claim->ring);

	if (bin_count(bin) < claim->count ||
	    !try_charge(qp, cache, qp->path,
			(uint64_t)claim->count * bin->size))
		return NEEDS_SLOW_PATH;
	if (!qp_claimed(qp))
		count_attached(qp, 1);
	for (uint32_t i = 0; i < claim->count; i++) {
		struct block *block = bin_peek(bin);

		bin_pop(bin);
		append(qp, cursor, block, length, &claim->slots[i]);
	}
	return 0;
}

void dca__sparse_claim(struct dca_qp *qp, const struct claim *claim,
		       uint32_t last_block)
{
	const struct table *table = slot_table(qp->cache);
	struct block *last = block_at(table, last_block);

	if (claim->loan) {
		*claim->loan = last;
		return;
	}
	if (!qp_claimed(qp))
		count_attached(qp, 1);
	for (uint32_t i = 0; i < claim->count; i++) {
		struct block *block = block_at(table, last->next);

		block_unlink(table, block);
		append(qp, qp_cursor(qp, claim->ring), block, block->length,
		       &claim->slots[i]);
	}
}

static struct block *walk(const struct table *table, struct block *block,
			  int32_t steps)
{
	for (; steps > 0; steps--)
		block = block_at(table, block->next);
	for (; steps < 0; steps++)
		block = block_at(table, block->prev);
	return block;
}

static uint32_t distance(uint32_t from, uint32_t to)
{
	return min_u32(from - to, to - from);
}

static struct block *find_unordered(const struct table *table,
				    const struct cursor *cursor, uint32_t seq)
{
	struct block *newest = block_at(table, cursor->newest);
	int32_t step = seq - cursor->tail < cursor->head - seq ? 1 : -1;
	struct block *start = step > 0 ? walk(table, newest, 1) : newest,
		     *block = start;

	while ((int32_t)(seq - block->stamp) * step > 0) {
		block = walk(table, block, step);
		if (block == start)
			break;
	}
	return block->stamp == seq ? block : NULL;
}

/* Walks from the nearest of the oldest, the newest, and the last one found. */
struct block *dca__sparse_find(struct dca_qp *qp, enum dca_ring ring,
			       uint32_t seq)
{
	const struct table *table = slot_table(qp->cache);
	const struct cursor *cursor = qp_cursor(qp, ring);
	struct last_found *last_found = &qp->cache->last_found;
	struct block *block = block_at(table, cursor->newest);
	uint32_t from = cursor->head - 1;

	if (qp->cache->unordered)
		return find_unordered(table, cursor, seq);
	/* In the circle, the newest is also the one before the oldest. */
	if (seq - cursor->tail < from - seq)
		from = cursor->tail - 1;
	if (!qp_is_on_fast_path(qp) || cursor_claimed(cursor) < SHORT_RING)
		return walk(table, block, (int32_t)(seq - from));

	if (last_found->qp == qp && last_found->ring == ring &&
	    distance(last_found->seq, seq) < distance(from, seq)) {
		block = last_found->block;
		from = last_found->seq;
	}
	*last_found = (struct last_found){
		qp, walk(table, block, (int32_t)(seq - from)), ring, seq
	};
	return last_found->block;
}

void dca__sparse_free(struct dca_qp *qp, struct block *block)
{
	struct cache *cache = qp->cache;

	poison(block_addr(block), block->length);
	dca__dest_refund(qp_set(qp), qp_annex(qp)->dest,
			 rounded_size(block->length));
	if (mem_is_emptying(block->mem))
		dca__block_free(&cache->store->slabs, block);
	else
		dca__bin_give(cache->store,
			      &cache->slots->of[block_class(block)], block);
}

/* Takes a block out of its ring and frees it. The caller moves head or tail. */
static int remove_block(struct dca_qp *qp, struct cursor *cursor,
			struct block *block)
{
	struct cache *cache = qp->cache;
	const struct table *table = slot_table(cache);
	bool fast = qp_is_on_fast_path(qp);

	if (fast && !try_cache_block(qp, cache->slots, qp->path, block))
		return NEEDS_SLOW_PATH;
	/* The inline completion of a last slot does not look at @last_found. */
	if (fast && cache->last_found.qp == qp &&
	    (cache->last_found.block == block ||
	     cursor_claimed(cursor) < SHORT_RING))
		cache->last_found.qp = NULL;
	if (block == block_at(table, cursor->newest))
		cursor->newest = block->prev;
	block_unlink(table, block);
	if (!fast)
		dca__sparse_free(qp, block);
	return 0;
}

static struct block *oldest_block(const struct dca_qp *qp,
				  const struct cursor *cursor)
{
	const struct table *table = slot_table(qp->cache);

	return walk(table, block_at(table, cursor->newest), 1);
}

int dca__sparse_retire(struct dca_qp *qp, enum dca_ring ring,
		       struct block *block)
{
	struct cursor *cursor = qp_cursor(qp, ring);
	bool last = block_is_alone(slot_table(qp->cache), block);
	int ret = remove_block(qp, cursor, block);

	if (ret)
		return ret;
	if (last)
		WRITE_ONCE(cursor->tail, cursor->head);
	else
		WRITE_ONCE(cursor->tail,
			   qp->cache->unordered ?
				   oldest_block(qp, cursor)->stamp :
				   cursor->tail + 1);
	if (last && !qp_claimed(qp))
		count_attached(qp, -1);
	return 0;
}

int dca__sparse_complete(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	const struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t end = cursor->tail + count;
	int ret = 0;

	while (!ret && cursor->tail != end)
		ret = dca__sparse_retire(qp, ring, oldest_block(qp, cursor));
	return ret;
}

int dca__sparse_cancel(struct dca_qp *qp, enum dca_ring ring, uint32_t count)
{
	struct cursor *cursor = qp_cursor(qp, ring);

	/* Half of a cancellation could not be taken up again. */
	if (count > 1 && qp_is_on_fast_path(qp))
		return NEEDS_SLOW_PATH;
	while (count--) {
		int ret = remove_block(qp, cursor,
				       block_at(slot_table(qp->cache),
						cursor->newest));

		if (ret)
			return ret;
		WRITE_ONCE(cursor->head, cursor->head - 1);
	}
	if (!qp_claimed(qp))
		count_attached(qp, -1);
	return 0;
}

uint64_t dca__sparse_bytes(const struct dca_qp *qp, enum dca_ring ring,
			   uint32_t *count)
{
	const struct table *table = slot_table(qp->cache);
	const struct cursor *cursor = qp_cursor(qp, ring);
	uint32_t blocks = cursor_claimed(cursor);
	uint64_t bytes = 0;

	if (blocks) {
		struct block *newest = block_at(table, cursor->newest),
			     *block = walk(table, newest, 1);

		bytes = rounded_size(block->length);
		if (!qp->cache->unordered) {
			bytes += (uint64_t)(newest->stamp - block->stamp) *
				 GRAIN;
		} else {
			for (blocks = 1; block != newest; blocks++) {
				block = walk(table, block, 1);
				bytes += rounded_size(block->length);
			}
		}
	}
	if (count)
		*count = blocks;
	return bytes;
}
