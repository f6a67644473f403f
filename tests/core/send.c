// SPDX-License-Identifier: BSD-2-Clause
/* Completion tokens, the signal hint and the walk over stalled QPs. */
#include "fixture.h"

TEST(a_token_names_the_qp_the_ring_and_the_slot)
{
	struct dca_slot slots[3];
	struct dca_qp *qp;

	open_4mib_pool();
	new_qps(5);
	qp = new_qp(.send = { 4, 64 }, .sge = { 4, 64 }, .recv = { 4, 64 });
	for (enum dca_ring ring = SEND; ring <= RECV; ring++) {
		uint64_t token = dca_qp_token(qp, ring, 1), user_data = 0;

		expect_eq(token >> DCA_TOKEN_BITS, 0);
		expect_eq(dca_pool_complete(pool, token, &user_data), -ESTALE);
		expect_eq(user_data, 0);
		expect_ok(dca_qp_claim(qp, ring, 3, slots));
		expect_ok(dca_pool_complete(
			pool, token | 0xa5ULL << DCA_TOKEN_BITS, &user_data));
		expect_eq(user_data, 5);
		expect_eq(info(qp).claimed[ring], 1);

		expect_ok(dca_pool_complete(pool, token, NULL));
		expect_eq(dca_pool_complete(pool, dca_qp_token(qp, ring, 0),
					    NULL),
			  -ESTALE);
	}
}

TEST(a_destroyed_qps_token_spares_its_successor)
{
	struct dca_mock_completion late;
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp(.qp_num = 7);
	post(qp, 64, DCA_MOCK_POST_SIGNALED);
	destroy_qp(qp);
	expect_eq(dca_mock_poll(backend, 1, &late), 1);
	expect_eq(dca_pool_complete(pool, late.wr_id, NULL), -ESTALE);

	/* More than an id has generations, with upkeep trimming the table between. */
	for (uint32_t i = 0; i < 1100; i++) {
		maintain(i);
		qp = new_qp(.qp_num = 7);
		claim(qp, 1);
		expect_eq(dca_pool_complete(pool, late.wr_id, NULL), -ESTALE);
		expect_eq(info(qp).claimed[SEND], 1);
		destroy_qp(qp);
	}
}

TEST(reset_makes_earlier_tokens_stale)
{
	struct dca_qp *qp;
	uint64_t token;

	open_4mib_pool();
	qp = new_qp();
	token = dca_qp_token(qp, SEND, claim(qp, 1).seq);
	expect_ok(dca_qp_reset(qp));
	expect_eq(dca_pool_complete(pool, token, NULL), -ESTALE);
	post(qp, 64, DCA_MOCK_POST_SIGNALED);
	expect_eq(poll_all(), 1);
}

TEST(garbage_tokens_retire_nothing)
{
	open_4mib_pool();
	claim(new_qp(), 1);
	for (int i = 0; i < 10000; i++) {
		uint64_t token = (uint64_t)random_below(UINT32_MAX) << 32 |
				 random_below(UINT32_MAX);
		int ret = dca_pool_complete(pool, token, NULL);

		expect(ret == -ESTALE || ret == -EINVAL);
	}
	expect_eq(info(nth_qp(0)).claimed[SEND], 1);
}

TEST(the_hint_says_when_the_ring_is_three_quarters_full)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp();
	for (uint32_t claimed = 1; claimed <= DEPTH; claimed++) {
		claim(qp, 1);
		expect_eq(dca_qp_should_signal(qp), claimed >= DEPTH / 4 * 3);
	}
	qp = new_qp(.send = { 1, 64 });
	claim(qp, 1);
	expect(dca_qp_should_signal(qp));
}

TEST(the_hint_says_when_others_wait)
{
	open_ring_pool(1);
	new_qps(2);
	claim(nth_qp(0), 1);
	refuse_and_wait(nth_qp(1));
	expect(dca_qp_should_signal(nth_qp(0)));
	expect_ok(dca_qp_cancel_wait(nth_qp(1)));
	expect(!dca_qp_should_signal(nth_qp(0)));
}

TEST(a_stalled_qp_is_found_and_freed_by_an_empty_request)
{
	struct dca_qp *found[4], *stalled, *moving;
	struct dca_slot slot;

	open_4mib_pool(.idle_ns = 100);
	stalled = new_qp();
	moving = new_qp();
	post(stalled, 64, 0);
	claim(moving, 8);
	expect_ok(dca_qp_attach(new_qp()));
	expect_ok(dca_qp_claim(new_qp(.recv = { 1, 64 }), RECV, 1, &slot));

	for (uint32_t step = 0; step < 5; step++) {
		int due = step == 2 || step == 4;

		expect_ok(dca_qp_complete(moving, SEND, step));
		expect_eq(dca_pool_find_stalled(pool, 1000 + step * 50, 4,
						found),
			  due);
		expect(!due || found[0] == stalled);
	}

	expect_ok(dca_mock_qp_post(mock_of(stalled), SEND, NULL, 0,
				   dca_qp_token(stalled, SEND,
						dca_qp_last_seq(stalled, SEND)),
				   DCA_MOCK_POST_SIGNALED));
	expect_eq(poll_all(), 1);
	expect_eq(info(stalled).attached_bytes, 0);
}

TEST(a_full_array_of_stalled_qps_is_continued)
{
	struct dca_qp *found[4];
	uint32_t seen = 0;

	open_4mib_pool();
	new_qps(10);
	claim_each(0, 10);
	expect_eq(dca_pool_find_stalled(pool, 0, 4, found), 0);
	for (int left = 10; left > 0; left -= 4) {
		int count = dca_pool_find_stalled(pool, SECOND, 4, found);

		expect_eq(count, left < 4 ? left : 4);
		while (count-- > 0)
			seen |= 1U << dca_qp_user_data(found[count]);
	}
	expect_eq(seen, 0x3ff);
	expect_eq(dca_pool_find_stalled(pool, 0, 4, found), 0);
}

TEST(a_batch_of_claims_goes_on_after_one_that_fails)
{
	const uint32_t lengths[] = { 100, SLOT_SIZE + 1, 0, 1, 64 };
	const int expected[] = { 0, -E2BIG, 0, -EINVAL, 0 };
	struct dca_slot slots[5] = { 0 };
	struct dca_qp *qps[5] = { 0 };
	int results[5];

	open_4mib_pool();
	qps[0] = qps[4] = new_qp(.flags = DCA_QP_SPARSE);
	qps[1] = qps[2] = new_qp();
	expect_eq(dca_qp_claim_many(qps, 5, lengths, slots, results), 3);
	expect_ok(memcmp(results, expected, sizeof(results)));
	expect(slots[0].addr && !slots[1].addr && slots[2].addr);
	expect_eq(slots[4].seq, 1);
	expect_eq(info(qps[0]).charged_bytes, 128 + 64);

	expect_eq(dca_qp_claim_many(qps, 1, NULL, slots, results), 1);
	expect_eq(info(qps[0]).charged_bytes, 128 + 64 + SLOT_SIZE);
	expect_eq(dca_qp_claim_many(NULL, 0, NULL, NULL, NULL), 0);
	expect_eq(dca_qp_claim_many(qps, 1, NULL, slots, NULL), -EINVAL);
}

TEST(a_batch_of_tokens_gives_each_its_own_result)
{
	enum {
		TOKENS = 40
	};
	uint64_t tokens[TOKENS], user_data[TOKENS];
	int results[TOKENS];

	open_4mib_pool();
	for (uint32_t i = 0; i < TOKENS; i++) {
		struct dca_qp *qp = new_qp(.flags = i % 3 ? 0 : DCA_QP_SPARSE);

		tokens[i] = dca_qp_token(qp, SEND, claim(qp, 1).seq);
		user_data[i] = UINT64_MAX;
	}
	expect_ok(dca_qp_reset(nth_qp(7)));
	tokens[16] = 0;

	expect_eq(dca_pool_complete_many(pool, TOKENS, tokens, user_data,
					 results),
		  TOKENS - 2);
	for (uint32_t i = 0; i < TOKENS; i++) {
		expect_eq(results[i], i == 7 ? -ESTALE : i == 16 ? -EINVAL : 0);
		expect_eq(user_data[i], results[i] ? UINT64_MAX : i);
	}
	expect_eq(stats().attached_qps, 1);
}
