// SPDX-License-Identifier: BSD-2-Clause
/* Steps that get, share and put leases. */
#include <string.h>

#include "reference.h"

#define LEASE_ALIGNMENT 64

static struct ref_lease *some_lease(void)
{
	return &ref.leases[roll(ref.dice, LEASES)];
}

static void check_new_id(uint64_t id)
{
	require(id && !(id >> DCA_TOKEN_BITS) && id != ref.dead_lease);
	for (uint32_t i = 0; i < LEASES; i++)
		require(ref.leases[i].lease.id != id);
}

static bool are_equal(const struct dca_lease *a, const struct dca_lease *b)
{
	return a->addr == b->addr && a->length == b->length && a->id == b->id &&
	       a->lkey == b->lkey;
}

static uint32_t room_of(uint32_t length, uint32_t alignment)
{
	return (uint32_t)align_up(length, alignment < PAGE ? alignment : PAGE);
}

static void keep(struct ref_lease *place, const struct dca_lease *lease)
{
	struct range *range = ref.lease_ranges;

	require_eq((uintptr_t)lease->addr % place->alignment, 0);
	require(lease->length % 512 || !((uintptr_t)lease->addr % 512));
	require(lease->length % PAGE || !((uintptr_t)lease->addr % PAGE));
	while (range->addr)
		range++;
	*range = (struct range){ .addr = lease->addr,
				 .length = (uint32_t)lease->length,
				 .room = room_of((uint32_t)lease->length,
						 place->alignment),
				 .lkey = lease->lkey,
				 .control = place->asker.control };
	range_take(range, LEASE_OWNER);
	place->lease = *lease;
	place->range = range;
}

static void prepare(struct ref_lease *place, const struct dca_lease_attr *attr)
{
	struct want *want = &place->asker.want;

	*place = (struct ref_lease){
		.alignment = attr->alignment > LEASE_ALIGNMENT ?
				     attr->alignment :
				     LEASE_ALIGNMENT,
		.asker = { .number = QPS + (uint32_t)(place - ref.leases),
			   .control = attr->flags & DCA_LEASE_CONTROL },
	};
	*want = want_of_blocks(1, room_of((uint32_t)attr->length,
					  place->alignment));
	/* A longer run is sure to have an aligned one in it. */
	if (place->alignment > PAGE) {
		want->page_bytes += place->alignment - PAGE;
		want->footprint = want->page_bytes;
		want->needs_runs = true;
	}
}

static void get_lease(struct ref_lease *place,
		      const struct dca_lease_attr *attr)
{
	struct asker *asker = &place->asker;
	struct dca_lease lease = { 0 };
	struct errors errors = { 0 };

	trace("lease %lld: get %lld bytes, flags %lld, alignment %lld",
	      place - ref.leases, (long long)attr->length, attr->flags,
	      attr->alignment);
	prepare(place, attr);
	errors.ret =
		attr->flags || attr->alignment ?
			dca_lease_request(rig.pool, attr, &lease) :
			dca_lease_get(rig.pool, (size_t)attr->length, &lease);
	trace("  gave %lld", errors.ret);
	error_if(&errors, rig_places_pages(), -EOPNOTSUPP);
	error_if(&errors,
		 asker->want.page_bytes > limit_for(asker->control, false),
		 -E2BIG);
	error_if(&errors, is_lost() && errors.ret != -EINPROGRESS, -ENODEV);
	if (gave_error(&errors) || (errors.ret && errors.ret != -EINPROGRESS)) {
		require(!lease.length);
		if (errors.any)
			return;
		require(!(attr->flags & DCA_LEASE_WAIT) ||
			errors.ret == -EINVAL || refused_by_plan());
		check_refusal(asker, &asker->want, errors.ret);
		return;
	}

	require_eq(lease.length, attr->length);
	check_new_id(lease.id);
	place->lease = lease;
	if (errors.ret) {
		require(attr->flags & DCA_LEASE_WAIT && !lease.addr);
		place->awaits_event = ref.lease_has_waited = true;
		join_queue(asker);
		return;
	}
	keep(place, &lease);
	if (ref.attentive)
		check_nobody_is_passed(asker);
}

void step_get_lease(void)
{
	static const uint32_t lengths[] = { 64,	   1,	  65,	 1000, 1536,
					    4096,  4096,  4097,	 8192, 8193,
					    16384, 70000, 140000 };
	static const uint32_t alignments[] = { 1, 128, 1024, 4096, 16384 };
	struct ref_lease *place = some_lease();
	struct dca_lease_attr attr =
		SIZED(dca_lease_attr, .length = pick(ref.dice, lengths),
		      .user_data = (uint64_t)(place - ref.leases));

	attr.flags |= one_in(ref.dice, 3) ? DCA_LEASE_WAIT : 0;
	attr.flags |= one_in(ref.dice, 5) ? DCA_LEASE_CONTROL : 0;
	attr.alignment = one_in(ref.dice, 6) ? pick(ref.dice, alignments) : 0;
	if (place->lease.id)
		put_lease(place);
	else
		get_lease(place, &attr);
}

void probe_with_a_lease(void)
{
	struct ref_lease *place = some_lease();

	if (place->lease.id || rig_places_pages())
		return;
	get_lease(place, &SIZED(dca_lease_attr, .length = PAGE));
	check_step();
	if (place->lease.id) {
		put_lease(place);
		check_step();
	}
}

/* Pages that alternate with free ones, so that no long run is left. */
void step_scatter(void)
{
	for (uint32_t i = 0; i < LEASES && !rig_places_pages(); i++) {
		if (!ref.leases[i].lease.id)
			get_lease(&ref.leases[i],
				  &SIZED(dca_lease_attr, .length = PAGE));
		check_step();
	}
	for (uint32_t i = 0; i < LEASES; i += 2) {
		if (ref.leases[i].lease.id)
			put_lease(&ref.leases[i]);
	}
}

void collect_leases(void)
{
	bool had_mail = false;

	for (uint32_t i = 0; i < LEASES; i++)
		had_mail |= ref.leases[i].awaits_event &&
			    !ref.leases[i].asker.waiting;
	for_each_waiter(waiter) {
		struct ref_lease *place;
		struct dca_lease lease;
		int ret;

		if (waiter->qp)
			continue;
		place = &ref.leases[waiter->number - QPS];
		ret = dca_lease_find(rig.pool, place->lease.id, &lease);
		if (ret == -EINPROGRESS)
			continue;
		trace("lease %lld: its wait ends with %lld", place - ref.leases,
		      ret);
		require(had_mail || ref.mail_was_put ||
			ref.wakes != ref.wakes_before);
		require(!ret || (ret == -ENODEV && is_lost()) ||
			(ret == -EINVAL && ref.saw_lasting_error));
		waiter->is_served = true;
		place->error = ret;
		if (ret)
			continue;
		require(lease.id == place->lease.id &&
			lease.length == place->lease.length);
		keep(place, &lease);
	}
	ref.mail_was_put = false;
}

void note_lease_event(const struct dca_event *event)
{
	struct ref_lease *place = &ref.leases[event->user_data % LEASES];
	struct dca_lease lease;

	require(place->awaits_event && place->lease.id == event->lease_id);
	require(dca_lease_find(rig.pool, event->lease_id, &lease) !=
		-EINPROGRESS);
	place->awaits_event = false;
	ref.mail_was_put = true;
}

/* Any byte of a lease or of a slot, or one just past it. */
void step_look_up_lease(void)
{
	struct ref_qp *qp = &ref_qps[roll(ref.dice, QPS)];
	const struct range *near =
		one_in(ref.dice, 4) ? slot_range(qp, 0, qp->rings[0].tail) :
				      some_lease()->range;
	struct dca_lease found = { 0 };
	bool is_leased = false, is_right = false;
	const char *addr;
	int ret;

	if (!near || !near->addr)
		return;
	addr = near->addr + (one_in(ref.dice, 2) ?
				     near->length - roll(ref.dice, 2) :
				     roll(ref.dice, near->length));
	trace("look up an address", 0);
	ret = dca_lease_lookup(rig.pool, addr, &found);
	for (const struct ref_lease *each = ref.leases;
	     each < ref.leases + LEASES; each++) {
		if (!each->range ||
		    (uintptr_t)addr - (uintptr_t)each->lease.addr >=
			    each->lease.length)
			continue;
		is_leased = true;
		is_right |= are_equal(&found, &each->lease);
	}
	require_eq(ret, is_leased ? 0 : -ENOENT);
	require_eq(is_right, is_leased);
}

void put_lease(struct ref_lease *lease)
{
	uint32_t sharers = 0;
	struct dca_lease found;

	trace("lease %lld: put", lease - ref.leases);
	collect_turns();
	require_eq(dca_lease_find(rig.pool, lease->lease.id, &found),
		   lease->asker.waiting ? -EINPROGRESS : lease->error);
	require(!lease->range || are_equal(&found, &lease->lease));
	for (uint32_t i = 0; i < LEASES; i++)
		sharers += ref.leases[i].range == lease->range;
	if (lease->range && sharers == 1)
		range_give(lease->range);
	require_ok(dca_lease_put(rig.pool, lease->lease.id));
	leave_queue(&lease->asker);
	ref.dead_lease = lease->lease.id;
	ref.mail_was_put |= lease->awaits_event;
	*lease = (struct ref_lease){ 0 };
}

void step_put_lease(void)
{
	struct ref_lease *lease = some_lease();
	struct dca_lease found;

	if (lease->lease.id) {
		put_lease(lease);
		return;
	}
	trace("use stale lease id %lld", (long long)ref.dead_lease);
	require_eq(dca_lease_put(rig.pool, ref.dead_lease), -ESTALE);
	require_eq(dca_lease_find(rig.pool, ref.dead_lease, &found), -ESTALE);
	require_eq(dca_lease_share(rig.pool, ref.dead_lease, &found, NULL),
		   -ESTALE);
}

void step_share_lease(void)
{
	struct ref_lease *from = some_lease(), *to = some_lease();
	struct dca_mem mem = SIZED(dca_mem);
	struct dca_lease copy;
	int ret;

	if (!from->range || to->lease.id)
		return;
	trace("lease %lld: share as %lld", from - ref.leases, to - ref.leases);
	ret = dca_lease_share(rig.pool, from->lease.id, &copy, &mem);
	require_eq(ret, refused_now() ? -ENOMEM : 0);
	if (ret)
		return;
	check_new_id(copy.id);
	require(copy.addr == from->lease.addr &&
		copy.length == from->lease.length);
	require_eq(mem.key, spy_mem_at(copy.addr)->key);
	*to = (struct ref_lease){ .lease = copy, .range = from->range };
}
