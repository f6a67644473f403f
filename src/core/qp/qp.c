// SPDX-License-Identifier: BSD-2-Clause
/* The life of a QP: create, quiesce, reset and destroy. */
#include <stdlib.h>

#include "ring.h"

static int add_qp(struct dca_pool *pool, const struct dca_qp_attr *attr,
		  struct dca_qp **qp)
{
	struct qp_body *body;
	struct layout *layout;
	struct cache *cache;
	struct dest *dest;
	int ret = dca__layout_get(pool, attr, &layout);

	if (ret)
		return ret;
	ret = dca__dest_get(layout, attr->dest_gid, &dest);
	if (ret)
		goto err_put_layout;
	ret = dca__qp_num_reserve(pool, attr->qp_num);
	if (ret)
		goto err_put_dest;
	cache = dca__cache_of_thread(layout);
	ret = cache ? dca__qptable_add(pool, qp) : -ENOMEM;
	if (ret)
		goto err_release_num;

	body = qp_body(*qp);
	body->layout = layout;
	body->dest = dest;
	body->qp_num = attr->qp_num;
	body->user_data = attr->user_data;
	body->wanted_pages =
		layout_is(layout, DCA_QP_SPARSE) ? 1 : (uint32_t)layout->pages;
	dca__qp_move(*qp, cache);
	return 0;

err_release_num:
	dca__qp_num_release(pool, attr->qp_num);
err_put_dest:
	dca__dest_put(pool, dest);
err_put_layout:
	dca__layout_put(layout);
	return ret;
}

int dca__qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
		   struct placed *placed, struct dca_qp **qp)
{
	struct dca_qp *new;
	int ret;

	if (attr->qp_num > DCA_MAX_QP_NUM)
		return -EINVAL;

	pool_lock(pool);
	ret = pool->lost ? -ENODEV : add_qp(pool, attr, &new);
	if (!ret) {
		if (placed) {
			placed->qp = new;
			qp_body(new)->placed = placed;
		}
		dca__qp_to_fast_path(new);
		dca__qp_num_publish(pool, new);
		*qp = new;
	}
	pool_unlock(pool);
	return ret;
}

int dca_qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
		  struct dca_qp **qp)
{
	struct dca_qp_attr known;

	if (!pool || !attr || !qp ||
	    dca_struct_read(attr, sizeof(known), &known))
		return -EINVAL;
	if (backend_places_pages(pool->backend))
		return -EOPNOTSUPP;
	return dca__qp_create(pool, &known, NULL, qp);
}

void dca__qp_drop_buffer(struct dca_qp *qp)
{
	if (qp->buffer && qp->buffer->cache)
		dca__cache_return(qp);
	else if (qp->buffer)
		dca__buffer_release(qp->buffer, qp_account(qp));
	qp->buffer = NULL;
}

static void quiesce(struct dca_qp *qp)
{
	struct qp_body *body = qp_body(qp);

	dca__qp_await_ops(qp);
	if (body->quiesced)
		return;
	body->quiesced = true;
	qp_pool(qp)->qps.quiesced++;
	dca__wait_end(qp);
	if (qp_placed(qp))
		dca__placed_stop(qp);
}

/* Leaves the QP with nothing but its layout and its number. */
static void strip(struct dca_qp *qp)
{
	struct qp_body *body = qp_body(qp);
	struct dca_pool *pool = qp_pool(qp);

	quiesce(qp);
	if (qp->buffer)
		qp->buffer->held = false;
	for (enum dca_ring ring = 0; ring < RINGS; ring++)
		dca__pool_complete(qp, ring, qp_cursor(qp, ring)->head - 1);
	dca__qp_drop_buffer(qp);
	dca__dest_put(pool, body->dest);
	body->dest = NULL;
	body->quiesced = false;
	pool->qps.quiesced--;
	qp->generation++;
}

int dca_qp_quiesce(struct dca_qp *qp)
{
	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	quiesce(qp);
	dca__qp_leave(qp);
	return 0;
}

int dca_qp_reset(struct dca_qp *qp)
{
	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	strip(qp);
	if (qp_placed(qp))
		dca__placed_restart(qp);
	dca__qp_leave(qp);
	return 0;
}

static void remove_qp(struct dca_pool *pool, struct dca_qp *qp)
{
	struct layout *layout = qp_body(qp)->layout;

	strip(qp);
	free(qp_placed(qp));
	dca__qp_num_release(pool, qp_body(qp)->qp_num);
	dca__qptable_remove(pool, qp);
	dca__layout_put(layout);
}

int dca_qp_destroy(struct dca_qp *qp)
{
	struct dca_pool *pool;

	if (!qp)
		return -EINVAL;
	pool = dca__qp_enter(qp);
	if (!pool->torn)
		remove_qp(pool, qp);
	pool_unlock(pool);
	return 0;
}

uint64_t dca_qp_user_data(const struct dca_qp *qp)
{
	return qp ? qp_user_data(qp) : 0;
}
