// SPDX-License-Identifier: BSD-2-Clause
/* What is promised of sends, on any device that has RC and retries. */
#include "links.h"
#include "parity.h"

#define DEFAULTS ((struct dca_pool_attr){ 0 })

static void exchange(struct link *link, uint32_t count, uint32_t length)
{
	for (const uint32_t goal = link->arrivals + count;
	     link->arrivals < goal;) {
		const uint32_t next = link->arrivals + 1;

		expect_arrivals(link, 1);
		expect_ok(send_patiently(link, length, COPIED));
		wait_until(link->arrivals == next, run_loop(link->cq));
	}
}

START_TEST(stalled_peers_leave_room_on_the_cq)
{
	struct queue *cq;

	open_links(DEFAULTS);
	cq = open_queue(255);
	for (int i = 0; i < 3; i++) {
		struct link *stalled =
			open_link((struct shape){ cq, .real_depth = 127 });

		for (int sends = 0; sends < 127; sends++)
			expect_ok(send_text(stalled, 64, 0));
	}
	exchange(open_link((struct shape){ .cq = cq }), 20, 64);
	close_links();
}
END_TEST

/* Under the kernel's limit, and then under the pool's own cap. */
START_TEST(a_stalled_peer_leaves_memory_for_the_others)
{
	struct link *stalled, *healthy;

	open_links_within(_i ? UINT64_MAX : 6 * MIB,
			  (struct dca_pool_attr){ .max_size = _i ? 6 * MIB :
								   0 });
	stalled = open_link(
		(struct shape){ open_queue(1023), .attr.depth = 500 });
	healthy = open_link((struct shape){ .cq = stalled->cq });
	for (int i = 0; i < 5; i++) {
		int ret;

		while (!(ret = send_text(stalled, TEXT_SIZE, COPIED)))
			;
		expect_eq(ret, -EAGAIN);
		exchange(healthy, 2, TEXT_SIZE);
	}
	close_links();
}
END_TEST

START_TEST(the_librarys_signals_take_no_room_from_receives)
{
	const uint32_t receives = 30, sends = 40;
	struct link *link;

	open_links(DEFAULTS);
	link = open_link((struct shape){
		open_queue(receives + 1), .real_depth = sends,
		.receive_depth = receives, .peers_depth = sends });
	expect_arrivals(link, sends);
	for (uint32_t i = 0; i < receives; i++)
		post_own_receive(link->near.real, 0, link_inbox());
	for (uint32_t i = 1; i <= sends; i++)
		expect_ok(send_text(link, 64, i == sends ? SIGNALED : 0));
	peer_sends(link, receives, 64);
	wait_until(link->acknowledged == receives && link->arrivals == sends,
		   poll_far());
	wait_until(link->received == receives && link->completions == 1,
		   run_loop(link->cq));
	close_links();
}
END_TEST

START_TEST(what_was_taken_is_sent_while_the_program_sleeps)
{
	struct link *link;

	open_links(DEFAULTS);
	link = open_link((struct shape){ open_queue(63), .real_depth = 3,
					 .attr.depth = 50, .peers_depth = 50 });
	expect_arrivals(link, 50);
	for (int i = 1; i <= 50; i++)
		expect_ok(send_text(link, 100, i % 25 ? COPIED : SIGNALED));
	wait_until(link->arrivals == 50, poll_far());
	wait_until(link->completions == 2, poll_near(link->cq));
	close_links();
}
END_TEST

START_TEST(tiny_sends_stay_inline_and_pin_nothing)
{
	struct link *link;
	uint64_t pinned;

	open_links(DEFAULTS);
	link = open_link((struct shape){ open_queue(63), .real_depth = 15,
					 .inline_size = 48, .peers_depth = 15,
					 .passes_created = _i });
	expect_arrivals(link, 15);
	pinned = device_pinned_bytes();
	for (int i = 0; i < 15; i++)
		expect_ok(send_text(link, 48, COPIED | SIGNALED));
	wait_until(link->arrivals == 15, run_loop(link->cq));
	expect_eq(device_pinned_bytes(), pinned);
	expect_eq(pool_stats().peak_bytes, 0);
	close_links();
}
END_TEST

START_TEST(the_default_unit_shrinks_to_fit_memlock)
{
	open_links_within(MIB / 2, DEFAULTS);
	exchange(open_link((struct shape){ .cq = open_queue(63) }), 3, 200);
	close_links();
}
END_TEST

START_TEST(a_copy_that_memlock_can_never_hold_is_refused_for_good)
{
	static const uint8_t too_long[5 * MIB];
	const struct ibv_sge sge = { (uintptr_t)too_long, sizeof(too_long), 0 };
	struct link *link;
	int ret;

	open_links_within(4 * MIB, DEFAULTS);
	link = open_link((struct shape){ .cq = open_queue(63) });
	wait_until((ret = send_sge(link, sge, COPIED)) != -EAGAIN,
		   run_loop(link->cq));
	expect_eq(ret, -E2BIG);
	exchange(link, 1, 200);
	close_links();
}
END_TEST

START_TEST(a_post_on_a_qp_in_err_is_flushed)
{
	struct link *link;

	open_links(DEFAULTS);
	link = open_link((struct shape){ open_queue(63), .attr.depth = 20 });
	exchange(link, 1, 64);
	run_loop_for(link->cq, 20);
	move_to_err(link->near.real);
	run_loop_for(link->cq, 20);
	link->failures = 0;
	for (uint32_t sent = 0, burst = 1; burst <= 16; burst *= 4) {
		for (uint32_t i = 0; i < burst; i++, sent++)
			expect_ok(send_text(link, 200, COPIED));
		wait_until(link->failures == sent, run_loop(link->cq));
	}
	close_links();
}
END_TEST

static int ask_for_memory(struct link *link, bool reserves)
{
	struct ibv_sge sge;

	return reserves ?
		       dca_verbs_reserve(link->near.wrapped, TEXT_SIZE, &sge) :
		       send_text(link, TEXT_SIZE, COPIED);
}

/* It waits for a post or a reserve, and then uses its turn for either. */
START_TEST(a_turn_serves_a_post_and_a_reserve_alike)
{
	struct dca_lease leases[MIB / TEXT_SIZE];
	struct link *link;
	uint32_t count = 0;

	open_links((struct dca_pool_attr){ .max_size = MIB });
	link = open_link((struct shape){ .cq = open_queue(63) });
	expect_arrivals(link, 1);
	while (count < COUNT_OF(leases) &&
	       !dca_lease_get(pool, TEXT_SIZE, &leases[count]))
		count++;
	expect_eq(ask_for_memory(link, _i & 1), -EAGAIN);
	expect_ok(dca_lease_put(pool, leases[--count].id));
	wait_until(links.turns, run_loop(NULL));
	expect_ok(ask_for_memory(link, _i & 2));
	while (count)
		expect_ok(dca_lease_put(pool, leases[--count].id));
	close_links();
}
END_TEST

static struct ibv_sge reserve(struct link *link, uint32_t length)
{
	struct ibv_sge sge;

	expect_ok(dca_verbs_reserve(link->near.wrapped, length, &sge));
	return sge;
}

START_TEST(a_reserve_serves_one_post_and_is_never_written_by_the_device)
{
	struct ibv_sge first, second;
	struct ibv_send_wr read = { .sg_list = &first,
				    .num_sge = 1,
				    .opcode = IBV_WR_RDMA_READ };
	struct link *link;

	open_links(DEFAULTS);
	link = open_link((struct shape){ .cq = open_queue(63) });
	first = second = reserve(link, 600);
	first.length = second.length = 300;
	second.addr += 300;
	read.wr.rdma.remote_addr = (uintptr_t)links.text->addr;
	read.wr.rdma.rkey = links.text->rkey;
	expect_eq(end_post(link->near, &read, NULL), -EINVAL);

	/* Spent while it waits for the peer, and after it has completed. */
	expect_ok(send_sge(link, first, SIGNALED));
	expect_eq(send_sge(link, second, SIGNALED), -EINVAL);
	expect_eq(dca_verbs_unreserve(link->near.wrapped, &first), -EINVAL);
	expect_arrivals(link, 1);
	wait_until(link->completions, run_loop(link->cq));
	expect_eq(send_sge(link, second, SIGNALED), -EINVAL);
	expect_eq(link->failures, 0);
	close_links();
}
END_TEST

START_TEST(a_reserve_that_is_given_back_can_be_had_again)
{
	struct link *link;
	struct ibv_sge sge;

	open_links((struct dca_pool_attr){ .max_size = MIB });
	link = open_link((struct shape){ .cq = open_queue(63) });
	for (uint64_t bytes = 0; bytes < 4 * MIB; bytes += TEXT_SIZE) {
		sge = reserve(link, TEXT_SIZE);
		expect_ok(dca_verbs_unreserve(link->near.wrapped, &sge));
	}
	expect_eq(dca_verbs_unreserve(link->near.wrapped, &sge), -EINVAL);
	expect_eq(send_sge(link, sge, 0), -EINVAL);
	close_links();
}
END_TEST

static int post_blocking(void *link)
{
	return send_text(link, 64, 0);
}

START_TEST(a_post_that_blocks_is_no_cancellation_point)
{
	struct link *link;
	int ret;

	open_links(DEFAULTS);
	link = open_link((struct shape){
		open_queue(63),
		.attr = { .depth = 1, .timeout_ns = 20 * NS_PER_MS } });
	expect_ok(send_text(link, 64, 0));
	expect(survives_cancellation(post_blocking, link, &ret));
	expect_eq(ret, -ENOSPC);
	exchange(open_link((struct shape){ .cq = link->cq }), 1, 64);
	close_links();
}
END_TEST

void add_send_tests(TCase *tests)
{
	tcase_add_test(tests, stalled_peers_leave_room_on_the_cq);
	tcase_add_loop_test(tests, a_stalled_peer_leaves_memory_for_the_others,
			    0, 2);
	tcase_add_test(tests, the_librarys_signals_take_no_room_from_receives);
	tcase_add_test(tests, what_was_taken_is_sent_while_the_program_sleeps);
	tcase_add_loop_test(tests, tiny_sends_stay_inline_and_pin_nothing, 0,
			    2);
	tcase_add_test(tests, a_post_on_a_qp_in_err_is_flushed);
	tcase_add_loop_test(tests, a_turn_serves_a_post_and_a_reserve_alike, 0,
			    4);
	tcase_add_test(
		tests,
		a_reserve_serves_one_post_and_is_never_written_by_the_device);
	tcase_add_test(tests, a_reserve_that_is_given_back_can_be_had_again);
	tcase_add_test(tests, a_post_that_blocks_is_no_cancellation_point);
	tcase_add_test(tests, the_default_unit_shrinks_to_fit_memlock);
	tcase_add_test(tests,
		       a_copy_that_memlock_can_never_hold_is_refused_for_good);
}
