// SPDX-License-Identifier: BSD-2-Clause
/* The life of one pool, from its creation to its destruction. */
#include <string.h>
#include <unistd.h>

#include "reference.h"

/* Each lasts long enough for a device to age what it was told to detach. */
#define PATIENCE_ROUNDS 200
#define ROUND_NS (1300 * MS)

struct reference ref;
struct ref_qp ref_qps[QPS];

static const struct step {
	uint32_t weight;
	void (*on_qp)(struct ref_qp *qp);
	void (*on_pool)(void);
} kinds[] = {
	{ 60, step_claim, NULL },
	{ 20, step_claim_bytes, NULL },
	{ 24, step_complete, NULL },
	{ 40, drain, NULL },
	{ 10, step_cancel, NULL },
	{ 6, step_find_slot, NULL },
	{ 3, step_attach, NULL },
	{ 7, step_detach, NULL },
	{ 4, step_destroy, NULL },
	{ 4, step_reset, NULL },
	{ 1, step_quiesce, NULL },
	{ 1, step_break, NULL },
	{ 3, step_set_dest, NULL },
	{ 5, step_query, NULL },
	{ 5, step_look_up, NULL },
	{ 1, step_wait, NULL },
	{ 6, step_cancel_wait, NULL },
	{ 14, NULL, step_serve },
	{ 7, NULL, step_get_lease },
	{ 12, NULL, step_put_lease },
	{ 3, NULL, step_share_lease },
	{ 9, NULL, step_maintain },
	{ 1, NULL, step_grow },
	{ 3, NULL, step_shrink },
	{ 1, NULL, step_find_stalled },
	{ 2, NULL, step_dispatch },
	{ 3, NULL, step_run_loop },
	{ 3, NULL, step_answer_turns },
	{ 4, NULL, step_complete_many },
	{ 4, NULL, step_look_up_lease },
	{ 1, NULL, NULL },
};

static void take_rare_step(bool unlucky)
{
	if (one_in(ref.dice, 4))
		step_dump();
	else if (one_in(ref.dice, 2))
		step_scatter();
	else if (unlucky)
		step_lose();
	else
		step_destroy_pool();
}

static void take_step(bool unlucky)
{
	struct ref_qp *qp = &ref_qps[roll(ref.dice, ref.qp_count)];
	const struct step *step = kinds;
	uint32_t total = 0, choice;

	for (size_t i = 0; i < LENGTH(kinds); i++)
		total += kinds[i].weight;
	for (choice = roll(ref.dice, total); choice >= step->weight; step++)
		choice -= step->weight;

	if (unlucky && one_in(ref.dice, 32))
		step_refuse();
	if (ref.pinning_is_limited && one_in(ref.dice, 64))
		step_limit_pinning();
	if (step->on_pool)
		step->on_pool();
	else if (!step->on_qp)
		take_rare_step(unlucky);
	else if (qp->rig.qp)
		step->on_qp(qp);
	else
		step_create(qp);
	check_step();
}

static void wake(void *context)
{
	require(context == &ref);
	ref.awaits_wake = false;
	ref.next_ns = 0;
	ref.wakes++;
}

/* The query would deadlock if a hook ran under the pool's lock. */
static void log_line(void *context, enum dca_log_level level, const char *line)
{
	require(context == &ref && level <= DCA_LOG_DEBUG);
	require(*line && !strchr(line, '\n'));
	if (rig.pool && level < DCA_LOG_DEBUG)
		require(rig_stats().registered_bytes <= ref.cap);
}

/* Zero but for one time in @times, and then 1 to @most. */
static uint32_t seldom(uint32_t times, uint32_t most)
{
	return one_in(ref.dice, times) ? 1 + roll(ref.dice, most) : 0;
}

static void choose_sizes(struct dca_pool_attr *attr, uint32_t page_size)
{
	static const uint32_t unit_sizes[] = { 65536, 4096,   5000,
					       16384, 102400, 400000 };
	uint64_t system_page = (uint64_t)sysconf(_SC_PAGESIZE), units;

	attr->unit_size = pick(ref.dice, unit_sizes);
	ref.unit = align_up(attr->unit_size,
			    page_size > system_page ? page_size : system_page);
	units = align_up((1 + roll(ref.dice, 64)) * PAGE, ref.unit) / ref.unit;
	ref.cap = UINT64_MAX / 2;
	if (!one_in(ref.dice, 4)) {
		ref.cap = units * ref.unit;
		attr->max_size = ref.cap + seldom(4, 4095);
		attr->control_size = seldom(4, (uint32_t)(ref.cap / 2));
		if (ref.cap == PAGE)
			attr->control_size = 0;
	}
	attr->min_size = seldom(4, (uint32_t)(units * ref.unit));
	ref.floor = align_up(attr->min_size, ref.unit);
	attr->reserved_size = seldom(6, 64 * KIB);
	attr->dest_max_size = seldom(4, 64 * KIB);
	attr->headroom_size = seldom(6, 64 * KIB);
}

static void choose_pool(struct dca_pool_attr *attr, uint32_t page_size)
{
	*attr = SIZED(dca_pool_attr, .name = "episode", .log = log_line,
		      .wake = wake, .context = &ref);
	choose_sizes(attr, page_size);
	attr->idle_ns = seldom(2, 2000) * MS;
	ref.idle_ns = attr->idle_ns ? attr->idle_ns : SECOND;
	attr->max_mems = seldom(6, 4);
	attr->maintain_budget = seldom(4, 3);
	attr->flags |= one_in(ref.dice, 2) ? DCA_POOL_SINGLE_THREADED : 0;
	attr->flags |= one_in(ref.dice, 6) ? DCA_POOL_DEFERRED_GROWTH : 0;
	attr->flags |= one_in(ref.dice, 6) ? DCA_POOL_SCRUB : 0;

	trace("pool: flags %lld, unit %lld, floor %lld, cap %lld, mems %lld, budget %lld",
	      (long long)attr->flags, (long long)ref.unit, (long long)ref.floor,
	      (long long)attr->max_size, attr->max_mems, attr->maintain_budget);
	trace("  reserved %lld, control %lld, destination %lld, headroom %lld, idle %lld ms",
	      (long long)attr->reserved_size, (long long)attr->control_size,
	      (long long)attr->dest_max_size, (long long)attr->headroom_size,
	      (long long)(ref.idle_ns / MS));
}

static int open_pool(void)
{
	static const enum rig_kind devices[] = {
		RIG_MOCK, RIG_MOCK, RIG_MOCK,	      RIG_MOCK,
		RIG_MOCK, RIG_HNS,  RIG_PLACING_MOCK, RIG_HNS_NO_STATUS,
	};
	enum rig_kind kind = pick(ref.dice, devices);
	uint32_t page_size = one_in(ref.dice, 8) ? 64 * KIB : 0;
	int ret;

	trace("device: kind %lld, page size %lld", kind, page_size);
	choose_pool(&ref.attr, page_size);
	ref.qp_count = 1 + roll(ref.dice, QPS);
	ref.attentive = !one_in(ref.dice, 4);
	ref.pinning_is_limited = one_in(ref.dice, 4);
	trace("  attentive %lld", ref.attentive);
	for (uint32_t i = 0; i < QPS; i++) {
		ref_qps[i].index = i;
		ref_qps[i].asker =
			(struct asker){ .qp = &ref_qps[i], .number = i };
	}
	ret = rig_open_device(kind, page_size);
	spy.hook = check_release;
	rig.owns_clock = true;
	if (!ret && rig.kernel)
		hns_model_scatter(rig.kernel, one_in(ref.dice, 2));
	return ret ? ret : rig_open_pool(&ref.attr);
}

/* Gives back all that the pool could not take back by itself. */
static void let_go(void)
{
	for (uint32_t i = 0; i < LEASES; i++) {
		if (ref.leases[i].lease.id)
			put_lease(&ref.leases[i]);
	}
	for_each_qp(qp) {
		/* A turn that came while it had its buffer sets nothing aside. */
		if (qp->asker.waiting && qp->whole)
			check_step();
		drain(qp);
		step_detach(qp);
		if (rig_places_pages() &&
		    (qp->quiesced || qp->dropped || qp->rig.attr.recv.depth))
			step_destroy(qp);
	}
	check_step();
}

static void serve_everyone(void)
{
	for (uint32_t round = 0; ref.before.waiting_qps; round++) {
		require(round < PATIENCE_ROUNDS);
		step_answer_turns();
		let_go();
		maintain(ROUND_NS);
		check_step();
	}
}

static void use_a_new_qp(void)
{
	struct dca_qp_attr attr = SIZED(dca_qp_attr, .send = { 64, 64 });

	require_ok(create_qp(ref_qps, &attr));
	check_step();
	for (uint32_t round = 0; claim(ref_qps, DCA_RING_SEND, 1); round++) {
		require(round < PATIENCE_ROUNDS);
		maintain(ROUND_NS);
		check_step();
	}
	step_destroy(ref_qps);
	check_step();
}

/* An idle mem stays only if the floor needs more than half of it. */
static void await_the_floor(void)
{
	if (ref.attr.reserved_size || ref.attr.headroom_size ||
	    (rig_places_pages() && ref.floor))
		return;
	for (uint32_t left = PATIENCE_ROUNDS + spy.mem_count;
	     spy.registered > 2 * ref.floor || spy.registered < ref.floor ||
	     spy.stale_count;
	     left--) {
		require(left);
		maintain(ROUND_NS);
		check_step();
	}
}

static void wind_down(void)
{
	struct refusal plan = suspend_refusals();

	trace("winding down", 0);
	spy.pin_limit = 0;
	spy.reg_error = 0;
	ref.queue_changed_ns = rig.now_ns;
	let_go();
	serve_everyone();
	for_each_qp(qp)
		step_destroy(qp);
	check_step();
	if (!is_lost()) {
		use_a_new_qp();
		if (one_in(ref.dice, 2))
			await_the_floor();
	}

	resume_refusals(plan);
	if (!dca_pool_destroy(rig.pool))
		rig.pool = NULL;
	else
		require(refused_now() && spy.stale_count);
}

uint32_t run_episode(struct dice *dice, uint32_t steps, bool unlucky)
{
	uint32_t taken = 0;
	int ret;

	ref = (struct reference){ .dice = dice,
				  .refusals_at_start = refusals_made,
				  .refusals_before = refusals_made };
	ret = open_pool();
	if (ret) {
		require(refused_now());
		require_eq(ret, is_lost() ? -ENODEV : -ENOMEM);
	} else {
		check_step();
		/* Both of the pool's clocks must start from the same time. */
		maintain(0);
		check_step();
		for (; taken < steps && !dice_are_spent(dice); taken++)
			take_step(unlucky);
		wind_down();
	}
	refusal_plan.nth = 0;
	rig_close();
	return taken;
}
