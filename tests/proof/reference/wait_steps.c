// SPDX-License-Identifier: BSD-2-Clause
/* The queue of waiters: who is in it, and in which order they are served. */
#include "reference.h"

struct asker *next_waiter(struct asker *after)
{
	for (uint32_t i = after ? after->number + 1 : 0; i < QPS + LEASES;
	     i++) {
		struct asker *asker = i < QPS ? &ref_qps[i].asker :
						&ref.leases[i - QPS].asker;

		if (asker->waiting)
			return asker;
	}
	return NULL;
}

static void enter_queue(struct asker *asker)
{
	asker->waiting = asker->only_over_dest = true;
	asker->lapsed = asker->forfeit = asker->may_be_aside = false;
	ref.queue_changed_ns = rig.now_ns;
}

void join_queue(struct asker *asker)
{
	asker->ticket = ++ref.tickets;
	asker->turn_failed.has_been = false;
	trace("  has ticket %lld", (long long)asker->ticket);
	enter_queue(asker);
}

void leave_queue(struct asker *asker)
{
	if (asker->waiting)
		ref.queue_changed_ns = rig.now_ns;
	asker->waiting = asker->told = asker->lapsed = false;
}

/* A waiter that has a destination may be waiting there instead. */
static bool is_surely_in_line(const struct asker *waiter)
{
	return !waiter->told && !waiter->is_served && !waiter->dest &&
	       !waiter->may_be_aside;
}

void check_nobody_is_passed(const struct asker *by)
{
	for_each_waiter(other)
		require(other == by || !is_surely_in_line(other) ||
			!ranks_before(other, by));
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
			require(!is_lost() || !each->asker.waiting ||
				each->asker.told);
		return NULL;
	}
	qp = &ref_qps[dca_qp_user_data(ready)];
	require(qp->rig.qp == ready);
	note_turn(qp);
	return qp;
}

void note_turn(struct ref_qp *qp)
{
	struct asker *asker = &qp->asker;

	trace("qp %lld: is told its turn", qp->index);
	require(!ref.awaits_wake);
	require(asker->waiting && !asker->told);
	ref.changes++;
	asker->told = asker->is_served = true;
	asker->told_ns = rig.now_ns;
	asker->turn_is_empty = qp->whole || !ref.attentive ||
			       ref.saw_lasting_error ||
			       spy.growths != ref.before.growths;
}

void collect_turns(void)
{
	uint32_t served = 0;

	while (ref.attentive && next_waiter(NULL) && next_ready())
		;
	collect_leases();
	for_each_waiter(waiter) {
		served += waiter->is_served;
		if (ref.attentive && waiter->is_served && !is_lost() &&
		    !waiter->may_be_aside)
			check_nobody_is_passed(waiter);
	}
	for_each_waiter(waiter) {
		if (waiter->is_served && !waiter->qp)
			leave_queue(waiter);
		if (waiter->is_served)
			waiter->changes_at_turn = ref.changes - (served > 1);
		waiter->is_served = false;
		waiter->only_over_dest &=
			waiter->qp && waiter->dest && !waiter->control &&
			!waiter->told && !waiter->qp->whole &&
			dest_bytes(waiter->dest) + waiter->want.bytes >
				dest_cap();
	}
}

void before_attempt(struct ref_qp *qp)
{
	/* What it waits for from now on depends on whether it has a turn. */
	while (qp->asker.waiting && qp_is(qp, DCA_QP_SPARSE) && next_ready())
		;
}

void note_attempt(struct ref_qp *qp, const struct want *want, int ret)
{
	struct asker *asker = &qp->asker;
	bool refused = ret == -EAGAIN || ret == -ENOMEM;
	bool waits = (asker->waiting || asker->lapsed) &&
		     rig_info(qp->rig.qp).state & DCA_QP_STATE_WAITING;

	if (refused && (!asker->waiting || asker->told))
		asker->want = *want;
	require(ret || !waits);
	require(!refused || waits || is_lost() || asker->forfeit ||
		!(asker->waiting || asker->lapsed));
	if (!waits && ret && !refused && asker->lapsed) {
		asker->forfeit = true;
	} else if (!waits) {
		leave_queue(asker);
	} else if (asker->lapsed) {
		/* It keeps its ticket, as one whose turn fails does. */
		enter_queue(asker);
	} else if (refused && may_have_turn(asker)) {
		asker->told = false;
		asker->turn_failed = this_moment();
		ref.a_turn_has_failed = true;
		if (!refused_now() || refused_by_plan())
			ref.queue_changed_ns = rig.now_ns;
	}
}

void note_time(void)
{
	for_each_waiter(waiter) {
		waiter->may_be_aside |= rig.now_ns - ref.queued_since_ns >=
					ref.idle_ns;
		if (!waiter->told)
			continue;
		/* It will come back, if at all, to a line that has moved on. */
		ref.queue_changed_ns = rig.now_ns;
		if (rig_info(waiter->qp->rig.qp).state & DCA_QP_STATE_WAITING)
			continue;
		trace("qp %lld: its turn has lapsed", waiter->number);
		require(rig.now_ns - waiter->told_ns >= ref.idle_ns);
		leave_queue(waiter);
		waiter->lapsed = true;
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
	if (!qp->asker.waiting)
		join_queue(&qp->asker);
}

void step_cancel_wait(struct ref_qp *qp)
{
	trace("qp %lld: cancel wait", qp->index);
	require_ok(dca_qp_cancel_wait(qp->rig.qp));
	leave_queue(&qp->asker);
}

void step_serve(void)
{
	struct ref_qp *qp = next_ready();

	for_each_qp(each)
		qp = !qp && each->asker.told ? each : qp;
	if (!qp || one_in(ref.dice, 4))
		return;
	check_step();
	if (one_in(ref.dice, 2))
		step_claim(qp);
	else
		claim_what_it_wants(qp);
}
