// SPDX-License-Identifier: BSD-2-Clause
/* Steps of the queue of waiters. */
#include "reference.h"

/* A waiter that has a destination may have stood aside. */
static bool is_surely_in_line(const struct ref_qp *qp)
{
	return qp->waiting && !qp->told && !qp->dest && qp->ticket &&
	       !qp->may_be_aside;
}

static void check_order(const struct ref_qp *served)
{
	bool control = qp_is(served, DCA_QP_CONTROL);

	if (!served->ticket || served->may_be_aside)
		return;
	for_each_qp(qp)
	{
		if (is_surely_in_line(qp) &&
		    (qp_is(qp, DCA_QP_CONTROL) || !control))
			require(qp->ticket > served->ticket);
	}
}

struct ref_qp *next_ready(void)
{
	struct dca_qp *ready;
	int ret = dca_pool_next_ready(rig.pool, &ready);
	struct ref_qp *qp;

	if (ret) {
		require_eq(ret, -ENOENT);
		ref.awaits_wake = true;
		for_each_qp(each)
			require(!is_lost() || !each->waiting || each->told);
		return NULL;
	}
	qp = &ref_qps[dca_qp_user_data(ready)];
	trace("qp %lld: is told its turn", qp->index);
	require(!ref.awaits_wake);
	require(qp->rig.qp == ready && qp->waiting && !qp->told);
	qp->told = true;
	qp->told_ns = rig.now_ns;
	check_order(qp);
	return qp;
}

void note_attempt(struct ref_qp *qp, int ret)
{
	bool refused = ret == -EAGAIN || ret == -ENOMEM;

	if (!qp->waiting && !qp->lapsed)
		return;
	qp->waiting = rig_info(qp->rig.qp).state & DCA_QP_STATE_WAITING;
	require(ret || !qp->waiting);
	require(!refused || qp->waiting || is_lost() || qp->forfeit);
	qp->lapsed &= ret && !refused;
	qp->forfeit = qp->lapsed;
	/* If it had a turn it is back at the front, behind other turns. */
	if (refused)
		qp->ticket = 0;
	qp->told &= qp->waiting && !refused;
}

/* @by got memory without waiting, so all before it must have had a turn. */
void check_nobody_is_passed(const struct ref_qp *by)
{
	if (!ref.before.waiting_qps)
		return;
	while (next_ready())
		;
	for_each_qp(qp)
		require(!is_surely_in_line(qp) || (qp_is(by, DCA_QP_CONTROL) &&
						   !qp_is(qp, DCA_QP_CONTROL)));
}

/* Maintain has run: turns may have lapsed, and waiters stood aside. */
void note_time(void)
{
	for_each_qp(qp)
	{
		qp->may_be_aside |= rig.now_ns - ref.queued_since_ns >=
				    ref.idle_ns;
		if (!qp->told ||
		    rig_info(qp->rig.qp).state & DCA_QP_STATE_WAITING)
			continue;
		require(rig.now_ns - qp->told_ns >= ref.idle_ns);
		qp->waiting = qp->told = false;
		qp->lapsed = true;
		qp->forfeit = false;
	}
}

void step_wait(struct ref_qp *qp)
{
	struct errors errors = { 0 };

	trace("qp %lld: wait", qp->index);
	errors.ret = dca_qp_wait(qp->rig.qp);
	error_if(&errors, is_lost(), -ENODEV);
	error_if(&errors, qp->quiesced, -EPIPE);
	if (gave_error(&errors))
		return;
	require_ok(errors.ret);
	if (!qp->waiting) {
		qp->ticket = ++ref.tickets;
		qp->lapsed = qp->forfeit = qp->may_be_aside = false;
	}
	qp->waiting = true;
}

void step_cancel_wait(struct ref_qp *qp)
{
	trace("qp %lld: cancel wait", qp->index);
	require_ok(dca_qp_cancel_wait(qp->rig.qp));
	qp->waiting = qp->told = qp->lapsed = false;
}

void step_serve(void)
{
	struct ref_qp *qp = next_ready();

	if (qp && !one_in(ref.dice, 4))
		step_claim(qp);
}
