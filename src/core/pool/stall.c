// SPDX-License-Identifier: BSD-2-Clause
/* Finding QPs that an unsignaled send keeps attached. */
#include <limits.h>

#include "stall.h"
#include "stats.h"

/* A unit of about 1 ms still measures STALL_URGENT_NS, and reaches 26 days. */
#define MAX_TIME_SHIFT 20U

/* A QP has 32 bits for the time, so the unit is as coarse as idle_ns requires. */
static unsigned int time_shift(const struct dca_pool *pool)
{
	return (unsigned int)min_u64(
		sub_or_zero(log2_round_up(pool->device.config.idle_ns), 24),
		MAX_TIME_SHIFT);
}

/* Whether the QP is due to be reported. It enters no shard, so nobody is held up. */
static bool sample(const struct dca_pool *pool, struct stall_search *search,
		   struct dca_qp *qp, uint64_t now_ns)
{
	uint64_t patience_ns = pool->device.config.idle_ns;
	uint32_t now = (uint32_t)(now_ns >> time_shift(pool)), tail;
	struct qp_body *body;

	if (!qp || !qp->cache || !cursor_claimed(&qp->send) ||
	    qp_body(qp)->quiesced)
		return false;
	/* A service signals its own sends. */
	if (dca__waiter_inbox(qp_waiter(qp)) != &pool->set.queue.inbox)
		return false;
	body = qp_body(qp);
	tail = READ_ONCE(qp->send.tail);
	/* The clock may also have stepped back. */
	if (body->stall_tail != tail ||
	    (int32_t)(now - body->stall_since) < 0) {
		body->stall_tail = tail;
		body->stall_since = now;
		body->stall_reported = false;
	}
	if (!body->stall_reported && dca__others_need_its_memory(qp)) {
		patience_ns = min_u64(patience_ns, STALL_URGENT_NS);
		search->has_urgent = true;
	}
	if (now - body->stall_since <
	    max_u64(patience_ns >> time_shift(pool), 1))
		return false;
	body->stall_since = now;
	body->stall_reported = true;
	return true;
}

/*
 * Moves on to the next buffer or slot that has a record, and gives the QP that
 * had it last, or NULL. Gives false after the last.
 */
static bool next_owner(const struct dca_pool *pool, struct stall_search *search,
		       struct dca_qp **qp)
{
	const struct store *store = &pool->set.store;
	const struct table *slots = &store->slabs.blocks[BLOCK_SLOT];

	if (!search->in_slots &&
	    dca__table_seek(&store->buffers, &search->index)) {
		*qp = READ_ONCE(store_buffer(store, search->index++)->owner);
		return true;
	}
	if (!search->in_slots)
		search->index = 0;
	search->in_slots = true;
	if (!dca__table_seek(slots, &search->index))
		return false;
	*qp = qptable_at(&pool->set.qps,
			 block_holder(block_at(slots, search->index++)));
	return true;
}

uint32_t dca__find_stalled(struct dca_pool *pool, struct stall_search *search,
			   uint64_t now_ns, uint32_t max, struct dca_qp **qps)
{
	uint32_t found = 0;
	struct dca_qp *qp;

	for (uint32_t work = 0; found < max && work < SLICE; work++) {
		if (!next_owner(pool, search, &qp)) {
			search->index = 0;
			search->in_slots = false;
			break;
		}
		if (sample(pool, search, qp, now_ns))
			qps[found++] = qp;
	}
	return found;
}

int dca_pool_find_stalled(struct dca_pool *pool, uint64_t now_ns, uint32_t max,
			  struct dca_qp **qps)
{
	struct stall_search search;
	uint32_t found = 0;
	bool resumed;

	if (!pool || !qps || !max || max > INT_MAX)
		return -EINVAL;

	pool_enter(pool);
	search = pool->stall_search;
	resumed = search_is_under_way(&search);
	while (found < max && !pool->device.torn &&
	       (search_is_under_way(&search) || dca__attached_qps(pool))) {
		found += dca__find_stalled(pool, &search, now_ns, max - found,
					   qps + found);
		if (search_is_under_way(&search))
			dca__device_yield(&pool->device);
		else if (resumed)
			resumed = false;
		else
			break;
	}
	/* If @qps is full, the next call goes on from here. */
	pool->stall_search = search;
	dca__pool_leave(pool);
	return (int)found;
}
