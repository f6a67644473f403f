// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "dest.h"

static const struct table_kind dest_table = {
	.record_size = sizeof(struct dest),
	/* A QP that changes its destination has two for a moment. */
	.max_records = DCA_MAX_QPS + 1,
};

void dca__dests_init(struct dests *dests, struct device *device)
{
	dests->seed = monotonic_ns() ^ (uintptr_t)dests;
	map_init(&dests->by_digest);
	dca__device_add_table(device, &dests->by_index, &dest_table);
}

bool dca__gid_is_set(const uint8_t *gid)
{
	static const uint8_t none[DCA_GID_SIZE];

	return gid && memcmp(gid, none, sizeof(none)) != 0;
}

static uint64_t digest_of(const struct dests *dests, const uint8_t *gid)
{
	uint64_t halves[2];

	memcpy(halves, gid, sizeof(halves));
	return digest_step(digest_step(dests->seed, halves[0]), halves[1]);
}

struct dest *dca__dest_find(const struct dests *dests, const uint8_t *gid)
{
	const struct map *map = &dests->by_digest;

	for (uint64_t **slot = map_slot(map, digest_of(dests, gid)); *slot;
	     slot = map_next(map, slot)) {
		struct dest *dest = container_of(*slot, struct dest, digest);

		if (!memcmp(dest->gid, gid, DCA_GID_SIZE))
			return dest;
	}
	return NULL;
}

static struct dest *add(struct dests *dests, const uint8_t *gid)
{
	struct dest *dest;
	uint32_t index;

	if (table_add(&dests->by_index, &index))
		return NULL;
	dest = dest_at(dests, index);
	*dest = (struct dest){ .digest = digest_of(dests, gid),
			       .index = index };
	memcpy(dest->gid, gid, DCA_GID_SIZE);
	list_init(&dest->parked_node);
	list_init(&dest->parked);
	if (map_insert(&dests->by_digest, &dest->digest)) {
		dca__table_remove(&dests->by_index, index);
		return NULL;
	}
	return dest;
}

int dca__dest_get(struct dests *dests, const uint8_t *gid, struct dest **dest)
{
	*dest = NULL;
	if (!dca__gid_is_set(gid))
		return 0;
	*dest = dca__dest_find(dests, gid);
	if (!*dest)
		*dest = add(dests, gid);
	if (!*dest)
		return -ENOMEM;
	(*dest)->qps++;
	return 0;
}

void dca__dest_put(struct dests *dests, struct dest *dest)
{
	if (!dest)
		return;
	CHECK(dest->qps);
	if (--dest->qps)
		return;
	CHECK(!dest->charge && !dest->waiters);
	map_remove(&dests->by_digest, &dest->digest);
	dca__table_remove(&dests->by_index, dest->index);
}

void dca__dest_join(struct dest *dest, struct shard *shard)
{
	struct shard *old = dest ? dest->shard : NULL;

	if (dest && dest->qps == 1) {
		dest->shard = shard;
	} else if (old && old != shard) {
		shard_lock(old);
		dest->shard = NULL;
		shard_unlock(old);
	}
}

bool dca__dest_add(struct dest *dest, uint64_t amount, uint64_t cap)
{
	uint64_t old;
	bool fits;

	if (!dest)
		return true;
	if (dest->shard)
		shard_lock(dest->shard);
	old = READ_ONCE(dest->charge);
	do
		fits = ((old + amount) & ~DEST_HAS_WAITERS) <= cap;
	while (fits && !__atomic_compare_exchange_n(
			       &dest->charge, &old, old + amount, true,
			       __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	if (dest->shard)
		shard_unlock(dest->shard);
	return fits;
}
