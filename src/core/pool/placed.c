// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on QPs whose pages the device places. */
#include <stdlib.h>
#include <string.h>

#include "../qp/device_placer.h"
#include "pool.h"

#define MAX_STATE_SIZE 4096

static bool ring_is_placeable(struct dca_ring_attr ring)
{
	return !ring.depth ||
	       (is_power_of_two(ring.depth) && ring.slot_size <= DCA_PAGE_SIZE);
}

int dca_placed_qp_create(struct dca_pool *pool, const struct dca_qp_attr *attr,
			 const void *state, size_t state_size,
			 struct dca_qp **qp)
{
	struct dca_qp_attr known;
	struct placed *placed;
	int ret;

	if (!pool || !attr || !qp || (state_size && !state) ||
	    state_size > MAX_STATE_SIZE ||
	    dca_struct_read(attr, sizeof(known), &known))
		return -EINVAL;
	if (!device_places_pages(&pool->device) ||
	    known.flags & (DCA_QP_DIRECT | DCA_QP_SPARSE | DCA_QP_UNORDERED))
		return -EOPNOTSUPP;
	if (!ring_is_placeable(known.send) || !ring_is_placeable(known.sge) ||
	    !ring_is_placeable(known.recv))
		return -EINVAL;

	placed = calloc(1, sizeof(*placed) + state_size);
	if (!placed)
		return -ENOMEM;

	placed->head.user_data = known.user_data;
	list_init(&placed->node);
	if (state_size)
		memcpy(placed->state, state, state_size);

	pool_enter(pool);
	ret = dca__qp_create(&pool->set, &known,
			     dca__inbox_of(pool, known.service), placed, qp);
	dca__pool_leave(pool);
	if (ret)
		free(placed);
	return ret;
}

int dca_placed_qp_call(struct dca_qp *qp, const struct dca_backend_ops *ops,
		       int (*call)(void *priv, void *state, void *arg),
		       void *arg)
{
	struct dca_pool *pool;
	int ret;

	if (!qp || !ops || !call || !qp_placed(qp) ||
	    qp_pool(qp)->device.backend->ops.reg_mem != ops->reg_mem)
		return -EINVAL;

	pool = dca__qp_enter(qp);
	dca__placed_await_ops(qp);
	ret = dca__device_check(&pool->device);
	if (!ret && qp_body(qp)->quiesced)
		ret = -EPIPE;
	if (!ret) {
		dca__placed_op_begin(qp);
		ret = call(pool->device.backend->priv, qp_placed(qp)->state,
			   arg);
		dca__placed_op_end(qp);
	}
	dca__qp_leave(qp);
	return ret;
}

int dca_placed_qp_allow_detach(struct dca_qp *qp, bool allow)
{
	if (!qp || !qp_placed(qp))
		return -EINVAL;
	dca__qp_enter(qp);
	qp_placed(qp)->may_detach = allow;
	dca__qp_leave(qp);
	return 0;
}

int dca_placed_qp_audit(struct dca_qp *qp)
{
	if (!qp || !qp_placed(qp))
		return -EINVAL;
	dca__placer_audit(&dca__qp_enter(qp)->set, qp);
	dca__qp_leave(qp);
	return 0;
}
