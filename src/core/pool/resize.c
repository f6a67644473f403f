// SPDX-License-Identifier: BSD-2-Clause
/* The public calls that grow and shrink a pool at once. */
#include "../qp/growth.h"
#include "pool.h"

int dca_pool_grow(struct dca_pool *pool, uint64_t size)
{
	const struct pool_config *config;
	uint64_t pages;
	int ret;

	if (!pool || !size)
		return -EINVAL;
	config = &pool->device.config;
	pages = round_up(pages_for(size), config->unit_pages);
	if (pages > min_u64(config->cap_pages, config->largest_mem_pages))
		return -E2BIG;

	pool_enter(pool);
	ret = dca__resize_begin(&pool->heap);
	if (!ret)
		ret = pages > dca__heap_room(&pool->heap) ?
			      dca__refuse_growth(&pool->set) :
			      dca__heap_add_mem(&pool->heap, pages);
	dca__resize_end(&pool->heap);
	dca__pool_leave(pool);
	return ret;
}

static int shrink(struct dca_pool *pool, uint64_t reserved_size, uint64_t *key)
{
	struct qp_set *set = &pool->set;
	const struct mems *mems = &set->heap->mems;
	uint64_t floor_pages = set->device->config.floor_pages;
	int ret;

	/* Flush only as many bins as there are now, since senders may keep opening more. */
	for (uint32_t bins = set->store.bins.count; bins;
	     dca__device_yield(set->device))
		bins -= dca__store_flush_some(&set->store, bins);
	dca__reserve_lift(set->heap);
	/* A program that never calls maintain should see its traffic pack too. */
	if (!mems->empty_count && mems->live_pages > floor_pages &&
	    !device_places_pages(set->device) &&
	    dca__pack_some(&set->store, &pool->schedule.packing))
		pool->schedule.packing = (struct packing){ 0 };
	if (bytes_in(heap_spare_pages(set->heap)) <= reserved_size)
		return 0;
	ret = dca__shrink(set, SCORE_EMPTY,
			  sub_or_zero(mems->live_pages, floor_pages),
			  reserved_size, key);
	if (ret <= 0)
		return ret;
	/* A mem that was refused may fit now, so upkeep need not wait to retry. */
	pool->schedule.retry_ns = 0;
	set->deferred.refused = false;
	/* A device names any mem it likes. If this fails, maintain retries. */
	dca__fill_floor(set);
	return ret;
}

int dca_pool_shrink(struct dca_pool *pool, uint64_t reserved_size,
		    uint64_t *key)
{
	int ret;

	if (!pool)
		return -EINVAL;
	pool_enter(pool);
	ret = dca__resize_begin(&pool->heap);
	if (!ret)
		ret = shrink(pool, reserved_size, key);
	dca__resize_end(&pool->heap);
	dca__pool_leave(pool);
	return ret;
}
