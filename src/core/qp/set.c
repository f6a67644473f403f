// SPDX-License-Identifier: BSD-2-Clause
#include "turns.h"

void dca__set_init(struct qp_set *set, struct heap *heap)
{
	set->device = heap->device;
	set->heap = heap;
	dca__store_init(&set->store, heap);
	dca__qptable_init(&set->qps);
	dca__queue_init(&set->queue);
	set->placer = backend_places_pages(set->device->backend) ?
			      &dca__device_placer :
			      &dca__host_placer;
	set->placer->init(set);
}

void dca__set_free(struct qp_set *set)
{
	dca__qptable_free(&set->qps);
	dca__hash_free(&set->queue.leases);
	dca__store_free(&set->store);
}

void dca__set_lose(struct qp_set *set)
{
	if (!set->device->forked)
		dca__shards_close(&set->device->shards);
	set->placer->lose(set);
	dca__turns_give_to_all(set);
}
