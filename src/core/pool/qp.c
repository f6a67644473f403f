// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on the life of a QP. */
#include "../qp/ring.h"
#include "pool.h"

int dca_qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
		  struct dca_qp **qp)
{
	struct dca_qp_attr known;
	int ret;

	if (!pool || !attr || !qp ||
	    dca_struct_read(attr, sizeof(known), &known))
		return -EINVAL;
	if (device_places_pages(&pool->device))
		return -EOPNOTSUPP;
	pool_enter(pool);
	ret = dca__qp_create(&pool->set, &known,
			     dca__inbox_of(pool, known.service), NULL, qp);
	dca__pool_leave(pool);
	return ret;
}

int dca_qp_destroy(struct dca_qp *qp)
{
	struct dca_pool *pool;

	if (!qp)
		return -EINVAL;
	pool = dca__qp_enter(qp);
	if (!pool->device.torn)
		dca__qp_destroy(qp);
	dca__pool_leave(pool);
	return 0;
}

int dca_qp_attach(struct dca_qp *qp)
{
	int ret;

	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	ret = dca__qp_hold(qp);
	dca__qp_leave(qp);
	return ret;
}

int dca_qp_detach(struct dca_qp *qp)
{
	int ret;

	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	ret = dca__qp_end_hold(qp);
	dca__qp_leave(qp);
	return ret;
}

int dca_qp_quiesce(struct dca_qp *qp)
{
	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	dca__qp_quiesce(qp);
	dca__qp_leave(qp);
	return 0;
}

int dca_qp_reset(struct dca_qp *qp)
{
	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	dca__qp_reset(qp);
	dca__qp_leave(qp);
	return 0;
}

int dca_qp_set_dest(struct dca_qp *qp, const uint8_t *gid)
{
	int ret;

	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	ret = dca__qp_set_dest(qp, gid);
	dca__qp_leave(qp);
	return ret;
}

uint64_t dca_qp_user_data(const struct dca_qp *qp)
{
	return qp ? qp_user_data(qp) : 0;
}

int dca_pool_find_qp(struct dca_pool *pool, uint32_t qp_num, struct dca_qp **qp)
{
	struct dca_qp *found;

	if (!pool || !qp)
		return -EINVAL;
	pool_notice_fork(pool);
	found = dca__qptable_find(&pool->set.qps, qp_num);
	if (!found)
		return -ENOENT;
	*qp = found;
	return 0;
}
