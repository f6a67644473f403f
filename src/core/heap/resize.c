// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>

#include "../base/poison.h"
#include "heap.h"

/* After this many refusals in a row, ever more claims fail without trying. */
#define FREE_FAILURES 3U
#define MAX_SKIPS_ORDER 6U
/* A caller that retries this seldom needs no holding back. */
#define BACKOFF_NS (100 * NS_PER_MS)

int dca__resize_begin(struct heap *heap)
{
	dca__device_check(heap->device);
	dca__job_begin(heap->device, &heap->resizer.busy);
	heap->resizer.cancel_state = defer_cancel();
	return heap->device->lost ? -ENODEV : 0;
}

void dca__resize_end(struct heap *heap)
{
	allow_cancel(heap->resizer.cancel_state);
	dca__job_end(heap->device, &heap->resizer.busy);
}

static uint64_t room(const struct heap *heap, uint32_t fewer_mems,
		     uint64_t fewer_pages)
{
	const struct pool_config *config = &heap->device->config;

	if (mems_count(&heap->mems) - fewer_mems >= config->max_mems)
		return 0;
	return min_u64(config->cap_pages - heap->mems.registered_pages +
			       fewer_pages,
		       config->largest_mem_pages);
}

uint64_t dca__heap_room(const struct heap *heap)
{
	return room(heap, 0, 0);
}

uint64_t dca__heap_room_if_emptied(const struct heap *heap)
{
	return room(heap, heap->mems.empty_count, heap->mems.empty_pages);
}

bool dca__heap_grows_freely(const struct heap *heap)
{
	return !pool_flag(heap->device, DCA_POOL_DEFERRED_GROWTH) &&
	       !heap->resizer.failures && dca__heap_room(heap);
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
	resizer->lasting_error = 0;
}

bool dca__heap_backs_off(struct heap *heap, uint64_t pages)
{
	struct resizer *resizer = &heap->resizer;

	if (!resizer->skips_left || pages < resizer->refused_pages ||
	    monotonic_ns() - resizer->refused_at_ns > BACKOFF_NS)
		return false;
	resizer->skips_left--;
	return true;
}

/* These say that the request is wrong, not that something is short. */
static void note_if_lasting(struct resizer *resizer, int error)
{
	if (error == -EINVAL || error == -EOPNOTSUPP || error == -ENOSYS)
		resizer->lasting_error = error;
}

static int map_mem(struct heap *heap, struct mem *mem)
{
	int ret;

	dca__op_begin(heap->device);
	ret = dca__region_map(&mem->region);
	dca__op_end(heap->device);
	if (!ret)
		return 0;

	note_if_lasting(&heap->resizer, ret);
	heap->device->stats.refused_map++;
	device_log(heap->device, DCA_LOG_WARNING,
		   "cannot map %zu bytes: errno %ld", mem->region.desc.length,
		   -(long)ret);
	if (ret == -ENODEV)
		dca__device_lose(heap->device);
	return ret;
}

static int register_mem(struct heap *heap, struct mem *mem)
{
	struct dca_backend *backend = heap->device->backend;
	uint64_t start_ns, took_ns;
	int ret;

	if (heap->device->lost)
		return -ENODEV;
	dca__op_begin(heap->device);
	start_ns = monotonic_ns();
	ret = backend->ops.reg_mem(backend->priv, &mem->region.desc);
	took_ns = monotonic_ns() - start_ns;
	if (!ret && !device_places_pages(heap->device))
		poison(mem->region.desc.addr, mem->region.desc.length);
	dca__op_end(heap->device);

	heap->device->stats.slowest_reg_ns =
		max_u64(heap->device->stats.slowest_reg_ns, took_ns);
	note_if_lasting(&heap->resizer, ret);
	return ret ? dca__op_failed(heap->device, "reg_mem", ret) : 0;
}

static void unmap_mem(struct heap *heap, struct mem *mem)
{
	dca__op_begin(heap->device);
	dca__region_unmap(&mem->region);
	dca__mem_free(mem);
	dca__op_end(heap->device);
}

static void discard_mem(struct heap *heap, struct mem *mem)
{
	dca__mem_unpublish(mem);
	unmap_mem(heap, mem);
}

static void abandon_mem(struct heap *heap, struct mem *mem)
{
	if (mem_is_empty(mem)) {
		discard_mem(heap, mem);
		return;
	}
	/* The device refused it, yet gave its pages to a QP. Keep it mapped. */
	dca__mem_enlist(mem);
	dca__mem_withdraw(mem);
	mem->state = MEM_ORPHAN;
}

static int map_and_register(struct heap *heap, struct mem *mem)
{
	int ret = map_mem(heap, mem);

	if (ret) {
		dca__mem_free(mem);
		return ret;
	}
	/* A device may name the key as soon as it has the mem. */
	if (dca__mem_publish(mem)) {
		unmap_mem(heap, mem);
		return -ENOMEM;
	}
	ret = register_mem(heap, mem);
	if (ret)
		abandon_mem(heap, mem);
	return ret;
}

int dca__heap_add_mem(struct heap *heap, uint64_t pages)
{
	struct dca_pool_stats *stats = &heap->device->stats;
	struct mem *mem = dca__mem_new(heap, (uint32_t)pages);

	CHECK(pages <= dca__heap_room(heap));
	heap->resizer.lasting_error = 0;
	if (!mem || map_and_register(heap, mem)) {
		start_backoff(&heap->resizer, pages);
		heap->has_more_room |= heap->resizer.lasting_error != 0;
		return heap->device->lost ? -ENODEV : -ENOMEM;
	}

	dca__mem_enlist(mem);
	end_backoff(&heap->resizer);
	heap->has_more_room = true;
	heap->resizer.mems_added++;
	stats->growths++;
	stats->peak_bytes = max_u64(stats->peak_bytes,
				    bytes_in(heap->mems.registered_pages));
	device_log(heap->device, DCA_LOG_DEBUG,
		   "registered mem %" PRIu64 " of %zu bytes",
		   mem->region.desc.key, mem->region.desc.length);
	return 0;
}

static int deregister_mem(struct heap *heap, struct mem *mem)
{
	struct dca_backend *backend = heap->device->backend;
	int ret;

	if (heap->device->forked || mem->state == MEM_ORPHAN)
		return 0;
	dca__op_begin(heap->device);
	unpoison(mem->region.desc.addr, mem->region.desc.length);
	ret = backend->ops.dereg_mem(backend->priv, &mem->region.desc);
	dca__op_end(heap->device);
	if (ret)
		ret = dca__op_failed(heap->device, "dereg_mem", ret);
	/* A device that is gone touches no memory. */
	return heap->device->lost ? 0 : ret;
}

int dca__heap_release_mem(struct heap *heap, struct mem *mem)
{
	int ret;

	if (mem->state == MEM_LIVE)
		dca__mem_withdraw(mem);
	ret = deregister_mem(heap, mem);
	if (ret)
		return ret;

	device_log(heap->device, DCA_LOG_DEBUG,
		   "released mem %" PRIu64 " of %zu bytes",
		   mem->region.desc.key, mem->region.desc.length);
	dca__mem_delist(mem);
	heap->device->stats.shrinks++;
	end_backoff(&heap->resizer);
	heap->has_more_room = true;

	discard_mem(heap, mem);
	return 0;
}
