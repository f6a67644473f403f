// SPDX-License-Identifier: BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "../qp/qp.h"

void dca__dests_init(struct dests *dests)
{
	dca__hash_init(&dests->by_gid, DCA_GID_SIZE);
	dests->first_unused = DCA_NO_DEST;
}

void dca__dests_free(struct dests *dests)
{
	dca__hash_free(&dests->by_gid);
	free(dests->by_index);
}

void dca__dests_recall_all(struct dca_pool *pool)
{
	for (uint32_t index = 0; index < pool->dests.indexes; index++)
		dca__waiters_recall(pool, pool->dests.by_index[index].dest);
}

static struct dest *find(const struct dests *dests, const uint8_t *gid)
{
	struct hash_node *node = dca__hash_find(&dests->by_gid, gid);

	return node ? container_of(node, struct dest, node) : NULL;
}

static int reserve_index(struct dests *dests)
{
	uint32_t room = max_u32(2 * dests->room, 8);
	struct dest_entry *entries;

	if (dests->first_unused != DCA_NO_DEST || dests->indexes < dests->room)
		return 0;
	entries = realloc(dests->by_index, room * sizeof(*entries));
	if (!entries)
		return -ENOMEM;
	dests->by_index = entries;
	dests->room = room;
	return 0;
}

static struct dest *add(struct dests *dests, const uint8_t *gid)
{
	struct dest *dest;

	if (dca__hash_reserve(&dests->by_gid) || reserve_index(dests))
		return NULL;
	dest = calloc(1, sizeof(*dest));
	if (!dest)
		return NULL;

	if (dests->first_unused == DCA_NO_DEST) {
		dest->index = dests->indexes++;
	} else {
		dest->index = dests->first_unused;
		dests->first_unused = dests->by_index[dest->index].next_unused;
	}
	dests->by_index[dest->index].dest = dest;
	memcpy(dest->gid, gid, DCA_GID_SIZE);
	list_init(&dest->parked);
	dca__hash_add(&dests->by_gid, &dest->node, dest->gid);
	return dest;
}

int dca__dest_get(const struct layout *layout, const uint8_t *gid,
		  struct dest **dest)
{
	static const uint8_t none[DCA_GID_SIZE];
	bool named = gid && memcmp(gid, none, sizeof(none)) != 0;
	struct dests *dests = &layout->pool->dests;
	int ret = dca__layout_check_fit(layout, named);

	*dest = NULL;
	if (ret || !named)
		return ret;
	*dest = find(dests, gid);
	if (!*dest)
		*dest = add(dests, gid);
	if (!*dest)
		return -ENOMEM;
	(*dest)->qps++;
	return 0;
}

void dca__dest_put(struct dca_pool *pool, struct dest *dest)
{
	struct dests *dests = &pool->dests;

	if (!dest)
		return;
	CHECK(dest->qps);
	if (--dest->qps)
		return;
	CHECK(!dest->pages);
	dests->by_index[dest->index] =
		(struct dest_entry){ .next_unused = dests->first_unused };
	dests->first_unused = dest->index;
	dca__hash_remove(&dests->by_gid, &dest->node);
	free(dest);
}

static int change_dest(struct dca_pool *pool, struct dca_qp *qp,
		       const uint8_t *gid)
{
	struct qp_body *body = qp_body(qp);
	uint32_t pages = qp->buffer ? qp->buffer->pages : 0;
	struct dest *dest;
	int ret;

	if (body->wait_state != WAIT_NONE)
		return -EBUSY;
	ret = dca__dest_get(body->layout, gid, &dest);
	if (ret)
		return ret;

	dca__quota_refund(pool, qp_account(qp), pages);
	dca__dest_put(pool, body->dest);
	body->dest = dest;
	dca__quota_charge(pool, qp_account(qp), pages);
	/* A wait for more than the new cap would never end. */
	body->wanted_pages = (uint32_t)min_u64(
		body->wanted_pages,
		dca__quota_limit(pool, qp_account(qp).control, dest));
	return 0;
}

int dca_qp_set_dest(struct dca_qp *qp, const uint8_t *gid)
{
	struct dca_pool *pool;
	int ret;

	if (!qp)
		return -EINVAL;
	pool = dca__qp_enter(qp);
	dca__qp_await_ops(qp);
	ret = change_dest(pool, qp, gid);
	dca__qp_leave(qp);
	return ret;
}

int dca_pool_query_dest(struct dca_pool *pool, const uint8_t *gid,
			struct dca_dest_info *info)
{
	struct dca_dest_info found = { 0 };
	const struct dest *dest;

	if (!pool || !gid || !info)
		return -EINVAL;

	pool_lock(pool);
	dest = find(&pool->dests, gid);
	if (dest) {
		found.attached_bytes = bytes_in(dest->pages);
		found.qps = dest->qps;
		found.index = dest->index;
	}
	pool_unlock(pool);
	return dest ? dca_struct_write(&found, sizeof(found), info) : -ENOENT;
}
