// SPDX-License-Identifier: BSD-2-Clause
#include "stats.h"
#include "../cache/lease.h"
#include "../qp/ring.h"

uint64_t dca__attached_qps(const struct dca_pool *pool)
{
	const struct qp_set *set = &pool->set;
	const struct store *store = &set->store;
	uint32_t sparse = set->sparse_attached;

	for (uint32_t i = 0; i < pool->device.shards.count * ACCOUNTS; i++) {
		const struct class_bins *bins =
			store->caches.class_bins[i / ACCOUNTS][BLOCK_SLOT]
						[i % ACCOUNTS];

		sparse += bins ? READ_ONCE(bins->attached_qps) : 0;
	}
	return sparse +
	       sub_or_zero(store->buffers.count,
			   dca__store_census(store).buffers + set->moving_qps +
				   set->queue.granted_buffers +
				   set->device_placer.attaching);
}

uint64_t dca__leases_out(const struct dca_pool *pool)
{
	const struct store *store = &pool->set.store;

	return lease_table(store)->count -
	       dca__store_census(store).blocks[BLOCK_LEASE];
}

/* Statistics count memory that is granted to a QP's turn as free. */
static uint64_t pages_granted_in(struct qp_set *set, const struct list *turns)
{
	const struct table *table = &set->store.slabs.blocks[BLOCK_SLOT];
	uint64_t pages = 0;

	list_for_each(node, turns) {
		const struct waiter *waiter =
			container_of(node, struct waiter, node);

		if (waiter->grant != GRANT_MEMORY)
			continue;
		if (!waiter->count)
			pages += dca__waiter_pages(waiter);
		for (uint32_t i = 0, index = body_of_waiter(waiter)->granted;
		     i < waiter->count; i++) {
			pages += dca__slab_count_cached(&set->store.slabs,
							block_at(table, index));
			index = block_at(table, index)->next;
		}
	}
	return pages;
}

static struct dca_pool_stats pool_stats(struct dca_pool *pool)
{
	const struct mems *mems = &pool->heap.mems;
	struct qp_set *set = &pool->set;
	struct dca_pool_stats stats = pool->device.stats;
	uint64_t cached[BLOCK_KINDS];

	dca__store_cached_pages(&set->store, cached);
	cached[BLOCK_SLOT] += pages_granted_in(set, &set->queue.told) +
			      pages_granted_in(set, &set->queue.told_earlier);
	list_for_each(node, &set->queue.inboxes)
		cached[BLOCK_SLOT] += pages_granted_in(
			set, &container_of(node, struct inbox, node)->qps);

	stats.unit_size = bytes_in(pool->device.config.unit_pages);
	stats.idle_ns = pool->device.config.idle_ns;
	stats.linger_ns = linger_ns(&pool->schedule, stats.idle_ns);
	stats.registered_bytes = bytes_in(mems->registered_pages);
	stats.attached_bytes =
		bytes_in(mems->pages_by_use[USE_RINGS] - cached[BLOCK_SLOT]);
	stats.leased_bytes =
		bytes_in(mems->taken_pages - mems->pages_by_use[USE_RINGS] -
			 cached[BLOCK_LEASE]);
	stats.free_bytes = bytes_in(mems->free_pages + cached[BLOCK_SLOT] +
				    cached[BLOCK_LEASE]);
	stats.stale_bytes = bytes_in(sub_or_zero(
		mems->registered_pages, mems->free_pages + mems->taken_pages));
	stats.hugetlb_bytes = bytes_in(mems->pages_by_backing[BACKING_HUGETLB]);
	stats.thp_bytes = bytes_in(mems->pages_by_backing[BACKING_THP]);
	stats.mems = mems_count(mems);
	stats.stale_mems = mems->stale_count;
	stats.emptying_mems = mems->emptying_count;
	stats.qps = set->qps.by_id.count;
	stats.attached_qps = min_u64(dca__attached_qps(pool), stats.qps);
	stats.idle_qps = stats.qps - stats.attached_qps;
	stats.waiting_qps =
		set->queue.queued - set->queue.leases_queued + set->queue.turns;
	stats.waiting_leases = set->queue.leases_queued;
	stats.quiesced_qps = set->qps.quiesced;
	stats.dests = pool->heap.dests.by_index.count;
	stats.leases = dca__leases_out(pool);
	stats.device_lost = pool->device.lost;
	return stats;
}

struct dca_qp_info dca__qp_info(const struct dca_qp *qp)
{
	const struct qp_body *body = qp_body(qp);
	const struct layout *layout = qp_layout(qp);
	const struct buffer *buffer;
	struct dca_qp_info info = {
		.buffer_size = bytes_in(layout->pages),
		.qp_num = (uint32_t)*qp_number(qp),
		.dest_index = qp_annex(qp)->dest ? qp_annex(qp)->dest->index :
						   DCA_NO_DEST,
	};

	if (waiter_waits(&body->waiter))
		info.state |= DCA_QP_STATE_WAITING;
	if (body->quiesced)
		info.state |= DCA_QP_STATE_QUIESCED;

	shard_lock(qp->cache->shard);
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		info.claimed[ring] = dca__ring_claimed(qp, ring);
	info.charged_bytes = dca__qp_bytes(qp);
	info.attached_bytes = bytes_in(pages_for(info.charged_bytes));
	buffer = qp_buffer(qp);
	if (info.attached_bytes)
		info.state |= DCA_QP_STATE_ATTACHED;
	if (buffer && buffer->held)
		info.state |= DCA_QP_STATE_HELD;
	if (buffer && layout_is(layout, DCA_QP_DIRECT))
		info.base_addr = (uintptr_t)buffer->addr;
	shard_unlock(qp->cache->shard);
	return info;
}

int dca_pool_query(struct dca_pool *pool, struct dca_pool_stats *stats)
{
	struct dca_pool_stats found;

	if (!pool)
		return -EINVAL;
	pool_enter(pool);
	found = pool_stats(pool);
	dca__pool_leave(pool);
	return dca_struct_write(&found, sizeof(found), stats);
}

int dca_qp_query(struct dca_qp *qp, struct dca_qp_info *info)
{
	struct dca_qp_info found;

	if (!qp)
		return -EINVAL;
	pool_enter(qp_pool(qp));
	found = dca__qp_info(qp);
	dca__pool_leave(qp_pool(qp));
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
		found.attached_bytes = dest_bytes(dest);
		found.qps = dest->qps;
		found.index = dest->index;
	}
	dca__pool_leave(pool);
	return dest ? dca_struct_write(&found, sizeof(found), info) : -ENOENT;
}
