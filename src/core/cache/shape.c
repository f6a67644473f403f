// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>

#include "../pool/pool.h"
#include "shape.h"

#define KNOWN_FLAGS (DCA_QP_DIRECT | DCA_QP_SPARSE | DCA_QP_CONTROL)

static int check_key(const struct shape_key *key)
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

static struct ring_layout lay_out_ring(struct dca_ring_attr attr)
{
	uint32_t per_page = DCA_PAGE_SIZE / attr.slot_size;
	struct ring_layout ring = {
		.depth = attr.depth,
		.slot_size = attr.slot_size,
	};

	if (per_page > 1) {
		ring.stride = attr.slot_size;
		ring.gap = DCA_PAGE_SIZE % attr.slot_size;
		ring.blocks_per_slot =
			(uint32_t)div_round_up(UINT64_C(1) << 32, per_page);
		ring.blocks.pages_each = 1;
		ring.blocks.count =
			(uint32_t)div_round_up(attr.depth, per_page);
	} else {
		ring.blocks.pages_each = (uint32_t)pages_for(attr.slot_size);
		ring.blocks.count = attr.depth;
		ring.stride = ring.blocks.pages_each * DCA_PAGE_SIZE;
	}
	return ring;
}

/* Offsets wrap in a buffer over the limit, which is then never backed whole. */
static void lay_out(struct shape *shape)
{
	for (int i = 0; i < RINGS; i++) {
		struct ring_layout *ring = &shape->rings[i];

		if (!shape->key.rings[i].depth)
			continue;
		*ring = lay_out_ring(shape->key.rings[i]);
		ring->offset = (uint32_t)bytes_in(shape->pages);
		shape->pages +=
			(uint64_t)ring->blocks.pages_each * ring->blocks.count;
		shape->send_only = i == DCA_RING_SEND;
	}
}

static struct dca_ring_attr ring_or_none(struct dca_ring_attr ring)
{
	return ring.depth ? ring : (struct dca_ring_attr){ 0 };
}

static struct shape *find_or_add(struct dca_pool *pool,
				 const struct shape_key *key)
{
	struct hash_node *node = dca__hash_find(&pool->shapes, key);
	struct shape *shape;

	if (node)
		return container_of(node, struct shape, node);
	if (dca__hash_reserve(&pool->shapes))
		return NULL;
	shape = calloc(1, sizeof(*shape));
	if (!shape)
		return NULL;
	shape->pool = pool;
	shape->key = *key;
	shape->cacheable = !(key->flags & DCA_QP_SPARSE) &&
			   !(pool->config.flags & DCA_POOL_SCRUB) &&
			   !backend_places_pages(pool->backend);
	lay_out(shape);
	dca__hash_add(&pool->shapes, &shape->node, &shape->key);
	return shape;
}

int dca__shape_get(struct dca_pool *pool, const struct dca_qp_attr *attr,
		   struct shape **shape)
{
	struct shape_key key = {
		.rings = { ring_or_none(attr->send), ring_or_none(attr->sge),
			   ring_or_none(attr->recv) },
		.flags = attr->flags,
	};
	int ret = check_key(&key);

	if (ret)
		return ret;
	*shape = find_or_add(pool, &key);
	if (!*shape)
		return -ENOMEM;
	(*shape)->qps++;
	return 0;
}

void dca__shape_put(struct shape *shape)
{
	CHECK(shape->qps);
	if (--shape->qps)
		return;
	for (uint32_t shard = 0; shard < SHARDS; shard++)
		dca__cache_retire(shape, shard);
	dca__hash_remove(&shape->pool->shapes, &shape->node);
	free(shape);
}

int dca__shape_check_fit(const struct shape *shape, bool has_dest)
{
	const struct dca_pool *pool = shape->pool;
	uint64_t limit = dca__quota_limit(pool, shape_is(shape, DCA_QP_CONTROL),
					  has_dest);
	uint64_t least = shape->pages;

	if (shape_is(shape, DCA_QP_SPARSE)) {
		least = 0;
		for (int ring = 0; ring < RINGS; ring++)
			least = max_u64(least,
					shape->rings[ring].blocks.pages_each);
		limit = min_u64(limit, pool->config.largest_mem_pages);
	} else {
		limit = min_u64(limit, pages_for(DCA_MAX_BUFFER_SIZE));
	}
	return least > limit ? -E2BIG : 0;
}
