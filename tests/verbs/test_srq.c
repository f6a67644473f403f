// SPDX-License-Identifier: BSD-2-Clause
/* The elastic SRQ: refills, growth, shrinking, and receives that get lost. */
#include <string.h>

#include "wrapped.h"

#define LEAST 8
#define MOST 1024

static struct dca_verbs_srq *srq;
static struct link link;
static uint32_t sent, received;

static void open_srq(uint64_t cap, uint32_t most)
{
	const struct dca_verbs_srq_attr attr = { .struct_size = sizeof(attr),
						 .min_posted = LEAST,
						 .max_posted = most };

	set_nic_flag(DCA_NIC_LOSES_ARRIVING, true);
	open_cq((struct dca_pool_attr){ .max_size = cap }, 2 * MOST, 16);
	assert_ok(dca_verbs_srq_create(pool, &attr, &srq));
	link_init.srq = dca_verbs_srq_handle(srq);
	link = open_link((struct dca_verbs_qp_attr){ .depth = 100 });
	sent = received = 0;
}

static void close_srq(void)
{
	ck_assert_int_eq(dca_verbs_srq_destroy(srq), -EBUSY);
	close_link(link);
	assert_ok(dca_verbs_srq_destroy(srq));
	ck_assert_uint_eq(pool_stats().leases, 0);
	expect_none();
}

static struct dca_verbs_srq_stats srq_stats(void)
{
	struct dca_verbs_srq_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_verbs_srq_query(srq, &stats));
	return stats;
}

static uint32_t posted(void)
{
	return nic_posted(link_init.srq);
}

/* Sends up to @count messages, and then polls, checks and puts them all. */
static void exchange(uint32_t count)
{
	bool port_was_down = nic_attr.flags & DCA_NIC_PORT_DOWN;
	struct ibv_wc wc;

	set_nic_flag(DCA_NIC_PORT_DOWN, false);
	while (count-- && nic_receive(link.real, sent))
		sent++;
	set_nic_flag(DCA_NIC_PORT_DOWN, port_was_down);
	while (dca_verbs_poll_cq(cq, 1, &wc)) {
		struct dca_lease lease;

		assert_ok(dca_lease_find(pool, wc.wr_id, &lease));
		assert_ok(memcmp(lease.addr, &received, sizeof(received)));
		assert_ok(dca_lease_put(pool, lease.id));
		received++;
	}
	require(received == sent);
}

static void grow_to(uint32_t count)
{
	for (int burst = 0; posted() < count; burst++) {
		require(burst < 16);
		exchange(MOST);
	}
}

START_TEST(it_grows_and_gives_its_memory_back)
{
	open_srq(0, MOST);
	ck_assert_uint_eq(posted(), LEAST);
	grow_to(MOST);
	ck_assert_uint_eq(srq_stats().peak_posted, MOST);
	while (posted() > LEAST || pool_stats().mems > 1) {
		await_and_dispatch();
		require(posted() >= LEAST);
		if (_i && posted() > LEAST)
			exchange(1);
		else if (_i)
			break;
	}
	ck_assert_uint_eq(pool_stats().leases, LEAST);
	ck_assert_uint_gt(srq_stats().taken_back, MOST / 2);
	exchange(3);
	close_srq();
}
END_TEST

START_TEST(with_no_loopback_it_shrinks_by_not_refilling)
{
	set_nic_flag(DCA_NIC_PORT_DOWN, true);
	open_srq(0, 64);
	grow_to(64);
	while (srq_stats().target > LEAST)
		await_and_dispatch();
	ck_assert_uint_eq(posted(), 64);
	for (int i = 0; i < 20; i++)
		exchange(1);
	ck_assert_uint_eq(posted(), 64 - 20);
	close_srq();
}
END_TEST

START_TEST(growth_leaves_half_of_a_cap)
{
	open_srq(256 * KIB, MOST);
	for (int i = 0; i < 10; i++)
		exchange(MOST);
	ck_assert_uint_eq(posted(), 32);
	close_srq();
}
END_TEST

START_TEST(it_keeps_its_least_whatever_senders_take)
{
	struct link senders[32];

	/* One alone would be held to its share. */
	open_srq(128 * KIB, MOST);
	for (int i = 0; i < 32; i++)
		senders[i] = open_link((struct dca_verbs_qp_attr){ 0 });
	for (int round = 0; round < 50; round++) {
		for (int i = 0; i < 32; i++)
			post_bytes(senders[i], 0, 3900, 0);
		require(posted() == LEAST);
		exchange(LEAST);
	}
	for (int i = 0; i < 32; i++)
		abandon_link(senders[i]);
	ck_assert_uint_gt(cq_stats().refused_short, 0);
	ck_assert_uint_gt(srq_stats().refused, 0);
	close_srq();
}
END_TEST

START_TEST(a_failed_receive_is_put_for_the_caller)
{
	struct ibv_wc wc;

	open_srq(0, LEAST);
	nic_receive_too_much(link.real);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, 1, &wc), 1);
	ck_assert_int_eq(wc.status, IBV_WC_LOC_LEN_ERR);
	ck_assert_uint_eq(pool_stats().leases, LEAST);
	ck_assert_uint_eq(posted(), LEAST);
	close_srq();
}
END_TEST

START_TEST(a_destroyed_qp_loses_no_lease)
{
	const uint32_t dropped = _i ? LEAST - 2 : 1;
	struct dca_verbs_cq *receives;
	struct link victims[LEAST], later;
	struct ibv_wc wc;

	open_srq(0, LEAST);
	later = open_link((struct dca_verbs_qp_attr){ 0 });
	link_init.recv_cq = ibv_create_cq(device, 64, NULL, NULL, 0);
	assert_ok(
		dca_verbs_cq_create(pool, link_init.recv_cq, NULL, &receives));
	for (uint32_t i = 0; i < dropped; i++) {
		victims[i] = open_link((struct dca_verbs_qp_attr){ 0 });
		ck_assert(i || nic_receive(victims[i].real, 0));
		ck_assert(nic_begin_receive(victims[i].real, 0));
	}
	for (uint32_t i = 0; i < dropped; i++)
		close_link(victims[i]);
	assert_ok(dca_verbs_poll_cq(receives, 1, &wc));
	dispatch();

	/* A slow message looks the same, and is replaced too, but still arrives. */
	ck_assert(nic_begin_receive(link.real, sent));
	nic_receive_too_much(later.real);
	ck_assert_int_eq(dca_verbs_poll_cq(cq, 1, &wc), 1);
	while (srq_stats().set_aside < dropped + 1)
		await_and_dispatch();
	nic_end_receive(link.real);
	sent++;
	exchange(0);
	ck_assert_uint_eq(posted(), LEAST);
	ck_assert_uint_eq(srq_stats().set_aside, dropped);
	ck_assert_uint_eq(pool_stats().leases, LEAST + dropped);
	close_link(later);
	assert_ok(dca_verbs_cq_destroy(receives));
	assert_ok(ibv_destroy_cq(link_init.recv_cq));
	close_srq();
}
END_TEST

START_TEST(receives_that_were_never_polled_go_with_it)
{
	struct ibv_qp *bare;

	open_srq(0, LEAST);
	bare = create_stalled_qp(pds[0], link_init);
	for (int i = 0; i < 3; i++)
		nic_receive(bare, 0);
	destroy_stalled_qp(bare);
	close_srq();
}
END_TEST

START_TEST(a_burst_that_empties_it_is_met_in_few_steps)
{
	open_srq(0, MOST);
	exchange(MOST);
	ck_assert_uint_eq(posted(), 4 * LEAST);
	close_srq();
}
END_TEST

START_TEST(what_arrived_before_the_device_went_is_delivered)
{
	open_srq(0, MOST);
	grow_to(64);
	ck_assert(nic_receive(link.real, sent++));
	assert_ok(dca_backend_set_lost(backend));
	dispatch();
	exchange(0);
	close_srq();
}
END_TEST

START_TEST(what_cannot_be_is_refused)
{
	struct dca_verbs_srq_attr attr = { .struct_size = sizeof(attr),
					   .min_posted = 17 };

	set_nic(max_wr, 8192);
	open_cq((struct dca_pool_attr){ .max_size = 64 * KIB }, 2, 0);
	ck_assert_int_eq(dca_verbs_srq_create(pool, &attr, &srq), -E2BIG);
	attr.max_posted = 16;
	ck_assert_int_eq(dca_verbs_srq_create(pool, &attr, &srq), -EINVAL);
	attr.max_posted = 8193;
	ck_assert_int_eq(dca_verbs_srq_create(pool, &attr, &srq), -E2BIG);
	for (unsigned int nth = 1; !failing_allocation; nth++) {
		int ret;

		failing_allocation = nth;
		ret = dca_verbs_srq_create(pool, NULL, &srq);
		/* The pool's own failure is a shortage, which the SRQ waits out. */
		require(ret == -ENOMEM || (!ret && nth > 2));
		if (!ret)
			assert_ok(dca_verbs_srq_destroy(srq));
		require(!pool_stats().leases && !nic_stats().srqs);
	}
	failing_allocation = 0;
	set_nic_flag(DCA_NIC_NO_SRQ, true);
	ck_assert_int_eq(dca_verbs_srq_create(pool, NULL, &srq), -EOPNOTSUPP);
}
END_TEST

/* The second kind loses what it began, with QPs that were never wrapped. */
START_TEST(a_slow_cq_gets_no_more_than_max_posted)
{
	struct dca_verbs_cq *slow;
	struct ibv_qp *bare[2 * LEAST];
	uint32_t unpolled = 0, count = 0;
	struct ibv_wc wc;

	open_srq(0, LEAST);
	link_init.recv_cq = ibv_create_cq(device, LEAST, NULL, NULL, 0);
	assert_ok(dca_verbs_cq_create(pool, link_init.recv_cq, NULL, &slow));
	for (; count < 2 * LEAST && posted() > 1; count++) {
		bare[count] = create_stalled_qp(pds[0], link_init);
		unpolled += _i ? nic_begin_receive(bare[count], 0) :
				 nic_receive(bare[count], 0);
		exchange(1);
	}
	ck_assert_uint_le(unpolled + posted(), LEAST);
	while (count)
		destroy_stalled_qp(bare[--count]);
	while (dca_verbs_poll_cq(slow, 1, &wc))
		assert_ok(dca_lease_put(pool, wc.wr_id));
	while (posted() < LEAST)
		await_and_dispatch();
	assert_ok(dca_verbs_cq_destroy(slow));
	assert_ok(ibv_destroy_cq(link_init.recv_cq));
	close_srq();
}
END_TEST

START_TEST(the_default_least_leaves_room_to_send)
{
	const struct dca_verbs_srq_attr attr = { .struct_size = sizeof(attr),
						 .buffer_size = (64 * KIB)
								<< _i };

	open_cq((struct dca_pool_attr){ .max_size = MIB }, 64, 0);
	assert_ok(dca_verbs_srq_create(pool, &attr, &srq));
	link_init.srq = dca_verbs_srq_handle(srq);
	link = open_link((struct dca_verbs_qp_attr){ 0 });
	ck_assert_uint_eq(posted(), 8U >> _i);
	assert_ok(post_bytes(link, 0, attr.buffer_size, 0));
	close_srq();
}
END_TEST

START_TEST(a_loop_that_only_polls_shrinks_it)
{
	struct ibv_wc wc;

	open_srq(0, MOST);
	grow_to(MOST);
	while (posted() > LEAST || pool_stats().mems > 1)
		require(!dca_verbs_poll_cq(cq, 1, &wc));
	close_srq();
}
END_TEST

START_TEST(a_loop_that_only_polls_receives_sends_what_is_held)
{
	struct dca_verbs_cq *receives;
	struct ibv_wc wc;
	struct ibv_cq *real;

	open_srq(0, LEAST);
	real = ibv_create_cq(device, LEAST, NULL, NULL, 0);
	assert_ok(dca_verbs_cq_create(pool, real, NULL, &receives));
	for (int i = 0; i < 5 * REAL_DEPTH; i++)
		assert_ok(post_bytes(link, 0, 100, 0));
	for (uint32_t ran = 0; ran < 5 * REAL_DEPTH;) {
		ran += nic_run_all(link.real);
		require(!dca_verbs_poll_cq(receives, 1, &wc));
	}
	assert_ok(dca_verbs_cq_destroy(receives));
	assert_ok(ibv_destroy_cq(real));
	close_srq();
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("srq", &tests);

	tcase_add_loop_test(tests, it_grows_and_gives_its_memory_back, 0, 2);
	tcase_add_test(tests, with_no_loopback_it_shrinks_by_not_refilling);
	tcase_add_test(tests, growth_leaves_half_of_a_cap);
	tcase_add_test(tests, it_keeps_its_least_whatever_senders_take);
	tcase_add_test(tests, a_failed_receive_is_put_for_the_caller);
	tcase_add_loop_test(tests, a_destroyed_qp_loses_no_lease, 0, 2);
	tcase_add_test(tests, receives_that_were_never_polled_go_with_it);
	tcase_add_test(tests, a_burst_that_empties_it_is_met_in_few_steps);
	tcase_add_test(tests, what_arrived_before_the_device_went_is_delivered);
	tcase_add_test(tests, what_cannot_be_is_refused);
	tcase_add_loop_test(tests, a_slow_cq_gets_no_more_than_max_posted, 0,
			    2);
	tcase_add_loop_test(tests, the_default_least_leaves_room_to_send, 0, 2);
	tcase_add_test(tests, a_loop_that_only_polls_shrinks_it);
	tcase_add_test(tests,
		       a_loop_that_only_polls_receives_sends_what_is_held);
	return suite;
}
