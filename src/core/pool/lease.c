// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on leases. */
#include "../qp/supply.h"
#include "pool.h"

struct lease_request {
	struct request request;
	size_t length;
	struct dca_lease *lease;
};

static int place_lease(struct request *request, struct shortage *shortage)
{
	struct lease_request *own =
		container_of(request, struct lease_request, request);

	return dca__lease_get(&request->set->store, own->length, own->lease,
			      shortage);
}

int dca_lease_get(struct dca_pool *pool, size_t length, struct dca_lease *lease)
{
	struct lease_request own = { { .place = place_lease }, length, lease };
	int ret;

	if (!pool || !length || !lease)
		return -EINVAL;
	if (!pool->set.placer->core_decides)
		return -EOPNOTSUPP;
	if (pages_for(length) >
	    min_u64(dca__account_limit(&pool->heap, false, false),
		    pool->device.config.largest_mem_pages))
		return -E2BIG;

	own.request.set = &pool->set;
	pool_enter(pool);
	do {
		own.request.pages =
			dca__slab_pages_for(&pool->set.store, length);
		ret = pool->device.lost ? -ENODEV : dca__supply(&own.request);
	} while (ret == LOOK_AGAIN);
	pool_leave(pool);
	return ret;
}

int dca_lease_put(struct dca_pool *pool, uint64_t id)
{
	int ret;

	if (!pool)
		return -EINVAL;
	pool_enter(pool);
	ret = pool->device.torn ? 0 : dca__lease_put(&pool->set.store, id);
	pool_leave(pool);
	return ret;
}

int dca_lease_find(struct dca_pool *pool, uint64_t id, struct dca_lease *lease)
{
	struct dca_mem mem;
	int ret;

	if (!pool || !lease)
		return -EINVAL;
	pool_enter(pool);
	ret = dca__lease_find(&pool->set.store.leases, id, lease, &mem);
	pool_leave(pool);
	return ret;
}

int dca_lease_share(struct dca_pool *pool, uint64_t id, struct dca_lease *lease,
		    struct dca_mem *mem)
{
	struct dca_lease original;
	struct dca_mem desc;
	int ret;

	if (!pool || !lease)
		return -EINVAL;
	pool_enter(pool);
	ret = dca__lease_find(&pool->set.store.leases, id, &original, &desc);
	if (!ret && mem)
		ret = dca_struct_write(&desc, sizeof(desc), mem);
	if (!ret)
		ret = dca__lease_share(&pool->set.store.leases, id, lease);
	pool_leave(pool);
	return ret;
}
