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
	dca__bin_refill(store, &bins->of[class_of(request->order.length)],
			&request->order);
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
	       lease_cached(&bins->of[class_of_small((size_t)length)],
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
			lease_cached(bin_of_class(bins, class_of_small(length)),
				     (uint32_t)length, lease);

		gate_leave(shard);
		if (likely(done))
			return 0;
	}
	return get_slowly(pool, length, lease);
}

/* In the shard of @bin, which the lease's view named a moment ago. */
static always_inline bool put_cached(struct bin *bin, struct block *block,
				     uint64_t id)
{
	if (unlikely(!READS_AS(lease_view(block)->id, id) ||
		     mem_is_emptying(block->mem) || !bin_has_room(bin)))
		return false;
	lease_hide(block, id);
	lease_end(block);
	bin_push(bin, block);
	return true;
}

static never_inline int put_slowly(struct dca_pool *pool, uint64_t id)
{
	struct block *block;
	struct bin *bin;
	int ret = 0;

	if (!pool)
		return -EINVAL;
	block = lease_record(&pool->set.store, id);
	if (!block)
		return -ESTALE;
	bin = READ_ACQUIRE(lease_view(block)->bin);
	if (bin && shard_lock(bin->shard)) {
		bool done = !bin->shard->closed && put_cached(bin, block, id);

		shard_unlock(bin->shard);
		if (done)
			return 0;
	}
	pool_enter(pool);
	if (!pool->device.torn) {
		dca__lease_end_wait(&pool->set, id);
		ret = dca__lease_put(&pool->set.store, id);
	}
	dca__pool_leave(pool);
	return ret;
}

static always_inline bool leads_to_a_record(const struct dca_pool *pool,
					    uint64_t id)
{
	return table_covers(lease_table(&pool->set.store), lease_index(id));
}

int dca_lease_put(struct dca_pool *pool, uint64_t id)
{
	struct block *block;
	struct shard *shard;
	struct bin *bin;

	if (unlikely(!pool || !leads_to_a_record(pool, id)))
		return put_slowly(pool, id);
	block = block_at(lease_table(&pool->set.store), lease_index(id));
	bin = READ_ACQUIRE(lease_view(block)->bin);
	if (unlikely(!bin))
		return put_slowly(pool, id);
	shard = bin->shard;
	if (likely(gate_try(shard))) {
		bool done = put_cached(bin, block, id);

		gate_leave(shard);
		if (likely(done))
			return 0;
	}
	return put_slowly(pool, id);
}

static never_inline int find_slowly(struct dca_pool *pool, uint64_t id,
				    struct dca_lease *lease)
{
	struct dca_lease found;
	struct block *block;
	int ret;

	if (!pool || !lease)
		return -EINVAL;
	block = lease_record(&pool->set.store, id);
	if (!block)
		return -ESTALE;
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
	struct lease_view *view;
	struct dca_lease found;

	if (unlikely(!pool || !lease || !leads_to_a_record(pool, id)))
		return find_slowly(pool, id, lease);
	view = lease_view(
		block_at(lease_table(&pool->set.store), lease_index(id)));
	found = (struct dca_lease){ READ_ACQUIRE(view->addr),
				    READ_ACQUIRE(view->length), id,
				    READ_ACQUIRE(view->lkey), 0 };
	/* The id was given out before this call, so one look at it is enough. */
	if (unlikely(READ_ONCE(view->id) != id || !id))
		return find_slowly(pool, id, lease);
	*lease = found;
	return 0;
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
