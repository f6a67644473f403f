// SPDX-License-Identifier: BSD-2-Clause
/* Every request of RC does what verbs say, on whichever driver. */
#include <endian.h>
#include <string.h>

#include "loop.h"

#define IMMEDIATE 0x01020304U

static struct loop loop;
static struct pair pair;

static struct ibv_send_wr request(enum ibv_wr_opcode opcode,
				  struct ibv_sge *sge)
{
	static uint8_t fill;

	memset(loop.memory->out, ++fill, MESSAGE_SIZE);
	return (struct ibv_send_wr){
		.wr_id = UINT64_MAX - fill,
		.sg_list = sge,
		.num_sge = sge != NULL,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE,
		.imm_data = htobe32(IMMEDIATE),
		.wr.rdma = { (uintptr_t)loop.memory->in[1], loop.mr->rkey },
	};
}

static struct ibv_wc carry_out(struct ibv_send_wr *wr, enum ibv_wc_opcode done)
{
	struct ibv_wc wc;

	require_ok(post(pair.from, wr));
	wc = good_wc(loop.send_cq);
	require_eq(wc.wr_id, wr->wr_id);
	require_eq(wc.opcode, done);
	return wc;
}

static void check_immediate(enum ibv_wr_opcode opcode, uint32_t length)
{
	const bool writes = opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	struct ibv_sge sge = sge_of(&loop, loop.memory->out, length);
	struct ibv_send_wr wr = request(opcode, length ? &sge : NULL);
	struct ibv_wc wc;

	require_ok(post_inbox(&loop, pair.to, 0));
	carry_out(&wr, writes ? IBV_WC_RDMA_WRITE : IBV_WC_SEND);
	wc = good_wc(loop.recv_cq);
	require_eq(wc.opcode, writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
	require(wc.wc_flags & IBV_WC_WITH_IMM);
	require_eq(be32toh(wc.imm_data), IMMEDIATE);
	require_eq(wc.byte_len, length);
	require_ok(memcmp(loop.memory->in[writes], loop.memory->out, length));
}

static void check_write_and_read(void)
{
	struct ibv_sge sges[3] = { sge_of(&loop, loop.memory->out, 300) };
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, sges);

	carry_out(&wr, IBV_WC_RDMA_WRITE);
	require_ok(memcmp(loop.memory->in[1], loop.memory->out, 300));

	for (int i = 0; i < 3; i++)
		sges[i] = sge_of(&loop, loop.memory->in[2 + i], 100);
	wr = request(IBV_WR_RDMA_READ, sges);
	wr.num_sge = 3;
	require_eq(carry_out(&wr, IBV_WC_RDMA_READ).byte_len, 300);
	for (int i = 0; i < 3; i++)
		require_ok(memcmp(loop.memory->in[2 + i], loop.memory->in[1],
				  100));
}

static void check_atomic(enum ibv_wr_opcode opcode, uint64_t compare_add,
			 uint64_t swap, uint64_t after)
{
	struct ibv_sge sge = sge_of(&loop, &loop.memory->fetched, 8);
	struct ibv_send_wr wr = request(opcode, &sge);
	const uint64_t before = loop.memory->counter;

	wr.wr.atomic.remote_addr = (uintptr_t)&loop.memory->counter;
	wr.wr.atomic.compare_add = compare_add;
	wr.wr.atomic.swap = swap;
	wr.wr.atomic.rkey = loop.mr->rkey;
	carry_out(&wr, opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP :
							     IBV_WC_FETCH_ADD);
	require_eq(loop.memory->fetched, before);
	require_eq(loop.memory->counter, after);
}

/* One post fills the queue, and one completion empties it. */
static void check_chain(void)
{
	struct ibv_sge sge = sge_of(&loop, loop.memory->out, 8);
	struct ibv_send_wr wrs[64];

	for (size_t i = 0; i < LENGTH(wrs); i++) {
		wrs[i] = request(IBV_WR_RDMA_WRITE, &sge);
		if (i + 1 < LENGTH(wrs)) {
			wrs[i].send_flags = 0;
			wrs[i].next = &wrs[i + 1];
		}
	}
	require_ok(post(pair.from, wrs));
	require_eq(good_wc(loop.send_cq).wr_id, wrs[63].wr_id);
}

static void check_scatter(void)
{
	struct ibv_sge sges[] = { sge_of(&loop, loop.memory->in[5], 10),
				  sge_of(&loop, loop.memory->in[6], 54) };
	struct ibv_recv_wr *bad, wr = { .sg_list = sges, .num_sge = 2 };

	for (uint8_t i = 0; i < 64; i++)
		loop.memory->out[i] = i;
	require_ok(ibv_post_recv(pair.to, &wr, &bad));
	require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, 0,
			      IBV_SEND_SIGNALED));
	good_wc(loop.send_cq);
	require_eq(good_wc(loop.recv_cq).byte_len, 64);
	require_ok(memcmp(loop.memory->in[5], loop.memory->out, 10));
	require_ok(memcmp(loop.memory->in[6], loop.memory->out + 10, 54));
}

void run_opcodes(void)
{
	loop_open(&loop, OWN_QUEUES);
	pair = loop_pair(&loop);
	/* Several laps of every ring. */
	for (uint32_t serial = 0; serial < 700; serial++)
		exchange(&loop, pair, serial);
	for (uint32_t length = 0; length <= 200; length += 200) {
		check_immediate(IBV_WR_SEND_WITH_IMM, length);
		check_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, length);
	}
	check_write_and_read();
	check_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0, 5);
	check_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 4, 9, 5);
	check_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 5, 9, 9);
	check_chain();
	check_chain();
	check_scatter();
	destroy_pair(pair);
	loop_close(&loop);
}
