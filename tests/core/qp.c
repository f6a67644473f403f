// SPDX-License-Identifier: BSD-2-Clause
/* A QP's life: holds, quiesce, reset, destroy, direct buffers and lookup. */
#include "fixture.h"

static const uint32_t layouts[] = { 0, DCA_QP_DIRECT, DCA_QP_SPARSE };

TEST_EACH(attach_holds_the_buffer_until_detach, COUNT(layouts))
{
	struct dca_qp *qp;

	open_ring_pool(1);
	qp = new_qp(.flags = layouts[_i]);
	expect_ok(dca_qp_detach(qp));
	expect_ok(dca_qp_attach(qp));
	expect_ok(dca_qp_attach(qp));
	expect_eq(info(qp).state, DCA_QP_STATE_ATTACHED | DCA_QP_STATE_HELD);
	expect_eq(info(qp).attached_bytes, RING);

	for (uint32_t i = 0; i < DEPTH; i++)
		post(qp, SLOT_SIZE, DCA_MOCK_POST_SIGNALED);
	expect_eq(dca_qp_detach(qp), -EBUSY);
	poll_all();
	maintain(0);
	maintain(10 * SECOND);
	expect_eq(dca_pool_shrink(pool, 0, NULL), 0);
	expect_eq(try_claim(new_qp(), 1), -EAGAIN);
	expect_eq(dca_qp_attach(new_qp()), -EAGAIN);

	expect_ok(dca_qp_detach(qp));
	expect_eq(info(qp).state, 0);
	expect_eq(stats().free_bytes, RING);
}

TEST(attach_keeps_claimed_slots_in_place)
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp();
	post(qp, 100, DCA_MOCK_POST_SIGNALED);
	expect_ok(dca_qp_attach(qp));
	expect_eq(poll_all(), 1);
	expect_eq(stats().attached_bytes, RING);
}

TEST_EACH(a_drained_qps_pages_serve_another_at_once, COUNT(layouts))
{
	open_ring_pool(1);
	new_qps(2, .flags = layouts[_i]);
	new_qp(.send = { 2, RING / 2 });
	for (uint32_t i = 0; i < 30; i++) {
		post(nth_qp(i % 3), 100, DCA_MOCK_POST_SIGNALED);
		poll_all();
		expect_eq(stats().free_bytes, RING);
	}
	expect_eq(device().calls[DCA_MOCK_OP_REG], 1);
}

TEST_EACH(quiesce_stops_claims_until_reset, COUNT(layouts))
{
	struct dca_slot slot;
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp(.flags = layouts[_i]);
	claim(qp, 3);
	expect_ok(dca_qp_quiesce(qp));
	expect_ok(dca_qp_quiesce(qp));
	expect(info(qp).state & DCA_QP_STATE_QUIESCED);
	expect_eq(stats().quiesced_qps, 1);
	expect_eq(try_claim(qp, 1), -EPIPE);
	expect_eq(dca_qp_claim_bytes(qp, SEND, 1, &slot), -EPIPE);
	expect_eq(dca_qp_wait(qp), -EPIPE);

	expect_ok(dca_qp_cancel(qp, SEND, 1));
	drain(qp);
	expect_eq(stats().attached_bytes, 0);
	expect_eq(try_claim(qp, 1), -EPIPE);
	expect_eq(dca_qp_attach(qp), -EPIPE);

	expect_ok(dca_qp_reset(qp));
	expect_eq(stats().quiesced_qps, 0);
	claim(qp, DEPTH);
}

TEST_EACH(reset_drops_everything_and_never_rewinds_seq, COUNT(layouts))
{
	struct dca_qp *qp;

	open_4mib_pool();
	qp = new_qp(.flags = layouts[_i], .qp_num = 9, .dest_gid = { 1 });
	expect_ok(dca_qp_attach(qp));
	claim(qp, 3);
	expect_ok(dca_qp_reset(qp));
	expect_eq(info(qp).state, 0);
	expect_eq(info(qp).claimed[SEND], 0);
	expect_eq(info(qp).dest_index, DCA_NO_DEST);
	expect_eq(info(qp).qp_num, 9);
	expect_eq(stats().free_bytes, MIB);

	expect_ge(claim(qp, 1).seq, 3);
	expect_eq(dca_qp_complete(qp, SEND, 0), -ESTALE);
	expect_eq(dca_qp_complete(qp, SEND, 1), -ESTALE);
	dca_qp_complete(qp, SEND, 2);
	expect_eq(info(qp).claimed[SEND], 1);
	drain(qp);
	expect_eq(stats().free_bytes, MIB);
}

TEST_EACH(destroy_drops_slots_and_holds, COUNT(layouts))
{
	open_4mib_pool();
	new_qps(4, .flags = layouts[_i]);
	claim_each(0, 2);
	drain(nth_qp(1));
	expect_ok(dca_qp_attach(nth_qp(2)));
	expect_eq(stats().attached_qps, 2);
	for (uint32_t i = 0; i < 4; i++)
		destroy_qp(nth_qp(i));
	expect_eq(stats().qps, 0);
	expect_eq(stats().quiesced_qps, 0);
	expect_eq(stats().free_bytes, MIB);
}

TEST(user_data_is_given_back)
{
	struct dca_qp *qp;

	open_pool();
	expect_ok(dca_qp_create(pool,
				&SIZED(dca_qp_attr, .recv = { 1, 1 },
				       .user_data = 0xfedcba9876543210),
				&qp));
	expect_ok(dca_qp_reset(qp));
	expect_eq(dca_qp_user_data(qp), 0xfedcba9876543210);
	expect_ok(dca_qp_destroy(qp));
}

TEST(a_direct_buffer_is_its_rings_in_order)
{
	struct dca_slot sge, recv;
	struct dca_qp *qp;
	uintptr_t send;

	open_4mib_pool();
	qp = new_qp(.send = { 65, 64 }, .sge = { 3, 16 }, .recv = { 2, 5000 },
		    .flags = DCA_QP_DIRECT);
	expect_eq(info(qp).buffer_size, (2 + 1 + 4) * PAGE);
	expect_eq(info(qp).base_addr, 0);
	send = (uintptr_t)claim(qp, 65).addr;
	expect_ok(dca_qp_claim(qp, SGE, 1, &sge));
	expect_ok(dca_qp_claim(qp, RECV, 1, &recv));
	expect_eq(send - info(qp).base_addr, PAGE);
	expect_eq((uintptr_t)sge.addr - info(qp).base_addr, 2 * PAGE);
	expect_eq((uintptr_t)recv.addr - info(qp).base_addr, 3 * PAGE);
	expect_ok(dca_qp_reset(qp));
	expect_eq(info(qp).base_addr, 0);
}

TEST(only_a_paged_buffer_can_use_scattered_pages)
{
	struct dca_qp *direct, *paged;

	open_ring_pool(2);
	new_qps(32, .send = { 1, PAGE });
	claim_each(0, 32);
	for (uint32_t i = 0; i < 32; i += 2)
		drain(nth_qp(i));

	direct = new_qp(.flags = DCA_QP_DIRECT);
	paged = new_qp();
	expect_eq(try_claim(direct, 1), -EAGAIN);
	for (uint32_t i = 0; i < DEPTH; i++)
		post(paged, SLOT_SIZE, DCA_MOCK_POST_SIGNALED);
	expect_eq(info(paged).base_addr, 0);
	poll_all();
	drain_each(0, 32);
	claim(direct, 1);
}

static struct dca_qp *find(uint32_t qp_num)
{
	struct dca_qp *qp = NULL;
	int ret = dca_pool_find_qp(pool, qp_num, &qp);

	expect_eq(ret, qp ? 0 : -ENOENT);
	return qp;
}

TEST(qps_are_found_over_the_whole_number_space)
{
	static const uint32_t numbers[] = { 1,	   255,	     256,
					    4095,  4096,     4097,
					    65536, 0x800000, DCA_MAX_QP_NUM };

	open_pool();
	for (int i = 0; i < COUNT(numbers); i++) {
		expect(!find(numbers[i]));
		new_qp(.qp_num = numbers[i]);
	}
	expect(!find(DCA_MAX_QP_NUM + 2));
	expect(!find(UINT32_MAX));
	for (int i = 0; i < COUNT(numbers); i++) {
		expect(find(numbers[i]) == nth_qp((uint64_t)i));
		destroy_qp(find(numbers[i]));
		expect(!find(numbers[i]));
	}
}

TEST(a_number_belongs_to_one_qp_and_zero_to_none)
{
	struct dca_qp *first;

	open_pool();
	first = new_qp(.qp_num = 7);
	expect_eq(try_qp(.qp_num = 7, .dest_gid = { 1 }), -EEXIST);
	expect_eq(stats().qps, 1);
	expect_eq(stats().dests, 0);
	expect(find(7) == first);

	destroy_qp(first);
	expect_ok(try_qp(.qp_num = 7));
	new_qps(2);
	expect(!find(0));
}
