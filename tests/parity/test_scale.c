// SPDX-License-Identifier: BSD-2-Clause
/* Thousands of connections on the mock NIC. Cost is counted in calls to it. */
#include <poll.h>

#include "links.h"
#include "on_mock.h"
#include "parity.h"

#define CONNECTIONS 1000
#define STALLED 100
#define NO_THREAD ((struct dca_pool_attr){ .flags = DCA_POOL_NO_THREAD })

static struct link *all[CONNECTIONS];

static uint64_t polls(void)
{
	return nic_stats().calls[DCA_NIC_POLL_CQ];
}

static void close_mock(void)
{
	close_links();
	close_device();
}

/* Gives the round trips that 4 messages to each healthy peer take. */
static uint32_t count_round_trips(struct queue *cq)
{
	const uint32_t goal = all[STALLED]->arrivals + 4;
	uint32_t trips = 0;

	for (uint32_t i = STALLED; i < CONNECTIONS; i++) {
		expect_arrivals(all[i], 4);
		for (int sends = 0; sends < 4; sends++)
			expect_ok(send_text(all[i], 100, COPIED));
	}
	for (uint32_t done = STALLED; done < CONNECTIONS;) {
		expect_le(++trips, CONNECTIONS);
		dca_nic_run();
		poll_far();
		poll_near(cq);
		while (done < CONNECTIONS && all[done]->arrivals == goal)
			done++;
	}
	return trips;
}

/* The device runs only between polls, so a round trip moves what is in flight. */
START_TEST(a_hundred_stalled_peers_leave_half_of_the_rate)
{
	struct queue *cq;
	uint32_t calm;

	open_mock(NULL, DCA_NIC_MANUAL | (_i & 1 ? DCA_NIC_NO_RESIZE_CQ : 0));
	open_links(NO_THREAD);
	/* Without it, each QP has a receive queue of 1 that it never uses. */
	if (_i & 2)
		open_srq((struct dca_verbs_srq_attr){ 0 });
	cq = open_queue(1024);
	for (uint32_t i = 0; i < CONNECTIONS; i++)
		all[i] = open_link((struct shape){ cq, .real_depth = 128 });
	calm = count_round_trips(cq);
	for (uint32_t i = 0; i < STALLED; i++) {
		expect_ok(dca_nic_stall(all[i]->near.real));
		while (!send_text(all[i], 100, COPIED))
			;
	}
	/* Long enough for them to count as stalled. */
	run_loop_for(cq, 300);
	expect_le(count_round_trips(cq), 2 * calm);
	for (uint32_t i = 0; i < STALLED; i++) {
		expect_ok(dca_nic_resume(all[i]->near.real));
		move_to_err(all[i]->near.real);
		close_near(all[i]);
	}
	close_mock();
}
END_TEST

static void sleep_in_loop(uint64_t ms)
{
	struct pollfd readable = { dca_pool_fd(pool), POLLIN, 0 };

	for (const uint64_t end_ns = now_ns() + ms * NS_PER_MS;
	     now_ns() < end_ns;) {
		if (poll(&readable, 1, 10))
			expect_ok(dca_pool_dispatch(pool, 0, NULL));
	}
}

/* A busy machine only makes the looks fewer, so this is no test of speed. */
START_TEST(stalled_cqs_share_one_budget_of_looks)
{
	uint64_t before, start_ns;

	open_mock(NULL, 0);
	open_links(NO_THREAD);
	for (uint32_t i = 0; i < CONNECTIONS; i++) {
		all[i] = open_link((struct shape){ .cq = open_queue(15) });
		expect_ok(dca_nic_stall(all[i]->near.real));
		expect_ok(send_text(all[i], 100, COPIED | SIGNALED));
	}
	sleep_in_loop(2000);
	start_ns = now_ns();
	before = polls();
	sleep_in_loop(1000);
	expect_le(polls() - before, 2 * (now_ns() - start_ns) / NS_PER_MS);
	close_mock();
}
END_TEST

START_TEST(a_flood_that_is_not_read_holds_only_its_own_receives)
{
	const uint32_t most = 8, flood = 200;

	open_mock(_i ? "ionic" : NULL, DCA_NIC_EAGER);
	open_links((struct dca_pool_attr){ .idle_ns = 5 * NS_PER_MS });
	for (uint32_t i = 0; i < CONNECTIONS; i++)
		all[i] = open_link((struct shape){
			open_queue(2 * most),
			.attr = { .receive_size = 512, .max_receives = most },
			.receive_depth = most, .peers_depth = i ? 0 : flood });
	peer_sends(all[0], flood, 300);
	for (uint32_t i = 1; i < CONNECTIONS; i++) {
		peer_sends(all[i], 3, 300);
		wait_until(all[i]->received == 3, run_loop(all[i]->cq));
	}
	run_loop_for(NULL, 100);
	expect_eq(all[0]->acknowledged, most);
	for (uint32_t i = 1; i < CONNECTIONS; i++)
		close_near(all[i]);
	expect_le(pool_stats().leases, most);
	wait_until(all[0]->received == flood, run_loop(all[0]->cq));
	close_mock();
}
END_TEST

/* A flush tells of the receive that each took, or on the second device nothing. */
START_TEST(ten_thousand_deaths_in_mid_message_leave_the_srq_working)
{
	struct link *other;
	uint64_t most_leases = 0;

	open_mock("rxe", DCA_NIC_EAGER | (_i ? DCA_NIC_DROPS_FLUSHES : 0));
	open_links((struct dca_pool_attr){ .idle_ns = 5 * NS_PER_MS });
	open_srq((struct dca_verbs_srq_attr){ .max_posted = 64 });
	other = open_link((struct shape){ .cq = open_queue(1023) });
	for (int i = 0; i < 10000; i++) {
		struct link *dying =
			open_link((struct shape){ .cq = other->cq });

		device_send_midway(dying->far,
				   part_of(links.text, 0, 2 * PATH_MTU));
		close_far(dying);
		close_near(dying);
		if (i % 10 == 0) {
			peer_sends(other, 1, 64);
			wait_until(other->acknowledged == other->sent &&
					   other->received == other->sent,
				   run_loop(other->cq));
		}
		if (pool_stats().leases > most_leases)
			most_leases = pool_stats().leases;
	}
	/* The manual: twice max_posted aside, or a few times that beside an idle QP. */
	expect_le(most_leases, 64 + 3 * 2 * 64);
	close_mock();
}
END_TEST

START_TEST(an_elastic_srq_returns_from_4096_receives_to_its_least)
{
	const uint32_t least = 16, most = 4096;
	struct link *link;
	uint64_t before;

	open_mock(NULL, DCA_NIC_EAGER);
	open_links((struct dca_pool_attr){ .idle_ns = 200 * NS_PER_MS });
	before = device_pinned_bytes();
	open_srq((struct dca_verbs_srq_attr){ .min_posted = least,
					      .max_posted = most });
	link = open_link(
		(struct shape){ open_queue(8191), .peers_depth = most });
	wait_until(srq_stats().peak_posted >= most, {
		peer_sends(link, most, 64);
		wait_until(link->received == link->sent &&
				   link->acknowledged == link->sent,
			   run_loop(link->cq));
	});
	expect_ge(pool_stats().peak_bytes, most * 4 * KIB);
	wait_until(dca_nic_srq_receives(dca_verbs_srq_handle(links.srq)) ==
				   (int)least &&
			   pool_stats().leases == least &&
			   device_pinned_bytes() <= before + 2 * MIB,
		   sleep_in_loop(10));
	peer_sends(link, 100, 64);
	wait_until(link->received == link->sent, run_loop(link->cq));
	close_mock();
}
END_TEST

void add_scale_tests(TCase *tests)
{
	tcase_add_loop_test(
		tests, a_hundred_stalled_peers_leave_half_of_the_rate, 0, 4);
	tcase_add_test(tests, stalled_cqs_share_one_budget_of_looks);
	tcase_add_loop_test(
		tests, a_flood_that_is_not_read_holds_only_its_own_receives, 0,
		2);
	tcase_add_loop_test(
		tests, ten_thousand_deaths_in_mid_message_leave_the_srq_working,
		0, 2);
	tcase_add_test(tests,
		       an_elastic_srq_returns_from_4096_receives_to_its_least);
}
