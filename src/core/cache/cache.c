// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "store.h"

/* A sparse ring that has this much should signal, even with no cap. */
#define MAX_SIGNAL_BYTES (4U << 20)

static const struct table_kind cache_table = {
	.record_size = sizeof(struct cache),
	.max_records = 1U << 30,
};

void dca__caches_init(struct caches *caches, struct device *device)
{
	dca__device_add_table(device, &caches->of_layouts, &cache_table);
}

void dca__caches_free(struct caches *caches)
{
	for (uint32_t shard = 0; shard < SHARDS; shard++) {
		for (uint32_t i = 0; i < BLOCK_KINDS * ACCOUNTS; i++)
			free(caches->class_bins[shard][i / ACCOUNTS]
					       [i % ACCOUNTS]);
	}
}

struct class_bins *dca__class_bins_of_thread(struct store *store,
					     enum block_kind kind,
					     enum account account)
{
	uint32_t shard = dca__shards_assign(&store->device->shards);
	struct class_bins **place =
		&store->caches.class_bins[shard][kind][account];
	struct class_bins *bins;

	if (*place)
		return *place;
	bins = aligned_alloc(SHARD_SIZE,
			     (size_t)round_up(sizeof(*bins), SHARD_SIZE));
	if (!bins)
		return NULL;
	bins->shard = shard_at(&store->device->shards, shard);
	bins->attached_qps = 0;
	for (uint32_t class = 0; class <= NO_CLASS; class ++)
		dca__bin_init(&bins->of[class], bins->shard,
			      kind == BLOCK_SLOT ? BIN_OF_SLOTS : BIN_OF_LEASES,
			      class == NO_CLASS ? 0 : class_size(class));
	__atomic_store_n(place, bins, __ATOMIC_RELEASE);
	return bins;
}

static void set_layout(struct cache *cache, struct layout *layout)
{
	const struct heap *heap = layout->store->heap;
	const struct ring_geometry *send = &layout->rings[DCA_RING_SEND];
	enum account account = layout_account(layout);
	/* A sparse QP has a whole buffer only while it is held. */
	bool cached = !layout_is(layout, DCA_QP_SPARSE);

	cache->store = layout->store;
	cache->layout = layout;
	cache->send = (struct dca_ring_attr){ send->depth, send->slot_size };
	cache->longest_inline = min_u32(send->slot_size, MAX_CLASS_SIZE);
	cache->stride = send->stride;
	cache->unordered = layout_is(layout, DCA_QP_UNORDERED);
	cache->dest_cap =
		account == ACCOUNT_CONTROL ?
			DEST_NO_CAP :
			min_u64(bytes_in(heap->device->config.dest_pages),
				DEST_NO_CAP);
	cache->signal_bytes =
		min_u64(bytes_in(dca__account_limit(heap, account, true)) / 4,
			MAX_SIGNAL_BYTES);
	dca__bin_init(&cache->buffers, cache->shard, BIN_OF_BUFFERS,
		      cached ? (uint32_t)bytes_in(layout->pages) : 0);
	cache->next = layout->caches;
	layout->caches = cache;
}

struct cache *dca__cache_of_thread(struct layout *layout)
{
	struct store *store = layout->store;
	uint32_t shard = dca__shards_assign(&store->device->shards), index;
	struct class_bins *slots = NULL;
	struct cache *cache;

	for (cache = layout->caches; cache; cache = cache->next) {
		if (cache->shard_number == shard)
			return cache;
	}
	if (layout_is(layout, DCA_QP_SPARSE)) {
		slots = dca__class_bins_of_thread(store, BLOCK_SLOT,
						  layout_account(layout));
		if (!slots)
			return NULL;
	}
	if (table_add(&store->caches.of_layouts, &index))
		return NULL;
	cache = table_record(&store->caches.of_layouts, struct cache, index);
	cache->index = index;
	cache->shard_number = shard;
	cache->slots = slots;
	__atomic_store_n(&cache->shard, shard_at(&store->device->shards, shard),
			 __ATOMIC_RELEASE);
	set_layout(cache, layout);
	return cache;
}

void dca__caches_trim(struct layout *layout)
{
	/* Up to a slice stays, so that QPs that come and go take no shard's lock. */
	uint32_t most = max_u32(layout->qps, SLICE);

	for (struct cache *cache = layout->caches; cache; cache = cache->next) {
		uint32_t count = bin_count(&cache->buffers);

		if (count > most)
			dca__bin_flush(layout->store, &cache->buffers,
				       count - most);
	}
}

void dca__caches_remove(struct layout *layout)
{
	while (layout->caches) {
		struct cache *cache = layout->caches;
		struct shard *shard = cache->shard;

		layout->caches = cache->next;
		dca__bin_flush(layout->store, &cache->buffers, UINT32_MAX);
		shard_lock(shard);
		WRITE_ONCE(cache->shard, NULL);
		shard_unlock(shard);
		dca__table_remove(&layout->store->caches.of_layouts,
				  cache->index);
	}
}
