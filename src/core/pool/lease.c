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
	struct bin *bin;
	int ret;

	if (pool->device.lost)
		return -ENODEV;
	bins = dca__class_bins_of_thread(store, BLOCK_LEASE, request->account);
	if (!bins)
		return -ENOMEM;
	/* Of two threads with one hash, the first keeps the hint. */
	if (request->account == ACCOUNT_BULK && !*hint_of_thread(pool))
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

	bin = &bins->of[class_of(request->order.length)];
	lease_begin(lease_at(store, request->last_block), bin,
		    (uint32_t)attr->length, lease);
	dca__bin_refill(store, bin, &request->order);
	return 0;
}

static bool get_from_own_bins(struct dca_pool *pool,
			      const struct dca_lease_attr *attr,
			      struct dca_lease *lease)
{
	uint32_t shard = dca__shards_find(&pool->device.shards);
	uint64_t length = aligned_length(attr);
	struct class_bins *bins;
	bool done;

	if (length > MAX_CLASS_SIZE || attr->alignment > DCA_PAGE_SIZE ||
	    shard == SHARDS)
		return false;
	bins = READ_ACQUIRE(
		pool->set.store.caches
			.class_bins[shard][BLOCK_LEASE][account_of(attr)]);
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
	if (likely(bins && gate_try(shard = bins->shard))) {
		bool done =
			lease_cached(bin_of_class(bins, class_of_small(length)),
				     (uint32_t)length, lease);

		gate_leave(shard);
		if (likely(done))
			return 0;
	}
	return get_slowly(pool, length, lease);
}

/* The bin that the record of @id returns to, or NULL. It may change at once. */
static always_inline struct bin *bin_of(const struct dca_pool *pool,
					uint64_t id, struct lease **record)
{
	*record = pool ? lease_record(&pool->set.store, id) : NULL;
	return *record ? READ_ACQUIRE((*record)->bin) : NULL;
}

static never_inline int put_slowly(struct dca_pool *pool, uint64_t id)
{
	struct lease *record;
	struct bin *bin = bin_of(pool, id, &record);
	int ret = 0;

	if (!record)
		return pool ? -ESTALE : -EINVAL;
	if (bin && shard_lock(bin->shard)) {
		bool done = !bin->shard->closed &&
			    lease_put_cached(record, bin, id);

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

int dca_lease_put(struct dca_pool *pool, uint64_t id)
{
	struct lease *record;
	struct bin *bin = bin_of(pool, id, &record);
	struct shard *shard;

	if (likely(bin && gate_try(shard = bin->shard))) {
		bool done = lease_put_cached(record, bin, id);

		gate_leave(shard);
		if (likely(done))
			return 0;
	}
	return put_slowly(pool, id);
}

static never_inline int find_slowly(struct dca_pool *pool, uint64_t id,
				    struct dca_lease *lease)
{
	int ret;

	if (!pool || !lease)
		return -EINVAL;
	pool_enter(pool);
	ret = dca__lease_find(&pool->set.store, id, lease);
	dca__pool_leave(pool);
	return ret;
}

int dca_lease_find(struct dca_pool *pool, uint64_t id, struct dca_lease *lease)
{
	const struct lease *record =
		likely(pool && lease) ? lease_record(&pool->set.store, id) :
					NULL;

	return likely(record && lease_read(record, id, lease)) ?
		       0 :
		       find_slowly(pool, id, lease);
}

int dca_lease_lookup(struct dca_pool *pool, const void *addr,
		     struct dca_lease *lease)
{
	const struct lease *record;
	struct dca_lease found;
	bool is_out;

	if (!pool || !lease)
		return -EINVAL;
	pool_enter(pool);
	record = pool->device.torn ?
			 NULL :
			 dca__lease_at_address(&pool->set.store.slabs, addr);
	is_out = record && !dca__lease_find(&pool->set.store,
					    READ_ONCE(record->id), &found);
	dca__pool_leave(pool);
	/* The id of a record that is not out may be that of another lease. */
	if (!is_out || (uintptr_t)addr - (uintptr_t)found.addr >= found.length)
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
