// SPDX-License-Identifier: BSD-2-Clause
#include "store.h"

void dca__store_init(struct store *store, struct heap *heap)
{
	store->device = heap->device;
	store->heap = heap;
	store->packing_pass = 1;
	dca__slabs_init(&store->slabs, heap);
	dca__caches_init(&store->caches, store->device);
	dca__device_add_table(store->device, &store->buffers,
			      &dca__buffer_table);
	list_init(&store->bins.listed);
}

struct census dca__store_census(const struct store *store)
{
	struct census census = { 0 };

	list_for_each(node, &store->bins.listed) {
		const struct bin *bin = container_of(node, struct bin, node);
		uint64_t count = bin_count(bin);

		if (bin->content == BIN_OF_BUFFERS)
			census.buffers += count;
		else
			census.blocks[bin_block_kind(bin)] += count;
		census.bytes += count * bin->size;
	}
	return census;
}

void dca__store_cached_pages(struct store *store, uint64_t pages[BLOCK_KINDS])
{
	pages[BLOCK_SLOT] = pages[BLOCK_LEASE] = 0;
	store->slabs.census++;
	list_for_each(node, &store->bins.listed) {
		const struct bin *bin = container_of(node, struct bin, node);
		uint64_t *sum = &pages[bin_block_kind(bin)];

		if (bin->size % DCA_PAGE_SIZE == 0) {
			*sum += bin_count(bin) * pages_for(bin->size);
		} else if (bin_count(bin)) {
			shard_lock(bin->shard);
			for (struct block *block = bin_peek(bin); block;
			     block = (void *)block->link.below)
				*sum += dca__slab_count_cached(&store->slabs,
							       block);
			shard_unlock(bin->shard);
		}
	}
}

bool dca__store_reclaim(struct store *store, uint64_t pages)
{
	struct list *listed = &store->bins.listed;
	uint64_t wanted = bytes_in(pages), freed = 0;

	while (freed < wanted && !list_empty(listed)) {
		struct bin *bin = list_first(listed, struct bin, node);
		uint64_t most = div_round_up(wanted - freed, bin->size);

		list_move_tail(listed, &bin->node);
		freed += (uint64_t)bin->size *
			 dca__bin_flush(store, bin,
					(uint32_t)min_u64(most, UINT32_MAX));
	}
	return freed;
}

uint32_t dca__store_flush_some(struct store *store, uint32_t bins)
{
	struct list *listed = &store->bins.listed;
	uint32_t done = 0, work = 0;

	while (done < bins && work < SLICE) {
		struct bin *bin;

		if (list_empty(listed))
			return bins;
		bin = list_first(listed, struct bin, node);
		work += 1 + dca__bin_flush(store, bin, SLICE);
		done += list_empty(&bin->node);
	}
	return done;
}
