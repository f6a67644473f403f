// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "../base/poison.h"
#include "../device/mapping.h"
#include "../pool/pool.h"
#include "../pool/worker.h"

/* A passing refusal costs nothing; after these, ever more claims are skipped. */
#define FREE_FAILURES 3U
#define MAX_SKIPS_ORDER 6U
/* A caller that retries this seldom needs no holding back. */
#define BACKOFF_NS (100 * NS_PER_MS)

int dca__resize_begin(struct dca_pool *pool)
{
	dca__pool_check_device(pool);
	while (pool->resizer.busy)
		dca__pool_sleep(pool);
	pool->resizer.busy = true;
	return pool->lost ? -ENODEV : 0;
}

void dca__resize_end(struct dca_pool *pool)
{
	pool->resizer.busy = false;
	pool_notify(pool);
}

static uint64_t room(const struct dca_pool *pool, uint32_t fewer_mems,
		     uint64_t fewer_pages)
{
	const struct pool_config *config = &pool->config;

	if (mems_count(&pool->mems) - fewer_mems >= config->max_mems)
		return 0;
	return min_u64(config->cap_pages - pool->mems.registered_pages +
			       fewer_pages,
		       config->largest_mem_pages);
}

uint64_t dca__pool_room(const struct dca_pool *pool)
{
	return room(pool, 0, 0);
}

uint64_t dca__pool_room_if_emptied(const struct dca_pool *pool)
{
	return room(pool, pool->mems.empty_count, pool->mems.empty_pages);
}

bool dca__pool_grows_freely(const struct dca_pool *pool)
{
	return !pool_defers_growth(pool) && !pool->resizer.failures &&
	       dca__pool_room(pool);
}

int dca__pool_refuse_growth(struct dca_pool *pool)
{
	uint64_t *refusals = &pool->stats.refused_mems;

	if (mems_count(&pool->mems) < pool->config.max_mems)
		return refuse(&pool->stats.refused_cap);
	/* Ever more seldom, since callers retry. */
	if (is_power_of_two(*refusals + 1))
		dca__log(pool, DCA_LOG_WARNING,
			 "cannot grow past the limit of %" PRIu32
			 " mems; use a larger unit",
			 pool->config.max_mems);
	return refuse(refusals);
}

void dca__pool_ask_maintain(struct dca_pool *pool)
{
	if (pool->resizer.maintain_asked)
		return;
	pool->resizer.maintain_asked = true;
	if (pool->worker)
		dca__worker_kick(pool->worker);
	else
		dca__wake(pool);
}

void dca__pool_watch_headroom(struct dca_pool *pool)
{
	if (2 * pool->mems.free_pages < pool->config.headroom_pages &&
	    !pool->resizer.failures && dca__pool_room(pool))
		dca__pool_ask_maintain(pool);
}

static void start_backoff(struct resizer *resizer, uint64_t pages)
{
	uint32_t order;

	resizer->failures =
		min_u32(resizer->failures + 1, FREE_FAILURES + MAX_SKIPS_ORDER);
	order = (uint32_t)sub_or_zero(resizer->failures, FREE_FAILURES);
	resizer->skips_left = (1U << order) - 1;
	resizer->refused_pages = pages;
	resizer->refused_at_ns = monotonic_ns();
}

static void end_backoff(struct resizer *resizer)
{
	resizer->failures = resizer->skips_left = 0;
}

static bool backs_off(struct resizer *resizer, uint64_t pages)
{
	if (!resizer->skips_left || pages < resizer->refused_pages ||
	    monotonic_ns() - resizer->refused_at_ns > BACKOFF_NS)
		return false;
	resizer->skips_left--;
	return true;
}

static int map_mem(struct dca_pool *pool, struct mem *mem)
{
	int ret;

	dca__pool_op_begin(pool);
	ret = dca__mem_map(mem);
	dca__pool_op_end(pool);
	if (!ret)
		return 0;

	pool->stats.refused_map++;
	dca__log(pool, DCA_LOG_WARNING, "cannot map %zu bytes: errno %ld",
		 mem->desc.length, -(long)ret);
	if (ret == -ENODEV)
		dca__pool_lose(pool);
	return ret;
}

static int register_mem(struct dca_pool *pool, struct mem *mem)
{
	struct dca_backend *backend = pool->backend;
	uint64_t start_ns, took_ns;
	int ret;

	if (pool->lost)
		return -ENODEV;
	dca__pool_op_begin(pool);
	start_ns = monotonic_ns();
	ret = backend->ops.reg_mem(backend->priv, &mem->desc);
	took_ns = monotonic_ns() - start_ns;
	if (!ret && !backend_places_pages(backend))
		poison(mem->desc.addr, mem->desc.length);
	dca__pool_op_end(pool);

	pool->stats.slowest_reg_ns =
		max_u64(pool->stats.slowest_reg_ns, took_ns);
	return ret ? dca__pool_op_failed(pool, "reg_mem", ret) : 0;
}

static void discard_mem(struct dca_pool *pool, struct mem *mem)
{
	dca__hash_remove(&pool->mems.by_key, &mem->key_node);
	dca__pool_op_begin(pool);
	dca__mem_unmap(mem);
	dca__mem_free(mem);
	dca__pool_op_end(pool);
}

static void abandon_mem(struct dca_pool *pool, struct mem *mem)
{
	if (mem_is_empty(mem)) {
		discard_mem(pool, mem);
		return;
	}
	/* The device refused it, yet gave its pages to a QP. Keep it mapped. */
	dca__mem_enlist(mem);
	dca__mem_withdraw(mem);
	mem->state = MEM_ORPHAN;
}

static int map_and_register(struct dca_pool *pool, struct mem *mem)
{
	int ret = map_mem(pool, mem);

	if (ret) {
		dca__mem_free(mem);
		return ret;
	}
	/* A device may name the key as soon as it has the mem. */
	dca__hash_add(&pool->mems.by_key, &mem->key_node, &mem->desc.key);
	ret = register_mem(pool, mem);
	if (ret)
		abandon_mem(pool, mem);
	return ret;
}

/* Gives false if a device that places pages has none to withdraw. */
static bool release_an_empty_mem(struct dca_pool *pool)
{
	struct mem *mem = dca__memtable_newest(&pool->mems.live, RANK_EMPTY, 1);

	if (backend_places_pages(pool->backend) &&
	    dca__placer_withdraw(pool, 0, &mem) <= 0)
		return false;
	dca__pool_release_mem(pool, mem);
	return true;
}

static int make_room(struct dca_pool *pool, uint64_t pages)
{
	while (dca__pool_room(pool) < pages && !pool->lost) {
		if (dca__pool_room_if_emptied(pool) < pages ||
		    !release_an_empty_mem(pool))
			return dca__pool_refuse_growth(pool);
	}
	return pool->lost ? -ENODEV : 0;
}

int dca__pool_add_mem(struct dca_pool *pool, uint64_t pages)
{
	struct dca_pool_stats *stats = &pool->stats;
	int ret = make_room(pool, pages);
	struct mem *mem;

	if (ret)
		return ret;
	mem = dca__mem_new(pool, (uint32_t)pages);
	if (!mem || map_and_register(pool, mem)) {
		start_backoff(&pool->resizer, pages);
		return pool->lost ? -ENODEV : -ENOMEM;
	}

	dca__mem_enlist(mem);
	end_backoff(&pool->resizer);
	waiters_unblock(&pool->waiters);
	stats->growths++;
	stats->peak_bytes = max_u64(stats->peak_bytes,
				    bytes_in(pool->mems.registered_pages));
	dca__log(pool, DCA_LOG_DEBUG, "registered mem %" PRIu64 " of %zu bytes",
		 mem->desc.key, mem->desc.length);
	return 0;
}

int dca__pool_grow_for(struct dca_pool *pool, uint64_t pages, uint64_t run)
{
	struct resizer *resizer = &pool->resizer;
	int ret;

	if (pool_defers_growth(pool)) {
		resizer->wanted_pages = max_u64(resizer->wanted_pages, pages);
		resizer->wanted_run = max_u64(resizer->wanted_run, run);
		dca__pool_ask_maintain(pool);
		return refuse(&pool->stats.refused_deferred);
	}
	if (resizer->busy) {
		dca__pool_sleep(pool);
		return RETRY;
	}
	if (backs_off(resizer, pages)) {
		pool->stats.refused_backoff++;
		return -ENOMEM;
	}

	ret = dca__resize_begin(pool);
	if (!ret)
		ret = dca__pool_add_mem(pool, pages);
	dca__resize_end(pool);
	return ret ? ret : RETRY;
}

static int deregister_mem(struct dca_pool *pool, struct mem *mem)
{
	struct dca_backend *backend = pool->backend;
	int ret;

	if (pool->forked || mem->state == MEM_ORPHAN)
		return 0;
	dca__pool_op_begin(pool);
	unpoison(mem->desc.addr, mem->desc.length);
	ret = backend->ops.dereg_mem(backend->priv, &mem->desc);
	dca__pool_op_end(pool);
	if (ret)
		ret = dca__pool_op_failed(pool, "dereg_mem", ret);
	/* A device that is gone touches no memory. */
	return pool->lost ? 0 : ret;
}

int dca__pool_release_mem(struct dca_pool *pool, struct mem *mem)
{
	int ret;

	if (mem->state == MEM_LIVE)
		dca__mem_withdraw(mem);
	ret = deregister_mem(pool, mem);
	if (ret)
		return ret;

	dca__log(pool, DCA_LOG_DEBUG, "released mem %" PRIu64 " of %zu bytes",
		 mem->desc.key, mem->desc.length);
	dca__mem_delist(mem);
	pool->stats.shrinks++;
	end_backoff(&pool->resizer);
	waiters_unblock(&pool->waiters);
	dca__record_cache_free(&pool->records);
	discard_mem(pool, mem);
	return 0;
}

int dca__pool_fill_floor(struct dca_pool *pool)
{
	const struct pool_config *config = &pool->config;
	int ret = 0;

	while (!ret && pool->mems.registered_pages < config->floor_pages)
		ret = dca__pool_add_mem(
			pool, min_u64(config->floor_pages -
					      pool->mems.registered_pages,
				      config->largest_mem_pages));
	return ret;
}

int dca__pool_shrink_step(struct dca_pool *pool, enum rank rank, uint64_t most,
			  uint64_t reserved_size, uint64_t *key)
{
	struct mem *mem = dca__memtable_newest(&pool->mems.live, rank,
					       rank_of_size(most));
	int released = pool->mems.empty_count > 1 ? 2 : 1;
	uint64_t its_key;
	int ret;

	if (!mem || bytes_in(pool_spare_pages(pool)) <= reserved_size)
		return 0;
	if (backend_places_pages(pool->backend)) {
		released = dca__placer_withdraw(pool, reserved_size, &mem);
		if (released <= 0)
			return released;
	}

	its_key = mem->desc.key;
	ret = dca__pool_release_mem(pool, mem);
	if (pool->lost)
		return -ENODEV;
	if (ret)
		return ret;
	if (key)
		*key = its_key;
	return released;
}

int dca_pool_grow(struct dca_pool *pool, uint64_t size)
{
	uint64_t pages;
	int ret;

	if (!pool || !size)
		return -EINVAL;
	pages = round_up(pages_for(size), pool->config.unit_pages);
	if (pages >
	    min_u64(pool->config.cap_pages, pool->config.largest_mem_pages))
		return -E2BIG;

	pool_lock(pool);
	ret = dca__resize_begin(pool);
	if (!ret)
		ret = pages > dca__pool_room(pool) ?
			      dca__pool_refuse_growth(pool) :
			      dca__pool_add_mem(pool, pages);
	dca__resize_end(pool);
	pool_unlock(pool);
	return ret;
}

int dca_pool_shrink(struct dca_pool *pool, uint64_t reserved_size,
		    uint64_t *key)
{
	int ret;

	if (!pool)
		return -EINVAL;

	pool_lock(pool);
	ret = dca__resize_begin(pool);
	if (!ret) {
		dca__pool_reclaim(pool, UINT64_MAX);
		if (!pool->mems.empty_count &&
		    pool->mems.live_pages > pool->config.floor_pages)
			dca__caches_repack(pool);
		ret = dca__pool_shrink_step(
			pool, RANK_EMPTY,
			sub_or_zero(pool->mems.live_pages,
				    pool->config.floor_pages),
			reserved_size, key);
	}
	/* A device names any mem it likes. If this fails, maintain retries. */
	if (ret > 0)
		dca__pool_fill_floor(pool);
	dca__resize_end(pool);
	pool_unlock(pool);
	return ret;
}
