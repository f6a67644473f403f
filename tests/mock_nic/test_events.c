// SPDX-License-Identifier: BSD-2-Clause
/* Completion channels, progress with no call from the program, and threads. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"
#include "runner.h"

#define THREADS 4
#define MESSAGES 2000

static struct ibv_comp_channel *channel;

static void use_channel(void)
{
	struct ibv_qp_init_attr init = qp_init();

	channel = ibv_create_comp_channel(context);
	init.send_cq = init.recv_cq =
		ibv_create_cq(context, 16, &channel, channel, 0);
	use_pair(qp_init(), init);
}

static void *take_event(void *unused)
{
	struct ibv_cq *cq;
	void *cq_context;

	assert_zero(ibv_get_cq_event(channel, &cq, &cq_context));
	ck_assert(cq == server->recv_cq && cq_context == &channel);
	ibv_ack_cq_events(cq, 1);
	return unused;
}

static void deliver(unsigned int flags)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, 0);

	wr.send_flags |= flags;
	assert_zero(post_receive(0, 1));
	assert_zero(post(client, wr, sge_of(out, 1)));
	ck_assert_int_eq(dca_nic_run(), 1);
}

START_TEST(arming_gives_one_event_for_a_later_completion)
{
	use_channel();
	deliver(IBV_SEND_SOLICITED);
	assert_zero(ibv_req_notify_cq(server->recv_cq, _i));
	ck_assert(!is_readable(channel->fd));
	deliver(0);
	ck_assert_int_eq(is_readable(channel->fd), !_i);
	deliver(IBV_SEND_SOLICITED);
	take_event(NULL);
	deliver(IBV_SEND_SOLICITED);
	ck_assert(!is_readable(channel->fd));

	assert_zero(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	ck_assert_int_eq(ibv_get_cq_event(channel, NULL, NULL), -1);
	ck_assert_int_eq(errno, EAGAIN);
}
END_TEST

START_TEST(unread_events_go_with_their_object)
{
	struct ibv_cq *cq;

	use_channel();
	cq = server->recv_cq;
	assert_zero(ibv_req_notify_cq(cq, 0));
	deliver(0);
	assert_zero(dca_nic_kill(server));
	ck_assert(is_readable(channel->fd) && is_readable(context->async_fd));
	ck_assert_int_eq(ibv_destroy_comp_channel(channel), EBUSY);
	assert_zero(ibv_destroy_qp(server));
	assert_zero(ibv_destroy_cq(cq));
	ck_assert(!is_readable(channel->fd) && !is_readable(context->async_fd));
	assert_zero(ibv_destroy_comp_channel(channel));
}
END_TEST

/* The second kind meets an RNR first, so only a timer can bring its message. */
START_TEST(a_sleeper_is_woken_with_no_call_from_anybody)
{
	pthread_t sleeper;

	use_channel();
	set_flags(0);
	assert_zero(ibv_req_notify_cq(server->recv_cq, 0));
	assert_zero(pthread_create(&sleeper, NULL, take_event, NULL));
	if (_i) {
		assert_zero(post_send(1, 1));
		while (nic_stats().rnr_naks < 2)
			sched_yield();
	}
	assert_zero(post_receive(2, 1));
	if (!_i)
		assert_zero(post_send(1, 1));
	assert_zero(pthread_join(sleeper, NULL));
	expect(server, 2, 0);
}
END_TEST

START_TEST(a_sleeper_can_be_cancelled)
{
	pthread_t sleeper;
	void *result;

	use_channel();
	assert_zero(pthread_create(&sleeper, NULL, take_event, NULL));
	usleep(1000);
	assert_zero(pthread_cancel(sleeper));
	assert_zero(pthread_join(sleeper, &result));
	ck_assert_ptr_eq(result, PTHREAD_CANCELED);
	assert_zero(ibv_req_notify_cq(server->recv_cq, 0));
	deliver(0);
	take_event(NULL);
	ck_assert(!is_readable(channel->fd));
}
END_TEST

static void *await_failure(void *unused)
{
	struct ibv_cq *cq;
	void *cq_context;

	(void)unused;
	return ibv_get_cq_event(channel, &cq, &cq_context) ? channel : NULL;
}

START_TEST(a_sleeper_is_woken_by_a_removal)
{
	pthread_t sleeper;
	void *result;

	use_channel();
	assert_zero(pthread_create(&sleeper, NULL, await_failure, NULL));
	usleep(10000);
	assert_zero(dca_nic_remove());
	assert_zero(pthread_join(sleeper, &result));
	ck_assert_ptr_eq(result, channel);
}
END_TEST

/* It has no thread until it posts. */
START_TEST(a_forked_child_has_a_device_of_its_own)
{
	pid_t child;
	int status;

	assert_zero(post_receive(2, 1));
	child = fork();
	if (!child) {
		set_flags(0);
		post_send(1, 1);
		while (dca_nic_pending_sends(client))
			sched_yield();
		_exit(in[0] != out[0]);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	assert_zero(status);
	ck_assert_int_eq(dca_nic_posted_receives(server), 1);
}
END_TEST

/* Check's assertions are slow, so it returns what went wrong. */
static void *add_many(void *qp)
{
	struct ibv_send_wr wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 0), *bad;
	uint64_t fetched;
	struct ibv_mr *mr = ibv_reg_mr(pd, &fetched, sizeof(fetched),
				       IBV_ACCESS_LOCAL_WRITE);
	struct ibv_sge sge = { (uintptr_t)&fetched, sizeof(fetched), mr->lkey };
	struct ibv_wc wc;

	wr.wr.atomic.compare_add = 1;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	for (uint64_t i = 0; i < MESSAGES; i++) {
		if (ibv_post_send(qp, &wr, &bad) ||
		    ibv_poll_cq(((struct ibv_qp *)qp)->send_cq, 1, &wc) != 1 ||
		    wc.status || fetched < i)
			return qp;
	}
	return ibv_dereg_mr(mr) ? qp : NULL;
}

START_TEST(threads_share_the_device)
{
	pthread_t threads[THREADS];
	void *failed;

	set_flags(0);
	for (int i = 0; i < THREADS; i++) {
		use_pair(qp_init(), qp_init());
		assert_zero(
			pthread_create(&threads[i], NULL, add_many, client));
	}
	for (int i = 0; i < THREADS; i++) {
		assert_zero(pthread_join(threads[i], &failed));
		ck_assert_ptr_null(failed);
	}
	ck_assert_uint_eq(*(uint64_t *)(void *)in,
			  (uint64_t)THREADS * MESSAGES);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = rig_suite("events", &tests);

	tcase_add_loop_test(
		tests, arming_gives_one_event_for_a_later_completion, 0, 2);
	tcase_add_test(tests, unread_events_go_with_their_object);
	tcase_add_loop_test(tests, a_sleeper_is_woken_with_no_call_from_anybody,
			    0, 2);
	tcase_add_test(tests, a_sleeper_can_be_cancelled);
	tcase_add_test(tests, a_sleeper_is_woken_by_a_removal);
	tcase_add_test(tests, a_forked_child_has_a_device_of_its_own);
	tcase_add_test(tests, threads_share_the_device);
	return suite;
}
