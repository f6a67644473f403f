// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on leases. Those that a bin can serve are inline. */
#include "../cache/lease.h"
#include "../qp/lease_wait.h"
#include "pool.h"

static struct class_bins **hint_of_thread(struct dca_pool *pool)
{
	return &pool->set.store.caches
			.lease_hints[thread_hash(THREAD_HINT_BITS)];
}

/* In the shard of @bins. */
static always_inline bool get_cached(struct class_bins *bins, uint32_t class,
				     size_t length, struct dca_lease *lease)
{
	struct bin *bin = bin_of_class(bins, class);
	struct block *block = bin_peek(bin);

	if (unlikely(!block))
		return false;
	bin_pop(bin);
	lease_begin(block, (uint32_t)length, lease);
	return true;
}

static enum account account_of(const struct dca_lease_attr *attr)
{
	return attr->flags & DCA_LEASE_CONTROL ? ACCOUNT_CONTROL : ACCOUNT_BULK;
}

/* A length that is a multiple of an alignment up to a page has it by its class. */
static uint64_t aligned_length(const struct dca_lease_attr *attr)
{
	return attr->alignment > GRAIN ?
		       round_up(attr->length,
				min_u32(attr->alignment, DCA_PAGE_SIZE)) :
		       attr->length;
}

static int get_from_pool(struct dca_pool *pool,
			 const struct dca_lease_attr *attr,
			 struct request *request, struct dca_lease *lease)
{
	struct inbox *inbox = dca__inbox_of(pool, attr->service);
	struct store *store = &pool->set.store;
	struct class_bins *bins;
	int ret;

	if (pool->device.lost)
		return -ENODEV;
	bins = dca__class_bins_of_thread(store, BLOCK_LEASE, request->account);
	if (!bins)
		return -ENOMEM;
	/* Of two threads with one hash, the first keeps the hint. */
	if (request->account == ACCOUNT_BULK &&
	    *hint_of_thread(pool) == &store->caches.shut)
		__atomic_store_n(hint_of_thread(pool), bins, __ATOMIC_RELEASE);

	if (attr->alignment <= DCA_PAGE_SIZE)
		request->bin = &bins->of[class_of(request->order.length)];
	do
		ret = pool->device.lost ? -ENODEV : dca__supply(request);
	while (ret == LOOK_AGAIN);
	if ((ret == -EAGAIN || ret == -ENOMEM) && attr->flags & DCA_LEASE_WAIT)
		return dca__lease_wait(request, attr, inbox, lease) ?
			       -ENOMEM :
			       -EINPROGRESS;
	if (ret)
		return ret;

	dca__lease_begin(block_at(lease_table(store), request->last_block),
			 bins, (uint32_t)attr->length, lease);
	if (request->bin)
		dca__bin_refill(store, request->bin, &request->order);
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

static bool get_from_own_bins(struct dca_pool *pool,
			      const struct dca_lease_attr *attr,
			      struct dca_lease *lease)
{
	uint64_t length = aligned_length(attr);
	struct class_bins *bins;
	bool done;

	if (length > MAX_CLASS_SIZE || attr->alignment > DCA_PAGE_SIZE)
		return false;
	bins = find_own_bins(pool, account_of(attr));
	if (!bins || !shard_lock(bins->shard))
		return false;
	done = !bins->shard->closed &&
	       get_cached(bins, class_of_small((size_t)length),
			  (uint32_t)attr->length, lease);
	shard_unlock(bins->shard);
	return done;
}

static int get(struct dca_pool *pool, const struct dca_lease_attr *attr,
	       struct dca_lease *lease)
{
	struct request request;
	int ret;

	if (!attr->length)
		return -EINVAL;
	if (device_places_pages(&pool->device))
		return -EOPNOTSUPP;
	if (attr->length > DCA_MAX_MEM_SIZE)
		return -E2BIG;
	if (get_from_own_bins(pool, attr, lease))
		return 0;

	dca__request_of_lease(&request, &pool->set, account_of(attr),
			      (uint32_t)aligned_length(attr), attr->alignment);
	if (request.pages >
	    min_u64(dca__account_limit(&pool->heap, request.account, false),
		    pool->device.config.largest_mem_pages))
		return -E2BIG;
	pool_enter(pool);
	ret = get_from_pool(pool, attr, &request, lease);
	dca__pool_leave(pool);
	return ret;
}

int dca_lease_request(struct dca_pool *pool, const struct dca_lease_attr *attr,
		      struct dca_lease *lease)
{
	struct dca_lease_attr known;

	if (!pool || !attr || !lease ||
	    dca_struct_read(attr, sizeof(known), &known) || known.reserved ||
	    known.flags & ~(DCA_LEASE_WAIT | DCA_LEASE_CONTROL) ||
	    (known.alignment && !is_power_of_two(known.alignment)) ||
	    (known.service && known.service->pool != pool))
		return -EINVAL;
	return get(pool, &known, lease);
}

static never_inline int get_slowly(struct dca_pool *pool, size_t length,
				   struct dca_lease *lease)
{
	return pool && lease ?
		       get(pool, &(struct dca_lease_attr){ .length = length },
			   lease) :
		       -EINVAL;
}

int dca_lease_get(struct dca_pool *pool, size_t length, struct dca_lease *lease)
{
	struct class_bins *bins;
	struct shard *shard;

	if (unlikely(!pool || !lease || length - 1 >= MAX_CLASS_SIZE))
		return get_slowly(pool, length, lease);
	bins = __atomic_load_n(hint_of_thread(pool), __ATOMIC_ACQUIRE);
	shard = bins->shard;
	if (likely(gate_try(shard))) {
		bool done =
			get_cached(bins, class_of_small(length), length, lease);

		gate_leave(shard);
		if (likely(done))
			return 0;
	}
	return get_slowly(pool, length, lease);
}

/* In the shard of @bins, which the record named a moment ago. */
static always_inline bool is_out_from(const struct class_bins *bins,
				      const struct block *block, uint64_t id)
{
	return block_holder(block) == bins->number && lease_has_id(block, id);
}

/* The same, for a block that had @tag then. */
static always_inline bool put_cached(struct class_bins *bins,
				     struct block *block, uint32_t tag,
				     uint64_t id)
{
	struct bin *bin = bin_of_class(bins, class_in_tag(tag));

	if (unlikely(!READS_AS(block->tag, tag) || !lease_has_id(block, id) ||
		     mem_is_emptying(block->mem) || !bin_has_room(bin)))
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
		lease_bins(&pool->set.store, block_holder(block));

	/* The shut bins have a shard of zeros, which cannot be entered. */
	return shard_lock(bins->shard) ? bins : NULL;
}

static never_inline int put_slowly(struct dca_pool *pool, uint64_t id)
{
	struct class_bins *bins;
	struct block *block;
	int ret;

	if (!pool)
		return -EINVAL;
	block = lease_record(&pool->set.store, id);
	if (!block)
		return -ESTALE;
	bins = lock_bins_of(pool, block);
	if (bins) {
		bool done = !bins->shard->closed &&
			    block_holder(block) == bins->number &&
			    put_cached(bins, block, READ_ONCE(block->tag), id);

		shard_unlock(bins->shard);
		if (done)
			return 0;
	}
	pool_enter(pool);
	ret = 0;
	if (!pool->device.torn) {
		dca__lease_end_wait(&pool->set, id);
		ret = dca__lease_put(&pool->set.store, id);
	}
	dca__pool_leave(pool);
	return ret;
}

int dca_lease_put(struct dca_pool *pool, uint64_t id)
{
	struct class_bins *bins;
	struct block *block;
	struct shard *shard;
	uint32_t tag;

	if (unlikely(!pool || !table_covers(lease_table(&pool->set.store),
					    lease_index(id))))
		return put_slowly(pool, id);
	block = block_at(lease_table(&pool->set.store), lease_index(id));
	tag = READ_ONCE(block->tag);
	bins = lease_bins(&pool->set.store, holder_in_tag(tag));
	shard = bins->shard;
	if (likely(gate_try(shard))) {
		bool done = put_cached(bins, block, tag, id);

		gate_leave(shard);
		if (likely(done))
			return 0;
	}
	return put_slowly(pool, id);
}

static never_inline int find_slowly(struct dca_pool *pool, uint64_t id,
				    struct dca_lease *lease)
{
	struct class_bins *bins;
	struct dca_lease found;
	struct block *block;
	int ret;

	if (!pool || !lease)
		return -EINVAL;
	block = lease_record(&pool->set.store, id);
	if (!block)
		return -ESTALE;
	bins = lock_bins_of(pool, block);
	if (bins) {
		bool is_out = is_out_from(bins, block, id);

		if (is_out)
			lease_describe(block, block->next, lease);
		shard_unlock(bins->shard);
		if (is_out)
			return 0;
	}

	pool_enter(pool);
	ret = dca__lease_read(&pool->set.store, block, &found);
	dca__pool_leave(pool);
	if (found.id != id)
		return -ESTALE;
	if (!ret)
		*lease = found;
	return ret;
}

int dca_lease_find(struct dca_pool *pool, uint64_t id, struct dca_lease *lease)
{
	struct class_bins *bins;
	struct block *block;
	struct shard *shard;
	uint32_t tag;

	if (unlikely(!pool || !lease ||
		     !table_covers(lease_table(&pool->set.store),
				   lease_index(id))))
		return find_slowly(pool, id, lease);
	block = block_at(lease_table(&pool->set.store), lease_index(id));
	tag = READ_ONCE(block->tag);
	bins = lease_bins(&pool->set.store, holder_in_tag(tag));
	shard = bins->shard;
	if (unlikely(!gate_enter(shard) && !shard_is_open_to_all(shard)))
		return find_slowly(pool, id, lease);
	if (likely(READS_AS(block->tag, tag) && lease_has_id(block, id))) {
		lease_describe(block, lease_index(id), lease);
		gate_leave(shard);
		return 0;
	}
	gate_leave(shard);
	return find_slowly(pool, id, lease);
}

int dca_lease_lookup(struct dca_pool *pool, const void *addr,
		     struct dca_lease *lease)
{
	struct dca_lease found;
	struct block *block;
	int ret;

	if (!pool || !lease)
		return -EINVAL;
	pool_enter(pool);
	block = pool->device.torn ?
			NULL :
			dca__lease_block_at(&pool->set.store.slabs, addr);
	ret = block ? dca__lease_read(&pool->set.store, block, &found) :
		      -ENOENT;
	dca__pool_leave(pool);
	if (ret || (uintptr_t)addr - (uintptr_t)found.addr >= found.length)
		return -ENOENT;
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
