// SPDX-License-Identifier: BSD-2-Clause
/* Claims that sleep. */
#include "loop.h"
#include "plain_ops.h"

static int claim_within(struct dca_qp *qp, uint64_t timeout_ns)
{
	struct dca_slot slot;

	return dca_qp_claim_wait(qp, SEND, RING, timeout_ns, &slot);
}

/* QP 0 has its only slot claimed, and with it the whole pool. */
static void fill_pool(uint32_t qp_flags, uint64_t pool_flags)
{
	open_ring_pool(1, .flags = pool_flags, .idle_ns = 10 * PATIENCE);
	new_qps(3, .send = { 1, RING }, .flags = qp_flags);
	expect_ok(claim_within(nth_qp(0), 0));
}

TEST_EACH(time_runs_out_and_the_qp_waits_only_if_it_did, COUNT(qp_kinds))
{
	uint64_t start_ns = clock_ns();
	struct dca_slot slot;

	fill_pool(qp_kinds[_i], 0);
	expect_eq(claim_within(nth_qp(0), 5 * MS), -ETIMEDOUT);
	expect_eq(claim_within(nth_qp(1), 0), -ETIMEDOUT);
	expect_eq(claim_within(nth_qp(1), 5 * MS), -ETIMEDOUT);
	expect_ge(clock_ns() - start_ns, 10 * MS);
	expect_eq(stats().waiting_qps, 0);
	expect_eq(dca_qp_claim_wait(nth_qp(1), SEND, RING + 1, PATIENCE, &slot),
		  -E2BIG);
	expect_eq(dca_qp_claim_wait(NULL, SEND, 1, PATIENCE, &slot), -EINVAL);

	refuse_and_wait(nth_qp(2));
	expect_eq(claim_within(nth_qp(2), MS), -ETIMEDOUT);
	drain(nth_qp(0));
	expect(next_ready() == nth_qp(2));
}

TEST_ONCE(a_single_threaded_pool_never_sleeps_for_ever)
{
	fill_pool(0, DCA_POOL_SINGLE_THREADED);
	expect_eq(claim_within(nth_qp(1), UINT64_MAX), -EDEADLK);
}

TEST(the_sleeper_does_the_upkeep_that_it_waits_for)
{
	open_pool(.flags = DCA_POOL_DEFERRED_GROWTH);
	fail_next(DCA_MOCK_OP_REG, -ENOMEM);
	expect_ok(claim_within(new_qp(.send = { 4, RING }), PATIENCE));
}

static int refusals_before_drain;

/* Only the first mem is had. During one refusal, its ring comes free. */
static int refuse_and_drain(void *priv, struct dca_mem *mem)
{
	if (!dca_qp_last_seq(nth_qp(0), SEND)) {
		if (!refusals_before_drain--)
			drain(nth_qp(0));
		return -ENOMEM;
	}
	return plain_reg(priv, mem);
}

REGISTER_TEST(a_turn_that_comes_as_time_runs_out_is_told, 5, false)
{
	struct dca_backend_ops ops = plain_ops();
	struct dca_qp *qp;

	ops.reg_mem = refuse_and_drain;
	refusals_before_drain = _i;
	expect_ok(dca_backend_create(&ops, NULL, &backend));
	open_pool(.unit_size = RING, .idle_ns = 10 * PATIENCE);
	new_qps(2, .send = { 1, RING });
	qp = nth_qp(1);
	claim(nth_qp(0), 1);
	expect_ok(dca_qp_wait(qp));
	expect(next_ready() == qp);
	expect_eq(try_claim(qp, 1), -ENOMEM);
	do
		await_event(DCA_EVENT_TURN);
	while (try_claim(qp, 1) && claim_within(qp, MS));
}

static atomic_int result;

static void *claim_for_ever(void *qp)
{
	result = claim_within(qp, UINT64_MAX);
	return NULL;
}

REGISTER_TEST(a_sleep_ends_with_room_a_quiesce_or_a_loss, 18, false)
{
	int ending = _i / 6;
	struct dca_qp *sleeper;
	pthread_t thread;

	fill_pool(qp_kinds[_i % 3], 0);
	/* QP 0 waits for its ring, and QP 1 for the pool. */
	sleeper = nth_qp(_i / 3 % 2);
	result = 1;
	thread = start_thread(claim_for_ever, sleeper);
	await(sleeper == nth_qp(0) || stats().waiting_qps);
	sleep_ns(5 * MS);
	expect_eq(result, 1);
	if (ending == 0)
		expect_ok(dca_pool_complete(
			pool, dca_qp_token(nth_qp(0), SEND, 0), NULL));
	else if (ending == 1)
		expect_ok(dca_qp_quiesce(sleeper));
	else
		expect_ok(dca_backend_set_lost(backend));
	expect(!next_ready());
	join_thread(thread);
	expect_eq(result, ((int[]){ 0, -EPIPE, -ENODEV })[ending]);
	expect_eq(stats().waiting_qps, 0);
}

TEST_ONCE(a_sleeper_that_is_cancelled_does_not_take_the_lock_with_it)
{
	pthread_t thread;

	fill_pool(0, 0);
	result = 1;
	thread = start_thread(claim_for_ever, nth_qp(1));
	await(stats().waiting_qps);
	expect_ok(pthread_cancel(thread));
	sleep_ns(5 * MS);
	expect_ok(dca_qp_quiesce(nth_qp(1)));
	join_thread(thread);
	expect_eq(result, -EPIPE);
}

static void *send_many(void *qp)
{
	for (int i = 0; i < 300; i++) {
		expect_ok(claim_within(qp, PATIENCE));
		drain(qp);
	}
	return NULL;
}

REGISTER_TEST(many_sleepers_share_one_buffer, 4, false)
{
	pthread_t threads[6];

	open_ring_pool(_i & 2 ? 6 : 1, .dest_max_size = _i & 2 ? RING : 0,
		       .flags = _i & 1 ? DCA_POOL_WORKER : 0);
	for (int i = 0; i < COUNT(threads); i++)
		threads[i] =
			start_thread(send_many, new_qp(.send = { 1, RING },
						       .flags = qp_kinds[i % 3],
						       .dest_gid = { 1 }));
	for (int i = 0; i < COUNT(threads); i++)
		join_thread(threads[i]);
	expect_eq(stats().attached_bytes + stats().waiting_qps, 0);
}

static void *complete_each(void *qp)
{
	for (uint32_t seq = 0; seq < 200; seq++) {
		await(dca_qp_last_seq(qp, SEND) + 1 > seq);
		expect_ok(dca_qp_complete(qp, SEND, seq));
	}
	return NULL;
}

REGISTER_TEST(a_full_ring_misses_no_completion, 4, false)
{
	struct dca_qp *qp;
	pthread_t poller;

	open_pool(.idle_ns = 10 * PATIENCE);
	qp = new_qp(.send = { 4, RING },
		    .flags = _i < 3 ? qp_kinds[_i] : DCA_QP_UNORDERED);
	poller = start_thread(complete_each, qp);
	for (int i = 0; i < 200; i++)
		expect_ok(claim_within(qp, UINT64_MAX));
	join_thread(poller);
}
