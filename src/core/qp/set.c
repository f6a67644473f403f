// SPDX-License-Identifier: BSD-2-Clause
#include "lending.h"

void dca__set_init(struct qp_set *set, struct heap *heap)
{
	struct store *store = &set->store;

	set->device = store->device = heap->device;
	set->heap = store->heap = heap;
	dca__hash_init(&store->layouts, sizeof(struct layout_key));
	list_init(&store->buffers.all);
	list_init(&store->caches.active);
	dca__leases_init(&store->leases);
	dca__qptable_init(&set->qps);
	dca__waiters_init(&set->waiters);
	set->placer = backend_places_pages(set->device->backend) ?
			      &dca__device_placer :
			      &dca__host_placer;
	set->placer->init(set);
}

void dca__set_free(struct qp_set *set)
{
	dca__leases_trim(&set->store);
	dca__qptable_free(&set->qps);
	dca__hash_free(&set->store.layouts);
	dca__caches_free(&set->store.caches);
}

void dca__set_lose(struct qp_set *set)
{
	dca__caches_close(set);
	list_for_each(node, &set->store.buffers.all) {
		struct buffer *buffer = container_of(node, struct buffer, node);

		dca__qp_to_slow_path(buffer->owner);
		buffer->watch = NULL;
	}
	dca__waiters_tell_all(set);
}
