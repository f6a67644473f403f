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
	shard_lock(bins->shard);
	bin_adopt(&bins->of[block_class(block)], block);
	lease_begin(block, length, lease);
	shard_unlock(bins->shard);
}

/* Puts a lease that is out under the pool's lock alone. NULL if it is not out. */
static struct block *take_from_shard(struct store *store, uint64_t id)
{
	struct block *block = lease_record(store, id);
	struct shard *shard = block ? enter(store, block) : NULL;
	bool is_out = block && lease_has_id(block, id);

	if (is_out) {
		lease_hide(block, id);
		block_set_tag(block, account_of_bins(block_holder(block)),
			      block_class(block));
	}
	leave(shard);
	return is_out ? block : NULL;
}

int dca__lease_put(struct store *store, uint64_t id)
{
	struct block *block = lease_record(store, id);
	uint32_t holder = block ? block_holder(block) : 0;
	struct class_bins *bins = lease_bins(store, holder);

	if (!block || !take_from_shard(store, id))
		return -ESTALE;
	if (!block->mem || !block_is_alone(lease_table(store), block)) {
		block->stamp++;
		dca__block_forget(&store->slabs, block);
		return 0;
	}
	lease_end(block);
	if (bins == &store->caches.shut || mem_is_emptying(block->mem))
		dca__block_free(&store->slabs, block);
	else
		dca__bin_give(store, &bins->of[block_class(block)], block);
	return 0;
}

int dca__lease_share(struct store *store, uint64_t id, struct dca_lease *lease,
		     struct dca_mem *mem)
{
	struct block *block = take_from_shard(store, id), *copy;
	uint32_t index;

	if (!block)
		return -ESTALE;
	if (!block->mem)
		return -(int)block->offset;
	if (dca__block_blank(&store->slabs, block->length, &copy))
		return -ENOMEM;
	index = copy->next;
	dca__block_share(&store->slabs, block, copy);
	copy->stamp++;
	lease_describe(copy, index, lease);
	*mem = block->mem->region.desc;
	return 0;
}

int dca__lease_promise(struct store *store, enum account account,
		       uint32_t length, struct dca_lease *lease)
{
	struct block *block;

	if (dca__block_blank(&store->slabs, length, &block))
		return -ENOMEM;
	block_set_tag(block, account, NO_CLASS);
	block->offset = EINPROGRESS;
	block->stamp++;
	*lease = (struct dca_lease){ .length = length,
				     .id = lease_id(block, block->next) };
	return 0;
}

void dca__lease_grant(struct store *store, uint64_t id, struct block *block)
{
	struct block *promised = block_at(lease_table(store), lease_index(id));

	block_set_tag(block, block_holder(promised), block_class(block));
	dca__block_share(&store->slabs, block, promised);
	dca__block_forget(&store->slabs, block);
	unpoison(block_addr(promised), promised->length);
}

void dca__lease_fail(struct store *store, uint64_t id, int error)
{
	block_at(lease_table(store), lease_index(id))->offset =
		(uint32_t)-error;
}

int dca__lease_read(struct store *store, const struct block *block,
		    struct dca_lease *lease)
{
	struct shard *shard = enter(store, block);
	int ret = -ESTALE;

	*lease = (struct dca_lease){ 0 };
	if (block->stamp & 1) {
		uint32_t index =
			block_at(lease_table(store), block->prev)->next;

		*lease = (struct dca_lease){ .length = block->length,
					     .id = lease_id(block, index) };
		ret = block->mem ? 0 : -(int)block->offset;
		if (block->mem)
			lease_describe(block, index, lease);
	}
	leave(shard);
	return ret;
}
