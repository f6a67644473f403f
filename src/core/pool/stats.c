// SPDX-License-Identifier: BSD-2-Clause
#include "stats.h"
#include "pool.h"

struct dca_pool_stats dca__pool_stats(const struct dca_pool *pool)
{
	const struct mems *mems = &pool->heap.mems;
	struct census census = dca__caches_census(&pool->set.store);
	uint64_t cached =
		census.cached_pages + pool->set.store.leases.idle_pages;
	struct dca_pool_stats stats = pool->device.stats;

	stats.unit_size = bytes_in(pool->device.config.unit_pages);
	stats.idle_ns = pool->device.config.idle_ns;
	stats.registered_bytes = bytes_in(mems->registered_pages);
	stats.attached_bytes = bytes_in(mems->taken_pages - cached -
					pool->set.store.leases.pages);
	stats.leased_bytes = bytes_in(pool->set.store.leases.pages);
	stats.free_bytes = bytes_in(mems->free_pages + cached);
	stats.stale_bytes = bytes_in(sub_or_zero(
		mems->registered_pages, mems->free_pages + mems->taken_pages));
	stats.hugetlb_bytes = bytes_in(mems->pages_by_backing[BACKING_HUGETLB]);
	stats.thp_bytes = bytes_in(mems->pages_by_backing[BACKING_THP]);
	stats.mems = mems_count(mems);
	stats.stale_mems = mems->stale_count;
	stats.qps = pool->set.qps.by_id.count;
	stats.idle_qps = pool->set.qps.by_id.count - census.attached;
	stats.attached_qps = census.attached;
	stats.waiting_qps = pool->set.waiters.queued + pool->set.waiters.turns;
	stats.quiesced_qps = pool->set.qps.quiesced;
	stats.dests = pool->heap.dests.by_gid.count;
	stats.leases = pool->set.store.leases.count;
	stats.device_lost = pool->device.lost;
	return stats;
}

struct dca_qp_info dca__qp_info(const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);
	const struct buffer *buffer = qp->buffer;
	struct dca_qp_info info = {
		.buffer_size = bytes_in(qp_layout(qp)->pages),
		.qp_num = body->qp_num,
		.dest_index = body->dest ? body->dest->index : DCA_NO_DEST,
	};

	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		info.claimed[ring] = cursor_claimed(qp_cursor(qp, ring));
	if (body->wait_state != WAIT_NONE)
		info.state |= DCA_QP_STATE_WAITING;
	if (body->quiesced)
		info.state |= DCA_QP_STATE_QUIESCED;
	if (!buffer)
		return info;

	info.state |= DCA_QP_STATE_ATTACHED;
	if (buffer->held)
		info.state |= DCA_QP_STATE_HELD;
	info.attached_bytes = bytes_in(buffer->pages);
	if (layout_is(qp_layout(qp), DCA_QP_DIRECT))
		info.base_addr = (uintptr_t)buffer->addr;
	return info;
}

int dca_pool_query(struct dca_pool *pool, struct dca_pool_stats *stats)
{
	struct dca_pool_stats found;

	if (!pool)
		return -EINVAL;
	pool_enter(pool);
	found = dca__pool_stats(pool);
	pool_leave(pool);
	return dca_struct_write(&found, sizeof(found), stats);
}

int dca_qp_query(struct dca_qp *qp, struct dca_qp_info *info)
{
	struct dca_qp_info found;

	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	found = dca__qp_info(qp);
	dca__qp_leave(qp);
	return dca_struct_write(&found, sizeof(found), info);
}

int dca_pool_query_dest(struct dca_pool *pool, const uint8_t *gid,
			struct dca_dest_info *info)
{
	struct dca_dest_info found = { 0 };
	const struct dest *dest;

	if (!pool || !gid || !info)
		return -EINVAL;

	pool_enter(pool);
	dest = dca__dest_find(&pool->heap.dests, gid);
	if (dest) {
		found.attached_bytes = bytes_in(dest->pages);
		found.qps = dest->qps;
		found.index = dest->index;
	}
	pool_leave(pool);
	return dest ? dca_struct_write(&found, sizeof(found), info) : -ENOENT;
}
