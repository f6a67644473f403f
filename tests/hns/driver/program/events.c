// SPDX-License-Identifier: BSD-2-Clause
/* Events, and the failures that only the stand-in can be made to have. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "loop.h"

static struct loop loop;

static struct ibv_async_event await_event(enum ibv_event_type type)
{
	struct ibv_async_event event;

	for (;;) {
		require_ok(ibv_get_async_event(loop.context, &event));
		if (event.event_type == type)
			return event;
		ibv_ack_async_event(&event);
	}
}

static void send_and_repost(struct pair pair, unsigned int flags)
{
	require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, 0,
			      flags | IBV_SEND_SIGNALED));
	good_wc(loop.send_cq);
	require_ok(post_inbox(&loop, NULL, good_wc(loop.recv_cq).wr_id));
}

/* More rounds than the arm sequence has values. */
static void check_solicited(struct pair pair)
{
	struct ibv_cq *cq;
	void *context;

	for (int round = 0; round < 6; round++) {
		require_ok(ibv_req_notify_cq(loop.recv_cq, 1));
		send_and_repost(pair, 0);
		require_ok(fcntl(loop.channel->fd, F_SETFL, O_NONBLOCK));
		require_eq(ibv_get_cq_event(loop.channel, &cq, &context), -1);
		require_eq(errno, EAGAIN);
		require_ok(fcntl(loop.channel->fd, F_SETFL, 0));
		send_and_repost(pair, IBV_SEND_SOLICITED);
		require_ok(ibv_get_cq_event(loop.channel, &cq, &context));
		require(cq == loop.recv_cq && context == &loop);
		ibv_ack_cq_events(cq, 1);
	}
}

static void check_srq_limit(struct pair pair)
{
	struct ibv_srq_attr attr = { .srq_limit = INBOXES };
	struct ibv_async_event event;

	require_ok(ibv_modify_srq(loop.srq, &attr, IBV_SRQ_LIMIT));
	require_ok(ibv_query_srq(loop.srq, &attr));
	require_eq(attr.srq_limit, INBOXES);
	send_and_repost(pair, 0);
	event = await_event(IBV_EVENT_SRQ_LIMIT_REACHED);
	require(event.element.srq == loop.srq);
	ibv_ack_async_event(&event);
}

static void check_invalidate(struct pair pair)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_INV,
				  .send_flags = IBV_SEND_SIGNALED };
	struct ibv_mr *mr =
		ibv_reg_mr(loop.pd, loop.memory, 64, IBV_ACCESS_REMOTE_READ);
	struct ibv_wc wc;

	require(mr);
	wr.invalidate_rkey = mr->rkey;
	require_ok(post(pair.from, &wr));
	good_wc(loop.send_cq);
	wc = good_wc(loop.recv_cq);
	require(wc.wc_flags & IBV_WC_WITH_INV);
	require_eq(wc.invalidated_rkey, mr->rkey);
	require_ok(post_inbox(&loop, NULL, wc.wr_id));
	require_ok(ibv_dereg_mr(mr));
}

static void check_general_error(struct pair pair)
{
	set_control("general_errors", "1");
	require_ok(post_bytes(&loop, pair.from, IBV_WR_RDMA_WRITE, 0, 0));
	require_eq(next_wc(loop.send_cq).status, IBV_WC_GENERAL_ERR);
	exchange(&loop, pair, 0);
}

static void raise_fatal(const struct ibv_qp *qp)
{
	char number[16];

	snprintf(number, sizeof(number), "%u", qp->qp_num);
	set_control("fatal_qp", number);
}

static bool was_acked;

static void *ack_later(void *event)
{
	sleep_ms(200);
	__atomic_store_n(&was_acked, true, __ATOMIC_RELAXED);
	ibv_ack_async_event(event);
	return NULL;
}

static void check_fatal(struct pair pair)
{
	struct ibv_async_event event;
	pthread_t thread;

	set_control("paused", "1");
	require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, 1, 0));
	raise_fatal(pair.from);
	set_control("paused", "0");
	event = await_event(IBV_EVENT_QP_FATAL);
	require(event.element.qp == pair.from);
	require_eq(pair.from->state, IBV_QPS_ERR);
	require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, 2, 0));
	for (int id = 1; id <= 2; id++) {
		const struct ibv_wc wc = next_wc(loop.send_cq);

		require_eq(wc.wr_id, id);
		require_eq(wc.status, IBV_WC_WR_FLUSH_ERR);
	}

	require_ok(pthread_create(&thread, NULL, ack_later, &event));
	destroy_pair(pair);
	require(__atomic_load_n(&was_acked, __ATOMIC_RELAXED));
	pthread_join(thread, NULL);
}

/* An event that is read late says nothing about the QP's new connection. */
static void check_late_event(struct pair pair)
{
	struct ibv_async_event event;

	raise_fatal(pair.from);
	require_ok(move_to(pair.from, IBV_QPS_RESET));
	require_ok(move_to(pair.to, IBV_QPS_RESET));
	loop_connect(&loop, pair.from, pair.to->qp_num);
	loop_connect(&loop, pair.to, pair.from->qp_num);
	event = await_event(IBV_EVENT_QP_FATAL);
	ibv_ack_async_event(&event);
	exchange(&loop, pair, 0);
}

static void check_overrun(void)
{
	struct ibv_async_event event;
	struct pair pairs[5];

	for (size_t i = 0; i < LENGTH(pairs); i++) {
		pairs[i] = loop_pair(&loop);
		for (int sends = 0; sends < 60; sends++)
			require_ok(post_bytes(&loop, pairs[i].from,
					      IBV_WR_RDMA_WRITE, 0,
					      IBV_SEND_SIGNALED));
	}
	event = await_event(IBV_EVENT_CQ_ERR);
	require(event.element.cq == loop.send_cq);
	ibv_ack_async_event(&event);
	for (size_t i = 0; i < LENGTH(pairs); i++)
		destroy_pair(pairs[i]);
}

void run_events(void)
{
	struct pair pair;

	loop_open(&loop, SHARED_QUEUE);
	pair = loop_pair(&loop);
	check_solicited(pair);
	check_srq_limit(pair);
	check_invalidate(pair);
	check_general_error(pair);
	check_late_event(pair);
	check_fatal(pair);
	check_overrun();
	loop_close(&loop);
}

static void *flush_while_cancelled(void *qp)
{
	require_ok(pthread_cancel(pthread_self()));
	require_ok(move_to(qp, IBV_QPS_ERR));
	pthread_testcancel();
	return NULL;
}

/*
 * Each of these makes the driver warn, with its locks held. The thread must not
 * be cancelled there, and the warnings must not crowd out the refusal after them.
 */
void run_warnings(void)
{
	loop_open(&loop, SHARED_QUEUE);
	/* Rings so small that all of these QPs stay under the bound on losses. */
	loop.cap = (struct ibv_qp_cap){ .max_send_wr = 64, .max_send_sge = 2 };
	for (int i = 0; i < 70; i++) {
		const struct pair pair = loop_pair(&loop);
		pthread_t thread;
		void *result;

		exchange(&loop, pair, 0);
		raise_fatal(pair.from);
		require_ok(pthread_create(&thread, NULL, flush_while_cancelled,
					  pair.from));
		require_ok(pthread_join(thread, &result));
		require(result == PTHREAD_CANCELED);
		require_eq(pair.from->state, IBV_QPS_ERR);
		destroy_pair(pair);
	}
	require_eq(ibv_resize_cq(loop.send_cq, 512), EOPNOTSUPP);
	loop_close(&loop);
}
