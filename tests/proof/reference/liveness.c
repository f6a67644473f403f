// SPDX-License-Identifier: BSD-2-Clause
/* Whoever is refused, or left to wait, is so for a reason that can be confirmed. */
#include "reference.h"

/* Within this, what was refused has been tried again. */
#define RETRY_NS (300 * MS)

/* For how long the loop has called maintain whenever it should, since then. */
static uint64_t tended_since(uint64_t then_ns)
{
	return rig.now_ns - (then_ns > ref.late_ns ? then_ns : ref.late_ns);
}

static bool is_recent(struct moment moment)
{
	return moment.has_been && tended_since(moment.ns) <= RETRY_NS;
}

bool ranks_before(const struct asker *first, const struct asker *second)
{
	if (first->control != second->control)
		return first->control;
	return !second->waiting || first->ticket < second->ticket;
}

/* Control waiters, a destination's, and then the rest may each hold the line in turn. */
static bool all_stand_aside(void)
{
	bool has_control = false, has_bulk = false, has_dest = false;

	for_each_waiter(waiter) {
		has_control |= waiter->control;
		has_bulk |= !waiter->control;
		has_dest |= waiter->dest != 0;
	}
	return tended_since(ref.queue_changed_ns) >
	       2 * ref.idle_ns * (uint64_t)(has_control + has_bulk + has_dest);
}

/* Those aside may hold a line again, for under a tenth of the time. */
static bool may_hold_again(struct moment *began)
{
	if (!began->has_been || began->ns < ref.queue_changed_ns ||
	    began->ns < ref.late_ns ||
	    rig.now_ns - began->ns >= 10 * ref.idle_ns)
		*began = this_moment();
	return rig.now_ns - ref.queued_since_ns >= 9 * ref.idle_ns &&
	       rig.now_ns - began->ns < ref.idle_ns;
}

/* A turn may count on free pages that it cannot hold. */
static bool is_owed_free_pages(const struct asker *other)
{
	const struct dca_pool_stats *before = &ref.before;

	/* Where a device places them, any claim could take them. */
	if (rig_places_pages() &&
	    (refused_ever() || ref.attr.max_mems || ref.attr.max_size))
		return true;
	/* It is to register a mem in place of empty ones: to fit a cap, or after a refusal. */
	return !pool_is(DCA_POOL_DEFERRED_GROWTH) &&
	       before->free_bytes >= ref.unit &&
	       (before->mems == ref.attr.max_mems ||
		(refused_ever() && before->registered_bytes > ref.floor &&
		 (other->want.needs_runs || ref.attr.control_size)) ||
		other->want.footprint + ref.attr.control_size >
			ref.cap - before->registered_bytes);
}

static bool someone_comes_first(const struct asker *asker)
{
	bool in_pool = false, at_dest = false;

	for_each_waiter(other) {
		if (other != asker && may_have_turn(other) &&
		    is_owed_free_pages(other) &&
		    (other->control || !asker->control || rig_places_pages()))
			return true;
		if (other == asker || other->told ||
		    !ranks_before(other, asker))
			continue;
		at_dest |= other->dest && other->dest == asker->dest &&
			   !asker->control;
		in_pool |= !other->only_over_dest;
	}
	if (!(in_pool || at_dest))
		return false;
	if (!ref.attentive || !all_stand_aside() || (in_pool && at_dest))
		return true;
	return may_hold_again(&ref.held_again[at_dest ? asker->dest : 0]);
}

static bool is_over_a_cap(const struct asker *asker, const struct want *want)
{
	return !fits_dest(asker, want) || !fits_cap(asker, want);
}

static bool surely_has_turn(const struct asker *asker)
{
	return asker->waiting && asker->told;
}

/* A turn comes with its memory, or with room to register it. */
static void check_failed_turn(const struct asker *asker,
			      const struct want *want)
{
	if (want->bytes != asker->want.bytes ||
	    want->count != asker->want.count || asker->turn_is_empty ||
	    rig_places_pages() || refused_now() || !fits_dest(asker, want))
		return;
	require(!pool_is(DCA_POOL_DEFERRED_GROWTH));
	require(!ref.attentive || asker->changes_at_turn != ref.changes);
}

void check_refusal(const struct asker *asker, const struct want *want, int ret)
{
	bool in_reserve = fits_reserve(asker, want);

	if (ret != -EAGAIN) {
		bool backs_off = refused_ever() &&
				 rig_stats().refused_backoff >
					 ref.before.refused_backoff;

		require(ret == -ENOMEM ||
			(ret == -EINVAL && ref.saw_lasting_error));
		require(refused_now() || backs_off || ret == -EINVAL);
		require(refused_by_plan() ||
			!(in_reserve || is_at_hand(asker, want)));
		return;
	}
	if (surely_has_turn(asker))
		check_failed_turn(asker, want);
	if (refused_by_plan())
		return;
	if (!in_reserve &&
	    (is_over_a_cap(asker, want) ||
	     !(is_at_hand(asker, want) || (!pool_is(DCA_POOL_DEFERRED_GROWTH) &&
					   can_grow_for(asker, want)))))
		return;
	require(!surely_has_turn(asker) && someone_comes_first(asker));
}

void check_yield(const struct ref_qp *qp, enum dca_ring ring, int ret)
{
	require(ret == -EAGAIN && ring == DCA_RING_SEND && !qp->held &&
		!qp->asker.control);
	require(qp->sends_since_drained > qp->rig.attr.send.depth ||
		rig_places_pages());
	require(!surely_has_turn(&qp->asker) &&
		someone_comes_first(&qp->asker));
}

/* Whether the backend would now let the waiter have its mem, or its error. */
static bool growth_would_end_wait(const struct asker *waiter)
{
	uint64_t bytes =
		align_up(waiter->want.footprint + ref.attr.control_size + PAGE,
			 ref.unit);

	return spy.reg_error || !spy.pin_limit ||
	       spy.registered + bytes <= spy.pin_limit;
}

static bool awaits_growth(struct asker *waiter, struct moment since)
{
	/* After a refusal it takes a retry, and larger mems may be tried first. */
	if (refused_ever() || ref.a_turn_has_failed) {
		waiter->can_grow =
			since.has_been && since.ns >= ref.queue_changed_ns ?
				since :
				this_moment();
		if (is_recent(waiter->can_grow))
			return true;
	}
	if (is_recent(ref.growth_refused) &&
	    !(growth_would_end_wait(waiter) && all_stand_aside() &&
	      tended_since(ref.queue_changed_ns) > SECOND))
		return true;
	if (!waiter->qp || pool_is(DCA_POOL_DEFERRED_GROWTH))
		return maintain_is_due();
	/* One at a time has a turn to register. */
	for_each_waiter(other) {
		if (other->told)
			return true;
	}
	return false;
}

static bool lacks_memory(struct asker *waiter)
{
	const struct want *want = &waiter->want;
	struct moment could_grow = waiter->can_grow;

	waiter->can_grow.has_been = false;
	if (waiter->qp && waiter->qp->whole && !waiter->qp->dropped)
		return false;
	if (is_recent(ref.plan_refused) ||
	    (rig_places_pages() && is_recent(waiter->turn_failed)))
		return true;
	if (fits_reserve(waiter, want))
		return false;
	return is_over_a_cap(waiter, want) ||
	       !(is_at_hand(waiter, want) ||
		 (can_grow_for(waiter, want) &&
		  !awaits_growth(waiter, could_grow)));
}

/* UINT64_MAX holds only at the floor with nothing out. */
static void check_promise(void)
{
	const struct dca_pool_stats *stats = &ref.before;

	if (ref.next_ns != UINT64_MAX)
		return;
	require_eq(stats->registered_bytes, ref.floor);
	require(!stats->attached_qps && !stats->leases && !stats->waiting_qps &&
		!stats->stale_mems);
}

void check_liveness(void)
{
	if (!is_lost())
		check_promise();
	for_each_waiter(waiter) {
		if (waiter->told)
			require(is_lost() || tended_since(waiter->told_ns) <=
						     2 * ref.idle_ns);
		else if (ref.attentive &&
			 (is_lost() || !(lacks_memory(waiter) ||
					 someone_comes_first(waiter))))
			unmet(__FILE__, __LINE__,
			      "the waiter with this ticket is served",
			      (int64_t)waiter->ticket, 0);
	}
}
