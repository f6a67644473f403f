// SPDX-License-Identifier: BSD-2-Clause
/* The life of a QP: create, quiesce, reset and destroy. */
#include <stdlib.h>

#include "device_placer.h"
#include "ring.h"

static int get_dest(const struct layout *layout, const uint8_t *gid,
		    struct dest **dest)
{
	int ret = dca__layout_check_fit(layout, dca__gid_is_set(gid));

	return ret ? ret :
		     dca__dest_get(&layout->store->heap->dests, gid, dest);
}

static int add_qp(struct qp_set *set, const struct dca_qp_attr *attr,
		  struct dca_qp **qp)
{
	struct qp_body *body;
	struct layout *layout;
	struct cache *cache;
	struct dest *dest;
	int ret = dca__layout_get(&set->store, attr, &layout);

	if (ret)
		return ret;
	ret = get_dest(layout, attr->dest_gid, &dest);
	if (ret)
		goto err_put_layout;
	ret = dca__qp_num_reserve(set, attr->qp_num);
	if (ret)
		goto err_put_dest;
	cache = dca__cache_of_thread(layout);
	ret = cache ? dca__qptable_add(&set->qps, qp) : -ENOMEM;
	if (ret)
		goto err_release_num;

	body = qp_body(*qp);

	body->dest = dest;
	body->qp_num = attr->qp_num;
	body->user_data = attr->user_data;
	body->wanted_pages =
		layout_is(layout, DCA_QP_SPARSE) ? 1 : (uint32_t)layout->pages;
	dca__qp_move(*qp, cache);
	return 0;

err_release_num:
	dca__qp_num_release(set, attr->qp_num);
err_put_dest:
	dca__dest_put(&set->heap->dests, dest);
err_put_layout:
	dca__layout_put(layout);
	return ret;
}

int dca__qp_create(struct qp_set *set, const struct dca_qp_attr *attr,
		   struct placed *placed, struct dca_qp **qp)
{
	struct dca_qp *new;
	int ret;

	if (attr->qp_num > DCA_MAX_QP_NUM)
		return -EINVAL;

	ret = set->device->lost ? -ENODEV : add_qp(set, attr, &new);
	if (!ret) {
		qp_body(new)->placed = placed;
		if (placed)
			placed->qp = new;
		dca__qp_to_fast_path(new);
		dca__qp_num_publish(set, new);
		*qp = new;
	}

	return ret;
}

void dca__qp_quiesce(struct dca_qp *qp)
{
	struct qp_body *body = qp_body(qp);

	qp_set(qp)->placer->await_ops(qp);
	if (body->quiesced)
		return;
	body->quiesced = true;
	qp_set(qp)->qps.quiesced++;
	dca__wait_end(qp);
	qp_set(qp)->placer->stop(qp);
}

/* Leaves the QP with nothing but its layout and its number. */
static void strip(struct dca_qp *qp)
{
	struct qp_body *body = qp_body(qp);
	struct qp_set *set = qp_set(qp);

	dca__qp_quiesce(qp);
	if (qp->buffer)
		qp->buffer->held = false;
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		dca__ring_complete(qp, ring, qp_cursor(qp, ring)->head - 1);
	dca__qp_drop_buffer(qp);
	dca__dest_put(&set->heap->dests, body->dest);
	body->dest = NULL;
	body->quiesced = false;
	set->qps.quiesced--;
	qp->generation++;
}

void dca__qp_reset(struct dca_qp *qp)
{
	strip(qp);
	qp_set(qp)->placer->restart(qp);
}

void dca__qp_destroy(struct dca_qp *qp)
{
	struct qp_set *set = qp_set(qp);
	struct layout *layout = qp_layout(qp);

	strip(qp);
	free(qp_placed(qp));
	dca__qp_num_release(set, qp_body(qp)->qp_num);
	dca__qp_move(qp, NULL);
	dca__qptable_remove(&set->qps, qp);
	dca__layout_put(layout);
}

int dca__qp_set_dest(struct dca_qp *qp, const uint8_t *gid)
{
	struct qp_body *body = qp_body(qp);
	struct heap *heap = qp_set(qp)->heap;
	struct dest *dest;
	uint32_t pages;
	int ret;

	qp_set(qp)->placer->await_ops(qp);
	if (body->wait_state != WAIT_NONE)
		return -EBUSY;
	ret = get_dest(qp_layout(qp), gid, &dest);
	if (ret)
		return ret;

	pages = qp->buffer ? qp->buffer->pages : 0;
	dca__account_refund(heap, qp_account(qp), pages);
	dca__dest_put(&heap->dests, body->dest);
	body->dest = dest;
	dca__account_charge(heap, qp_account(qp), pages);
	/* A wait for more than the new cap would never end. */
	body->wanted_pages = (uint32_t)min_u64(
		body->wanted_pages,
		dca__account_limit(heap, qp_account(qp).control, dest));
	return 0;
}
