// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on the waiting queue. */
#include "../qp/ring.h"
#include "../qp/turns.h"
#include "upkeep.h"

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
	ready = first_waiter(&pool->set.queue.inbox.qps);
	if (ready)
		dca__queue_move(&pool->set, ready, WAIT_TOLD);
	dca__pool_leave(pool);
	if (!ready)
		return -ENOENT;
	*qp = qp_of_waiter(ready);
	return 0;
}

static bool can_be_waited_for(int error)
{
	return error == -EAGAIN || error == -ENOMEM || error == -ENOSPC;
}

/* Lets the rest of the pool see what the claim did, and then sleeps once. */
static void sleep_once(struct dca_pool *pool, struct sleeper *sleeper,
		       uint64_t deadline_ns)
{
	dca__pool_leave(pool);
	pool_enter(pool);
	if (sleeper->does_upkeep)
		deadline_ns =
			min_u64(deadline_ns, alarm_upkeep_ns(&pool->alarm));
	dca__sleep(pool, sleeper, deadline_ns);
	if (sleeper->does_upkeep)
		dca__upkeep(pool);
}

/* A sleeper's turn makes no event, so make one now if it leaves that turn unused. */
static void stop_sleeping_for_turn(struct qp_set *set, struct waiter *waiter)
{
	waiter->sleeps = false;
	if (waiter->state == WAIT_TOLD)
		dca__turn_announce(set, waiter);
}

/* @ret is what the claim has just given. The QP stays on the slow path throughout. */
static int claim_until(struct dca_pool *pool, struct dca_qp *qp,
		       const struct claim *claim, int ret, uint64_t deadline_ns)
{
	struct sleeper sleeper = { .does_upkeep = !pool_flag(&pool->device,
							     DCA_POOL_WORKER),
				   .qp = qp,
				   .ring = claim->ring };
	struct waiter *waiter = qp_waiter(qp);
	bool joined = false, slept_for_turn = false;

	cond_init_monotonic(&sleeper.cond);
	qp_body(qp)->sleepers++;
	while (can_be_waited_for(ret) && monotonic_ns() < deadline_ns) {
		sleeper.wants_room = ret == -ENOSPC;
		if (!sleeper.wants_room) {
			waiter->sleeps = slept_for_turn = true;
			joined |= !waiter_waits(waiter);
			ret = join(&pool->set, qp);
			if (ret)
				break;
		}
		sleep_once(pool, &sleeper, deadline_ns);
		ret = dca__claim(qp, claim);
	}
	qp_body(qp)->sleepers--;
	if (joined)
		dca__wait_end(&pool->set, waiter);
	if (slept_for_turn)
		stop_sleeping_for_turn(&pool->set, waiter);
	pthread_cond_destroy(&sleeper.cond);
	return can_be_waited_for(ret) ? -ETIMEDOUT : ret;
}

int dca_qp_claim_wait(struct dca_qp *qp, enum dca_ring ring, uint32_t length,
		      uint64_t timeout_ns, struct dca_slot *slot)
{
	struct claim claim = { ring, 1, max_u32(length, 1), slot, NULL };
	int ret = dca_qp_claim_bytes(qp, ring, length, slot);
	struct dca_pool *pool;
	int cancel_state;

	if (!can_be_waited_for(ret))
		return ret;
	if (timeout_ns == NEVER && !qp_pool(qp)->device.threaded)
		return -EDEADLK;
	/* Cancelled in its sleep, a thread would end with the pool's lock. */
	cancel_state = defer_cancel();
	pool = dca__qp_enter(qp);
	ret = claim_until(pool, qp, &claim, ret,
			  time_after(monotonic_ns(), timeout_ns));
	dca__qp_leave(qp);
	allow_cancel(cancel_state);
	return ret;
}
