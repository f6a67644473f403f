// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whether there is surely space for a want. Small blocks share pages, and a turn
 * holds pages unseen, so the reference has only bounds, and errs towards no.
 */
#include "reference.h"

#define LARGEST_SLAB (16 * PAGE)

uint64_t block_bytes(uint64_t length)
{
	uint64_t step = 64;

	while (step < PAGE && length > 16 * step)
		step *= 2;
	return align_up(length, step);
}

uint64_t block_footprint(uint64_t length)
{
	return block_bytes(length) % PAGE ? LARGEST_SLAB : block_bytes(length);
}

uint64_t sum_slots(struct ref_qp *qp, uint64_t (*bytes_of)(uint64_t length))
{
	uint64_t sum = 0;

	for (enum dca_ring ring = 0; ring < RINGS; ring++) {
		for (uint32_t seq = qp->rings[ring].tail;
		     seq != qp->rings[ring].head; seq++) {
			const struct range *slot = slot_range(qp, ring, seq);

			sum += slot->addr ? bytes_of(slot->length) : 0;
		}
	}
	return sum;
}

uint64_t most_footprint(struct ref_qp *qp)
{
	return is_sparse_now(qp) ? sum_slots(qp, block_footprint) : qp->bytes;
}

struct want want_of_blocks(uint32_t count, uint32_t length)
{
	return (struct want){
		.bytes = count * block_bytes(length),
		.page_bytes = count * align_up(block_bytes(length), PAGE),
		.footprint = count * block_footprint(length),
		.needs_runs = length > PAGE,
		.count = count,
		.length = length,
	};
}

struct want want_of_buffer(const struct ref_qp *qp)
{
	const struct dca_qp_attr *attr = &qp->rig.attr;

	return (struct want){
		.bytes = qp->buffer_size,
		.page_bytes = qp->buffer_size,
		.footprint = qp->buffer_size,
		.needs_runs = qp_is(qp, DCA_QP_DIRECT) ||
			      attr->send.slot_size > PAGE ||
			      attr->sge.slot_size > PAGE ||
			      attr->recv.slot_size > PAGE,
	};
}

static uint64_t reserve_bytes(void)
{
	return align_up(ref.attr.control_size, PAGE);
}

uint64_t dest_cap(void)
{
	return ref.attr.dest_max_size ? ref.attr.dest_max_size / PAGE * PAGE :
					UINT64_MAX;
}

uint64_t limit_for(bool control, bool has_dest)
{
	uint64_t limit = ref.cap - reserve_bytes();

	if (control)
		return ref.cap;
	return has_dest && dest_cap() < limit ? dest_cap() : limit;
}

uint64_t dest_bytes(uint32_t dest)
{
	uint64_t bytes = 0;

	for_each_qp(qp)
		bytes += qp->asker.dest == dest ? qp->bytes : 0;
	return bytes;
}

/* The most that turns hold, but for the asker's own. */
static uint64_t held_for_others(const struct asker *asker)
{
	uint64_t bytes = 0;

	for_each_waiter(other)
		bytes += other != asker && may_have_turn(other) ?
				 other->want.footprint :
				 0;
	return bytes;
}

bool fits_dest(const struct asker *asker, const struct want *want)
{
	uint64_t bytes = dest_bytes(asker->dest) + want->bytes;

	for_each_waiter(other) {
		if (other != asker && other->dest == asker->dest &&
		    may_have_turn(other))
			bytes += other->want.bytes;
	}
	return !asker->dest || asker->control || bytes <= dest_cap();
}

/* The least that control QPs and leases have. */
static uint64_t control_bytes(void)
{
	uint64_t bytes = 0;

	for_each_qp(qp)
		bytes += qp->asker.control ? qp->bytes : 0;
	for_each_lease_range(range)
		bytes += range->control ? block_bytes(range->length) : 0;
	return bytes;
}

static bool is_within_cap(bool control, uint64_t used)
{
	return used <= ref.cap &&
	       (control || used - control_bytes() <= limit_for(false, false));
}

bool fits_cap(const struct asker *asker, const struct want *want)
{
	return is_within_cap(asker->control, ref.before.registered_bytes -
						     ref.before.free_bytes +
						     held_for_others(asker) +
						     want->page_bytes);
}

/* Nothing that bulk traffic does can take the reserve, once anything is out. */
bool fits_reserve(const struct asker *asker, const struct want *want)
{
	uint64_t used = 0;

	if (!asker->control || rig_places_pages() ||
	    !(ref.before.attached_bytes + ref.before.leased_bytes))
		return false;
	for_each_qp(qp)
		used += qp->asker.control ? most_footprint(qp) : 0;
	for_each_lease_range(range)
		used += range->control ? block_footprint(range->room) : 0;
	for_each_waiter(other) {
		if (other != asker && other->control && may_have_turn(other))
			used += other->want.footprint;
	}
	return used + want->page_bytes <= reserve_bytes() &&
	       !(used && want->needs_runs);
}

/* Pages that lie nobody knows where can cut the longest gap into pieces. */
static bool has_run(uint64_t bytes, uint64_t unseen)
{
	for_each_qp(qp)
		unseen += qp->whole ? qp->bytes : 0;
	return longest_gap(LARGEST_SLAB) >=
	       reserve_bytes() + unseen + bytes * (unseen / PAGE + 1);
}

bool is_at_hand(const struct asker *asker, const struct want *want)
{
	const struct dca_pool_stats *before = &ref.before;
	uint64_t held = held_for_others(asker);

	/* A device may keep what the core counts as free. */
	if (rig_places_pages())
		return false;
	/* In a pool with nothing out, the reserve has yet to find its run. */
	if (want->needs_runs || (reserve_bytes() && !(before->attached_bytes +
						      before->leased_bytes)))
		return has_run(want->page_bytes, held);
	return want->page_bytes + held + reserve_bytes() <= before->free_bytes;
}

bool can_grow_for(const struct asker *asker, const struct want *want)
{
	const struct dca_pool_stats *before = &ref.before;
	uint64_t room = ref.cap - before->registered_bytes;
	uint64_t held = held_for_others(asker), bytes = want->page_bytes;
	bool is_empty = !(before->attached_bytes + before->leased_bytes);

	if (!rig_places_pages() && is_empty && !held && !before->stale_mems)
		return true;
	if (ref.attr.max_mems && before->mems >= ref.attr.max_mems)
		return false;
	if (!rig_places_pages() && is_empty)
		bytes += reserve_bytes();
	return bytes <= room ||
	       (!want->needs_runs && !rig_places_pages() && !is_empty &&
		bytes + held + reserve_bytes() <= room + before->free_bytes);
}
