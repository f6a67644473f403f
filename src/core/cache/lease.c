// SPDX-License-Identifier: BSD-2-Clause
#include "lease.h"

/* The shard that guards a record, entered; or NULL if the pool's lock does. */
static struct shard *enter(struct store *store, const struct block *block)
{
	struct class_bins *bins = lease_bins(store, block_holder(block));

	if (bins == &store->caches.shut)
		return NULL;
	shard_lock(bins->shard);
	return bins->shard;
}

static void leave(struct shard *shard)
{
	if (shard)
		shard_unlock(shard);
}

void dca__lease_begin(struct block *block, struct class_bins *bins,
		      uint32_t length, struct dca_lease *lease)
{
	lease_begin(block, length, lease);
	shard_lock(bins->shard);
	block_set_tag(block, bins->number, block_class(block));
	shard_unlock(bins->shard);
}

/* Puts a lease that is out under the pool's lock alone. NULL if it is not out. */
static struct block *seize(struct store *store, uint64_t id)
{
	struct block *block = lease_record(store, id);
	struct shard *shard = block ? enter(store, block) : NULL;
	bool is_out = block && lease_has_id(block, id);

	if (is_out)
		block_set_tag(block, account_of_bins(block_holder(block)),
			      block_class(block));
	leave(shard);
	return is_out ? block : NULL;
}

int dca__lease_put(struct store *store, uint64_t id)
{
	struct block *block = lease_record(store, id);
	uint32_t holder = block ? block_holder(block) : 0;
	struct class_bins *bins = lease_bins(store, holder);

	if (!seize(store, id))
		return -ESTALE;
	if (!block_is_alone(lease_table(store), block)) {
		block->stamp++;
		dca__block_forget(&store->slabs, block);
		return 0;
	}
	lease_end(block);
	if (bins == &store->caches.shut || mem_is_emptying(block->mem))
		dca__block_free(&store->slabs, BLOCK_LEASE,
				account_of_bins(holder), block);
	else
		dca__bin_give(store, &bins->of[block_class(block)], block);
	return 0;
}

int dca__lease_share(struct store *store, uint64_t id, struct dca_lease *lease,
		     struct dca_mem *mem)
{
	struct block *block = seize(store, id), *copy;

	if (!block)
		return -ESTALE;
	if (dca__block_copy(&store->slabs, block, &copy))
		return -ENOMEM;
	block_set_tag(copy, block_holder(block), block_class(block));
	lease_begin(copy, block->length, lease);
	block_link(lease_table(store), block->prev, copy);
	*mem = block->mem->region.desc;
	return 0;
}

bool dca__lease_read(struct store *store, const struct block *block,
		     struct dca_lease *lease)
{
	struct shard *shard = enter(store, block);
	bool is_out = block->stamp & 1;

	if (is_out)
		lease_describe(block,
			       block_at(lease_table(store), block->prev)->next,
			       lease);
	leave(shard);
	return is_out;
}
