// SPDX-License-Identifier: BSD-2-Clause
#include "store.h"

/* A bin of blocks holds about this much, within the two counts below. */
#define BIN_BYTES (512U << 10)
#define MIN_BLOCKS 7U
#define MAX_BLOCKS 63U

void dca__bin_init(struct bin *bin, struct shard *shard,
		   enum bin_content content, uint32_t size)
{
	*bin = (struct bin){ .size = size, .shard = shard, .content = content };
	list_init(&bin->node);
}

static void free_item(struct store *store, const struct bin *bin, void *item)
{
	if (bin->content == BIN_OF_BUFFERS)
		dca__buffer_free(item);
	else
		dca__block_free(&store->slabs, item);
}

/* Buffers are kept until their pages are needed; blocks only so many. */
static uint32_t capacity(const struct bin *bin)
{
	if (bin->content == BIN_OF_BUFFERS)
		return INT32_MAX;
	return max_u32(MIN_BLOCKS, min_u32(BIN_BYTES / bin->size, MAX_BLOCKS));
}

static void set_limit(struct bin *bin, uint32_t limit)
{
	shard_lock(bin->shard);
	WRITE_ONCE(bin->room, (int32_t)(limit - bin_count(bin)));
	bin->limit = (int32_t)limit;
	shard_unlock(bin->shard);
}

/* Gives false if the bin is to stay closed. */
static bool open_bin(struct store *store, struct bin *bin)
{
	if (bin->limit)
		return true;
	/* Memory in a bin changes owner unseen, so it could not be scrubbed. */
	if (store->bins.stay_closed || !bin->size ||
	    device_places_pages(store->device) ||
	    pool_flag(store->device, DCA_POOL_SCRUB) || store->device->lost)
		return false;
	if (list_empty(&bin->node)) {
		list_add_tail(&store->bins.listed, &bin->node);
		store->bins.count++;
	}
	set_limit(bin, capacity(bin));
	return true;
}

void *dca__bin_take(struct bin *bin)
{
	void *item;

	if (!bin_count(bin))
		return NULL;
	shard_lock(bin->shard);
	item = bin_peek(bin);
	if (item)
		bin_pop(bin);
	shard_unlock(bin->shard);
	return item;
}

uint32_t dca__bin_flush(struct store *store, struct bin *bin, uint32_t most)
{
	uint32_t freed = 0;
	void *item;

	/* Closed first, or senders could keep refilling it. */
	set_limit(bin, 0);
	for (; freed < most && (item = dca__bin_take(bin)); freed++)
		free_item(store, bin, item);

	if (!bin_count(bin) && !list_empty(&bin->node)) {
		list_remove(&bin->node);
		store->bins.count--;
	}
	return freed;
}

static bool try_push(struct bin *bin, void *item)
{
	bool has_room;

	shard_lock(bin->shard);
	has_room = bin_has_room(bin);
	if (has_room)
		bin_push(bin, item);
	shard_unlock(bin->shard);
	return has_room;
}

void dca__bin_give(struct store *store, struct bin *bin, void *item)
{
	if (bin->limit && bin_count(bin) == capacity(bin))
		dca__bin_flush(store, bin, capacity(bin) / 4);
	if (!open_bin(store, bin) || !try_push(bin, item))
		free_item(store, bin, item);
}

void dca__bin_refill(struct store *store, struct bin *bin,
		     const struct block_order *order)
{
	struct block *batch[MAX_BLOCKS / 2];
	uint32_t count = 0;

	if (!open_bin(store, bin))
		return;
	while (count + bin_count(bin) < capacity(bin) / 2 &&
	       (batch[count] = dca__block_take_spare(&store->slabs, order)))
		count++;
	/* The lowest address last, so that it is the first to come out. */
	while (count--)
		dca__bin_give(store, bin, batch[count]);
}
