// SPDX-License-Identifier: BSD-2-Clause
/* What is promised of receives, on any device. */
#include "links.h"
#include "parity.h"

#define IDLE_MS 20
#define SOON_IDLE ((struct dca_pool_attr){ .idle_ns = IDLE_MS * NS_PER_MS })
#define ELASTIC ((struct dca_verbs_srq_attr){ .min_posted = 16 })
#define BURST 200
#define CLIENTS 40

static void goes_on(struct link *link, uint32_t count)
{
	while (count--) {
		peer_sends(link, 1, 64);
		wait_until(link->received == link->sent &&
				   link->acknowledged == link->sent,
			   run_loop(link->cq));
	}
}

/* The near end does not poll until the whole burst has been acknowledged. */
static void take_burst(struct link *link, uint32_t count)
{
	peer_sends(link, count, 64);
	wait_until(link->acknowledged == link->sent, poll_far());
	wait_until(link->received == link->sent, run_loop(link->cq));
}

/* Through the SRQ, or private receives; from a peer that never retries. */
static void bursts_need_no_retry(enum ibv_qp_type type, bool is_private)
{
	static const uint8_t never;
	struct link *link;

	open_links(SOON_IDLE);
	if (!is_private)
		open_srq((struct dca_verbs_srq_attr){ 0 });
	link = open_link((struct shape){
		open_queue(1023), .attr.receive_size = is_private ? 1024 : 0,
		.type = type, .receive_depth = BURST, .peers_depth = BURST,
		.peers_rnr_retry = &never });
	for (int i = 0; i < 3; i++) {
		take_burst(link, BURST);
		run_loop_for(link->cq, i ? 0 : 10 * IDLE_MS);
	}
	close_links();
}

START_TEST(by_default_a_burst_after_a_rest_needs_no_retry)
{
	bursts_need_no_retry(IBV_QPT_RC, _i);
}
END_TEST

START_TEST(by_default_no_datagram_of_a_burst_is_dropped)
{
	bursts_need_no_retry(IBV_QPT_UD, _i);
}
END_TEST

START_TEST(by_default_many_clients_may_send_at_once)
{
	static const uint8_t never;
	struct link *clients[CLIENTS];
	struct queue *cq;

	open_links(SOON_IDLE);
	open_srq((struct dca_verbs_srq_attr){ 0 });
	cq = open_queue(1023);
	for (size_t i = 0; i < CLIENTS; i++)
		clients[i] = open_link(
			(struct shape){ cq, .peers_rnr_retry = &never });
	run_loop_for(cq, 10 * IDLE_MS);
	for (size_t i = 0; i < CLIENTS; i++)
		peer_sends(clients[i], 6, 64);
	for (size_t i = 0; i < CLIENTS; i++)
		wait_until(clients[i]->acknowledged == 6, poll_far());
	wait_until(links.received == 6 * CLIENTS, run_loop(cq));
	close_links();
}
END_TEST

START_TEST(more_receives_than_the_cq_holds_lose_no_message)
{
	struct link *link;

	open_links(SOON_IDLE);
	if (!_i)
		open_srq((struct dca_verbs_srq_attr){ 0 });
	link = open_link(
		(struct shape){ open_queue(31),
				.attr = { .receive_size = _i ? 1024 : 0,
					  .min_receives = _i ? 16 : 0 },
				.receive_depth = BURST, .peers_depth = BURST });
	for (int i = 0; i < 3; i++) {
		peer_sends(link, BURST, 64);
		wait_until(link->acknowledged + BURST > link->sent + 8,
			   poll_far());
		run_loop_for(NULL, IDLE_MS);
		wait_until(link->received == link->sent &&
				   link->acknowledged == link->sent,
			   run_loop(link->cq));
	}
	close_links();
}
END_TEST

START_TEST(a_cq_that_is_not_read_leaves_an_elastic_srq_to_the_others)
{
	struct link *unread;

	open_links(SOON_IDLE);
	open_srq(ELASTIC);
	unread = open_link(
		(struct shape){ open_queue(511), .peers_depth = BURST });
	peer_sends(unread, BURST, 64);
	wait_until(unread->acknowledged >= ELASTIC.min_posted, poll_far());
	goes_on(open_link((struct shape){ .cq = open_queue(511) }), 40);
	wait_until(unread->received == BURST, run_loop(unread->cq));
	close_links();
}
END_TEST

enum ending {
	STAYS_OPEN, /* nothing tells the program */
	IS_CLOSED,
	WAS_NEVER_WRAPPED,
	ENDINGS
};

static void lose_a_receive(struct queue *cq, enum ending ending)
{
	struct link *link = open_link((struct shape){
		cq, .is_unwrapped = ending == WAS_NEVER_WRAPPED });

	device_send_midway(link->far, part_of(links.text, 0, 3 * PATH_MTU));
	close_far(link);
	if (ending != STAYS_OPEN)
		close_near(link);
}

START_TEST(peers_that_die_in_mid_message_leave_an_elastic_srq_working)
{
	struct link *other;

	open_links(SOON_IDLE);
	open_srq(ELASTIC);
	other = open_link((struct shape){ .cq = open_queue(1023) });
	for (uint32_t i = 0; i < 2 * ELASTIC.min_posted; i++)
		lose_a_receive(other->cq, (enum ending)_i);
	goes_on(other, 40);
	close_links();
}
END_TEST

START_TEST(more_losses_than_max_posted_leave_the_srq_working)
{
	struct link *other;

	open_links(SOON_IDLE);
	open_srq((struct dca_verbs_srq_attr){ .max_posted = 8 });
	other = open_link((struct shape){ .cq = open_queue(1023) });
	for (int i = 0; i < 64; i++) {
		lose_a_receive(other->cq, (enum ending)_i);
		goes_on(other, 1);
	}
	close_links();
}
END_TEST

static uint64_t kept[400];

static void keep_lease(uint64_t id)
{
	kept[links.received - 1] = id;
}

START_TEST(with_fit_short_messages_pin_about_their_own_size)
{
	const uint32_t receives = 16, length = 90;
	struct link *link;
	uint64_t at_rest;

	open_links(SOON_IDLE);
	if (!_i)
		open_srq((struct dca_verbs_srq_attr){
			.buffer_size = TEXT_SIZE,
			.max_posted = receives,
			.flags = DCA_VERBS_RECEIVE_FIT });
	link = open_link((struct shape){
		open_queue(255),
		.attr = { .receive_size = _i ? TEXT_SIZE : 0,
			  .max_receives = _i ? receives : 0,
			  .receive_flags = _i ? DCA_VERBS_RECEIVE_FIT : 0 },
		.receive_depth = receives });
	at_rest = device_pinned_bytes();
	links.keep = keep_lease;
	while (link->sent < COUNT_OF(kept)) {
		peer_sends(link, 4, length);
		wait_until(link->received == link->sent &&
				   link->acknowledged == link->sent,
			   run_loop(link->cq));
	}
	/* In whole buffers they would take 25 MiB. */
	expect_le(device_pinned_bytes(), at_rest + 2 * MIB);
	for (size_t i = 0; i < COUNT_OF(kept); i++) {
		struct dca_lease lease;

		expect_ok(dca_lease_find(pool, kept[i], &lease));
		expect(!memcmp(lease.addr, links.text->addr, length));
		expect_le(lease.length, 4 * length);
		expect_ok(dca_lease_put(pool, lease.id));
	}
	close_links();
}
END_TEST

void add_burst_tests(TCase *tests)
{
	tcase_add_loop_test(
		tests, by_default_a_burst_after_a_rest_needs_no_retry, 0, 2);
	tcase_add_test(tests, by_default_many_clients_may_send_at_once);
	tcase_add_loop_test(
		tests, with_fit_short_messages_pin_about_their_own_size, 0, 2);
}

void add_receive_tests(TCase *tests)
{
	add_burst_tests(tests);
	tcase_add_loop_test(tests, by_default_no_datagram_of_a_burst_is_dropped,
			    0, 2);
	tcase_add_loop_test(
		tests, more_receives_than_the_cq_holds_lose_no_message, 0, 2);
	tcase_add_test(
		tests,
		a_cq_that_is_not_read_leaves_an_elastic_srq_to_the_others);
	tcase_add_loop_test(
		tests,
		peers_that_die_in_mid_message_leave_an_elastic_srq_working, 0,
		ENDINGS);
	tcase_add_loop_test(tests,
			    more_losses_than_max_posted_leave_the_srq_working,
			    IS_CLOSED, ENDINGS);
}
