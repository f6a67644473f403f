// SPDX-License-Identifier: BSD-2-Clause
/* Threads that send at once, beside upkeep, and while the device goes away. */
#include <pthread.h>

#include "loop.h"

#define SENDERS 3
#define BURST 20

struct sender {
	pthread_t thread;
	struct pair pair;
	unsigned int pause_ms;
	uint64_t posted, completed; /* Any thread may poll a completion. */
};

static struct loop loop;
static struct sender senders[SENDERS];
static bool is_over;

static uint64_t completed_by(const struct sender *sender)
{
	return __atomic_load_n(&sender->completed, __ATOMIC_RELAXED);
}

/* Gives false at the first error of any kind. */
static bool send_burst(struct sender *sender)
{
	struct ibv_wc wc;

	for (int i = 0; i < BURST; i++, sender->posted++) {
		if (post_bytes(&loop, sender->pair.from, IBV_WR_RDMA_WRITE,
			       (uint64_t)(sender - senders), IBV_SEND_SIGNALED))
			return false;
	}
	while (completed_by(sender) < sender->posted) {
		const int count = ibv_poll_cq(loop.send_cq, 1, &wc);

		if (count < 0 || (count && wc.status))
			return false;
		if (count)
			__atomic_fetch_add(&senders[wc.wr_id].completed, 1,
					   __ATOMIC_RELAXED);
		else
			sleep_ms(1);
	}
	return true;
}

/* Gives non-NULL if it ended in an error. */
static void *send_until_over(void *arg)
{
	struct sender *sender = arg;

	while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
		if (!send_burst(sender))
			return sender;
		sleep_ms(sender->pause_ms);
	}
	return NULL;
}

static void start(enum receives receives, unsigned int pause_ms)
{
	loop_open(&loop, receives);
	for (unsigned int i = 0; i < SENDERS; i++) {
		senders[i] = (struct sender){ .pair = loop_pair(&loop),
					      .pause_ms = 1 + i * pause_ms };
		if (receives == OWN_QUEUES)
			require_ok(post_inbox(&loop, senders[i].pair.from, 0));
	}
	for (int i = 0; i < SENDERS; i++)
		require_ok(pthread_create(&senders[i].thread, NULL,
					  send_until_over, &senders[i]));
	for (int i = 0; i < SENDERS; i++) {
		while (completed_by(&senders[i]) < BURST)
			sleep_ms(10);
	}
}

static void finish(bool in_errors)
{
	for (int i = 0; i < SENDERS; i++) {
		void *failed;

		require_ok(pthread_join(senders[i].thread, &failed));
		require_eq(failed != NULL, in_errors);
	}
	for (int i = 0; i < SENDERS; i++)
		destroy_pair(senders[i].pair);
	loop_close(&loop);
	require_eq(pinned_kib(), 0);
}

/* Queries and modifies meet ATTACH and DETACH, which are made slow. */
void run_threads(void)
{
	struct ibv_qp_attr attr = { .min_rnr_timer = 12 };
	const uint64_t since = now_ns();

	set_control("method_delay_ms", "30");
	start(SHARED_QUEUE, 700);
	while (now_ns() - since < 5 * SECOND) {
		for (int i = 0; i < SENDERS; i++) {
			struct ibv_qp *qp = senders[i].pair.from;

			require_eq(state_of(qp), IBV_QPS_RTS);
			require_ok(
				ibv_modify_qp(qp, &attr, IBV_QP_MIN_RNR_TIMER));
		}
		destroy_pair(loop_pair(&loop));
	}
	set_control("method_delay_ms", "0");
	__atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
	finish(false);
}

/* Removal waits for nobody, so this may read the fatal event at leisure. */
static void remove_under_load(enum receives receives)
{
	struct ibv_async_event event;

	start(receives, 0);
	set_control("state", "absent");
	do {
		require_ok(ibv_get_async_event(loop.context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
	require_eq(post_bytes(&loop, senders[0].pair.to, IBV_WR_SEND, 0, 0),
		   EIO);
	require_eq(post_inbox(&loop, senders[0].pair.to, 0), EIO);
	finish(true);
	set_control("state", "present");
}

void run_removal(void)
{
	remove_under_load(SHARED_QUEUE);

	/* No event is read, and no status bit tells these QPs of the loss. */
	sleep_ms(1000);
	start(OWN_QUEUES, 0);
	set_control("state", "absent");
	finish(true);
	set_control("state", "present");
}

void run_reset(void)
{
	start(SHARED_QUEUE, 0);
	set_control("state", "resetting");
	require_eq(post_bytes(&loop, senders[0].pair.to, IBV_WR_SEND, 0, 0),
		   EIO);
	require_eq(ibv_req_notify_cq(loop.recv_cq, 0), EIO);
	set_control("state", "absent");
	finish(true);
	set_control("state", "present");
}
