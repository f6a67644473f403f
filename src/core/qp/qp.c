// SPDX-License-Identifier: BSD-2-Clause
/* The life of a QP: create, quiesce, reset and destroy. */
#include <stdlib.h>

#include "device_placer.h"
#include "ring.h"
#include "turns.h"

static int get_dest(const struct layout *layout, const uint8_t *gid,
		    struct dest **dest)
{
	int ret = dca__layout_check_fit(layout, dca__gid_is_set(gid));

	return ret ? ret :
		     dca__dest_get(&layout->store->heap->dests, gid, dest);
}

/* What a QP waits for if it has not been refused anything that could fit. */
static void want_least(struct waiter *waiter, const struct layout *layout)
{
	bool sparse = layout_is(layout, DCA_QP_SPARSE);

	waiter->count = sparse;
	waiter->length = sparse;
}

static int add_qp(struct qp_set *set, const struct dca_qp_attr *attr,
		  struct inbox *inbox, struct dca_qp **qp)
{
	struct qp_body *body;
	struct layout *layout;
	struct cache *cache;
	struct dest *dest;
	int ret = dca__layout_get(&set->store, attr, inbox, &layout);

	if (ret)
		return ret;
	ret = get_dest(layout, attr->dest_gid, &dest);
	if (ret)
		goto err_put_layout;
	cache = dca__cache_of_thread(layout);
	ret = cache ? dca__qptable_add(&set->qps, qp) : -ENOMEM;
	if (ret)
		goto err_put_dest;

	body = qp_body(*qp);
	qp_annex(*qp)->dest = dest;
	body->user_data = attr->user_data;
	body->waiter.account = layout_account(layout) & 1U;
	want_least(&body->waiter, layout);
	dca__qp_set_cache(*qp, cache);
	inbox->users++;
	return 0;

err_put_dest:
	dca__dest_put(&set->heap->dests, dest);
err_put_layout:
	dca__layout_put(layout);
	return ret;
}

int dca__qp_create(struct qp_set *set, const struct dca_qp_attr *attr,
		   struct inbox *inbox, struct placed *placed,
		   struct dca_qp **qp)
{
	struct dca_qp *new;
	int ret;

	if (attr->qp_num > DCA_MAX_QP_NUM || attr->reserved || !inbox)
		return -EINVAL;

	ret = set->device->lost ? -ENODEV : add_qp(set, attr, inbox, &new);
	if (ret)
		return ret;
	if (placed) {
		placed->qp = new;
		qp_body(new)->placed = placed;
		qp_body(new)->is_placed = true;
	}
	dca__qp_to_fast_path(new);
	/* Last, as another thread may find it at once. */
	ret = dca__qptable_number(&set->qps, new, attr->qp_num);
	if (ret) {
		qp_body(new)->is_placed = false;
		dca__qp_to_slow_path(new);
		dca__qp_destroy(new);
		return ret;
	}
	*qp = new;
	return 0;
}

void dca__qp_quiesce(struct dca_qp *qp)
{
	struct qp_body *body = qp_body(qp);

	dca__placed_await_ops(qp);
	if (body->quiesced)
		return;
	body->quiesced = true;
	qp_set(qp)->qps.quiesced++;
	dca__wait_end(qp_set(qp), &body->waiter);
	if (qp_placed(qp))
		dca__placed_stop(qp);
}

/* Leaves the QP with nothing but its layout and its number. */
static void strip(struct dca_qp *qp)
{
	struct qp_body *body = qp_body(qp);
	struct qp_set *set = qp_set(qp);

	dca__qp_quiesce(qp);
	if (qp->buffer)
		qp->buffer->held = false;
	dca__rings_clear(qp);
	dca__qp_drop_buffer(qp);
	dca__dest_put(&set->heap->dests, qp_annex(qp)->dest);
	qp_annex(qp)->dest = NULL;
	body->quiesced = false;
	set->qps.quiesced--;
	qp->generation++;
}

void dca__qp_reset(struct dca_qp *qp)
{
	strip(qp);
	if (qp_placed(qp))
		dca__placed_restart(qp);
}

void dca__qp_destroy(struct dca_qp *qp)
{
	struct qp_set *set = qp_set(qp);
	struct layout *layout = qp_layout(qp);

	strip(qp);
	dca__waiter_inbox(qp_waiter(qp))->users--;
	free(qp_placed(qp));
	dca__qp_set_cache(qp, NULL);
	dca__qptable_remove(&set->qps, qp);
	dca__layout_put(layout);
}

int dca__qp_set_dest(struct dca_qp *qp, const uint8_t *gid)
{
	struct qp_body *body = qp_body(qp);
	struct qp_set *set = qp_set(qp);
	struct dest *dest;
	uint64_t bytes;
	int ret;

	dca__placed_await_ops(qp);
	if (waiter_waits(&body->waiter))
		return -EBUSY;
	ret = get_dest(qp_layout(qp), gid, &dest);
	if (ret)
		return ret;

	bytes = dca__qp_bytes(qp);
	dca__dest_refund(set, qp_annex(qp)->dest, bytes);
	set->heap->has_more_room = true; /* for that destination's waiters */
	dca__dest_put(&set->heap->dests, qp_annex(qp)->dest);
	__atomic_store_n(&qp_annex(qp)->dest, dest, __ATOMIC_RELEASE);
	dca__dest_join(dest, qp->cache->shard);
	dca__dest_add(dest, bytes, UINT64_MAX);
	/* A wait for more than the new cap would never end. */
	if (dest && dca__waiter_bytes(&body->waiter) > qp->cache->dest_cap)
		want_least(&body->waiter, qp_layout(qp));
	return 0;
}
