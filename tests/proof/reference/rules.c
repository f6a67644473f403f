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

static bool is_control(const struct ref_qp *qp)
{
	return qp && qp_is(qp, DCA_QP_CONTROL);
}

static uint64_t dest_cap(void)
{
	return ref.attr.dest_max_size ? ref.attr.dest_max_size / PAGE * PAGE :
					UINT64_MAX;
}

uint64_t limit_for(const struct ref_qp *qp, bool has_dest)
{
	uint64_t limit = ref.cap - align_up(ref.attr.control_size, PAGE);

	if (is_control(qp))
		return ref.cap;
	return has_dest && dest_cap() < limit ? dest_cap() : limit;
}

static bool fits_dest(const struct ref_qp *qp, uint64_t bytes)
{
	if (!qp || !qp->dest || is_control(qp))
		return true;
	for_each_qp(other) bytes += other->dest == qp->dest ? other->bytes : 0;
	return bytes <= dest_cap();
}

/* Whether @bytes more are within the cap, when QPs hold @attached. */
static bool fits_pool(const struct ref_qp *qp, uint64_t attached,
		      uint64_t bytes)
{
	uint64_t all = attached + ref.before.leased_bytes + bytes, bulk = all;

	for_each_qp(other) bulk -= is_control(other) ? other->bytes : 0;
	return all <= ref.cap &&
	       (is_control(qp) || bulk <= limit_for(qp, false));
}

static bool has_place(uint64_t bytes, bool run)
{
	const struct dca_pool_stats *before = &ref.before;
	uint64_t room = ref.cap - before->registered_bytes;

	if (pool_is(DCA_POOL_DEFERRED_GROWTH))
		room = 0;
	else if (before->free_bytes == before->registered_bytes &&
		 !rig_places_pages())
		return true;
	if (ref.attr.max_mems && before->mems >= ref.attr.max_mems)
		room = 0;
	if (!rig_places_pages())
		bytes += align_up(ref.attr.control_size, PAGE);
	/* A device may keep what the core counts as free. */
	if (run || rig_places_pages())
		return bytes <= room;
	return bytes <= room + before->free_bytes;
}

void check_refusal(const struct ref_qp *qp, int ret, uint64_t bytes, bool run)
{
	if (ret == -ENOMEM) {
		require(refused_now() ||
			(refused_ever() && rig_stats().refused_backoff >
						   ref.before.refused_backoff));
		return;
	}
	require_eq(ret, -EAGAIN);
	require(refused_now() || ref.before.waiting_qps ||
		ref.before.stale_mems || !fits_dest(qp, bytes) ||
		!fits_pool(qp, ref.before.attached_bytes, bytes) ||
		!has_place(bytes, run));
}

void check_grant(const struct ref_qp *qp)
{
	uint64_t charged = 0;

	for_each_qp(each) charged += each->bytes;
	require(fits_pool(qp, charged, 0));
	/* Other QPs may have moved to its destination since its turn came. */
	if (qp->waiting)
		return;
	require(fits_dest(qp, 0));
	check_nobody_is_passed(qp);
}

static void recount_qps(struct dca_pool_stats *count)
{
	uint32_t dests = 0;

	for_each_qp(qp)
	{
		/* The core notices a dropped buffer when it next looks. */
		if (qp->dropped && qp->bytes)
			qp->bytes = rig_info(qp->rig.qp).attached_bytes;
		count->qps++;
		count->attached_qps += qp->bytes != 0;
		count->waiting_qps += qp->waiting;
		count->quiesced_qps += qp->quiesced;
		dests |= 1U << qp->dest;
	}
	count->dests = (uint64_t)__builtin_popcount(dests >> 1);
}

static void check_attached(const struct dca_pool_stats *stats)
{
	uint64_t least = 0, most = 0;

	for_each_qp(qp)
	{
		least += qp->bytes;
		most += most_footprint(qp);
	}
	require(stats->attached_bytes >= least &&
		stats->attached_bytes <= most);
}

static void check_leases(const struct dca_pool_stats *stats)
{
	uint64_t count = 0, least = 0, most = 0;

	for (uint32_t i = 0; i < LEASES; i++) {
		const struct range *range = &ref.lease_ranges[i];

		count += ref.leases[i].lease.id != 0;
		if (!range->addr)
			continue;
		least += block_bytes(range->length);
		most += block_footprint(range->length);
	}
	require_eq(stats->leases, count);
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

void check_step(void)
{
	struct dca_pool_stats stats = rig_stats(), count = { 0 };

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
	check_leases(&stats);
	check_mems(&stats);
	if (!stats.waiting_qps)
		ref.queued_since_ns = rig.now_ns;
	ref.before = stats;
	ref.refusals_before = refusals_made;
}
