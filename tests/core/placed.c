// SPDX-License-Identifier: BSD-2-Clause
/* The device placer, on a mock that places pages and ages them. */
#include "fixture.h"

#define open_placing_mock(...) \
	open_mock(.flags = DCA_MOCK_PLACES_PAGES, __VA_ARGS__)

static void tick(uint64_t now_ns)
{
	expect_ok(dca_mock_advance(backend, now_ns));
	maintain(now_ns);
}

static void run_clock(uint64_t from_ns, uint64_t to_ns)
{
	for (uint64_t now = from_ns; now <= to_ns; now += 100 * MS)
		tick(now);
}

static void send_and_drain(struct dca_qp *qp)
{
	post(qp, SLOT_SIZE, DCA_MOCK_POST_SIGNALED);
	expect_eq(poll_all(), 1);
}

static uint64_t op_calls(void)
{
	struct dca_mock_stats seen = device();
	uint64_t sum = 0;

	for (enum dca_mock_op op = DCA_MOCK_OP_REG; op < DCA_MOCK_OP_POST; op++)
		sum += seen.calls[op];
	return sum;
}

TEST(what_the_device_cannot_do_is_refused)
{
	struct dca_lease lease;
	struct dca_pool *second;
	struct dca_qp *qp;

	open_placing_mock();
	open_4mib_pool();
	expect_eq(dca_pool_create(backend, NULL, &second), -EBUSY);
	expect_eq(dca_qp_create(pool, &SIZED(dca_qp_attr, .send = { 1, 1 }),
				&qp),
		  -EOPNOTSUPP);
	expect_eq(try_qp(.flags = DCA_QP_SPARSE), -EOPNOTSUPP);
	expect_eq(try_qp(.flags = DCA_QP_DIRECT), -EOPNOTSUPP);
	expect_eq(try_qp(.send = { 3, 64 }), -EINVAL);
	expect_eq(try_qp(.send = { 4, PAGE + 1 }), -EINVAL);
	expect_eq(try_qp(.send = { 2048, PAGE }), -E2BIG);
	expect_eq(dca_lease_get(pool, 64, &lease), -EOPNOTSUPP);
	close_pool();
	open_4mib_pool();
}

TEST(a_cold_attach_is_two_ops_and_sending_is_none)
{
	struct dca_qp *qp;

	open_placing_mock();
	open_4mib_pool(.min_size = MIB);
	qp = new_qp();
	expect_eq(op_calls(), 1);
	for (uint64_t i = 0; i < 1000; i++) {
		send_and_drain(qp);
		if (i % 100 == 0)
			maintain(i * MS);
	}
	expect_eq(op_calls(), 1 + 2);
}

TEST(every_slot_is_where_the_device_put_it)
{
	static const struct dca_ring_attr rings[] = { { 128, 64 },
						      { 512, 16 },
						      { 16, 1000 } };
	struct dca_qp *qp;

	open_placing_mock();
	open_pool(.unit_size = 3 * PAGE);
	for (int i = 0; i < 3; i++)
		expect_ok(dca_pool_grow(pool, 1));
	qp = new_qp(.send = rings[SEND], .sge = rings[SGE],
		    .recv = rings[RECV]);
	for (uint32_t i = 0; i < 3 * 600; i++) {
		enum dca_ring ring = i % 3;
		struct dca_slot slot;

		expect_ok(dca_qp_claim(qp, ring, 1, &slot));
		memset(slot.addr, (int)i, rings[ring].slot_size);
		expect_ok(dca_mock_qp_post(mock_of(qp), ring, &slot,
					   rings[ring].slot_size,
					   dca_qp_token(qp, ring, slot.seq),
					   DCA_MOCK_POST_SIGNALED));
		if (i % 40 == 39)
			expect_eq(poll_all(), 40);
	}
	expect_eq(device().placed_bytes, 8 * PAGE);
	expect_eq(stats().mems, 3);
}

TEST(a_drained_qp_lingers_and_then_gives_everything_back)
{
	struct dca_qp *qp;

	open_placing_mock();
	open_4mib_pool();
	qp = new_qp();
	for (uint64_t start = 0; start < 30 * SECOND; start += 10 * SECOND) {
		uint64_t detaches = device().calls[DCA_MOCK_OP_DETACH];

		send_and_drain(qp);
		run_clock(start, start + 900 * MS);
		expect_eq(device().calls[DCA_MOCK_OP_DETACH], detaches);
		run_clock(start + SECOND, start + 9 * SECOND);
		expect_eq(device().calls[DCA_MOCK_OP_DETACH], detaches + 1);
		expect_eq(device().pinned_bytes, 0);
		expect_eq(maintain(start + 9 * SECOND), UINT64_MAX);
	}
}

TEST(a_claim_after_a_detach_attaches_again)
{
	struct dca_qp *qp;
	uint64_t now = 0, attaches;

	open_placing_mock();
	open_4mib_pool();
	qp = new_qp();
	send_and_drain(qp);
	for (; !device().calls[DCA_MOCK_OP_DETACH]; now += 100 * MS)
		tick(now);
	attaches = device().calls[DCA_MOCK_OP_ATTACH];
	post(qp, SLOT_SIZE, DCA_MOCK_POST_SIGNALED);
	expect_eq(device().calls[DCA_MOCK_OP_ATTACH], attaches + 1);
	expect_eq(poll_all(), 1);
	claim(qp, 1);
	run_clock(now, now + 5 * SECOND);
	expect_eq(device().placed_bytes, RING);
}

TEST(steady_traffic_does_not_postpone_reclaim)
{
	uint64_t now = 0;

	open_placing_mock();
	open_pool(.unit_size = MIB);
	new_qps(100);
	send_and_drain(new_qp(.send = { 1024, PAGE }));

	/* Some QP goes idle every 100 ms, and each would restart the timer. */
	for (uint32_t i = 0; device().placed_bytes >= 4 * MIB; i++) {
		send_and_drain(nth_qp(i));
		now = i * 100 * MS;
		tick(now);
		expect_le(now, SECOND + 3 * SECOND);
	}
	report("an idle QP's pages were back after %d ms", (int)(now / MS));
}

TEST(some_qps_are_never_detached)
{
	struct dca_qp *held, *forbidden;

	open_placing_mock();
	open_4mib_pool();
	send_and_drain(new_qp(.send = { DEPTH, SLOT_SIZE }, .recv = { 1, 64 }));
	held = new_qp();
	expect_ok(dca_qp_attach(held));
	forbidden = new_qp();
	expect_ok(dca_placed_qp_allow_detach(forbidden, 0));
	expect_ok(dca_qp_reset(forbidden));
	send_and_drain(forbidden);
	claim(new_qp(), 1);
	run_clock(0, 10 * SECOND);
	expect_eq(device().calls[DCA_MOCK_OP_DETACH], 0);

	expect_ok(dca_qp_detach(held));
	expect_ok(dca_placed_qp_allow_detach(forbidden, 1));
	run_clock(10 * SECOND, 15 * SECOND);
	expect_eq(device().placed_bytes, 2 * RING + PAGE);
}

TEST(pressure_detaches_early_and_serves_a_waiter)
{
	struct dca_qp *waiter;
	uint64_t now = 0;

	open_placing_mock();
	open_ring_pool(1, .idle_ns = 3600 * SECOND);
	send_and_drain(new_qp());
	waiter = new_qp();
	refuse_and_wait(waiter);
	while (!next_ready() || try_claim(waiter, 1)) {
		expect_ok(dca_mock_advance(backend, now));
		expect_le(now, 5 * SECOND);
		now = maintain(now) > now ? now + 100 * MS : now;
	}
	send_and_drain(waiter);
	expect_eq(try_claim(nth_qp(0), 1), -EAGAIN);
	expect_eq(device().peak_bytes, RING);
}

TEST(reset_skips_seq_to_a_multiple_of_twice_the_depth)
{
	struct dca_qp *qp;

	open_placing_mock();
	open_ring_pool(1);
	qp = new_qp();
	claim(qp, 3);
	expect_ok(dca_qp_quiesce(qp));
	expect_ok(dca_mock_qp_flush(mock_of(qp)));
	expect_ok(dca_qp_reset(qp));
	expect_eq(post(qp, 64, DCA_MOCK_POST_SIGNALED).seq, 2 * DEPTH);
	expect_eq(dca_qp_complete(qp, SEND, 2), -ESTALE);
	expect_eq(poll_all(), 1);
}

TEST(the_backend_is_not_called_for_a_quiesced_qp)
{
	struct dca_qp *qp;

	open_placing_mock();
	open_4mib_pool();
	qp = new_qp();
	claim(qp, 1);
	expect_ok(dca_qp_quiesce(qp));
	drain(qp);
	expect_eq(try_claim(qp, 1), -EPIPE);
	run_clock(0, 5 * SECOND);
	expect_eq(device().calls[DCA_MOCK_OP_DETACH], 0);

	expect_ok(dca_mock_qp_flush(mock_of(qp)));
	run_clock(5 * SECOND, 10 * SECOND);
	expect_eq(device().pinned_bytes, 0);
}

TEST(a_buffer_that_the_device_dropped_gives_no_slot)
{
	struct dca_slot slot;
	struct dca_qp *qp;

	open_placing_mock();
	open_ring_pool(1);
	qp = new_qp();
	claim(qp, 1);
	expect_ok(dca_mock_qp_flush(mock_of(qp)));
	expect_eq(try_claim(qp, 1), -EPIPE);
	expect_eq(dca_qp_find_slot(qp, SEND, 0, &slot, NULL), -EPIPE);
	drain(qp);
	send_and_drain(new_qp());
}

TEST(an_audit_finds_other_qps_dropped_buffers)
{
	open_placing_mock();
	open_4mib_pool();
	new_qps(3);
	claim_each(0, 2);
	expect_ok(dca_mock_qp_flush(mock_of(nth_qp(0))));
	expect_ok(dca_placed_qp_audit(nth_qp(2)));
	expect_eq(stats().attached_bytes, RING);
	expect_eq(try_claim(nth_qp(0), 1), -EPIPE);
	claim(nth_qp(1), 1);
}

TEST(passing_errors_reach_the_claim_as_eagain)
{
	static const int errors[][2] = {
		{ -EAGAIN, -EAGAIN },
		{ -EBUSY, -EAGAIN },
		{ -EINTR, -EAGAIN },
		{ -ENOMEM, -ENOMEM },
	};

	open_placing_mock();
	open_4mib_pool(.min_size = MIB);
	for (int i = 0; i < 2 * COUNT(errors); i++) {
		enum dca_mock_op op = i % 2 ? DCA_MOCK_OP_QUERY :
					      DCA_MOCK_OP_ATTACH;
		struct dca_qp *qp = new_qp();

		fail_all(op, errors[i / 2][0]);
		expect_eq(try_claim(qp, 1), errors[i / 2][1]);
		expect_eq(try_claim(qp, 1), errors[i / 2][1]);
		stop_failing(op);
		send_and_drain(qp);
	}
}

TEST(a_failed_query_strands_no_pages)
{
	open_placing_mock();
	open_4mib_pool();
	fail_all(DCA_MOCK_OP_QUERY, -EIO);
	expect(try_claim(new_qp(), 1) < 0);
	run_clock(0, 10 * SECOND);
	expect_eq(device().pinned_bytes, 0);
}

TEST_EACH(maintain_retries_an_op_that_failed, 3)
{
	static const enum dca_mock_op ops[] = { DCA_MOCK_OP_DETACH,
						DCA_MOCK_OP_SHRINK,
						DCA_MOCK_OP_DEREG };

	open_placing_mock();
	open_4mib_pool();
	send_and_drain(new_qp());
	fail_all(ops[_i], -EIO);
	run_clock(0, 10 * SECOND);
	expect_eq(stats().registered_bytes, MIB);
	expect_eq(stats().backend_error, -EIO);
	stop_failing(ops[_i]);
	run_clock(10 * SECOND, 30 * SECOND);
	expect_eq(device().pinned_bytes, 0);
}

TEST(the_floor_survives_the_devices_choice_of_mem)
{
	open_placing_mock();
	open_4mib_pool(.min_size = 2 * MIB);
	new_qps(48);
	claim_each(0, 48);
	/* The mock withdraws the mem that emptied last: here the floor's. */
	for (uint32_t i = 48; i--;)
		destroy_qp(nth_qp(i));
	run_clock(0, 10 * SECOND);
	expect_eq(device().pinned_bytes, 2 * MIB);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
}

TEST(random_traffic_never_shares_a_page)
{
	uint64_t now = 0;
	int sent = 0;

	open_placing_mock(.delay_ns = 30 * MS);
	open_pool(.unit_size = RING, .max_size = MIB, .idle_ns = 200 * MS);
	for (int i = 0; i < 64; i++)
		new_qp(.send = { 8U << random_below(5), SLOT_SIZE });
	for (; now < 60 * SECOND; now += 20 * MS) {
		struct dca_qp *qp = nth_qp(random_below(1 + random_below(64)));
		struct dca_slot slot;
		int ret = dca_qp_claim(qp, SEND, 1, &slot);

		expect(!ret || ret == -EAGAIN);
		if (!ret)
			post_slot(qp, slot, SLOT_SIZE, DCA_MOCK_POST_SIGNALED);
		tick(now);
		sent += poll_all();
	}
	expect_ge(sent, 1000);
	expect_le(device().peak_bytes, MIB);
	tick(now + SECOND);
	poll_all();
	run_clock(now + SECOND, now + 10 * SECOND);
	expect_eq(device().pinned_bytes, 0);
}

TEST(an_empty_mem_makes_way_at_the_limit_on_mems)
{
	struct dca_qp *large;

	open_placing_mock();
	open_pool(.unit_size = RING, .min_size = RING, .max_mems = 1);
	large = new_qp(.send = { 4 * DEPTH, SLOT_SIZE });
	send_and_drain(large);
	expect_eq(device().mems, 1);
	expect_eq(device().pinned_bytes, 4 * RING);
}
