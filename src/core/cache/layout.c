// SPDX-License-Identifier: BSD-2-Clause
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "store.h"

#define KNOWN_FLAGS \
	(DCA_QP_DIRECT | DCA_QP_SPARSE | DCA_QP_CONTROL | DCA_QP_UNORDERED)

static int check_key(const struct layout_key *key)
{
	uint32_t longest = 0, largest = 0;

	if (key->flags & ~KNOWN_FLAGS ||
	    (key->flags & DCA_QP_DIRECT && key->flags & DCA_QP_SPARSE))
		return -EINVAL;
	for (int ring = 0; ring < RINGS; ring++) {
		if (key->rings[ring].depth && !key->rings[ring].slot_size)
			return -EINVAL;
		longest = max_u32(longest, key->rings[ring].depth);
		largest = max_u32(largest, key->rings[ring].slot_size);
	}
	if (!longest)
		return -EINVAL;
	return longest > DCA_MAX_DEPTH || largest > DCA_MAX_MEM_SIZE ? -E2BIG :
								       0;
}

static struct ring_geometry lay_out_ring(struct dca_ring_attr attr)
{
	uint32_t per_page = DCA_PAGE_SIZE / attr.slot_size;
	struct ring_geometry ring = {
		.depth = attr.depth,
		.slot_size = attr.slot_size,
	};

	if (per_page > 1) {
		ring.stride = attr.slot_size;
		ring.gap = DCA_PAGE_SIZE % attr.slot_size;
		ring.runs_per_slot =
			(uint32_t)div_round_up(UINT64_C(1) << 32, per_page);
		ring.runs.pages_each = 1;
		ring.runs.count = (uint32_t)div_round_up(attr.depth, per_page);
	} else {
		ring.runs.pages_each = (uint32_t)pages_for(attr.slot_size);
		ring.runs.count = attr.depth;
		ring.stride = ring.runs.pages_each * DCA_PAGE_SIZE;
	}
	return ring;
}

/* Offsets wrap in a buffer over the limit, which is then never backed whole. */
static void lay_out(struct layout *layout)
{
	for (int i = 0; i < RINGS; i++) {
		struct ring_geometry *ring = &layout->rings[i];

		if (!layout->key.rings[i].depth)
			continue;
		*ring = lay_out_ring(layout->key.rings[i]);
		ring->offset = (uint32_t)bytes_in(layout->pages);
		layout->pages +=
			(uint64_t)ring->runs.pages_each * ring->runs.count;
		layout->send_only = i == DCA_RING_SEND;
	}
}

static struct dca_ring_attr ring_or_none(struct dca_ring_attr ring)
{
	return ring.depth ? ring : (struct dca_ring_attr){ 0 };
}

static int compare_keys(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct layout_key));
}

static struct layout *find_or_add(struct store *store,
				  const struct layout_key *key)
{
	struct layout_key **found = tfind(key, &store->layouts, compare_keys);
	struct layout *layout;

	if (found)
		return container_of(*found, struct layout, key);
	layout = calloc(1, sizeof(*layout));
	if (!layout)
		return NULL;
	layout->store = store;
	layout->key = *key;
	lay_out(layout);
	if (tsearch(&layout->key, &store->layouts, compare_keys))
		return layout;
	free(layout);
	return NULL;
}

int dca__layout_get(struct store *store, const struct dca_qp_attr *attr,
		    void *inbox, struct layout **layout)
{
	struct layout_key key = {
		.rings = { ring_or_none(attr->send), ring_or_none(attr->sge),
			   ring_or_none(attr->recv) },
		.flags = attr->flags,
		.inbox = (uintptr_t)inbox,
	};
	int ret = check_key(&key);

	if (ret)
		return ret;
	*layout = find_or_add(store, &key);
	if (!*layout)
		return -ENOMEM;
	(*layout)->qps++;
	return 0;
}

void dca__layout_put(struct layout *layout)
{
	CHECK(layout->qps);
	if (--layout->qps) {
		/* Free as QPs go, so that destroying the last one is not slow. */
		dca__caches_trim(layout);
		return;
	}
	dca__caches_remove(layout);
	tdelete(&layout->key, &layout->store->layouts, compare_keys);
	free(layout);
}

int dca__layout_check_fit(const struct layout *layout, bool has_dest)
{
	const struct store *store = layout->store;
	uint64_t limit = dca__account_limit(store->heap, layout_account(layout),
					    has_dest);
	uint64_t least = layout->pages;

	if (layout_is(layout, DCA_QP_SPARSE)) {
		least = 0;
		for (int ring = 0; ring < RINGS; ring++)
			least = max_u64(least,
					layout->rings[ring].runs.pages_each);
		limit = min_u64(limit, store->device->config.largest_mem_pages);
	} else {
		limit = min_u64(limit, pages_for(DCA_MAX_BUFFER_SIZE));
	}
	return least > limit ? -E2BIG : 0;
}
