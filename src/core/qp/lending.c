// SPDX-License-Identifier: BSD-2-Clause
#include "lending.h"

/* A cached buffer stays charged, but to no destination. */
static void move_charge(struct qp_set *set, const struct buffer *buffer,
			struct dest *from, struct dest *to)
{
	bool control = layout_is(buffer->layout, DCA_QP_CONTROL);

	dca__account_refund(set->heap, (struct account){ from, control },
			    buffer->pages);
	dca__account_charge(set->heap, (struct account){ to, control },
			    buffer->pages);
}

bool dca__cache_lend(struct dca_qp *qp)
{
	struct cache *cache = qp->cache;
	struct account account = qp_account(qp);

	if (!cache_stacked(cache) ||
	    dca__waiters_come_first(set_of(cache->store), qp) ||
	    !dca__account_fits_dest(cache->store->heap, account,
				    cache->layout->pages) ||
	    !dca__cache_unstack(cache, 1, &qp->buffer))
		return false;
	qp->buffer->owner = qp;
	move_charge(set_of(cache->store), qp->buffer, NULL, account.dest);
	return true;
}

void dca__cache_return(struct dca_qp *qp)
{
	struct cache *cache = qp->cache;

	move_charge(set_of(cache->store), qp->buffer, qp_body(qp)->dest, NULL);
	qp->buffer->yielding = false;
	shard_lock(cache->shard);
	cache_push(cache, qp->buffer);
	shard_unlock(cache->shard);
}

void dca__cache_join(struct dca_qp *qp)
{
	struct cache *cache = qp->cache;

	if (!cache->layout->cacheable ||
	    waiters_line_up(&set_of(cache->store)->waiters))
		return;
	/* Without room the QP works all the same, only slower. */
	if (cache->member_count + 1 == cache->room &&
	    dca__cache_resize(cache, 2 * cache->room))
		return;
	if (!cache->member_count++)
		list_add_tail(&cache->store->caches.active, &cache->node);
	list_add_tail(&cache->members, &qp->buffer->cache_node);
	qp->buffer->cache = cache;
}

/* It goes by paths, not by the stack, which a fork may have caught mid-send. */
static void close_cache(struct cache *cache)
{
	struct list unused;

	list_init(&unused);
	shard_lock(cache->shard);
	WRITE_ONCE(cache->top, cache->stack + 1);
	list_for_each_safe(node, &cache->members) {
		struct buffer *buffer =
			container_of(node, struct buffer, cache_node);

		if (!buffer_is_lent(buffer))
			list_move(&unused, &buffer->node);
		else if (buffer->owner->path == PATH_WARM)
			WRITE_ONCE(buffer->owner->path, PATH_TRACKED);
		dca__cache_leave(buffer);
	}
	shard_unlock(cache->shard);

	list_for_each_safe(node, &unused)
		dca__cache_release(container_of(node, struct buffer, node));
}

void dca__caches_close(struct qp_set *set)
{
	list_for_each_safe(node, &set->store.caches.active)
		close_cache(container_of(node, struct cache, node));
}

bool dca__caches_repack(struct qp_set *set)
{
	if (set->heap->mems.live.count < 2 ||
	    set->heap->mems.free_pages < set->device->config.unit_pages)
		return false;
	dca__caches_close(set);
	return true;
}

bool dca__reclaim(struct qp_set *set, uint64_t pages)
{
	const struct list *active = &set->store.caches.active;
	uint64_t freed = dca__leases_reclaim(&set->store), taken;

	list_for_each_safe(node, active) {
		if (freed >= pages)
			break;
		freed += dca__cache_reclaim(
			container_of(node, struct cache, node), pages - freed);
	}
	if (freed || pages == UINT64_MAX || !set->device->threaded ||
	    !list_has_several(active))
		return freed;

	/* A thread may have drained into one cache and drawn on the next. */
	taken = set->heap->mems.taken_pages;
	dca__caches_close(set);
	return set->heap->mems.taken_pages < taken;
}

void dca__qp_drop_buffer(struct dca_qp *qp)
{
	if (qp->buffer && qp->buffer->cache)
		dca__cache_return(qp);
	else if (qp->buffer)
		dca__buffer_release(qp->buffer, qp_account(qp));
	qp->buffer = NULL;
}
