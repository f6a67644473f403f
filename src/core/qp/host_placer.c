// SPDX-License-Identifier: BSD-2-Clause
#include "host_placer.h"
#include "../pool/pool.h"
#include "../qp/qp.h"

/* Gives the pages for which there was no place, or -ENOMEM. */
static int64_t place_blocks(struct dca_pool *pool, struct blocks blocks,
			    enum rank rank, struct extents *extents)
{
	uint64_t left = (uint64_t)blocks.pages_each * blocks.count;

	while (left) {
		struct mem *mem = dca__memtable_oldest(&pool->mems.live, rank,
						       blocks.pages_each);
		uint32_t first, pages = blocks.pages_each;

		if (!mem)
			break;
		first = dca__pagemap_find(&mem->map, pages,
					  rank == RANK_RUN_FOR_SLAB);
		if (left > pages) {
			pages = dca__pagemap_run(&mem->map, first,
						 (uint32_t)left);
			pages -= pages % blocks.pages_each;
		}
		if (dca__extents_take(pool, extents, mem, first, pages))
			return -ENOMEM;
		left -= pages;
	}
	return (int64_t)left;
}

/* As above, but what was placed stays so even on failure. */
static int64_t place_some(struct dca_pool *pool, const struct demand *demand,
			  enum rank rank, struct extents *extents)
{
	struct blocks whole = { (uint32_t)demand->pages, 1 };
	int64_t shortage = 0;

	/* One run makes every slot's address a single addition. */
	if (memtable_has(&pool->mems.live, rank, demand->pages))
		return place_blocks(pool, whole, rank, extents);

	for (int part = 0; part < RINGS; part++) {
		int64_t left =
			place_blocks(pool, demand->parts[part], rank, extents);

		if (left < 0)
			return left;
		shortage += left;
	}
	/* Fail now rather than after a growth. The room stays among the records. */
	if (shortage && dca__extents_reserve(pool, extents, RINGS))
		return -ENOMEM;
	return shortage;
}

/* All or nothing. */
static int64_t place(struct dca_pool *pool, const struct demand *demand,
		     enum rank rank, struct extents *extents)
{
	int64_t shortage = place_some(pool, demand, rank, extents);

	if (shortage)
		dca__extents_undo(pool, extents);
	return shortage;
}

static uint64_t mem_size_for(const struct dca_pool *pool, int64_t shortage)
{
	return min_u64(round_up((uint64_t)shortage, pool->config.unit_pages),
		       pool->config.largest_mem_pages);
}

static int grow(struct dca_pool *pool, const struct demand *demand,
		int64_t shortage)
{
	uint64_t pages = mem_size_for(pool, shortage);
	struct extents trial = { 0 };

	if (pool->resizer.busy && !pool_defers_growth(pool)) {
		dca__pool_sleep(pool);
		return RETRY;
	}
	/* Empty mems that are too small can make way for one larger. */
	if (pages > dca__pool_room(pool) && pool->mems.empty_count) {
		shortage = place_some(pool, demand, RANK_RUN_IF_USED, &trial);
		dca__extents_undo(pool, &trial);
		if (shortage < 0)
			return (int)shortage;
		pages = mem_size_for(pool, shortage);
	}
	if (!pages || pages > dca__pool_room_if_emptied(pool))
		return dca__pool_refuse_growth(pool);
	return dca__pool_grow_for(pool, pages, demand->pages);
}

/* The preferred mems are full. Growing keeps the two kinds of lease apart. */
static int place_elsewhere(struct dca_pool *pool, const struct demand *demand,
			   struct extents *extents)
{
	uint64_t pages = mem_size_for(pool, (int64_t)demand->pages);
	int ret;

	if (!dca__pool_grows_freely(pool) || pages > dca__pool_room(pool))
		return (int)place(pool, demand, RANK_RUN, extents);
	ret = dca__pool_grow_for(pool, pages, demand->pages);
	return ret == -ENOMEM ? RETRY : ret;
}

static int place_or_grow(struct dca_pool *pool, const struct demand *demand,
			 struct extents *extents)
{
	uint64_t batch = demand->pages;
	int64_t shortage;

	while ((shortage = place(pool, demand, demand->rank, extents)) > 0 &&
	       dca__pool_reclaim(pool, batch))
		batch = min_u64(2 * batch, UINT32_MAX);

	if (shortage <= 0)
		return (int)shortage;
	if (memtable_has(&pool->mems.live, RANK_RUN, demand->pages))
		return place_elsewhere(pool, demand, extents);
	return grow(pool, demand, shortage);
}

int dca__local_take(struct dca_pool *pool, const struct dca_qp *qp,
		    const struct demand *demand, struct extents *extents)
{
	int ret = dca__quota_admit(pool, qp, demand->pages);

	if (!ret)
		ret = place_or_grow(pool, demand, extents);
	if (ret)
		return ret;

	dca__quota_charge(pool, qp_or_lease_account(qp), demand->pages);
	dca__pool_watch_headroom(pool);
	return 0;
}

void dca__pages_give(struct account account, struct mem *mem, char *addr,
		     uint32_t pages)
{
	struct dca_pool *pool = mem->pool;

	/* Pages that a device places may have another owner already. */
	if (!backend_places_pages(pool->backend))
		retire_bytes(pool, addr, (size_t)bytes_in(pages));
	dca__mem_give(mem, mem_page_of(mem, addr), pages);
	dca__quota_refund(pool, account, pages);
	waiters_unblock(&pool->waiters);
}
