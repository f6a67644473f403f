// SPDX-License-Identifier: BSD-2-Clause
/* A channel wakes the program for its own completions, and for no others. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

#include "deep.h"

static bool is_readable(int timeout_ms)
{
	return poll(&(struct pollfd){ loop.channel->fd, POLLIN, 0 }, 1,
		    timeout_ms);
}

/* Leaves it unacknowledged. */
static void require_event(struct ibv_cq *expected)
{
	struct ibv_cq *cq;
	void *cq_context;

	require(is_readable(60000));
	require_ok(ibv_get_cq_event(loop.channel, &cq, &cq_context));
	require(cq == expected && cq_context == cq->cq_context);
	require(cq->channel == loop.channel);
}

static void require_no_event(void)
{
	struct ibv_cq *cq;
	void *unused;

	require(!is_readable(50));
	require_eq(ibv_get_cq_event(loop.channel, &cq, &unused), -1);
	require_eq(errno, EAGAIN);
}

void run_wakes(void)
{
	struct pair pair;

	deep_open();
	require_ok(fcntl(loop.channel->fd, F_SETFL, O_NONBLOCK));
	pair = loop_pair(&loop);

	/* No unsignaled send wakes it, and it need not poll for them to go. */
	require_ok(ibv_req_notify_cq(loop.send_cq, 0));
	for (uint64_t id = 0; id < DEPTH - 1; id++)
		require_ok(send_number(pair.from, id, 0));
	for (uint64_t id = 0; id < DEPTH - 1; id++)
		receive_number(pair, id);
	require_no_event();
	require_ok(send_number(pair.from, 7, IBV_SEND_SIGNALED));
	receive_number(pair, 7);
	require_event(loop.send_cq);
	require_eq(good_wc(loop.send_cq).wr_id, 7);

	/* One event for each arming, even if the program polls first. */
	exchange(&loop, pair, 1);
	require_no_event();
	for (uint32_t serial = 0; serial < 20; serial++) {
		require_ok(ibv_req_notify_cq(loop.send_cq, 0));
		exchange(&loop, pair, serial);
		require_event(loop.send_cq);
	}
	/* And even if it arms again before it has read the last. */
	for (uint32_t serial = 0; serial < 10; serial++) {
		require_ok(ibv_req_notify_cq(loop.send_cq, 0));
		exchange(&loop, pair, serial);
		require_ok(ibv_req_notify_cq(loop.send_cq, 0));
		require_event(loop.send_cq);
		exchange(&loop, pair, serial);
		require_event(loop.send_cq);
	}
	require_no_event();

	require_ok(ibv_req_notify_cq(loop.recv_cq, 1));
	exchange(&loop, pair, 1);
	require_no_event();
	require_ok(send_number(pair.from, 8, IBV_SEND_SOLICITED));
	receive_number(pair, 8);
	require_event(loop.recv_cq);

	/* A late event does not use up the next arming, nor change its kind. */
	for (int serial = 0; serial < 10; serial++) {
		require_ok(ibv_req_notify_cq(loop.recv_cq, serial % 2));
		require_ok(send_number(pair.from, 8, IBV_SEND_SOLICITED));
		receive_number(pair, 8);
		require_ok(ibv_req_notify_cq(loop.recv_cq, 1));
		require_event(loop.recv_cq);
		exchange(&loop, pair, 1);
		require_no_event();
		require_ok(send_number(pair.from, 9, IBV_SEND_SOLICITED));
		receive_number(pair, 9);
		require_event(loop.recv_cq);
	}

	/* One that never fired gives no event once it is widened. */
	require_ok(ibv_req_notify_cq(loop.recv_cq, 1));
	exchange(&loop, pair, 1);
	require_ok(ibv_req_notify_cq(loop.recv_cq, 0));
	exchange(&loop, pair, 1);
	require_event(loop.recv_cq);
	exchange(&loop, pair, 1);
	require_no_event();

	ibv_ack_cq_events(loop.send_cq, 41);
	ibv_ack_cq_events(loop.recv_cq, 22);
	destroy_pair(pair);
	loop_close(&loop);
}

static void *read_event(void *unused)
{
	struct ibv_cq *cq;

	require_ok(ibv_get_cq_event(loop.channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	return cq;
}

void run_channels(void)
{
	pthread_t reader;
	struct pair pair;
	void *result;

	deep_open();
	pair = loop_pair(&loop);

	/* A reader that is cancelled leaves the channel to the next. */
	require_ok(pthread_create(&reader, NULL, read_event, NULL));
	sleep_ms(20);
	require_ok(pthread_cancel(reader));
	require_ok(pthread_join(reader, &result));
	require(result == PTHREAD_CANCELED);
	require_ok(pthread_create(&reader, NULL, read_event, NULL));
	require_ok(ibv_req_notify_cq(loop.recv_cq, 0));
	exchange(&loop, pair, 1);
	require_ok(pthread_join(reader, &result));
	require(result == loop.recv_cq);
	require(!is_readable(0));

	/* An event outlives a refused destroy, and goes with a real one. */
	require_ok(ibv_req_notify_cq(loop.recv_cq, 0));
	exchange(&loop, pair, 1);
	require(is_readable(60000));
	require_eq(ibv_destroy_cq(loop.recv_cq), EBUSY);
	require(is_readable(0));
	destroy_pair(pair);
	require_ok(ibv_destroy_cq(loop.recv_cq));
	require(!is_readable(0));
	require(loop.recv_cq = ibv_create_cq(loop.context, 1, NULL, NULL, 0));
	loop_close(&loop);
}

static void *await_removal(void *unused)
{
	struct ibv_cq *cq;

	require(is_readable(60000));
	require_eq(ibv_get_cq_event(loop.channel, &cq, &unused), -1);
	require_eq(errno, EIO);
	return NULL;
}

void run_removal_from_sleeper(void)
{
	int (*remove_device)(void) = dlsym(RTLD_DEFAULT, "dca_nic_remove");
	pthread_t sleeper;
	struct pair pair;

	deep_open();
	pair = loop_pair(&loop);
	for (uint64_t id = 0; id < DEPTH; id++)
		require_ok(send_number(pair.from, id, 0));
	require_ok(pthread_create(&sleeper, NULL, await_removal, NULL));
	require_ok(remove_device());
	require_ok(pthread_join(sleeper, NULL));
	require_ok(ibv_close_device(loop.context));
	free(loop.memory);
}
