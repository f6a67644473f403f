// SPDX-License-Identifier: BSD-2-Clause
/* Claiming, cancelling and completing, under each layout of a buffer. */
#include "fixture.h"

static const uint32_t layouts[] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE };

#define TEST_LAYOUTS(name) TEST_EACH(name, COUNT(layouts))

static struct dca_qp *open_qp(int layout, uint32_t depth)
{
	open_4mib_pool();
	return new_qp(.send = { depth, SLOT_SIZE }, .flags = layouts[layout]);
}

static void expect_drained(struct dca_qp *qp)
{
	expect_eq(info(qp).claimed[SEND], 0);
	expect_eq(info(qp).state, 0);
	expect_eq(info(qp).attached_bytes, 0);
	expect_eq(stats().attached_bytes, 0);
}

TEST_LAYOUTS(claim_attaches_and_completion_detaches)
{
	struct dca_qp *qp = open_qp(_i, DEPTH);

	expect_eq(device().calls[DCA_MOCK_OP_REG], 0);
	expect_eq(post(qp, SLOT_SIZE, DCA_MOCK_POST_SIGNALED).seq, 0);
	expect_eq(info(qp).state, DCA_QP_STATE_ATTACHED);
	expect_eq(stats().attached_qps, 1);
	expect_eq(stats().attached_bytes, info(qp).attached_bytes);

	expect_eq(poll_all(), 1);
	expect_drained(qp);
	expect_eq(device().calls[DCA_MOCK_OP_DEREG], 0);
}

TEST_LAYOUTS(exactly_depth_slots_can_be_claimed)
{
	static const uint32_t depths[] = { 1, 2, 3, 5, 7, 64, 100, 1000 };

	open_4mib_pool();
	for (int i = 0; i < COUNT(depths); i++) {
		struct dca_qp *qp = new_qp(.send = { depths[i], 200 },
					   .flags = layouts[_i]);

		/* Start mid-ring, and slide so that slots are reused. */
		claim(qp, 1);
		drain(qp);
		for (uint32_t n = 0; n < depths[i]; n++)
			post(qp, 200, DCA_MOCK_POST_SIGNALED);
		for (uint32_t n = 0; n < 2 * depths[i]; n++) {
			struct dca_mock_completion done;

			expect_eq(try_claim(qp, 1), -ENOSPC);
			expect_eq(dca_mock_poll(backend, 1, &done), 1);
			expect_ok(dca_qp_complete(qp, SEND, done.seq));
			post(qp, 200, DCA_MOCK_POST_SIGNALED);
		}
		expect_eq(poll_all(), depths[i]);
		expect_drained(qp);
	}
}

TEST_LAYOUTS(a_batch_is_all_or_none)
{
	struct dca_qp *qp = open_qp(_i, 8);
	struct dca_slot slots[5];

	expect_eq(try_claim(qp, 9), -E2BIG);
	expect_eq(stats().registered_bytes, 0);
	expect_ok(dca_qp_claim(qp, SEND, 5, slots));
	for (int i = 0; i < 5; i++)
		expect_eq(slots[i].seq, i);
	expect_eq(try_claim(qp, 4), -ENOSPC);
	expect_eq(try_claim(qp, 9), -E2BIG);
	expect_eq(dca_qp_claim(qp, SEND, UINT32_MAX, slots), -E2BIG);
	expect_eq(claim(qp, 3).seq, 7);
}

TEST_LAYOUTS(a_count_of_zero_does_nothing)
{
	struct dca_qp *qp = open_qp(_i, 1);
	struct dca_slot slot = { 0 };

	expect_ok(dca_qp_claim(qp, SEND, 0, &slot));
	expect_ok(dca_qp_cancel(qp, SEND, 0));
	expect_eq(stats().registered_bytes, 0);
	claim(qp, 1);
	expect_ok(dca_qp_claim(qp, SEND, 0, &slot));
	expect_ok(dca_qp_cancel(qp, SEND, 0));
	expect_eq(info(qp).claimed[SEND], 1);
	expect(!slot.addr);
}

TEST_LAYOUTS(claim_bytes_stops_at_the_slot_size)
{
	struct dca_qp *qp = open_qp(_i, 4);
	struct dca_slot slot;

	expect_eq(dca_qp_claim_bytes(qp, SEND, SLOT_SIZE + 1, &slot), -E2BIG);
	expect_eq(claim_bytes(qp, SLOT_SIZE).seq, 0);
	expect_eq(dca_qp_claim_bytes(qp, SEND, UINT32_MAX, &slot), -E2BIG);
	expect_eq(claim_bytes(qp, 0).seq, 1);
	drain(qp);
	expect_drained(qp);
}

TEST_LAYOUTS(seq_survives_detach_and_shrink)
{
	struct dca_qp *qp = open_qp(_i, 3);

	expect_eq(dca_qp_last_seq(qp, SEND), UINT32_MAX);
	for (uint32_t seq = 0; seq < 10; seq++) {
		expect_eq(post(qp, 10, DCA_MOCK_POST_SIGNALED).seq, seq);
		poll_all();
		shrink_all();
		expect_eq(device().pinned_bytes, 0);
		expect_eq(dca_qp_last_seq(qp, SEND), seq);
	}
}

TEST_LAYOUTS(a_request_with_no_slot_carries_last_seq)
{
	struct dca_qp *qp = open_qp(_i, 8);

	expect_ok(dca_qp_complete(qp, SEND, UINT32_MAX));
	claim(qp, 2);
	expect_ok(dca_qp_complete(qp, SEND, UINT32_MAX));
	expect_eq(info(qp).claimed[SEND], 2);
	drain(qp);
	drain(qp);
	expect_drained(qp);
}

TEST_LAYOUTS(completing_an_unclaimed_slot_changes_nothing)
{
	static const uint32_t stale[] = { 0, 1, 5, 11, 1U << 31, UINT32_MAX };
	struct dca_qp *qp = open_qp(_i, 8);

	expect_eq(dca_qp_complete(qp, SEND, 0), -ESTALE);
	claim(qp, 5);
	expect_ok(dca_qp_complete(qp, SEND, 2));
	for (int i = 0; i < COUNT(stale); i++)
		expect_eq(dca_qp_complete(qp, SEND, stale[i]), -ESTALE);
	expect_eq(dca_qp_complete(qp, RECV, 3), -ESTALE);
	expect_eq(info(qp).claimed[SEND], 2);
}

TEST_LAYOUTS(trailing_unsignaled_sends_hold_the_ring)
{
	struct dca_qp *qp = open_qp(_i, DEPTH);

	for (int i = 1; i <= 6; i++)
		post(qp, 100, i % 4 ? 0 : DCA_MOCK_POST_SIGNALED);
	expect_eq(poll_all(), 1);
	maintain(0);
	maintain(3600 * SECOND);
	shrink_all();
	expect_eq(info(qp).claimed[SEND], 2);
	expect_eq(device().pinned_bytes, MIB);
}

TEST_LAYOUTS(rings_fill_and_drain_apart)
{
	struct dca_slot sge, recv;
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp(.send = { 4, 64 }, .sge = { 4, 16 }, .recv = { 4, 32 },
		    .flags = layouts[_i]);
	claim(qp, 4);
	expect_ok(dca_qp_claim(qp, SGE, 1, &sge));
	expect_ok(dca_qp_claim(qp, RECV, 1, &recv));
	expect_eq(recv.seq, 0);
	expect_ok(dca_qp_complete(qp, RECV, recv.seq));
	expect_eq(try_claim(qp, 1), -ENOSPC);

	drain(qp);
	expect_eq(info(qp).claimed[SGE], 1);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
	expect_ok(dca_qp_complete(qp, SGE, sge.seq));
	expect_drained(qp);
}

TEST_LAYOUTS(failed_posts_drain_without_a_completion)
{
	struct dca_qp *qp = open_qp(_i, 4);

	fail_all(DCA_MOCK_OP_POST, -EIO);
	for (int i = 0; i < 1000; i++) {
		struct dca_slot slot = claim(qp, 1);

		expect_eq(slot.seq, 0);
		expect_eq(dca_mock_qp_post(mock_of(qp), SEND, &slot, 1, 0, 0),
			  -EIO);
		expect_ok(dca_qp_cancel(qp, SEND, 1));
		expect_drained(qp);
	}
	expect_eq(dca_pool_shrink(pool, 0, NULL), 1);
}

TEST_LAYOUTS(the_refused_part_of_a_chain_is_given_back)
{
	struct dca_qp *qp = open_qp(_i, 8);
	struct dca_slot slots[8];

	expect_ok(dca_mock_fail(backend, DCA_MOCK_OP_POST, 4, 1, -ENOMEM));
	expect_ok(dca_qp_claim(qp, SEND, 8, slots));
	for (int i = 0; i < 3; i++)
		post_slot(qp, slots[i], SLOT_SIZE, 0);
	expect_eq(dca_mock_qp_post(mock_of(qp), SEND, &slots[3], 1, 0, 0),
		  -ENOMEM);
	expect_eq(dca_qp_cancel(qp, SEND, 9), -EINVAL);
	expect_ok(dca_qp_cancel(qp, SEND, 5));
	expect_eq(dca_qp_cancel(qp, SEND, 4), -EINVAL);

	expect_eq(info(qp).claimed[SEND], 3);
	expect_eq(dca_qp_complete(qp, SEND, 3), -ESTALE);
	expect_eq(post(qp, SLOT_SIZE, DCA_MOCK_POST_SIGNALED).seq, 3);
	expect_eq(poll_all(), 1);
	expect_drained(qp);
}

TEST_LAYOUTS(a_failed_qp_is_held_until_its_last_flush)
{
	struct dca_qp *qp = open_qp(_i, DEPTH);
	struct dca_mock_completion done[9];

	for (int i = 1; i <= 8; i++)
		post(qp, 100, i % 4 ? 0 : DCA_MOCK_POST_SIGNALED);
	expect_ok(dca_qp_quiesce(qp));
	expect_ok(dca_mock_qp_flush(mock_of(qp)));
	expect_eq(dca_mock_poll(backend, 9, done), 8);
	for (int i = 0; i < 8; i++) {
		expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
		expect_eq(done[i].status, -ECANCELED);
		expect_ok(dca_qp_complete(qp, SEND, done[i].seq));
	}
	drain(qp);
	expect_eq(stats().free_bytes, MIB);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 1);
}

TEST_LAYOUTS(only_claimed_slots_are_found)
{
	struct dca_qp *qp = open_qp(_i, 5);
	struct dca_slot slots[5], found;
	uint32_t length;

	expect_eq(dca_qp_find_slot(qp, SEND, 0, &found, NULL), -ESTALE);
	claim(qp, 3);
	drain(qp);
	expect_ok(dca_qp_claim(qp, SEND, 5, slots));
	expect_ok(dca_qp_complete(qp, SEND, 3));
	for (int i = 1; i < 5; i++) {
		expect_ok(dca_qp_find_slot(qp, SEND, slots[i].seq, &found,
					   &length));
		expect(found.addr == slots[i].addr);
		expect_eq(found.lkey, slots[i].lkey);
		expect_eq(found.seq, slots[i].seq);
		expect_eq(length, SLOT_SIZE);
	}
	expect_eq(dca_qp_find_slot(qp, SEND, 3, &found, NULL), -ESTALE);
	expect_eq(dca_qp_find_slot(qp, SEND, 8, &found, NULL), -ESTALE);
	expect_eq(dca_qp_find_slot(qp, SGE, 4, &found, NULL), -ESTALE);
}

static const struct {
	struct dca_ring_attr ring;
	uint32_t pages;
} shapes[] = {
	{ { 1, 1 }, 1 },      { { 4097, 1 }, 2 }, { { 64, 64 }, 1 },
	{ { 65, 64 }, 2 },    { { 9, 1000 }, 3 }, { { 3, 2049 }, 3 },
	{ { 3, 4096 }, 3 },   { { 3, 4097 }, 6 }, { { 5, 20000 }, 25 },
	{ { 2, 65536 }, 32 },
};

TEST_EACH(slots_pack_into_pages_and_never_span_mems, COUNT(shapes))
{
	struct dca_ring_attr ring = shapes[_i].ring;
	struct dca_qp *qp;

	/* Small mems, so that a paged buffer must scatter. */
	open_pool(.unit_size = 3 * PAGE);
	for (int i = 0; i < 4; i++)
		expect_ok(dca_pool_grow(pool, 1));
	qp = new_qp(.send = ring);
	expect_eq(info(qp).buffer_size, shapes[_i].pages * PAGE);

	for (uint32_t i = 0; i < ring.depth; i++) {
		struct dca_slot slot = post(qp, ring.slot_size, 0);
		uintptr_t offset = (uintptr_t)slot.addr % PAGE;

		expect(!offset || offset + ring.slot_size <= PAGE);
	}
	expect_eq(stats().attached_bytes, shapes[_i].pages * PAGE);
	poll_all();
	expect_eq(device().delivered_bytes, ring.depth * ring.slot_size);
}
