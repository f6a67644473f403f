// SPDX-License-Identifier: BSD-2-Clause
/* The wrap of seq at 2^32. An idle QP's cursor is set close to it directly. */
#include "../../src/core/qp/qp.h"

#include "fixture.h"

enum {
	PAGED,
	DIRECT,
	SPARSE,
	PLACED,
	KINDS
};

/* Each kind of QP, with the wrap after each of its first six slots. */
#define TEST_WRAPS(name) TEST_EACH(name, KINDS * 6)

static uint32_t first_seq;

static struct dca_qp *open_qp(int which)
{
	static const uint32_t flags[KINDS] = { 0, DCA_QP_DIRECT,
					       DCA_QP_SPARSE };
	bool placed = which % KINDS == PLACED;
	/* Seven does not divide 2^32, so seq alone cannot give a position. */
	uint32_t depth = placed ? 8 : 7;
	struct dca_qp *qp;

	open_mock(.flags = placed ? DCA_MOCK_PLACES_PAGES : 0);
	open_4mib_pool();
	qp = new_qp(.send = { depth, SLOT_SIZE },
		    .flags = flags[which % KINDS]);
	first_seq = UINT32_MAX - (uint32_t)which / KINDS;
	qp->send =
		(struct cursor){ .head = first_seq,
				 .tail = first_seq,
				 .position = placed ? first_seq % depth : 0 };
	return qp;
}

TEST_WRAPS(unsignaled_sends_are_held_across_the_wrap)
{
	struct dca_qp *qp = open_qp(_i);

	for (uint32_t i = 0; i < 6; i++)
		expect_eq(
			post(qp, 100, i == 3 ? DCA_MOCK_POST_SIGNALED : 0).seq,
			first_seq + i);
	expect_eq(poll_all(), 1);
	expect_eq(dca_qp_complete(qp, SEND, first_seq + 2), -ESTALE);
	expect_eq(dca_qp_complete(qp, SEND, first_seq + 6), -ESTALE);
	maintain(0);
	maintain(10 * SECOND);
	expect_eq(info(qp).claimed[SEND], 2);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
}

TEST_WRAPS(a_full_ring_slides_across_the_wrap)
{
	struct dca_qp *qp = open_qp(_i);
	struct dca_mock_completion done;
	struct dca_slot slot;

	for (int i = 0; i < 20; i++) {
		while (!dca_qp_claim(qp, SEND, 1, &slot))
			post_slot(qp, slot, SLOT_SIZE, DCA_MOCK_POST_SIGNALED);
		expect_eq(try_claim(qp, 1), -ENOSPC);
		expect_eq(dca_mock_poll(backend, 1, &done), 1);
		expect_ok(dca_pool_complete(pool, done.wr_id, NULL));
	}
	poll_all();
	expect_eq(info(qp).claimed[SEND], 0);
}

TEST_WRAPS(cancel_rewinds_across_the_wrap)
{
	struct dca_qp *qp = open_qp(_i);

	post(qp, SLOT_SIZE, 0);
	claim(qp, 6);
	expect_ok(dca_qp_cancel(qp, SEND, 6));
	expect_eq(dca_qp_last_seq(qp, SEND), first_seq);
	expect_eq(post(qp, SLOT_SIZE, DCA_MOCK_POST_SIGNALED).seq,
		  first_seq + 1);
	expect_eq(poll_all(), 1);
	expect_eq(info(qp).claimed[SEND], 0);
}
