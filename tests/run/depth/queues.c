// SPDX-License-Identifier: BSD-2-Clause
/* What ibv_post_send() takes, and what becomes of it. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "deep.h"

static void fill(struct ibv_qp *qp, uint64_t count, unsigned int flags)
{
	for (uint64_t id = 0; id < count; id++)
		require_ok(send_number(qp, id, flags));
}

/* The whole depth goes out in order, though nobody polls the send CQ. */
void run_order(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct pair pair;
	uint64_t count = 0;
	int error;

	deep_open();
	pair = loop_pair(&loop);
	require_ok(ibv_query_qp(pair.from, &attr, IBV_QP_CAP, &init));
	require(attr.cap.max_send_wr >= DEPTH && init.cap.max_send_wr >= DEPTH);

	while (!(error = send_number(pair.from, count,
				     count % 50 == 49 ? IBV_SEND_SIGNALED : 0)))
		count++;
	require_eq(error, ENOMEM);
	require(count >= DEPTH && count < 2 * DEPTH);
	for (uint64_t id = 0; id < count; id++)
		receive_number(pair, id);
	for (uint64_t id = 49; id < count; id += 50)
		require_eq(good_wc(loop.send_cq).wr_id, id);
	require_empty(loop.send_cq);
	for (uint32_t serial = 0; serial < 20; serial++)
		exchange(&loop, pair, serial);
	destroy_pair(pair);
	loop_close(&loop);
}

/* A request that would have to wait is refused as one that would not. */
void run_bad_requests(void)
{
	struct ibv_sge sges[64];
	struct ibv_send_wr *bad, second, first;
	struct pair pair;

	deep_open();
	pair = loop_pair(&loop);
	for (size_t i = 0; i < LENGTH(sges); i++)
		sges[i] = sge_of(&loop, loop.memory->out, 2 * MESSAGE_SIZE);
	first = (struct ibv_send_wr){
		.next = &second,
		.opcode = IBV_WR_RDMA_WRITE,
		.wr.rdma = { (uintptr_t)loop.memory->in, loop.mr->rkey },
	};
	for (int round = 0; round < 2; round++) {
		second = (struct ibv_send_wr){ .sg_list = sges,
					       .num_sge = LENGTH(sges),
					       .opcode = IBV_WR_SEND };
		require(ibv_post_send(pair.from, &first, &bad) &&
			bad == &second);
		second.num_sge = 1;
		second.send_flags = IBV_SEND_INLINE;
		require(ibv_post_send(pair.from, &first, &bad) &&
			bad == &second);
		if (!round)
			fill(pair.from, DEPTH / 2, 0);
	}
	require_ok(send_number(pair.from, DEPTH / 2, IBV_SEND_SIGNALED));
	for (uint64_t id = 0; id <= DEPTH / 2; id++)
		receive_number(pair, id);
	require_eq(good_wc(loop.send_cq).wr_id, DEPTH / 2);
	destroy_pair(pair);
	loop_close(&loop);
}

/* In ERR each request is flushed, in order, and wakes a program that sleeps. */
void run_flush(void)
{
	struct ibv_cq *cq;
	struct pair pair;
	void *unused;

	deep_open();
	pair = loop_pair(&loop);
	fill(pair.from, DEPTH, IBV_SEND_SIGNALED);
	require_ok(ibv_req_notify_cq(loop.send_cq, 0));
	require_ok(move_to(pair.from, IBV_QPS_ERR));
	require_ok(ibv_get_cq_event(loop.channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	for (uint64_t id = 0; id < DEPTH; id++) {
		const struct ibv_wc wc = next_wc(cq);

		require_eq(wc.status, IBV_WC_WR_FLUSH_ERR);
		require_eq(wc.wr_id, id);
	}
	require_empty(cq);
	destroy_pair(pair);
	loop_close(&loop);
}

/* RESET drops what was posted, with no completion, and the QP starts afresh. */
void run_reuse(void)
{
	struct pair pair;

	deep_open();
	pair = loop_pair(&loop);
	for (int life = 0; life < 3; life++) {
		fill(pair.from, DEPTH - 1, 0);
		require_ok(
			send_number(pair.from, DEPTH - 1, IBV_SEND_SIGNALED));
		for (uint64_t id = 0; id < DEPTH; id++)
			receive_number(pair, id);
		require_eq(good_wc(loop.send_cq).wr_id, DEPTH - 1);

		fill(pair.from, DEPTH, IBV_SEND_SIGNALED);
		require_ok(post_inbox(&loop, pair.from, 2));
		require_ok(move_to(pair.from, IBV_QPS_RESET));
		require_ok(move_to(pair.to, IBV_QPS_RESET));
		require_eq(state_of(pair.from), IBV_QPS_RESET);
		require_empty(loop.send_cq);
		require_empty(loop.recv_cq);
		loop_connect(&loop, pair.from, pair.to->qp_num);
		loop_connect(&loop, pair.to, pair.from->qp_num);
	}
	destroy_pair(pair);
	loop_close(&loop);
}

/* Objects in use stay, and a program need not destroy what it made. */
void run_close(void)
{
	struct pair pair;

	deep_open();
	pair = loop_pair(&loop);
	fill(pair.from, DEPTH, 0);
	require_eq(ibv_destroy_cq(loop.send_cq), EBUSY);
	require_eq(ibv_destroy_cq(loop.recv_cq), EBUSY);
	require_eq(ibv_destroy_comp_channel(loop.channel), EBUSY);
	for (uint64_t id = 0; id < DEPTH / 2; id++)
		receive_number(pair, id);
	require_ok(ibv_close_device(loop.context));
	free(loop.memory);
}

#define CROWD 20

/* More QPs than their CQ has entries wait for their peers, and one more sends. */
void run_crowd(void)
{
	struct ibv_qp_init_attr_ex init;
	struct pair pairs[CROWD];

	deep_open();
	init = usual_qp();
	require(init.send_cq = ibv_create_cq(loop.context, 16, NULL, NULL, 0));
	for (uint64_t i = 0; i < CROWD; i++) {
		struct ibv_qp_init_attr_ex copy = init;

		pairs[i] = pair_with(ibv_create_qp_ex(loop.context, &copy));
		require_ok(send_number(pairs[i].from, i, 0));
	}
	for (uint64_t i = CROWD; i--;)
		receive_number(pairs[i], i);
	for (int i = 0; i < CROWD; i++)
		destroy_pair(pairs[i]);
	require_ok(ibv_destroy_cq(init.send_cq));
	loop_close(&loop);
}

#define POSTERS 3
#define WRITES 2000U

static unsigned int completions[POSTERS];

/* Each takes whatever completes, while the others make and destroy QPs. */
static void *post_and_poll(void *arg)
{
	const unsigned int *done = arg;
	const uint64_t own = (uint64_t)(done - completions);
	struct pair pair = loop_pair(&loop);
	struct ibv_wc wc;

	for (unsigned int sent = 0, seen = 0; seen < WRITES / 50;) {
		seen = __atomic_load_n(done, __ATOMIC_ACQUIRE);
		if (sent < WRITES && sent - 50 * seen < DEPTH) {
			require_ok(post_bytes(
				&loop, pair.from, IBV_WR_RDMA_WRITE, own,
				++sent % 50 ? 0 : IBV_SEND_SIGNALED));
			if (sent % 100 == 0)
				destroy_pair(loop_pair(&loop));
		} else if (ibv_poll_cq(loop.send_cq, 1, &wc)) {
			require(!wc.status && wc.wr_id < POSTERS);
			__atomic_fetch_add(&completions[wc.wr_id], 1,
					   __ATOMIC_RELEASE);
		} else {
			sleep_ms(1);
		}
	}
	destroy_pair(pair);
	return NULL;
}

void run_posters(void)
{
	pthread_t threads[POSTERS];

	deep_open();
	for (int i = 0; i < POSTERS; i++)
		require_ok(pthread_create(&threads[i], NULL, post_and_poll,
					  &completions[i]));
	for (int i = 0; i < POSTERS; i++) {
		require_ok(pthread_join(threads[i], NULL));
		require_eq(completions[i], WRITES / 50);
	}
	require_empty(loop.send_cq);
	loop_close(&loop);
}

#define RESTING_QPS 200
#define RESTING_DEPTH 1000U

/* Prints the KiB that each QP holds at rest, having sent all that it asked for. */
void run_rest(void)
{
	struct pair pairs[RESTING_QPS / 2];
	uint64_t before_kib;

	deep_open();
	loop.cap = (struct ibv_qp_cap){ .max_send_wr = RESTING_DEPTH,
					.max_recv_wr = 1,
					.max_send_sge = 1,
					.max_recv_sge = 1,
					.max_inline_data = 64 };
	before_kib = resident_kib();
	for (size_t i = 0; i < LENGTH(pairs); i++)
		pairs[i] = loop_pair(&loop);
	for (int i = 0; i < RESTING_QPS; i++) {
		struct ibv_qp *qp = i % 2 ? pairs[i / 2].to : pairs[i / 2].from;

		for (uint64_t id = 1; id <= RESTING_DEPTH; id++)
			require_ok(post_bytes(
				&loop, qp, IBV_WR_RDMA_WRITE, id,
				IBV_SEND_INLINE | (id == RESTING_DEPTH ?
							   IBV_SEND_SIGNALED :
							   0)));
		require_eq(good_wc(loop.send_cq).wr_id, RESTING_DEPTH);
	}
	sleep_ms(2000);
	printf("%" PRIu64 " KiB resident for each QP\n",
	       (resident_kib() - before_kib + RESTING_QPS - 1) / RESTING_QPS);
	for (size_t i = 0; i < LENGTH(pairs); i++)
		destroy_pair(pairs[i]);
	loop_close(&loop);
}
