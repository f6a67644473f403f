// SPDX-License-Identifier: BSD-2-Clause
/* A QP is reset while another thread posts on it, which gets errors at worst. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "deep.h"

#define LIVES 8

struct poster {
	struct ibv_qp *qp;
	int (*post)(struct ibv_qp *qp);
	atomic_uint attempts;
	atomic_bool must_stop;
};

static int post_plain(struct ibv_qp *qp)
{
	return send_number(qp, 0, 0);
}

static struct ibv_qp_ex *start_send(struct ibv_qp *plain)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(plain);

	ibv_wr_start(qp);
	qp->wr_flags = 0;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, &(uint64_t){ 0 }, sizeof(uint64_t));
	return qp;
}

static int post_built(struct ibv_qp *qp)
{
	return ibv_wr_complete(start_send(qp));
}

static void *keep_posting(void *arg)
{
	struct poster *poster = arg;

	while (!poster->must_stop) {
		const int error = poster->post(poster->qp);

		require(!error || error == EINVAL || error == ENOMEM);
		if (++poster->attempts % DEPTH == 0)
			sched_yield();
	}
	return NULL;
}

static void await_attempts(struct poster *poster)
{
	const unsigned int before = poster->attempts;

	while (poster->attempts - before <= DEPTH)
		sleep_ms(1);
}

static void reset(struct pair pair)
{
	require_ok(move_to(pair.from, IBV_QPS_RESET));
	require_ok(move_to(pair.to, IBV_QPS_RESET));
	require_empty(loop.send_cq);
}

static void reconnect(struct pair pair)
{
	loop_connect(&loop, pair.to, pair.from->qp_num);
	loop_connect(&loop, pair.from, pair.to->qp_num);
}

static void reset_beside(struct pair pair, int (*post_one)(struct ibv_qp *))
{
	struct poster poster = { .qp = pair.from, .post = post_one };
	pthread_t thread;

	require_ok(pthread_create(&thread, NULL, keep_posting, &poster));
	for (int life = 0; life < LIVES; life++) {
		await_attempts(&poster);
		receive_number(pair, 0);
		reset(pair);
		await_attempts(&poster);
		require_eq(state_of(pair.from), IBV_QPS_RESET);
		reconnect(pair);
	}
	poster.must_stop = true;
	require_ok(pthread_join(thread, NULL));

	reset(pair);
	reconnect(pair);
	require_ok(send_number(pair.from, 5, IBV_SEND_SIGNALED));
	receive_number(pair, 5);
	require_eq(good_wc(loop.send_cq).wr_id, 5);
}

void run_resets(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET, .port_num = 1 };
	struct pair pair;

	deep_open();
	pair = loop_pair(&loop);
	reset_beside(pair, post_plain);

	/* One that the provider refuses drops nothing. */
	for (uint64_t id = 0; id < DEPTH; id++)
		require_ok(send_number(pair.from, id, 0));
	require_eq(ibv_modify_qp(pair.from, &attr, IBV_QP_STATE | IBV_QP_PORT),
		   EINVAL);
	for (uint64_t id = 0; id < DEPTH; id++)
		receive_number(pair, id);
	destroy_pair(pair);
	loop_close(&loop);
}

void run_built_resets(void)
{
	struct ibv_qp_init_attr_ex init;
	struct ibv_qp_ex *qp;
	struct pair pair;

	deep_open();
	init = usual_qp();
	init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.send_ops_flags = IBV_QP_EX_WITH_SEND;
	pair = pair_with(ibv_create_qp_ex(loop.context, &init));
	reset_beside(pair, post_built);

	qp = start_send(pair.from);
	reset(pair);
	require_eq(ibv_wr_complete(qp), EINVAL);
	destroy_pair(pair);
	loop_close(&loop);
}
