// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on leases. Those that a bin can serve are inline. */
#include "../cache/lease.h"
#include "../qp/supply.h"
#include "pool.h"

static struct class_bins **hint_of_thread(struct dca_pool *pool)
{
	return &pool->set.store.caches
			.lease_hints[thread_hash(THREAD_HINT_BITS)];
}

/* In the shard of @bins. @length is from 1 to MAX_CLASS_SIZE. */
static always_inline bool get_cached(struct class_bins *bins, size_t length,
				     struct dca_lease *lease)
{
	struct bin *bin = &bins->of[class_of_small(length)];
	struct block *block = bin_peek(bin);

	if (unlikely(!block))
		return false;
	bin_pop(bin);
	lease_begin(block, (uint32_t)length, lease);
	return true;
}

static int get_from_pool(struct dca_pool *pool, uint32_t length,
			 enum account account, struct dca_lease *lease)
{
	struct store *store = &pool->set.store;
	struct class_bins *bins;
	struct request request;
	int ret;

	if (pool->device.lost)
		return -ENODEV;
	bins = dca__class_bins_of_thread(store, BLOCK_LEASE, account);
	if (!bins)
		return -ENOMEM;
	/* Of two threads with one hash, the first keeps the hint. */
	if (account == ACCOUNT_BULK &&
	    *hint_of_thread(pool) == &store->caches.shut)
		__atomic_store_n(hint_of_thread(pool), bins, __ATOMIC_RELEASE);

	dca__request_of_lease(&request, &pool->set, account, length);
	request.bin = &bins->of[class_of(length)];
	do
		ret = pool->device.lost ? -ENODEV : dca__supply(&request);
	while (ret == LOOK_AGAIN);
	if (ret)
		return ret;
	dca__lease_begin(block_at(lease_table(store), request.last_block), bins,
			 length, lease);
	dca__bin_refill(store, request.bin, &request.order);
	return 0;
}

/* The calling thread's bins, if it has been given some; or NULL. Needs no lock. */
static struct class_bins *find_own_bins(struct dca_pool *pool,
					enum account account)
{
	uint32_t shard = dca__shards_find(&pool->device.shards);
	struct class_bins *bins =
		shard < SHARDS ? lease_bins(&pool->set.store,
					    class_bins_number(shard, account)) :
				 NULL;

	return bins == &pool->set.store.caches.shut ? NULL : bins;
}

static int check_length(const struct dca_pool *pool, uint64_t length,
			enum account account)
{
	if (!length)
		return -EINVAL;
	if (!pool->set.placer->core_decides)
		return -EOPNOTSUPP;
	if (pages_for(length) >
	    min_u64(dca__account_limit(&pool->heap, account, false),
		    pool->device.config.largest_mem_pages))
		return -E2BIG;
	return 0;
}

static int get(struct dca_pool *pool, uint64_t length, enum account account,
	       struct dca_lease *lease)
{
	struct class_bins *bins = length - 1 < MAX_CLASS_SIZE ?
					  find_own_bins(pool, account) :
					  NULL;
	int ret;

	if (bins && shard_lock(bins->shard)) {
		bool done = !bins->shard->closed &&
			    get_cached(bins, (size_t)length, lease);

		shard_unlock(bins->shard);
		if (done)
			return 0;
	}
	ret = check_length(pool, length, account);
	if (ret)
		return ret;
	pool_enter(pool);
	ret = get_from_pool(pool, (uint32_t)length, account, lease);
	dca__pool_leave(pool);
	return ret;
}

static never_inline int get_slowly(struct dca_pool *pool, size_t length,
				   struct dca_lease *lease)
{
	return pool && lease ? get(pool, length, ACCOUNT_BULK, lease) : -EINVAL;
}

int dca_lease_get(struct dca_pool *pool, size_t length, struct dca_lease *lease)
{
	struct class_bins *bins;
	struct shard *shard;
	bool done;

	if (unlikely(!pool || !lease || length - 1 >= MAX_CLASS_SIZE))
		return get_slowly(pool, length, lease);
	bins = __atomic_load_n(hint_of_thread(pool), __ATOMIC_ACQUIRE);
	shard = bins->shard;
	if (!gate_enter(shard) && unlikely(!shard_is_open_to_all(shard)))
		return get_slowly(pool, length, lease);
	done = get_cached(bins, length, lease);
	gate_leave(shard);
	return likely(done) ? 0 : get_slowly(pool, length, lease);
}

/* In the shard of @bins, which the record named a moment ago. */
static always_inline bool is_out_from(const struct class_bins *bins,
				      const struct block *block, uint64_t id)
{
	return block_holder(block) == bins->number && lease_has_id(block, id);
}

static always_inline bool put_cached(struct class_bins *bins,
				     struct block *block, uint64_t id)
{
	struct bin *bin;

	if (unlikely(!is_out_from(bins, block, id)))
		return false;
	bin = &bins->of[block_class(block)];
	if (unlikely(mem_is_emptying(block->mem) || !bin_has_room(bin)))
		return false;
	lease_end(block);
	bin_push(bin, block);
	return true;
}

/* Enters the shard that a record names, and gives its bins; or NULL. */
static always_inline struct class_bins *lock_bins_of(struct dca_pool *pool,
						     const struct block *block)
{
	struct class_bins *bins =
		block ? lease_bins(&pool->set.store, block_holder(block)) :
			NULL;

	/* The shut bins have a shard of zeros, which cannot be entered. */
	return bins && shard_lock(bins->shard) ? bins : NULL;
}

static never_inline int put_slowly(struct dca_pool *pool, uint64_t id)
{
	struct class_bins *bins;
	struct block *block;
	int ret;

	if (!pool)
		return -EINVAL;
	block = lease_record(&pool->set.store, id);
	bins = lock_bins_of(pool, block);
	if (bins) {
		bool done = !bins->shard->closed && put_cached(bins, block, id);

		shard_unlock(bins->shard);
		if (done)
			return 0;
	}
	pool_enter(pool);
	ret = pool->device.torn ? 0 : dca__lease_put(&pool->set.store, id);
	dca__pool_leave(pool);
	return ret;
}

int dca_lease_put(struct dca_pool *pool, uint64_t id)
{
	struct block *block = pool ? lease_record(&pool->set.store, id) : NULL;
	struct class_bins *bins;
	struct shard *shard;
	bool done;

	if (unlikely(!block))
		return put_slowly(pool, id);
	bins = lease_bins(&pool->set.store, block_holder(block));
	shard = bins->shard;
	if (!gate_enter(shard) && unlikely(!shard_is_open_to_all(shard)))
		return put_slowly(pool, id);
	done = put_cached(bins, block, id);
	gate_leave(shard);
	return likely(done) ? 0 : put_slowly(pool, id);
}

int dca_lease_find(struct dca_pool *pool, uint64_t id, struct dca_lease *lease)
{
	struct class_bins *bins;
	struct dca_lease found;
	struct block *block;
	bool is_out;

	if (!pool || !lease)
		return -EINVAL;
	block = lease_record(&pool->set.store, id);
	if (!block)
		return -ESTALE;
	bins = lock_bins_of(pool, block);
	if (bins) {
		is_out = is_out_from(bins, block, id);
		if (is_out)
			lease_describe(block, block->next, lease);
		shard_unlock(bins->shard);
		if (is_out)
			return 0;
	}

	pool_enter(pool);
	is_out = dca__lease_read(&pool->set.store, block, &found) &&
		 found.id == id;
	dca__pool_leave(pool);
	if (!is_out)
		return -ESTALE;
	*lease = found;
	return 0;
}

int dca_lease_share(struct dca_pool *pool, uint64_t id, struct dca_lease *lease,
		    struct dca_mem *mem)
{
	struct dca_mem desc = { .struct_size = sizeof(desc) };
	int ret;

	/* A size that cannot be written is refused before anything changes. */
	if (!pool || !lease || (mem && !dca__struct_size(mem)))
		return -EINVAL;
	pool_enter(pool);
	ret = dca__lease_share(&pool->set.store, id, lease, &desc);
	dca__pool_leave(pool);
	return ret || !mem ? ret : dca_struct_write(&desc, sizeof(desc), mem);
}
