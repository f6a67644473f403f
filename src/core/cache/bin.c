// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "store.h"

/* A bin of blocks holds about this much, within the two counts below. */
#define BIN_BYTES (512U << 10)
#define MIN_BLOCKS 7U
#define MAX_BLOCKS 63U
/* A bin of buffers starts so, and doubles. An array has one more, the NULL. */
#define FIRST_BUFFERS 7U
/* The most blocks that one refill adds. */
#define BATCH 32U

static void *const no_items[1];

void dca__bin_init(struct bin *bin, struct shard *shard,
		   enum bin_content content, enum account account,
		   uint32_t size)
{
	/* Nothing is written there, as the bin is closed. */
	void **none = (void **)no_items + 1;

	*bin = (struct bin){
		.top = none,
		.end = none,
		.size = size,
		.items = none,
		.shard = shard,
		.content = (uint8_t)content,
		.account = (uint8_t)account,
	};
	list_init(&bin->node);
}

static size_t array_size(uint32_t room)
{
	return (1 + (size_t)room) * sizeof(void *);
}

/* Moves the items to an array of @room, or to none. The bin is left closed. */
static bool resize(struct bin *bin, uint32_t room)
{
	/* Whole cache lines, so that the bins of two threads share none. */
	size_t size = (size_t)round_up(array_size(room), CACHE_LINE);
	void **array = room ? aligned_alloc(CACHE_LINE, size) :
			      (void **)no_items;
	void **old = bin->items - 1;
	uint32_t count;

	if (!array)
		return false;
	shard_lock(bin->shard);
	count = bin_count(bin);
	if (room)
		memcpy(array, old, array_size(count));
	bin->items = bin->end = array + 1;
	WRITE_ONCE(bin->top, bin->items + count);
	shard_unlock(bin->shard);

	if (bin->room)
		free(old);
	bin->room = room;
	return true;
}

static void free_item(struct store *store, const struct bin *bin, void *item)
{
	if (bin->content == BIN_OF_BUFFERS)
		dca__buffer_free(item);
	else
		dca__block_free(&store->slabs, item);
}

static uint32_t first_room(const struct bin *bin)
{
	if (bin->content == BIN_OF_BUFFERS)
		return FIRST_BUFFERS;
	return max_u32(MIN_BLOCKS, min_u32(BIN_BYTES / bin->size, MAX_BLOCKS));
}

/* Gives false if the bin is to stay closed. */
static bool open_bin(struct store *store, struct bin *bin)
{
	if (bin->end != bin->items)
		return true;
	/* Memory in a bin changes owner unseen, so it could not be scrubbed. */
	if (store->bins.stay_closed || !bin->size ||
	    device_places_pages(store->device) ||
	    pool_flag(store->device, DCA_POOL_SCRUB) || store->device->lost)
		return false;
	if (!bin->room && !resize(bin, first_room(bin)))
		return false;

	if (list_empty(&bin->node)) {
		list_add_tail(&store->bins.listed, &bin->node);
		store->bins.count++;
	}
	shard_lock(bin->shard);
	bin->end = bin->items + bin->room;
	shard_unlock(bin->shard);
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
	/* A lease's record says which lock guards it: see lease.h. */
	if (item && bin->content == BIN_OF_LEASES)
		block_set_tag(item, bin->account, block_class(item));
	shard_unlock(bin->shard);
	return item;
}

uint32_t dca__bin_flush(struct store *store, struct bin *bin, uint32_t most)
{
	uint32_t freed = 0;
	void *item;

	/* Closed first, or senders could keep refilling it. */
	shard_lock(bin->shard);
	bin->end = bin->items;
	shard_unlock(bin->shard);
	for (; freed < most && (item = dca__bin_take(bin)); freed++)
		free_item(store, bin, item);

	if (!bin_count(bin) && !list_empty(&bin->node)) {
		list_remove(&bin->node);
		store->bins.count--;
		if (bin->room > MAX_BLOCKS)
			resize(bin, 0);
	}
	return freed;
}

void dca__bin_free(struct store *store, struct bin *bin)
{
	if (!bin->room)
		return;
	dca__bin_flush(store, bin, UINT32_MAX);
	resize(bin, 0);
}

static bool try_push(struct bin *bin, void *item)
{
	bool has_room;

	shard_lock(bin->shard);
	has_room = bin_has_room(bin);
	if (has_room && bin->content == BIN_OF_LEASES)
		bin_adopt(bin, item);
	if (has_room)
		bin_push(bin, item);
	shard_unlock(bin->shard);
	return has_room;
}

void dca__bin_give(struct store *store, struct bin *bin, void *item)
{
	/* Buffers are kept until their pages are needed; blocks only so many. */
	if (bin->room && bin_count(bin) == bin->room) {
		if (bin->content == BIN_OF_BUFFERS)
			resize(bin, 2 * bin->room + 1);
		else
			dca__bin_flush(store, bin, bin->room / 4);
	}
	if (!open_bin(store, bin) || !try_push(bin, item))
		free_item(store, bin, item);
}

void dca__bin_refill(struct store *store, struct bin *bin,
		     const struct block_order *order)
{
	struct block *batch[BATCH];
	uint32_t count = 0;

	if (!open_bin(store, bin))
		return;
	while (count < min_u32(bin->room / 2, BATCH) &&
	       (batch[count] = dca__block_take_spare(&store->slabs, order)))
		count++;
	/* The lowest address last, so that it is the first to come out. */
	while (count--) {
		if (!try_push(bin, batch[count]))
			free_item(store, bin, batch[count]);
	}
}
