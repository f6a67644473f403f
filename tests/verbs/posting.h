/* SPDX-License-Identifier: BSD-2-Clause */
/* Shorthands for the tests of posting and polling. */
#ifndef TESTS_VERBS_POSTING_H
#define TESTS_VERBS_POSTING_H

#include "wrapped.h"

#define SIGNALED IBV_SEND_SIGNALED
#define FLUSHED IBV_WC_WR_FLUSH_ERR
#define SHORT_CAP (64 * KIB)

static inline void open_plain(void)
{
	open_cq((struct dca_pool_attr){ 0 }, 64, 0);
}

static inline void open_short(void)
{
	open_cq((struct dca_pool_attr){ .max_size = SHORT_CAP }, 64, 0);
}

static inline struct link open_deep(uint32_t depth)
{
	return open_link((struct dca_verbs_qp_attr){ .depth = depth });
}

static inline struct link open_quiet(uint32_t depth)
{
	return open_link((struct dca_verbs_qp_attr){
		.depth = depth,
		.signal_every = 100,
		.flags = DCA_VERBS_QP_PEER_TAKES_WRITES });
}

static inline int post_entry(struct link link, uint64_t wr_id,
			     enum ibv_wr_opcode opcode, struct ibv_sge entry)
{
	struct ibv_send_wr wr = { .wr_id = wr_id,
				  .sg_list = &entry,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = SIGNALED,
				  .wr.ud = { sink_ah, DCA_NIC_SINK, 0 } };

	return dca_verbs_post_send(link.qp, &wr, NULL);
}

/* A signaled request that passes through, with memory of the test's own. */
static inline int post_own(struct link link, uint64_t wr_id,
			   enum ibv_wr_opcode opcode)
{
	return post_entry(link, wr_id, opcode,
			  (struct ibv_sge){ (uintptr_t)own, 8, own_lkey });
}

/* Unsignaled inline sends of 8 bytes, whose wr_ids count from 0. */
static inline void make_chain(struct ibv_send_wr *wrs, uint32_t count)
{
	static uint64_t word;
	static struct ibv_sge entry;

	entry = (struct ibv_sge){ (uintptr_t)&word, sizeof(word), 0 };
	for (uint32_t i = 0; i < count; i++)
		wrs[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = i + 1 < count ? &wrs[i + 1] : NULL,
			.sg_list = &entry,
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.send_flags = IBV_SEND_INLINE,
			.wr.ud = { sink_ah, DCA_NIC_SINK, 0 },
		};
}

/* Runs all that the QP has taken. Returns the completions, which all succeed. */
static inline uint32_t drain(struct link link)
{
	uint32_t count = 0;
	struct ibv_wc wc;

	do {
		nic_run_all(link.real);
		for (; dca_verbs_poll_cq(cq, 1, &wc) == 1; count++)
			require(!wc.status);
	} while (nic_pending(link.real));
	return count;
}

/* Brings the QP and the CQ to where their fast paths apply. */
static inline void warm_up(struct link link)
{
	assert_ok(post_bytes(link, 0, 8, SIGNALED));
	require(drain(link) == 1);
}

static inline void fill_real_queue(struct link link)
{
	for (int i = 0; i < REAL_DEPTH; i++)
		assert_ok(post_own(link, 0, IBV_WR_SEND));
}

static inline void break_link(struct link link)
{
	move_to_err(link.real);
}

static inline void expect_flushes(uint64_t first, uint64_t end)
{
	for (; first < end; first++)
		expect(first, FLUSHED);
	expect_none();
}

/* Dispatches until the pool has nothing more to do. */
static inline void dispatch_until_shrunk(void)
{
	while (pool_stats().registered_bytes)
		await_and_dispatch();
}

#define assert_nothing_attached() \
	ck_assert_uint_eq(pool_stats().attached_bytes, 0)

#endif
