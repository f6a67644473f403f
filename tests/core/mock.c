// SPDX-License-Identifier: BSD-2-Clause
/* The mock itself: it must catch what it says it catches. */
#include <limits.h>

#include "plain_ops.h"

static void expect_fault(const char *words)
{
	struct dca_mock_stats seen = device();

	expect_eq(seen.faults, ++expected_faults);
	ck_assert_msg(strstr(seen.last_fault, words), "%s", seen.last_fault);
}

static int post_as_is(struct dca_qp *qp, struct dca_slot slot, uint32_t length)
{
	return dca_mock_qp_post(mock_of(qp), SEND, &slot, length, 0, 0);
}

static struct dca_mock_completion poll_one(void)
{
	struct dca_mock_completion done[2];

	expect_eq(dca_mock_poll(backend, 2, done), 1);
	return done[0];
}

TEST_EACH(a_post_outside_the_qps_slots_is_a_fault, 2)
{
	struct dca_slot slot, wrong;
	struct dca_qp *qp;

	open_mock(.flags = _i ? DCA_MOCK_PLACES_PAGES : 0);
	open_4mib_pool();
	qp = new_qp();
	slot = claim(qp, 1);
	expect_eq(post_as_is(qp, claim(new_qp(), 1), 1), -EFAULT);
	expect_fault("address");
	expect_eq(post_as_is(qp, slot, SLOT_SIZE + 1), -EFAULT);
	expect_fault("length");
	wrong = slot;
	wrong.lkey++;
	expect_eq(post_as_is(qp, wrong, 1), -EFAULT);
	expect_fault("lkey");
	drain(qp);
	expect_eq(post_as_is(qp, slot, 1), -EFAULT);
	expect_fault("not claimed");
	expect_eq(device().outstanding, 0);
}

TEST(a_slot_must_stay_claimed_and_unchanged_until_read)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp();
	((char *)post(qp, 10, 0).addr)[9] ^= 1;
	expect_eq(poll_one().status, -EFAULT);
	expect_fault("changed");

	post(qp, 10, 0);
	drain(qp);
	shrink_all();
	expect_eq(poll_one().status, -EFAULT);
	expect_fault("not claimed");
	expect_eq(device().delivered_bytes, 0);
}

static void append(void *context, const struct dca_mock_completion *from,
		   const void *data)
{
	/* This would deadlock if the mock held its lock. */
	expect_ge(device().delivered_bytes, from->length);
	strncat(context, data, from->length);
}

TEST(the_peer_gets_every_request_and_the_caller_signaled_ones)
{
	struct dca_mock_completion done;
	struct dca_slot slots[2];
	char received[8] = "";
	struct dca_qp *qp;

	open_mock(.receive = append, .context = received);
	open_4mib_pool();
	new_qp();
	qp = new_qp(.sge = { 4, 16 });
	expect_ok(dca_qp_claim(qp, SGE, 2, slots));
	memcpy(slots[0].addr, "ab", 3);
	memcpy(slots[1].addr, "cde", 4);
	expect_ok(dca_mock_qp_post(mock_of(qp), SGE, &slots[0], 2, 5, 0));
	expect_ok(dca_mock_qp_post(mock_of(qp), SGE, &slots[1], 3, 6,
				   DCA_MOCK_POST_SIGNALED));
	done = poll_one();
	ck_assert_str_eq(received, "abcde");
	expect(done.wr_id == 6 && done.user_data == 1 && done.ring == SGE);
	expect(done.seq == 1 && done.length == 3 && !done.status);

	expect_ok(dca_mock_qp_post(mock_of(qp), SGE, NULL, 0, 7,
				   DCA_MOCK_POST_SIGNALED));
	expect_eq(poll_one().seq, 1);
}

TEST(completions_wait_for_the_delay_and_for_a_stall)
{
	open_mock(.delay_ns = 10);
	open_4mib_pool();
	new_qps(2);
	post(nth_qp(0), 1, 0);
	post(nth_qp(1), 1, DCA_MOCK_POST_SIGNALED);
	expect_ok(dca_mock_qp_stall(mock_of(nth_qp(0)), true));
	expect_ok(dca_mock_qp_stall(mock_of(nth_qp(0)), true));
	post(nth_qp(0), 1, DCA_MOCK_POST_SIGNALED);
	expect_ok(dca_mock_advance(backend, 9));
	expect_eq(poll_all(), 0);
	expect_ok(dca_mock_advance(backend, 10));
	expect_ok(dca_mock_advance(backend, 0));
	expect_eq(poll_one().user_data, 1);
	expect_eq(device().outstanding, 2);

	expect_ok(dca_mock_qp_stall(mock_of(nth_qp(0)), false));
	expect_eq(poll_all(), 0);
	expect_ok(dca_mock_advance(backend, 20));
	expect_eq(poll_one().seq, 1);
}

TEST(a_flush_ends_stalled_requests_too)
{
	struct dca_qp *qp;

	open_mock(.delay_ns = UINT64_MAX);
	open_4mib_pool();
	qp = new_qp();
	post(qp, 1, 0);
	expect_ok(dca_mock_qp_stall(mock_of(qp), true));
	expect_ok(dca_mock_qp_flush(mock_of(qp)));
	expect_eq(poll_one().status, -ECANCELED);
}

TEST(the_chosen_calls_fail_and_limits_hold)
{
	static const int results[] = { 0, -ENOMEM, -ENOMEM, 0, 0, -ENOMEM };

	open_mock(.max_pinned_bytes = 3 * RING);
	open_pool(.unit_size = RING);
	expect_ok(dca_mock_fail(backend, DCA_MOCK_OP_REG, 2, 2, -EPERM));
	for (int i = 0; i < COUNT(results); i++)
		expect_eq(dca_pool_grow(pool, RING), results[i]);
	expect_eq(device().calls[DCA_MOCK_OP_REG], COUNT(results));
	expect_eq(device().peak_bytes, 3 * RING);
	expect(logged("limit 196608"));
}

TEST(a_flush_restarts_the_ageing_timer)
{
	uint64_t now = 0;

	open_mock(.flags = DCA_MOCK_PLACES_PAGES);
	open_4mib_pool();
	new_qps(2);
	claim(nth_qp(0), 1);
	drain(nth_qp(0));
	for (; !device().calls[DCA_MOCK_OP_DETACH]; now += SECOND)
		maintain(now);

	expect_ok(dca_mock_advance(backend, SECOND - 1));
	destroy_qp(nth_qp(1));
	expect_ok(dca_mock_advance(backend, 2 * SECOND - 2));
	expect_eq(device().placed_bytes, RING);
	expect_ok(dca_mock_advance(backend, 2 * SECOND - 1));
	expect_eq(device().placed_bytes, 0);
}

TEST_ONCE(bad_arguments_are_refused)
{
	struct dca_backend_ops ops = plain_ops();
	struct dca_mock_completion done;
	struct dca_mock_qp *mock_qp;
	struct dca_backend *other;
	struct dca_qp *qp;

	expect_eq(dca_mock_backend_create(NULL, NULL), -EINVAL);
	expect_eq(dca_mock_backend_create(&SIZED(dca_mock_attr, .flags = 2),
					  &other),
		  -EINVAL);
	expect_eq(dca_mock_backend_create(
			  &SIZED(dca_mock_attr, .page_size = 5000), &other),
		  -EINVAL);
	expect_ok(dca_backend_create(&ops, &ops, &other));
	expect_eq(dca_mock_advance(other, 0), -EINVAL);
	expect_eq(dca_mock_poll(other, 1, &done), -EINVAL);
	expect_eq(dca_mock_fail(other, DCA_MOCK_OP_REG, 1, 1, -EIO), -EINVAL);
	expect_ok(dca_backend_destroy(other));

	open_pool();
	expect_eq(dca_mock_fail(backend, DCA_MOCK_OP_POST + 1, 1, 1, -EIO),
		  -EINVAL);
	expect_eq(dca_mock_fail(backend, DCA_MOCK_OP_REG, 0, 1, -EIO), -EINVAL);
	expect_eq(dca_mock_fail(backend, DCA_MOCK_OP_REG, 1, 1, EIO), -EINVAL);
	expect_eq(dca_mock_poll(backend, 1, NULL), -EINVAL);
	expect_eq(dca_mock_poll(backend, INT_MAX + 1U, &done), -EINVAL);
	expect_eq(dca_mock_query(backend, NULL), -EINVAL);
	expect_eq(dca_mock_qp_create(NULL, NULL, &mock_qp, &qp), -EINVAL);
	expect_eq(dca_mock_qp_create(pool, NULL, &mock_qp, &qp), -EINVAL);
	expect_eq(dca_mock_qp_destroy(NULL), -EINVAL);
	expect_eq(dca_mock_qp_flush(NULL), -EINVAL);
	expect_eq(dca_mock_qp_stall(NULL, true), -EINVAL);

	mock_qp = mock_of(new_qp());
	expect_eq(dca_mock_qp_post(NULL, SEND, NULL, 0, 0, 0), -EINVAL);
	expect_eq(dca_mock_qp_post(mock_qp, RECV + 1, NULL, 0, 0, 0), -EINVAL);
	expect_eq(dca_mock_qp_post(mock_qp, SEND, NULL, 1, 0, 0), -EINVAL);
	expect_eq(dca_mock_qp_post(mock_qp, SEND, NULL, 0, 0, 2), -EINVAL);
}
