// SPDX-License-Identifier: BSD-2-Clause
/* Finding QPs that an unsignaled send keeps attached. */
#include <limits.h>

#include "pool.h"

/* Gives the owner, if it is due to be reported. */
static struct dca_qp *sample(struct buffer *buffer, uint64_t now_ns)
{
	struct dca_qp *qp = buffer->owner;

	if (!buffer_is_lent(buffer) || !cursor_claimed(&qp->send) ||
	    qp_body(qp)->quiesced) {
		buffer->stall.owner = NULL;
		return NULL;
	}
	if (buffer->stall.owner != qp ||
	    buffer->stall.tail != READ_ONCE(qp->send.tail)) {
		buffer->stall.owner = qp;
		buffer->stall.tail = READ_ONCE(qp->send.tail);
		buffer->stall.since_ns = now_ns;
		return NULL;
	}
	if (sub_or_zero(now_ns, buffer->stall.since_ns) <
	    buffer->layout->store->device->config.idle_ns)
		return NULL;
	buffer->stall.since_ns = now_ns;
	return qp;
}

int dca_pool_find_stalled(struct dca_pool *pool, uint64_t now_ns, uint32_t max,
			  struct dca_qp **qps)
{
	uint32_t found = 0;

	if (!pool || !qps || !max || max > INT_MAX)
		return -EINVAL;

	pool_enter(pool);
	list_for_each(node, &pool->set.store.buffers.all) {
		struct buffer *buffer = container_of(node, struct buffer, node);
		/* Only through a cache does a buffer change hands meanwhile. */
		struct shard *shard = buffer->cache ? buffer->cache->shard :
						      NULL;
		struct dca_qp *qp;

		shard_lock(shard);
		qp = sample(buffer, now_ns);
		shard_unlock(shard);
		if (qp)
			qps[found++] = qp;
		if (found == max) {
			/* The next call goes on from here. */
			list_move(node, &pool->set.store.buffers.all);
			break;
		}
	}
	pool_leave(pool);
	return (int)found;
}
