// SPDX-License-Identifier: BSD-2-Clause
#include "turns.h"

void dca__set_init(struct qp_set *set, struct heap *heap)
{
	set->device = heap->device;
	set->heap = heap;
	dca__store_init(&set->store, heap);
	dca__qptable_init(&set->qps, set->device);
	dca__queue_init(&set->queue);
	list_init(&set->device_placer.attached);
	list_init(&set->device_placer.due);
}

void dca__set_lose(struct qp_set *set)
{
	if (!set->device->forked)
		dca__shards_close(&set->device->shards);
	/* The words that the device shared are gone with it. */
	if (device_places_pages(set->device)) {
		table_for_each(index, &set->store.buffers)
			dca__buffer_watch(store_buffer(&set->store, index),
					  NULL, 0);
	}
	dca__turns_give_to_all(set);
}
