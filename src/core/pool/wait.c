// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on the waiting queue. */
#include "../qp/turns.h"
#include "pool.h"

static int join(struct qp_set *set, struct dca_qp *qp)
{
	if (set->device->lost)
		return -ENODEV;
	if (qp_body(qp)->quiesced)
		return -EPIPE;
	if (!waiter_waits(qp_waiter(qp)))
		dca__queue_join(set, qp_waiter(qp));
	return 0;
}

int dca_qp_wait(struct dca_qp *qp)
{
	int ret;

	if (!qp)
		return -EINVAL;
	ret = join(&dca__qp_enter(qp)->set, qp);
	dca__qp_leave(qp);
	return ret;
}

int dca_qp_cancel_wait(struct dca_qp *qp)
{
	if (!qp)
		return -EINVAL;
	dca__wait_end(&dca__qp_enter(qp)->set, qp_waiter(qp));
	dca__qp_leave(qp);
	return 0;
}

int dca_pool_next_ready(struct dca_pool *pool, struct dca_qp **qp)
{
	struct waiter *ready;

	if (!pool || !qp)
		return -EINVAL;
	pool_enter(pool);
	ready = first_waiter(&pool->set.queue.ready);
	if (ready)
		dca__queue_move(&pool->set, ready, WAIT_TOLD);
	dca__pool_leave(pool);
	if (!ready)
		return -ENOENT;
	*qp = qp_of_waiter(ready);
	return 0;
}
