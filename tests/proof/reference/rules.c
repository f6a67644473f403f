// SPDX-License-Identifier: BSD-2-Clause
/* When memory may be given or refused, and what the statistics must say. */
#include "reference.h"

void error_if(struct errors *errors, bool applies, int error)
{
	errors->any |= applies;
	errors->matched |= applies && errors->ret == error;
}

bool gave_error(const struct errors *errors)
{
	require(errors->matched == errors->any);
	return errors->any;
}

void check_grant(const struct ref_qp *qp)
{
	const struct asker *asker = &qp->asker;
	uint64_t used = ref.before.leased_bytes;

	for_each_qp(each)
		used += each->bytes;
	require(used <= ref.cap);
	/* Other QPs may have moved to its destination since its turn came. */
	if (asker->waiting && may_have_turn(asker))
		return;
	require(!asker->dest || asker->control ||
		dest_bytes(asker->dest) <= dest_cap());
	if (ref.attentive)
		check_nobody_is_passed(asker);
}

static void recount_qps(struct dca_pool_stats *count)
{
	uint32_t dests = 0;

	for_each_qp(qp) {
		/* The core notices a dropped buffer when it next looks. */
		if (qp->dropped && qp->bytes)
			qp->bytes = rig_info(qp->rig.qp).attached_bytes;
		count->qps++;
		count->attached_qps += qp->bytes != 0;
		count->waiting_qps += qp->asker.waiting;
		count->quiesced_qps += qp->quiesced;
		dests |= 1U << qp->asker.dest;
	}
	count->dests = (uint64_t)__builtin_popcount(dests >> 1);
}

static void check_attached(const struct dca_pool_stats *stats)
{
	uint64_t least = 0, most = 0;

	for_each_qp(qp) {
		least += qp->bytes;
		most += most_footprint(qp);
	}
	if (least != ref.charged) {
		ref.changes++;
		/* That may bring one back into line from its destination. */
		for_each_waiter(waiter)
			ref.queue_changed_ns = waiter->dest ?
						       rig.now_ns :
						       ref.queue_changed_ns;
	}
	ref.charged = least;
	require(stats->attached_bytes >= least &&
		stats->attached_bytes <= most);
}

static void check_leases(const struct dca_pool_stats *stats)
{
	uint64_t count = 0, waiting = 0, least = 0, most = 0;

	for (uint32_t i = 0; i < LEASES; i++) {
		const struct range *range = &ref.lease_ranges[i];

		count += ref.leases[i].lease.id != 0;
		waiting += ref.leases[i].asker.waiting;
		if (!range->addr)
			continue;
		least += block_bytes(range->length);
		most += block_footprint(range->room);
	}
	require_eq(stats->leases, count);
	require_eq(stats->waiting_leases, waiting);
	require(stats->leased_bytes >= least && stats->leased_bytes <= most);
}

static void check_mems(const struct dca_pool_stats *stats)
{
	require_eq(stats->registered_bytes, spy.registered);
	require_eq(stats->registered_bytes % ref.unit, 0);
	require_eq(stats->peak_bytes, spy.peak);
	require_eq(stats->mems, spy.mem_count);
	require_eq(stats->stale_mems, spy.stale_count);
	require_eq(stats->growths, spy.growths);
	require_eq(stats->shrinks, spy.shrinks);
	require_eq(stats->registered_bytes,
		   stats->attached_bytes + stats->leased_bytes +
			   stats->free_bytes + stats->stale_bytes);
	require(!ref.attr.max_mems || stats->mems <= ref.attr.max_mems);
}

/* Bulk traffic leaves the reserve's bytes alone. */
static void check_reserve(void)
{
	uint64_t bulk = 0;

	for_each_qp(qp)
		bulk += qp->asker.control ? 0 : qp->bytes;
	for_each_lease_range(range)
		bulk += !range->control ? block_bytes(range->room) : 0;
	require(bulk <= limit_for(false, false));
}

static void remember(const struct dca_pool_stats *stats)
{
	if (!next_waiter(NULL))
		ref.queued_since_ns = rig.now_ns;
	/* Under a limit on pinning, only now may a waiter's mem be registered. */
	if (spy.pin_limit && stats->shrinks != ref.before.shrinks)
		ref.queue_changed_ns = rig.now_ns;
	if (refused_by_plan())
		ref.plan_refused = this_moment();
	if (refused_now())
		ref.growth_refused = this_moment();
	ref.before = *stats;
	ref.refusals_before = refusals_made;
	ref.regs_refused_before = spy.regs_refused;
	ref.wakes_before = ref.wakes;
}

void check_step(void)
{
	struct dca_pool_stats stats = rig_stats(), count = { 0 };

	ref.changes += stats.free_bytes != ref.before.free_bytes ||
		       stats.growths != ref.before.growths ||
		       stats.leases != ref.before.leases;
	check_ranges();
	recount_qps(&count);
	require_eq(stats.qps, count.qps);
	require_eq(stats.attached_qps, count.attached_qps);
	require_eq(stats.idle_qps, count.qps - count.attached_qps);
	require_eq(stats.waiting_qps, count.waiting_qps);
	require_eq(stats.quiesced_qps, count.quiesced_qps);
	require_eq(stats.dests, count.dests);
	require_eq(stats.device_lost, is_lost());
	check_attached(&stats);
	collect_turns();
	check_leases(&stats);
	check_reserve();
	check_mems(&stats);
	remember(&stats);
	check_liveness();
}
