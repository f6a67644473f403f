// SPDX-License-Identifier: BSD-2-Clause
/* Sparse QPs, whose memory follows the bytes claimed. */
#include "fixture.h"

#define new_sparse_qp(depth, slot_size) \
	new_qp(.send = { depth, slot_size }, .flags = DCA_QP_SPARSE)

TEST(small_messages_share_a_page)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_sparse_qp(64, MIB);
	for (uint32_t i = 0; i < 64; i++)
		expect_eq((uintptr_t)post(qp, i + 1, 0).addr % 64, 0);
	expect_eq(stats().attached_bytes, PAGE);
	poll_all();
	drain(qp);
	expect_eq(stats().attached_bytes, 0);
}

TEST(one_ring_serves_tiny_and_huge_messages)
{
	struct dca_slot slot;
	struct dca_qp *qp;
	uint32_t length;

	open_4mib_pool();
	qp = new_sparse_qp(64, MIB);
	post(qp, 64, 0);
	post(qp, MIB, 0);
	post(qp, 100, 0);
	poll_all();
	expect_le(info(qp).attached_bytes, MIB + 2 * PAGE);
	expect_ok(dca_qp_find_slot(qp, SEND, 2, &slot, &length));
	expect(length >= 100 && length <= 128);

	expect_ok(dca_qp_complete(qp, SEND, 1));
	expect_eq(stats().attached_bytes, PAGE);
}

TEST(a_page_goes_when_its_last_slot_does)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_sparse_qp(8, PAGE / 2);
	claim(qp, 6);
	expect_eq(stats().attached_bytes, 3 * PAGE);
	expect_ok(dca_qp_complete(qp, SEND, 0));
	expect_ok(dca_qp_cancel(qp, SEND, 1));
	expect_eq(stats().attached_bytes, 3 * PAGE);
	expect_ok(dca_qp_complete(qp, SEND, 1));
	expect_eq(stats().attached_bytes, 2 * PAGE);
	expect_ok(dca_qp_cancel(qp, SEND, 1));
	expect_eq(stats().attached_bytes, PAGE);
}

TEST(only_a_slot_that_can_never_fit_is_too_big)
{
	struct dca_qp *qp;

	open_4mib_pool();
	expect_eq(try_qp(.send = { 1, 4 * MIB + 1 }, .flags = DCA_QP_SPARSE),
		  -E2BIG);
	qp = new_sparse_qp(DCA_MAX_DEPTH, 4 * MIB);
	expect_eq(dca_qp_attach(qp), -E2BIG);
	expect_eq(try_claim(qp, 2), -E2BIG);
	claim(qp, 1);
	expect_eq(try_claim(qp, 1), -EAGAIN);
}

TEST(a_sparse_qp_with_slots_cannot_be_attached)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_sparse_qp(DEPTH, SLOT_SIZE);
	claim(qp, 1);
	expect_eq(dca_qp_attach(qp), -EBUSY);
	expect_eq(info(qp).state, DCA_QP_STATE_ATTACHED);
}

static void expect_refusal_changes_nothing(struct dca_qp *qp, uint32_t count,
					   int error)
{
	struct dca_qp_info before = info(qp), after;
	uint64_t attached = stats().attached_bytes;
	uint32_t seq = dca_qp_last_seq(qp, SEND);

	expect_eq(try_claim(qp, count), error);
	after = info(qp);
	expect_ok(memcmp(&before, &after, sizeof(before)));
	expect_eq(stats().attached_bytes, attached);
	expect_eq(dca_qp_last_seq(qp, SEND), seq);
}

TEST(a_batch_that_cannot_be_backed_is_undone)
{
	struct dca_qp *qp;

	open_ring_pool(1);
	claim(new_qp(.send = { 4, PAGE }), 1);
	qp = new_sparse_qp(64, 5000);
	post(qp, 100, DCA_MOCK_POST_SIGNALED);
	expect_refusal_changes_nothing(qp, 9, -EAGAIN);
	post(qp, 100, DCA_MOCK_POST_SIGNALED);
	expect_eq(info(qp).attached_bytes, PAGE);

	claim(qp, 2);
	expect_eq(poll_all(), 2);
}

TEST(a_batch_whose_growth_is_refused_is_undone)
{
	struct dca_qp *qp;

	open_ring_pool(8);
	qp = new_sparse_qp(64, 3 * PAGE);
	post(qp, 100, DCA_MOCK_POST_SIGNALED);
	fail_all(DCA_MOCK_OP_REG, -ENOMEM);
	expect_refusal_changes_nothing(qp, 20, -ENOMEM);
	expect_eq(poll_all(), 1);
	expect_eq(stats().free_bytes, RING);
}

TEST(a_stream_that_never_drains_holds_a_bounded_amount)
{
	struct dca_mock_completion done;
	uint64_t most = 0;
	struct dca_qp *qp;

	open_pool(.unit_size = RING);
	qp = new_sparse_qp(64, MIB);
	post(qp, 1, DCA_MOCK_POST_SIGNALED);
	for (int i = 0; i < 10000; i++) {
		post(qp, 1 + random_below(10000), DCA_MOCK_POST_SIGNALED);
		if (most < info(qp).attached_bytes)
			most = info(qp).attached_bytes;
		expect_eq(dca_mock_poll(backend, 1, &done), 1);
		expect_ok(dca_qp_complete(qp, SEND, done.seq));
	}
	report("two slots of up to 10,000 bytes out: at most %d bytes held",
	       (int)most);
	expect_le(most, 8 * PAGE);
	expect_eq(device().peak_bytes, RING);
}
