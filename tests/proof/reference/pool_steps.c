// SPDX-License-Identifier: BSD-2-Clause
/* Steps that work on the whole pool. */
#include "reference.h"

static void note_detaches(void)
{
	for_each_qp(qp) {
		if (!qp->whole || qp->dropped ||
		    rig_info(qp->rig.qp).attached_bytes)
			continue;
		require(!claimed(qp) && !qp->held && !qp->rig.attr.recv.depth);
		qp->whole = false;
		qp->bytes = 0;
	}
}

void note_maintenance(void)
{
	if (rig_places_pages())
		note_detaches();
	note_time();
}

static void advance(uint64_t ns)
{
	rig_advance(ns);
	if (ns && ref.next_ns < rig.now_ns)
		ref.late_ns = rig.now_ns;
}

void maintain(uint64_t delay_ns)
{
	uint64_t regs = spy.calls[SPY_REG], next_ns = 0;
	struct dca_pool_stats stats;
	int ret;

	trace("maintain after %lld ms", (long long)(delay_ns / MS));
	advance(delay_ns);
	ref.next_ns = UINT64_MAX;
	ref.maintaining = true;
	ret = dca_pool_maintain(rig.pool, rig.now_ns, &next_ns);
	ref.maintaining = false;
	require_eq(ret, is_lost() ? -ENODEV : 0);
	if (ref.next_ns)
		ref.next_ns = next_ns;
	note_maintenance();
	if (ret)
		return;

	stats = rig_stats();
	require(next_ns >= rig.now_ns);
	require(next_ns != UINT64_MAX ||
		(stats.registered_bytes == ref.floor && !stats.attached_qps));
	if (!ref.attr.maintain_budget)
		return;
	regs = spy.calls[SPY_REG] - regs;
	require(regs <= ref.attr.maintain_budget);
	/* One growth may take the place of several empty mems, unless a device keeps the last. */
	require(regs || refused_now() ||
		(rig_places_pages() && pool_is(DCA_POOL_DEFERRED_GROWTH)) ||
		spy.shrinks - ref.before.shrinks <= ref.attr.maintain_budget);
}

void step_maintain(void)
{
	static const uint64_t delays_ms[] = { 0, 1, 20, 300, 1000, 1300 };

	maintain(pick(ref.dice, delays_ms) * MS);
}

void step_grow(void)
{
	uint64_t size = 1 + roll(ref.dice, (uint32_t)(3 * ref.unit));
	uint64_t rounded = align_up(size, ref.unit);
	struct errors errors = { 0 };

	/* Growth that nothing uses would otherwise pile up. */
	if (ref.before.free_bytes > 8 * ref.unit)
		return;
	trace("grow by %lld", (long long)size);
	errors.ret = dca_pool_grow(rig.pool, size);
	error_if(&errors, is_lost(), -ENODEV);
	error_if(&errors, rounded > ref.cap, -E2BIG);
	error_if(&errors, rounded > ref.cap - ref.before.registered_bytes,
		 -EAGAIN);
	error_if(&errors,
		 ref.attr.max_mems && ref.before.mems == ref.attr.max_mems,
		 -EAGAIN);
	error_if(&errors, refused_now() && errors.ret, -ENOMEM);
	require(gave_error(&errors) || !errors.ret);
	require_eq(spy.registered,
		   ref.before.registered_bytes + (errors.ret ? 0 : rounded));
}

/* Which mems are empty is known for sure only when all are. 0 is none. */
static uint64_t key_to_release(uint64_t reserved_size)
{
	for (uint32_t i = spy.mem_count; i--;) {
		if (spy.registered > reserved_size &&
		    spy.registered - spy.mems[i].length >= ref.floor)
			return spy.mems[i].key;
	}
	return 0;
}

void step_shrink(void)
{
	const struct dca_pool_stats *before = &ref.before;
	uint64_t reserved_size = roll(ref.dice, 3) * ref.unit, key = 0;
	uint64_t expected = key_to_release(reserved_size);
	int ret;

	trace("shrink to %lld", (long long)reserved_size);
	ret = dca_pool_shrink(rig.pool, reserved_size, &key);
	trace("  gave %lld", ret);
	if (ret < 0) {
		require(is_lost() ? ret == -ENODEV :
				    refused_now() && ret == refusal_plan.error);
		return;
	}
	require(ret <= 2 && !before->device_lost);
	require_eq(key != 0, ret != 0);
	require_eq(spy.shrinks - before->shrinks, ret != 0);
	require(!ret || before->free_bytes > reserved_size);
	require(!ret || refused_now() || spy.registered >= ref.floor);
	if (rig_places_pages() || next_waiter(NULL) ||
	    before->free_bytes != before->registered_bytes)
		return;
	require_eq(key, expected);
	require(!ret || (ret == 2) == (before->mems > 1));
}

/* Between two looks idle_ns apart, nothing is retired. */
void step_find_stalled(void)
{
	uint32_t expected = 0, found = 0;
	struct dca_qp *qps[QPS];
	int count;

	trace("find stalled QPs, twice in %lld ms",
	      (long long)(ref.idle_ns / MS));
	require(dca_pool_find_stalled(rig.pool, rig.now_ns, QPS, qps) >= 0);
	advance(ref.idle_ns);
	do {
		count = dca_pool_find_stalled(rig.pool, rig.now_ns, 2, qps);
		require(count >= 0);
		for (int i = 0; i < count; i++) {
			require(!(found & 1U << dca_qp_user_data(qps[i])));
			found |= 1U << dca_qp_user_data(qps[i]);
		}
	} while (count == 2);
	for_each_qp(qp) {
		if (claimed_on(qp, DCA_RING_SEND) && qp->bytes && !qp->quiesced)
			expected |= 1U << qp->index;
	}
	require_eq(found, expected);
}

void step_dump(void)
{
	static char text[1 << 20];
	enum dca_dump_format format = roll(ref.dice, 2);
	FILE *out = fmemopen(text, sizeof(text), "w");

	trace("dump in format %lld", format);
	require(out);
	if (dca_pool_dump(rig.pool, format, out) == -ENOMEM)
		require(refused_now() && !ftell(out));
	else
		require(ftell(out) > 0 && text[ftell(out) - 1] == '\n');
	require_ok(fclose(out));
}

void step_destroy_pool(void)
{
	trace("destroy the backend, and the pool if it is in use", 0);
	require_eq(dca_backend_destroy(rig.backend), -EBUSY);
	if (ref.before.qps || ref.before.leases)
		require_eq(dca_pool_destroy(rig.pool), -EBUSY);
}

void step_lose(void)
{
	if (!one_in(ref.dice, 16))
		return;
	trace("the device is lost", 0);
	require_ok(dca_backend_set_lost(rig.backend));
	spy.lost = true;
}

/* A limit on pinning comes or goes, or a refusal that waiting cannot mend. */
void step_limit_pinning(void)
{
	spy.pin_limit =
		one_in(ref.dice, 4) ?
			0 :
			spy.registered + 1 + roll(ref.dice, 4) * ref.unit;
	spy.reg_error = one_in(ref.dice, 8) ? -EINVAL : 0;
	ref.saw_lasting_error |= spy.reg_error != 0;
	ref.queue_changed_ns = rig.now_ns;
	trace("limit pinning to %lld, with error %lld",
	      (long long)spy.pin_limit, spy.reg_error);
}

void step_refuse(void)
{
	static const int errors[] = { -ENOMEM, -EBUSY, -EINTR };

	refusal_plan.resource = roll(ref.dice, RESOURCES);
	refusal_plan.nth = roll(ref.dice, 4);
	refusal_plan.lasting = one_in(ref.dice, 4);
	refusal_plan.error = one_in(ref.dice, 32) ? -ENODEV :
						    pick(ref.dice, errors);
	trace("refuse resource %lld at call %lld, lasting %lld, error %lld",
	      refusal_plan.resource, refusal_plan.nth, refusal_plan.lasting,
	      refusal_plan.error);
}
