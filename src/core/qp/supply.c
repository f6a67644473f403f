// SPDX-License-Identifier: BSD-2-Clause
#include "supply.h"
#include "../cache/packing.h"
#include "device_placer.h"
#include "growth.h"

/* After so many reclaims with no growth, the bins are just passing pages round. */
#define RECLAIMS_BEFORE_GROWTH 16U
/* For each shard, what bins may then keep rather than give up. */
#define BIN_ALLOWANCE (6U << 20)

static int take_buffer(struct request *request, struct shortage *shortage)
{
	request->buffer = dca__bin_take(&request->qp->cache->buffers);
	return request->buffer ? 0 :
				 dca__buffer_take(qp_layout(request->qp),
						  &request->buffer, shortage);
}

static int take_blocks(struct request *request, struct shortage *shortage)
{
	int ret = dca__blocks_take(&request->set->store.slabs, &request->order,
				   &request->last_block, shortage);

	/* The records of cached blocks count against the limit too. */
	if (ret == -E2BIG &&
	    dca__store_reclaim(&request->set->store, ALL_PAGES))
		ret = dca__blocks_take(&request->set->store.slabs,
				       &request->order, &request->last_block,
				       shortage);
	return ret == -E2BIG ? -ENOMEM : ret;
}

static void request_blocks(struct request *request, struct qp_set *set,
			   struct block_order order)
{
	*request = (struct request){
		.take = take_blocks,
		.set = set,
		.order = order,
		.account = order.account,
		.pages = dca__order_pages(&order),
		.bytes = (uint64_t)rounded_size(order.length) * order.count,
	};
}

void dca__request_of_qp(struct request *request, struct dca_qp *qp,
			uint32_t count, uint32_t length)
{
	struct cache *cache = qp->cache;
	struct qp_set *set = set_of(cache->store);
	enum account account = layout_account(cache->layout);

	if (count) {
		request_blocks(request, set,
			       (struct block_order){ .kind = BLOCK_SLOT,
						     .account = account,
						     .length = length,
						     .count = count });
	} else {
		*request = (struct request){
			.take = qp_placed(qp) ? dca__placed_grant : take_buffer,
			.set = set,
			.account = account,
			.pages = cache->layout->pages,
			.bytes = bytes_in(cache->layout->pages),
		};
	}
	request->qp = qp;
	request->dest = qp_annex(qp)->dest;
	request->dest_cap = cache->dest_cap;
}

void dca__request_of_lease(struct request *request, struct qp_set *set,
			   enum account account, uint32_t length,
			   uint32_t alignment)
{
	request_blocks(request, set,
		       (struct block_order){ BLOCK_LEASE, account, length, 1,
					     alignment });
}

void dca__request_of_waiter(struct request *request, struct qp_set *set,
			    struct waiter *waiter)
{
	if (waiter->is_lease)
		dca__request_of_lease(request, set, waiter->account,
				      waiter->length,
				      lease_waiter_of(waiter)->alignment);
	else
		dca__request_of_qp(request, qp_of_waiter(waiter), waiter->count,
				   waiter->length);
}

static int grow(struct request *request, const struct shortage *shortage)
{
	struct qp_set *set = request->set;
	struct heap *heap = set->heap;
	bool deferred = pool_flag(set->device, DCA_POOL_DEFERRED_GROWTH);
	uint64_t pages = dca__growth_for(request, shortage);
	/* While it could grow, it passed over bins, and over mems of other uses. */
	bool has_fallback = dca__heap_grows_freely(heap) &&
			    (heap->mems.free_pages >= request->pages ||
			     set->store.bins.count);
	int ret;

	request->hit_limit = !pages;
	if (shortage->over_cap)
		return refuse(&set->device->stats.refused_cap);
	if (heap->resizer.busy && !deferred) {
		dca__job_await(set->device, &heap->resizer.busy);
		return LOOK_AGAIN;
	}
	if (!pages)
		return dca__refuse_growth(set);
	ret = resizer_lasting_error(&heap->resizer, pages);
	if (deferred) {
		dca__defer_growth(request, pages);
		return ret ? ret : refuse(&set->device->stats.refused_deferred);
	}
	if (dca__heap_backs_off(heap, pages)) {
		set->device->stats.refused_backoff++;
		return ret ? ret : -ENOMEM;
	}

	ret = dca__resize_begin(heap);
	if (!ret)
		ret = dca__grow(set, pages);
	dca__resize_end(heap);
	request->growths += !ret;
	set->reclaims = 0;
	if (!ret || (ret == -ENOMEM && has_fallback))
		return LOOK_AGAIN;
	/* Pass a lasting error on, since -ENOMEM tells the caller to wait. */
	return ret == -ENOMEM && heap->resizer.lasting_error ?
		       heap->resizer.lasting_error :
		       ret;
}

/*
 * Traffic of mixed sizes needs some spare blocks of each. A pool that always
 * reclaimed them before growing would stay too small for that, and slow.
 */
static bool prefers_growth(struct request *request,
			   const struct shortage *shortage)
{
	struct qp_set *set = request->set;
	const struct heap *heap = set->heap;
	uint64_t cached;

	if (!request->order.count || shortage->over_cap ||
	    set->store.bins.stay_closed ||
	    ++set->reclaims % RECLAIMS_BEFORE_GROWTH ||
	    !dca__heap_grows_freely(heap) ||
	    shortage->missing > dca__heap_room(heap) ||
	    heap->mems.emptying_count)
		return false;
	cached = dca__store_census(&set->store).bytes;
	return cached <= (uint64_t)BIN_ALLOWANCE * set->device->shards.count &&
	       cached <= 2 * (bytes_in(heap->mems.taken_pages) - cached) &&
	       bytes_in(heap->mems.taken_pages) >= BIN_ALLOWANCE / 8;
}

int dca__supply_at_hand(struct request *request, struct shortage *shortage)
{
	struct store *store = &request->set->store;
	uint64_t batch = request->pages;
	int ret = request->take(request, shortage);

	if (ret == NO_PAGES && prefers_growth(request, shortage))
		return ret;
	for (; ret == NO_PAGES; batch = min_u64(2 * batch, ALL_PAGES)) {
		if (!dca__store_reclaim(store, batch) &&
		    !dca__reopen_emptying_mem(store, shortage->pages_each))
			break;
		ret = request->take(request, shortage);
	}
	return ret;
}

int dca__supply(struct request *request)
{
	struct qp_set *set = request->set;
	const struct waiter *waiter = request->qp ? qp_waiter(request->qp) :
						    NULL;
	struct shortage shortage;
	int ret;

	if (!(waiter && waiter_has_turn(waiter)) &&
	    dca__waiters_come_first(set, waiter, request->account,
				    request->dest))
		return refuse(&set->device->stats.refused_turn);
	request->hit_limit = !dca__dest_add(request->dest, request->bytes,
					    request->dest_cap);
	if (request->hit_limit)
		return refuse(&set->device->stats.refused_dest);

	ret = dca__supply_at_hand(request, &shortage);
	if (!ret) {
		/* What this QP now holds may be in a waiter's way. */
		set->queue.has_new_pressure |= request->qp && set->queue.queued;
		/* If this took the empty mem that a grower was to replace, others need not wait. */
		set->queue.changed |= set->queue.grower && set->queue.queued;
		dca__watch_headroom(set);
		return 0;
	}
	dca__dest_refund(set, request->dest, request->bytes);
	return ret == NO_PAGES ? grow(request, &shortage) : ret;
}
