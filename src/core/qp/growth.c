// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "device_placer.h"
#include "growth.h"
#include "supply.h"

/* No mem is made more than this many times its least size, to waste less. */
#define MAX_ENLARGEMENT 8U

/*
 * A mem that is cut into runs of @each has a remainder. Once the pool is large
 * enough to afford it, add units until that is under an eighth.
 */
static uint64_t size_with_little_waste(const struct heap *heap, uint64_t pages,
				       uint64_t each)
{
	uint64_t most =
		min_u64(min_u64(dca__heap_room(heap), heap->mems.live_pages),
			MAX_ENLARGEMENT * pages);
	uint64_t unit = heap->device->config.unit_pages, best = pages;
	uint64_t step = round_up(div_round_up(pages, 4), unit);

	for (uint64_t size = pages + step;
	     size <= most && best % each > best / 8; size += step) {
		if (size % each * best < best % each * size)
			best = size;
	}
	return best;
}

/* The pages that a request needs if a single mem is to serve it. */
static uint64_t pages_alone(const struct request *request)
{
	struct heap *heap = request->set->heap;
	uint64_t pages = request->pages;

	/* With nothing taken, a mem that replaces all others must hold the reserve too. */
	if (dca__reserve_lift(heap))
		pages = request->account == ACCOUNT_BULK ?
				pages + heap->reserve.pages :
				max_u64(pages, heap->reserve.pages);
	return min_u64(pages, heap->device->config.largest_mem_pages);
}

uint64_t dca__growth_for(const struct request *request,
			 const struct shortage *shortage)
{
	struct heap *heap = request->set->heap;
	bool placed = device_places_pages(heap->device);
	uint64_t unit = heap->device->config.unit_pages;
	uint64_t least = shortage->missing, room = dca__heap_room(heap), pages;

	if (shortage->over_cap)
		return 0;
	/* Empty mems that are too small can make way for one larger. */
	if (least > room) {
		/* If a run is free to the core, the device is only slow to free it too. */
		if (placed &&
		    memtable_has(&heap->mems.live, SCORE_RUN, request->pages))
			return 0;
		pages = pages_alone(request);
		least = heap->mems.taken_pages || placed ?
				min_u64(least + heap->mems.empty_pages, pages) :
				pages;
		room = dca__heap_room_if_emptied(heap);
	}
	if (least > room)
		return 0;
	/* A device that places pages may need the buffer to be one run. */
	pages = min_u64(round_up(placed ? request->pages : least, unit), room);
	/* After a refusal, the least that will do has the best chance. */
	return heap->resizer.failures ?
		       pages :
		       size_with_little_waste(heap, pages,
					      shortage->pages_each);
}

int dca__refuse_growth(struct qp_set *set)
{
	struct device *device = set->device;

	if (!heap_is_at_mem_limit(set->heap))
		return refuse(&device->stats.refused_cap);
	/* Ever more seldom, since callers retry. */
	if (is_power_of_two(++set->heap->resizer.mem_limit_hits))
		device_log(device, DCA_LOG_WARNING,
			   "cannot grow past the limit of %" PRIu32
			   " mems; use a larger unit",
			   device->config.max_mems);
	return refuse(&device->stats.refused_mems);
}

void dca__defer_growth(const struct request *request, uint64_t pages)
{
	struct qp_set *set = request->set;
	struct deferred_growth *deferred = &set->deferred;

	if (!deferred->pages || pages < deferred->least_pages)
		deferred->least_pages = pages;
	deferred->pages = max_u64(deferred->pages, pages);
	deferred->run = max_u64(deferred->run, pages_alone(request));
	/* After a refusal, upkeep plans its own next try. */
	set->device->upkeep_wanted |= !deferred->refused;
}

void dca__watch_headroom(struct qp_set *set)
{
	const struct heap *heap = set->heap;

	if (2 * heap->mems.free_pages < set->device->config.headroom_pages &&
	    !heap->resizer.failures && dca__heap_room(heap))
		set->device->upkeep_wanted = true;
}

void dca__release_small_mems(struct qp_set *set, uint64_t pages, uint32_t run)
{
	const struct mems *mems = &set->heap->mems;
	uint64_t before = mems->registered_pages;

	while (before - mems->registered_pages < pages) {
		uint64_t above_floor = sub_or_zero(
			mems->live_pages, set->device->config.floor_pages);

		if (!heap_spare_pages(set->heap) ||
		    dca__shrink(set, SCORE_EMPTY, min_u64(run - 1, above_floor),
				0, NULL) <= 0)
			return;
	}
}

int dca__grow(struct qp_set *set, uint64_t pages)
{
	struct heap *heap = set->heap;

	while (dca__heap_room(heap) < pages && !set->device->lost) {
		uint32_t stale = heap->mems.stale_count;

		/* A mem that would not deregister is stale now; try the next. */
		if (dca__heap_room_if_emptied(heap) < pages ||
		    (dca__shrink(set, SCORE_EMPTY, UINT64_MAX, 0, NULL) <= 0 &&
		     heap->mems.stale_count == stale))
			return set->device->lost ? -ENODEV :
						   dca__refuse_growth(set);
	}
	return set->device->lost ? -ENODEV : dca__heap_add_mem(heap, pages);
}

int dca__fill_floor(struct qp_set *set)
{
	const struct pool_config *config = &set->device->config;
	const struct mems *mems = &set->heap->mems;
	int ret = 0;

	while (!ret && mems->registered_pages < config->floor_pages)
		ret = dca__grow(set, min_u64(config->floor_pages -
						     mems->registered_pages,
					     config->largest_mem_pages));
	return ret;
}

int dca__shrink(struct qp_set *set, enum score score, uint64_t most,
		uint64_t reserved_size, uint64_t *key)
{
	struct heap *heap = set->heap;
	struct mem *mem = dca__memtable_newest(&heap->mems.live, score,
					       score_of_size(most));
	int released = heap->mems.empty_count > 1 ? 2 : 1, ret;
	uint64_t its_key;

	if (!mem)
		return 0;
	if (device_places_pages(set->device))
		released = dca__placer_withdraw(set, reserved_size, &mem);
	if (released <= 0)
		return released;

	its_key = mem->region.desc.key;
	ret = dca__heap_release_mem(heap, mem);
	if (set->device->lost)
		return -ENODEV;
	if (ret)
		return ret;
	if (key)
		*key = its_key;
	return released;
}
