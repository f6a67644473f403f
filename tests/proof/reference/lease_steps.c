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

static void keep(struct ref_lease *place, const struct dca_lease *lease)
{
	struct range *range = ref.lease_ranges;

	require_eq((uintptr_t)lease->addr % LEASE_ALIGNMENT, 0);
	check_new_id(lease->id);
	while (range->addr)
		range++;
	*range = (struct range){ .addr = lease->addr,
				 .length = (uint32_t)lease->length,
				 .lkey = lease->lkey };
	range_take(range, LEASE_OWNER);
	*place = (struct ref_lease){ *lease,
				     (uint32_t)(range - ref.lease_ranges) };
	require(rig_stats().leased_bytes <= limit_for(NULL, false));
}

void step_get_lease(void)
{
	static const uint32_t lengths[] = { 64,	  1,	65,   1000,  4096,
					    4097, 8192, 8193, 16384, 70000 };
	struct ref_lease *place = some_lease();
	uint32_t length = pick(ref.dice, lengths);
	struct dca_lease lease = { 0 };
	struct errors errors = { 0 };

	if (place->lease.id) {
		put_lease(place);
		return;
	}
	trace("lease %lld: get %lld bytes", place - ref.leases, length);
	errors.ret = dca_lease_get(rig.pool, length, &lease);
	trace("  gave %lld", errors.ret);
	error_if(&errors, rig_places_pages(), -EOPNOTSUPP);
	error_if(&errors, length > limit_for(NULL, false), -E2BIG);
	error_if(&errors, is_lost(), -ENODEV);
	if (!gave_error(&errors) && errors.ret)
		check_refusal(NULL, errors.ret, align_up(length, PAGE),
			      length > PAGE);
	require_eq(lease.length, errors.ret ? 0 : length);
	if (!errors.ret)
		keep(place, &lease);
}

void put_lease(struct ref_lease *lease)
{
	uint32_t sharers = 0;
	struct dca_lease found;

	trace("lease %lld: put", lease - ref.leases);
	require_ok(dca_lease_find(rig.pool, lease->lease.id, &found));
	require(found.addr == lease->lease.addr &&
		found.length == lease->lease.length &&
		found.id == lease->lease.id && found.lkey == lease->lease.lkey);
	for (uint32_t i = 0; i < LEASES; i++)
		sharers += ref.leases[i].lease.id &&
			   ref.leases[i].range == lease->range;
	if (sharers == 1)
		range_give(&ref.lease_ranges[lease->range]);
	require_ok(dca_lease_put(rig.pool, lease->lease.id));
	ref.dead_lease = lease->lease.id;
	lease->lease.id = 0;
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

	if (!from->lease.id || to->lease.id)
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
	*to = (struct ref_lease){ copy, from->range };
}
