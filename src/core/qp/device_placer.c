// SPDX-License-Identifier: BSD-2-Clause
/* The life of a QP whose pages the device places. */
#include <stdlib.h>
#include <string.h>

#include "qp.h"

#define MAX_STATE_SIZE 4096

void dca__placer_init(struct placer *placer)
{
	list_init(&placer->attached);
	list_init(&placer->due);
}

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
	if (!backend_places_pages(pool->backend) ||
	    known.flags & (DCA_QP_DIRECT | DCA_QP_SPARSE))
		return -EOPNOTSUPP;
	if (!ring_is_placeable(known.send) || !ring_is_placeable(known.sge) ||
	    !ring_is_placeable(known.recv))
		return -EINVAL;

	placed = calloc(1, sizeof(*placed) + state_size);
	if (!placed)
		return -ENOMEM;
	placed->user_data = known.user_data;
	list_init(&placed->node);
	if (state_size)
		memcpy(placed->state, state, state_size);

	ret = dca__qp_create(pool, &known, placed, qp);
	if (ret)
		free(placed);
	return ret;
}

void dca__placed_op_begin(struct dca_qp *qp)
{
	qp_placed(qp)->busy = true;
	dca__pool_op_begin(qp_pool(qp));
}

void dca__placed_op_end(struct dca_qp *qp)
{
	dca__pool_op_end(qp_pool(qp));
	qp_placed(qp)->busy = false;
	dca__qp_to_slow_path(qp);
}

int dca_placed_qp_call(struct dca_qp *qp, const struct dca_backend_ops *ops,
		       int (*call)(void *priv, void *state, void *arg),
		       void *arg)
{
	struct dca_pool *pool;
	int ret;

	if (!qp || !ops || !call || !qp_placed(qp) ||
	    qp_pool(qp)->backend->ops.reg_mem != ops->reg_mem)
		return -EINVAL;

	pool = dca__qp_enter(qp);
	dca__qp_await_ops(qp);
	ret = dca__pool_check_device(pool);
	if (!ret && qp_body(qp)->quiesced)
		ret = -EPIPE;
	if (!ret) {
		dca__placed_op_begin(qp);
		ret = call(pool->backend->priv, qp_placed(qp)->state, arg);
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

bool dca__placed_can_detach(const struct placed *placed)
{
	/* The device does not look at receives before it frees a buffer. */
	return placed->may_detach &&
	       !qp_body(placed->qp)->layout->rings[DCA_RING_RECV].depth;
}

static void forget_buffer(struct dca_qp *qp)
{
	dca__qp_drop_buffer(qp);
	list_remove(&qp_placed(qp)->node);
}

bool dca__placed_dropped(struct dca_qp *qp)
{
	struct placed *placed = qp_placed(qp);

	if (qp->buffer && buffer_was_dropped(qp->buffer)) {
		dca__log(qp_pool(qp), DCA_LOG_WARNING,
			 "the device dropped the buffer of QP %u",
			 qp_body(qp)->qp_num);
		forget_buffer(qp);
		placed->dropped = true;
	}
	return placed->dropped;
}

void dca__placer_audit(struct dca_pool *pool, const struct dca_qp *except)
{
	list_for_each_safe(node, &pool->buffers.all) {
		struct buffer *buffer = container_of(node, struct buffer, node);
		struct dca_qp *qp = buffer->owner;

		if (qp != except && buffer_was_dropped(buffer)) {
			dca__qp_to_slow_path(qp);
			dca__placed_dropped(qp);
		}
	}
}

int dca_placed_qp_audit(struct dca_qp *qp)
{
	if (!qp || !qp_placed(qp))
		return -EINVAL;
	dca__placer_audit(dca__qp_enter(qp), qp);
	dca__qp_leave(qp);
	return 0;
}

void dca__placed_stop(struct dca_qp *qp)
{
	struct dca_pool *pool = qp_pool(qp);

	forget_buffer(qp);
	if (dca__pool_check_device(pool))
		return;
	dca__placed_op_begin(qp);
	pool->backend->ops.stop(pool->backend->priv, qp_placed(qp)->state);
	dca__placed_op_end(qp);
}

/* The device starts again at position 0, on an even lap. */
void dca__placed_restart(struct dca_qp *qp)
{
	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		uint32_t depth = qp_body(qp)->layout->rings[ring].depth;
		struct cursor *cursor = qp_cursor(qp, ring);
		uint32_t seq = cursor->head + (-cursor->head & (2 * depth - 1));

		WRITE_ONCE(cursor->head, seq);
		WRITE_ONCE(cursor->tail, seq);
		cursor->position = 0;
	}
	qp_placed(qp)->dropped = false;
}
