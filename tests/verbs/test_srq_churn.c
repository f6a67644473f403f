// SPDX-License-Identifier: BSD-2-Clause
/* The SRQ under random traffic, and on several threads, loses and repeats nothing. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "wrapped.h"

#define LEAST 4
#define MOST 128
#define PEERS 4
#define MOST_HELD 24
#define STEPS 4000
#define MESSAGES 20000

static struct dca_verbs_srq *srq;
static unsigned int seed;

/* A message is its number among its peer's. */
static struct peer {
	struct link link;
	uint32_t sent, received;
	bool is_arriving;
} peers[PEERS];

static struct held_lease {
	uint64_t id;
	uint32_t text;
} held[MOST_HELD];
static uint32_t held_count;

static uint32_t below(uint32_t limit)
{
	return (uint32_t)rand_r(&seed) % limit;
}

static void connect_peer(struct peer *peer)
{
	*peer = (struct peer){ .link = open_link((struct dca_verbs_qp_attr){
				       .user_data = (uint64_t)(peer - peers),
				       .depth = 16 }) };
}

static void open_all(struct dca_pool_attr pool_attr)
{
	const struct dca_verbs_srq_attr attr = { .struct_size = sizeof(attr),
						 .min_posted = LEAST,
						 .max_posted = MOST };

	set_nic_flag(DCA_NIC_LOSES_ARRIVING, true);
	open_cq(pool_attr, 4 * MOST, 16);
	assert_ok(dca_verbs_srq_create(pool, &attr, &srq));
	link_init.srq = dca_verbs_srq_handle(srq);
	for (int i = 0; i < PEERS; i++)
		connect_peer(&peers[i]);
}

static void close_all_peers(void)
{
	for (int i = 0; i < PEERS; i++)
		close_link(peers[i].link);
	assert_ok(dca_verbs_srq_destroy(srq));
	ck_assert_uint_eq(pool_stats().leases, 0);
}

static uint32_t text_of(uint64_t id)
{
	struct dca_lease lease;
	uint32_t text;

	assert_ok(dca_lease_find(pool, id, &lease));
	memcpy(&text, lease.addr, sizeof(text));
	return text;
}

static void finish_arriving(struct peer *peer)
{
	if (peer->is_arriving)
		nic_end_receive(peer->link.real);
	peer->is_arriving = false;
}

static void arrive(struct peer *peer, uint32_t count)
{
	for (; count; count--) {
		finish_arriving(peer);
		peer->is_arriving =
			nic_begin_receive(peer->link.real, peer->sent);
		peer->sent += peer->is_arriving;
	}
}

/* A lease that the caller holds must not have been posted again. */
static void put_one(void)
{
	struct held_lease *lease = &held[below(held_count)];

	require(text_of(lease->id) == lease->text);
	assert_ok(dca_lease_put(pool, lease->id));
	*lease = held[--held_count];
}

static int poll_some(int max)
{
	struct ibv_wc batch[MOST];
	int count = dca_verbs_poll_cq(cq, max, batch);

	require(count >= 0);
	for (const struct ibv_wc *wc = batch; wc < batch + count; wc++) {
		uint64_t index;

		require(!wc->status && wc->opcode == IBV_WC_RECV);
		assert_ok(dca_verbs_cq_find_qp(cq, wc->qp_num, &index));
		require(text_of(wc->wr_id) == peers[index].received);
		if (held_count == MOST_HELD)
			put_one();
		held[held_count++] =
			(struct held_lease){ wc->wr_id,
					     peers[index].received++ };
	}
	return count;
}

static void compete_for_memory(struct peer *peer)
{
	int ret = post_bytes(peer->link, 0, below(32 * KIB), 0);

	require(!ret || ret == -EAGAIN || ret == -ENOSPC);
}

static void step(struct peer *peer)
{
	uint32_t kind = below(100);

	if (kind < 25) {
		arrive(peer, below(8) ? 1 : below(MOST));
	} else if (kind < 55) {
		poll_some(1 + (int)below(below(2) ? 2 : MOST));
	} else if (kind < 75) {
		while (held_count && below(8))
			put_one();
	} else if (kind < 85) {
		compete_for_memory(peer);
	} else if (kind < 93) {
		nic_run_all(peer->link.real);
	} else if (kind < 94) {
		/* Whatever is arriving never completes. */
		abandon_link(peer->link);
		connect_peer(peer);
	} else {
		usleep(below(8) ? 0 : 300);
		dispatch();
	}
	require(nic_posted(link_init.srq) <= MOST + 1);
}

static uint64_t set_aside(void)
{
	struct dca_verbs_srq_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_verbs_srq_query(srq, &stats));
	return stats.set_aside;
}

static uint32_t run_sends(void)
{
	uint32_t count = 0;

	for (int i = 0; i < PEERS; i++)
		count += nic_run_all(peers[i].link.real);
	return count;
}

START_TEST(random_traffic_ends_with_the_least_posted)
{
	seed = (unsigned int)_i;
	open_all((struct dca_pool_attr){ .max_size = _i % 2 ? 256 * KIB : 0,
					 .idle_ns = NS_PER_MS / 2 });
	for (int i = 0; i < STEPS; i++)
		step(&peers[below(PEERS)]);

	for (int i = 0; i < PEERS; i++)
		finish_arriving(&peers[i]);
	while (poll_some(MOST) + run_sends())
		;
	while (held_count)
		put_one();
	for (int i = 0; i < PEERS; i++)
		ck_assert_uint_eq(peers[i].received, peers[i].sent);
	while (nic_posted(link_init.srq) != LEAST ||
	       pool_stats().leases != LEAST + set_aside())
		await_and_dispatch();
	close_all_peers();
}
END_TEST

static atomic_uint arrivals;
static atomic_bool seen[MESSAGES];

static void *poll_and_put(void *unused)
{
	while (arrivals < MESSAGES) {
		struct ibv_wc batch[8];
		int count = dca_verbs_poll_cq(cq, 8, batch);

		for (int i = 0; i < count; i++, arrivals++) {
			require(!atomic_exchange(&seen[text_of(batch[i].wr_id)],
						 true));
			assert_ok(dca_lease_put(pool, batch[i].wr_id));
		}
		if (!count)
			sched_yield();
	}
	return unused;
}

/* The worker shrinks the SRQ between bursts, or looks for what QPs have lost. */
START_TEST(two_pollers_and_the_worker_see_each_message_once)
{
	const bool loses_qps = _i;
	pthread_t pollers[2];

	arrivals = 0;
	for (int i = 0; i < MESSAGES; i++)
		seen[i] = false;
	open_all((struct dca_pool_attr){ .flags = DCA_POOL_WORKER,
					 .idle_ns = NS_PER_MS });
	for (int i = 0; i < 2; i++)
		assert_ok(
			pthread_create(&pollers[i], NULL, poll_and_put, NULL));
	for (uint32_t text = 0; text < MESSAGES; text++) {
		while (!nic_receive(peers[0].link.real, text))
			sched_yield();
		if (text % 1000 == 0)
			usleep(3000);
		if (loses_qps && text % 100 == 0) {
			close_link(peers[1].link);
			connect_peer(&peers[1]);
		}
	}
	for (int i = 0; i < 2; i++)
		assert_ok(pthread_join(pollers[i], NULL));
	ck_assert_uint_eq(arrivals, MESSAGES);
	close_all_peers();
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("srq churn", &tests);

	tcase_add_loop_test(tests, random_traffic_ends_with_the_least_posted, 0,
			    20);
	tcase_add_loop_test(
		tests, two_pollers_and_the_worker_see_each_message_once, 0, 2);
	return suite;
}
