// SPDX-License-Identifier: BSD-2-Clause
/* Completions in any order, and in batches. */
#include "loop.h"

TEST_EACH(a_completion_retires_only_the_slot_that_it_names, COUNT(qp_kinds))
{
	struct dca_slot first, found;
	struct dca_qp *qp;

	open_pool();
	qp = new_qp(.send = { 3, 500 },
		    .flags = qp_kinds[_i] | DCA_QP_UNORDERED);
	first = claim(qp, 1);
	expect(dca_qp_should_signal(qp));
	claim(qp, 2);
	expect_ok(dca_qp_complete(qp, SEND, 2));
	expect_eq(dca_qp_complete(qp, SEND, 2), -ESTALE);
	expect_eq(dca_qp_find_slot(qp, SEND, 2, &found, NULL), -ESTALE);
	expect_eq(dca_qp_cancel(qp, SEND, 1), -EINVAL);
	expect_ok(dca_pool_complete(pool, dca_qp_token(qp, SEND, 1), NULL));
	expect_eq(try_claim(qp, 1), -ENOSPC);
	expect_ok(dca_qp_find_slot(qp, SEND, 0, &found, NULL));
	expect(found.addr == first.addr);

	expect_ok(dca_qp_complete(qp, SEND, 0));
	expect_eq(dca_qp_complete(qp, SEND, 0), -ESTALE);
	expect_eq(stats().attached_bytes, 0);
	claim(qp, 3);
	expect_ok(dca_qp_complete(qp, SEND, 4));
	expect_ok(dca_qp_reset(qp));
	expect_ok(dca_qp_complete(qp, SEND, claim(qp, 1).seq));
	expect_eq(stats().attached_bytes, 0);
}

TEST_EACH(no_slot_in_flight_is_lent_again, 2 * COUNT(qp_kinds))
{
	struct {
		struct dca_qp *qp;
		struct dca_slot slot;
	} flying[200] = { 0 };

	open_pool(.idle_ns = 100 * MS, .dest_max_size = _i % 2 ? GIB : 0);
	new_qps(30, .send = { 100, 200 }, .dest_gid = { (uint8_t)(_i % 2) },
		.flags = qp_kinds[_i / 2] | DCA_QP_UNORDERED);
	for (uint32_t step = 0; step < 20000; step++) {
		uint32_t i = random_below(COUNT(flying));
		struct dca_qp *qp = flying[i].qp;
		struct dca_slot *slot = &flying[i].slot;
		int ret;

		if (qp) {
			expect(is_filled(slot->addr, 100, (uint8_t)i));
			expect_ok(dca_qp_complete(qp, SEND, slot->seq));
		}
		/* Ever fewer QPs send, so that the busy ones are moved. */
		qp = nth_qp(29 - random_below(30 - step / 700));
		ret = dca_qp_claim_bytes(qp, SEND, 100 + i % 100, slot);
		expect(!ret || ret == -ENOSPC);
		flying[i].qp = ret ? NULL : qp;
		if (!ret)
			memset(slot->addr, (int)i, 100);
		if (step % 200 == 0)
			pass_time(1);
	}
	for (int i = 0; i < COUNT(flying); i++)
		if (flying[i].qp)
			expect_ok(dca_qp_complete(flying[i].qp, SEND,
						  flying[i].slot.seq));
	expect_eq(stats().attached_bytes, 0);
}

TEST(a_batch_of_tokens_goes_on_past_those_that_fail)
{
	uint64_t tokens[50], user_data[50];
	int results[50];

	open_pool();
	for (uint32_t i = 0; i < 50; i++) {
		struct dca_qp *qp =
			new_qp(.flags = qp_kinds[i % 3] |
					(i % 2 ? DCA_QP_UNORDERED : 0));

		tokens[i] = dca_qp_token(qp, SEND, claim(qp, 1).seq);
		user_data[i] = 99;
	}
	destroy_qp(nth_qp(15));
	expect_ok(dca_qp_reset(nth_qp(16)));
	tokens[17] = 0;
	expect_eq(dca_pool_complete_many(pool, 1, NULL, NULL, NULL), -EINVAL);
	expect_eq(dca_pool_complete_many(pool, UINT32_MAX, tokens, NULL, NULL),
		  -EINVAL);
	expect_eq(dca_pool_complete_many(pool, 0, NULL, NULL, NULL), 0);
	expect_eq(dca_pool_complete_many(pool, 49, tokens, user_data, results),
		  46);
	for (int i = 0; i < 49; i++) {
		int failure = i == 17 ? -EINVAL : -ESTALE;
		bool fails = i >= 15 && i <= 17;

		expect_eq(results[i], fails ? failure : 0);
		expect_eq(user_data[i], fails ? 99 : i);
	}
	expect_eq(dca_pool_complete_many(pool, 1, &tokens[49], NULL, NULL), 1);
	expect_eq(stats().attached_qps, 1);
}
