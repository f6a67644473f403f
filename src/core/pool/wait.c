// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on the waiting queue. */
#include "pool.h"

int dca_qp_wait(struct dca_qp *qp)
{
	int ret;

	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	ret = dca__wait_begin(qp);
	dca__qp_leave(qp);
	return ret;
}

int dca_qp_cancel_wait(struct dca_qp *qp)
{
	if (!qp)
		return -EINVAL;
	dca__qp_enter(qp);
	dca__wait_end(qp);
	dca__qp_leave(qp);
	return 0;
}

int dca_pool_next_ready(struct dca_pool *pool, struct dca_qp **qp)
{
	struct dca_qp *ready;

	if (!pool || !qp)
		return -EINVAL;
	pool_enter(pool);
	ready = dca__waiters_tell_next(&pool->set.waiters);
	pool_leave(pool);
	if (!ready)
		return -ENOENT;
	*qp = ready;
	return 0;
}
