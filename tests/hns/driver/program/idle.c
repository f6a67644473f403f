// SPDX-License-Identifier: BSD-2-Clause
/* What idle QPs pin, and how they come back. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "loop.h"

#define PAIRS 200
#define BUSY_PAIRS 5
#define GROUPS (PAIRS / BUSY_PAIRS)

static struct loop loop;
static struct pair pairs[PAIRS];
static uint64_t peak_kib;

static void open_pairs(int count)
{
	for (int i = 0; i < count; i++)
		pairs[i] = loop_pair(&loop);
}

static void close_all(int count)
{
	for (int i = 0; i < count; i++)
		destroy_pair(pairs[i]);
	loop_close(&loop);
	require_eq(pinned_kib(), 0);
}

/* Rings of 48 KiB. */
static void open_400_qps(void)
{
	loop_open(&loop, SHARED_QUEUE);
	loop.cap = (struct ibv_qp_cap){ .max_send_wr = 512, .max_send_sge = 4 };
	open_pairs(PAIRS);
}

/* Each of the group's ten QPs sends this many messages. */
static void keep_busy(int group, uint32_t messages)
{
	uint64_t kib;

	for (uint32_t serial = 0; serial < messages; serial++) {
		for (int i = 0; i < BUSY_PAIRS; i++) {
			const struct pair pair = pairs[group * BUSY_PAIRS + i];

			exchange(&loop, pair, serial);
			exchange(&loop, (struct pair){ pair.to, pair.from },
				 serial + 1);
		}
	}
	kib = pinned_kib();
	if (kib > peak_kib)
		peak_kib = kib;
}

/*
 * Prints the most that was pinned. The first group comes back twice, to other
 * pages: in the middle of a page of each ring, and then across the rings' ends.
 */
void run_many(void)
{
	static const int groups[] = { 0, GROUPS - 1, 0, 0 };
	uint64_t at_rest_kib;

	open_400_qps();
	at_rest_kib = pinned_kib();
	for (size_t turn = 0; turn < LENGTH(groups); turn++) {
		keep_busy(groups[turn], 187);
		if (on_dca)
			await_pinned(at_rest_kib);
	}
	printf("%" PRIu64 "\n", peak_kib);
	close_all(PAIRS);
}

/* As that, but each second brings the next ten, with no pause. */
void run_rotation(void)
{
	open_400_qps();
	for (int group = 0; group < GROUPS; group++) {
		const uint64_t since = now_ns();

		while (now_ns() - since < SECOND) {
			keep_busy(group, 1);
			sleep_ms(10);
		}
	}
	printf("%" PRIu64 "\n", peak_kib);
	close_all(PAIRS);
}

/* The summary must count one QP as left full. */
void run_tails(void)
{
	const struct pair *unsignaled = &pairs[0], *unpolled = &pairs[1];
	const struct pair *held_up = &pairs[2], *full = &pairs[3];
	uint64_t at_rest_kib, inboxes[INBOXES];

	loop_open(&loop, SHARED_QUEUE);
	open_pairs(4);
	at_rest_kib = pinned_kib();
	for (uint64_t id = 0; id < 40; id++)
		require_ok(post_bytes(&loop, unsignaled->from,
				      IBV_WR_RDMA_WRITE, id, 0));
	require_ok(post_bytes(&loop, unpolled->from, IBV_WR_RDMA_WRITE, 77,
			      IBV_SEND_SIGNALED));
	await_pinned(at_rest_kib);
	require_eq(good_wc(loop.send_cq).wr_id, 77);
	for (uint32_t serial = 0; serial < 70; serial++)
		exchange(&loop, *unsignaled, serial);

	/* A send that waits for a receive keeps its WQE, however long. */
	for (int i = 0; i <= INBOXES; i++) {
		require_ok(post_bytes(&loop, held_up->from, IBV_WR_SEND, 88,
				      i == INBOXES ? IBV_SEND_SIGNALED : 0));
		if (i < INBOXES)
			inboxes[i] = good_wc(loop.recv_cq).wr_id;
	}
	for (int i = 0; i < 64; i++)
		require_ok(post_bytes(&loop, full->from, IBV_WR_SEND, 99, 0));
	/* In steps, so that a stalled guest still has time to sweep. */
	for (int i = 0; i < 40; i++)
		sleep_ms(100);
	require_ok(move_to(full->from, IBV_QPS_RESET));
	memset(loop.memory->in, 0xee, sizeof(loop.memory->in));
	require_ok(post_inbox(&loop, NULL, inboxes[0]));
	require_eq(good_wc(loop.recv_cq).qp_num, held_up->to->qp_num);
	require_ok(memcmp(loop.memory->in[inboxes[0]], loop.memory->out, 64));
	require_eq(good_wc(loop.send_cq).wr_id, 88);
	close_all(4);
}

/* For a cap of 64 KiB, which holds the rings of 16 of these QPs. */
void run_cap(void)
{
	uint64_t at_rest_kib;

	loop_open(&loop, SHARED_QUEUE);
	loop.cap = (struct ibv_qp_cap){ .max_send_wr = 64, .max_send_sge = 2 };
	open_pairs(40);
	at_rest_kib = pinned_kib();
	for (int i = 0; i < 40; i++) {
		exchange(&loop, pairs[i], (uint32_t)i);
		require_ok(post_bytes(&loop, pairs[i].from, IBV_WR_RDMA_WRITE,
				      0, 0));
		require(pinned_kib() <= at_rest_kib + 64);
	}
	close_all(40);
}

/* The peer uses a bad key, and the kernel fails a QP that has just sent. */
static void fail_pair(struct pair pair)
{
	struct ibv_sge sge = sge_of(&loop, loop.memory->out, 8);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .wr.rdma.rkey = ~loop.mr->rkey };

	exchange(&loop, pair, 0);
	require_ok(post(pair.to, &wr));
	require_eq(next_wc(loop.send_cq).status, IBV_WC_REM_ACCESS_ERR);
}

/* Twice round its rings, a reset, and round again. */
static void exercise(struct pair pair)
{
	for (int life = 0; life < 2; life++) {
		for (uint32_t serial = 0; serial < 150; serial++)
			exchange(&loop, pair, serial);
		require_ok(move_to(pair.from, IBV_QPS_RESET));
		require_ok(move_to(pair.to, IBV_QPS_RESET));
		loop_connect(&loop, pair.from, pair.to->qp_num);
		loop_connect(&loop, pair.to, pair.from->qp_num);
	}
	destroy_pair(pair);
}

/* 3,600 KiB of rings fail. Then QPs of both kinds work with static rings. */
void run_losses(void)
{
	struct ibv_srq *srq;
	uint64_t at_rest_kib;

	loop_open(&loop, SHARED_QUEUE);
	at_rest_kib = pinned_kib();
	for (int i = 0; i < 100; i++) {
		const struct pair pair = loop_pair(&loop);

		fail_pair(pair);
		destroy_pair(pair);
		require(pinned_kib() <= at_rest_kib + 1024 + 256);
	}
	exercise(loop_pair(&loop));

	srq = loop.srq;
	loop.srq = NULL;
	exercise(loop_pair(&loop));
	loop.srq = srq;
	close_all(0);
}

/* Idle QPs give their pages back while others come, send and go. */
void run_churn(void)
{
	uint64_t at_rest_kib, busy_kib;

	open_400_qps();
	at_rest_kib = pinned_kib();
	for (int i = 0; i < PAIRS / 2; i++)
		exchange(&loop, pairs[i], 0);
	busy_kib = pinned_kib() - at_rest_kib;
	for (int round = 0; pinned_kib() > at_rest_kib + busy_kib / 8;
	     round++) {
		const struct pair pair = loop_pair(&loop);

		require(round < 600);
		exchange(&loop, pair, 0);
		destroy_pair(pair);
		sleep_ms(100);
	}
	close_all(PAIRS);
}
