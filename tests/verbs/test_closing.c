// SPDX-License-Identifier: BSD-2-Clause
/* Asking after a connection, draining it, and the ways in which programs close one. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "posting.h"

#define DEPTH 10

static struct link open_and_post(uint32_t count, unsigned int flags)
{
	struct link link = open_deep(DEPTH);

	for (uint64_t i = 0; i < count; i++)
		assert_ok(post_bytes(link, i, 100, flags));
	return link;
}

START_TEST(a_query_tells_what_a_qp_holds)
{
	struct dca_verbs_qp_stats stats = { 0 };
	struct ibv_sge entry;
	struct link link;

	open_plain();
	link = open_and_post(DEPTH, 0);
	ck_assert_int_eq(dca_verbs_qp_query(link.qp, &stats), -EINVAL);
	ck_assert_int_eq(dca_verbs_qp_query(link.qp, NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_qp_query(NULL, &stats), -EINVAL);
	assert_ok(dca_verbs_reserve(link.qp, 24, &entry));
	stats = qp_stats(link);
	ck_assert_uint_eq(stats.in_flight, REAL_DEPTH);
	ck_assert_uint_eq(stats.held, DEPTH - REAL_DEPTH);
	ck_assert_uint_eq(stats.pool_bytes, DEPTH * 100 + 24);
	ck_assert_uint_eq(stats.failures + stats.receives_posted, 0);
	ck_assert_uint_gt(stats.stalled_ns, 0);
	while (qp_stats(link).stalled_ns <= stats.stalled_ns)
		await_and_dispatch();

	nic_run(link.real, 0, IBV_WC_SUCCESS);
	break_link(link);
	expect_flushes(1, DEPTH);
	stats = qp_stats(link);
	ck_assert_uint_eq(stats.in_flight + stats.held + stats.stalled_ns, 0);
	ck_assert_uint_eq(stats.pool_bytes, 24);
	ck_assert_uint_eq(stats.failures, DEPTH - 1);
	close_link(link);
}
END_TEST

START_TEST(a_qp_whose_completions_nobody_polls_is_not_stalled)
{
	struct link link;

	open_plain();
	link = open_and_post(1, SIGNALED);
	nic_run_all(link.real);
	while (qp_stats(link).stalled_ns)
		sched_yield();
	expect(0, IBV_WC_SUCCESS);
	close_link(link);
}
END_TEST

START_TEST(a_drain_waits_for_all_and_leaves_the_completions)
{
	struct link link;

	open_plain();
	link = open_and_post(DEPTH, SIGNALED);
	ck_assert_int_eq(dca_verbs_qp_drain(NULL, 0), -EINVAL);
	ck_assert_int_eq(dca_verbs_qp_drain(link.qp, NS_PER_MS), -ETIMEDOUT);
	assert_ok(dca_nic_resume(link.real));
	assert_ok(dca_verbs_qp_drain(link.qp, UINT64_MAX));
	assert_nothing_attached();
	for (uint64_t i = 0; i < DEPTH; i++)
		expect(i, IBV_WC_SUCCESS);
	assert_ok(dca_verbs_qp_drain(link.qp, 0));
	close_link(link);
}
END_TEST

START_TEST(one_event_says_when_to_ask_again)
{
	struct link link;

	open_plain();
	link = open_and_post(DEPTH, 0);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(dca_verbs_qp_drain(link.qp, 0), -ETIMEDOUT);
	for (int i = 0; i < DEPTH - 1; i++) {
		while (!nic_run(link.real, 0, IBV_WC_SUCCESS))
			await_and_dispatch();
		dispatch();
	}
	ck_assert_uint_eq(drains[0], 0);
	while (!nic_run(link.real, 0,
			_i ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS))
		await_and_dispatch();
	while (!drains[0])
		await_and_dispatch();
	ck_assert_int_eq(dca_verbs_qp_drain(link.qp, 0), _i ? -EIO : 0);
	dispatch_until_shrunk();
	ck_assert_uint_eq(drains[0], 1);
	ck_assert_uint_eq(turns[0], 0);
	if (_i)
		expect(DEPTH - 1, IBV_WC_RETRY_EXC_ERR);
	close_link(link);
}
END_TEST

/* The second time the QP goes before they are taken. */
START_TEST(a_turn_and_a_drain_are_events_of_their_own)
{
	struct link link;

	open_plain();
	link = open_and_post(DEPTH, 0);
	ck_assert_int_eq(post_bytes(link, 0, 8, 0), -ENOSPC);
	ck_assert_int_eq(dca_verbs_qp_drain(link.qp, 0), -ETIMEDOUT);
	drain(link);
	if (!_i)
		dispatch();
	close_link(link);
	dispatch();
	ck_assert_uint_eq(turns[0], !_i);
	ck_assert_uint_eq(drains[0], !_i);
}
END_TEST

START_TEST(a_drain_ends_a_quiet_tail)
{
	struct link link;

	open_plain();
	link = open_quiet(0);
	assert_ok(post_bytes(link, 0, 8, 0));
	ck_assert_uint_eq(nic.signals, 0);
	assert_ok(dca_nic_resume(link.real));
	assert_ok(dca_verbs_qp_drain(link.qp, UINT64_MAX));
	ck_assert_uint_eq(nic.empty_writes, 1);
	close_link(link);
}
END_TEST

START_TEST(a_drain_gives_up_on_a_tail_that_nothing_can_end)
{
	struct ibv_send_wr wrs[2];
	struct link link;

	open_plain();
	link = open_deep(0);
	warm_up(link);
	make_chain(wrs, 2);
	nic.refuse_in = 2;
	ck_assert_int_eq(dca_verbs_post_send(link.qp, wrs, NULL), -EINVAL);
	nic_run_all(link.real);
	ck_assert_int_eq(dca_verbs_qp_drain(link.qp, UINT64_MAX), -EOPNOTSUPP);
	warm_up(link);
	assert_ok(dca_verbs_qp_drain(link.qp, 0));
	close_link(link);
}
END_TEST

static atomic_uint drainer_polls;

static void *drain_for_ever(void *link)
{
	nic_polls = &drainer_polls;
	return (void *)(intptr_t)dca_verbs_qp_drain(((struct link *)link)->qp,
						    UINT64_MAX);
}

START_TEST(a_blocked_drain_ends_with_its_qp_or_its_device)
{
	pthread_t drainer;
	struct link link;
	void *result;

	open_plain();
	link = open_and_post(1, 0);
	drainer_polls = 0;
	assert_ok(pthread_create(&drainer, NULL, drain_for_ever, &link));
	while (drainer_polls < 4)
		sched_yield();
	if (_i)
		assert_ok(dca_backend_set_lost(backend));
	else
		close_link(link);
	assert_ok(pthread_join(drainer, &result));
	ck_assert_int_eq((intptr_t)result, _i ? -ENODEV : -EPIPE);
	if (_i)
		close_link(link);
}
END_TEST

static void act_as(uint32_t provider)
{
	struct dca_nic_attr its = { .struct_size = sizeof(its) };

	assert_ok(dca_nic_settings(dca_nic_provider(provider), &its));
	/* Those that differ in how a QP ends. */
	set_nic_flag(its.flags & (DCA_NIC_REFUSES_IN_ERR |
				  DCA_NIC_IGNORES_IN_ERR | DCA_NIC_CLEANS_CQS |
				  DCA_NIC_FREES_EARLY | DCA_NIC_NO_QUERY_QP),
		     true);
}

static int count_providers(void)
{
	uint32_t count = 0;

	while (dca_nic_provider(count))
		count++;
	return (int)count;
}

/* As SPDK and Ceph do: to ERR, poll until all are back, and only then destroy. */
START_TEST(every_request_and_receive_can_be_counted_at_teardown)
{
	struct ibv_recv_wr *bad, receive = { .wr_id = DEPTH, .num_sge = 1 };
	uint32_t sends = 0, receives = 0;
	struct link link;

	act_as((uint32_t)_i);
	open_plain();
	link_init.cap.max_recv_wr = 3;
	link_init.cap.max_recv_sge = 1;
	link = open_link((struct dca_verbs_qp_attr){ .depth = DEPTH,
						     .created = &link_init });
	receive.sg_list = &(struct ibv_sge){ (uintptr_t)own, 8, own_lkey };
	for (int i = 0; i < 3; i++)
		assert_ok(ibv_post_recv(link.real, &receive, &bad));
	for (uint64_t i = 0; i < DEPTH; i++)
		assert_ok(post_bytes(link, i, 100,
				     i < 2 || i % 2 ? SIGNALED : 0));
	for (int i = 0; i < 2; i++)
		nic_run(link.real, 0, IBV_WC_SUCCESS);

	move_to_err(link.real);
	while (sends + receives < DEPTH + 3) {
		struct ibv_wc wc;

		if (dca_verbs_poll_cq(cq, 1, &wc) != 1)
			continue;
		require(wc.status == (wc.wr_id < 2 ? IBV_WC_SUCCESS : FLUSHED));
		if (wc.wr_id == DEPTH)
			receives++;
		else
			require(wc.wr_id == sends++);
	}
	ck_assert_uint_eq(receives, 3);
	expect_none();
	assert_nothing_attached();
	close_link(link);
}
END_TEST

/* As brpc does. In every other life the QP is wrapped before it is connected. */
START_TEST(a_qp_can_be_reset_and_wrapped_again)
{
	struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
					  .depth = DEPTH,
					  .created = &link_init };
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct link link;

	act_as((uint32_t)_i);
	open_plain();
	link = open_link(attr);
	for (uint64_t life = 1; life <= 4; life++) {
		uint64_t found;

		for (int i = 0; i < DEPTH; i++)
			assert_ok(post_bytes(link, 0, 100, SIGNALED));
		nic_run(link.real, 0, IBV_WC_SUCCESS);
		break_link(link);
		assert_ok(dca_verbs_qp_destroy(link.qp));
		assert_nothing_attached();

		assert_ok(ibv_modify_qp(link.real, &reset, IBV_QP_STATE));
		attr.user_data = life;
		if (life % 2)
			assert_ok(dca_nic_connect(link.real, NULL));
		assert_ok(dca_verbs_qp_create(cq, link.real, &attr, &link.qp));
		if (life % 2 == 0)
			assert_ok(dca_nic_connect(link.real, NULL));
		assert_ok(dca_nic_stall(link.real));
		assert_ok(dca_verbs_cq_find_qp(cq, link.real->qp_num, &found));
		ck_assert_uint_eq(found, life);
		assert_ok(post_bytes(link, life, 100, SIGNALED));
		nic_run_all(link.real);
		expect(life, IBV_WC_SUCCESS);
		assert_ok(dca_verbs_qp_drain(link.qp, 0));
	}
	assert_ok(post_bytes(link, 0, 100, 0));
	break_link(link);
	expect_flushes(0, 1);
	close_link(link);
}
END_TEST

static struct link open_with_receives(uint32_t count)
{
	struct ibv_sge entry = { (uintptr_t)own, 64, own_lkey };
	struct ibv_recv_wr *bad, receive = { .sg_list = &entry, .num_sge = 1 };
	struct link link;

	link_init.cap.max_recv_wr = count;
	link_init.cap.max_recv_sge = 1;
	link = open_deep(0);
	while (count--)
		assert_ok(ibv_post_recv(link.real, &receive, &bad));
	return link;
}

/* The second time that CQ is not wrapped. */
START_TEST(a_close_flushes_no_receive_into_a_cq_that_others_use)
{
	struct link staying, leaving;
	struct ibv_wc wc[2];

	open_cq((struct dca_pool_attr){ 0 }, 8, 0);
	if (_i)
		link_init.recv_cq = ibv_create_cq(device, 8, NULL, NULL, 0);
	staying = open_with_receives(8);
	leaving = open_with_receives(8);
	require(nic_receive(staying.real, 0));
	close_link(leaving);
	ck_assert_uint_eq(nic_stats().violations, 0);
	ck_assert_int_eq(_i ? ibv_poll_cq(link_init.recv_cq, 2, wc) :
			      dca_verbs_poll_cq(cq, 2, wc),
			 1);
	close_link(staying);
	if (_i)
		assert_ok(ibv_destroy_cq(link_init.recv_cq));
}
END_TEST

/* Those that take RESET for ERR, or ignore it, refuse INIT or are iWARP. */
START_TEST(a_reset_that_may_not_have_stopped_a_qp_hides_its_late_flushes)
{
	struct ibv_wc flush = { .status = FLUSHED };
	struct link link;

	set_nic_flag(DCA_NIC_IWARP, _i);
	open_plain();
	link = open_with_receives(4);
	flush.qp_num = link.real->qp_num;
	if (!_i)
		assert_ok(dca_nic_fail(DCA_NIC_MODIFY_QP, 2, 1, -EINVAL));
	close_link(link);
	nic_complete(real_cq, flush);
	expect_none();
}
END_TEST

/* The closed QP had its own receives, private ones, or the library's SRQ. */
START_TEST(a_qp_that_takes_a_closed_ones_number_keeps_its_flushes)
{
	struct ibv_wc flush = { .wr_id = 5, .status = FLUSHED };
	struct dca_verbs_srq *srq = NULL;
	struct link link;

	open_cq((struct dca_pool_attr){ 0 }, 512, 0);
	if (_i == 2) {
		assert_ok(dca_verbs_srq_create(pool, NULL, &srq));
		link_init.srq = dca_verbs_srq_handle(srq);
	}
	link_init.cap.max_recv_wr = 4;
	link_init.cap.max_recv_sge = 1;
	link = _i ? open_link((struct dca_verbs_qp_attr){
			    .receive_size = _i == 1 ? 64 : 0 }) :
		    open_with_receives(4);
	flush.qp_num = link.real->qp_num;
	close_link(link);
	nic_complete(real_cq, flush);
	expect_flushes(5, 6);
	if (srq)
		assert_ok(dca_verbs_srq_destroy(srq));
}
END_TEST

START_TEST(a_purge_drops_the_completions_of_one_qp)
{
	open_plain();
	for (uint32_t i = 0; i < 4; i++) {
		nic_complete(real_cq, (struct ibv_wc){ .wr_id = i,
						       .qp_num = 900 + i % 2 });
		if (i == 1)
			assert_ok(dca_verbs_cq_collect(cq));
	}
	ck_assert_int_eq(dca_verbs_cq_purge(NULL, 900), -EINVAL);
	assert_ok(dca_verbs_cq_purge(cq, 900));
	expect(1, IBV_WC_SUCCESS);
	expect(3, IBV_WC_SUCCESS);
	expect_none();
}
END_TEST

START_TEST(a_pool_can_own_its_backend)
{
	struct dca_pool_attr attr = { .struct_size = sizeof(attr),
				      .flags = DCA_POOL_WORKER |
					       DCA_POOL_NO_THREAD };
	struct dca_pool *owner = NULL;
	struct dca_lease lease;
	int ret = -ENOMEM;

	open_plain();
	ck_assert_int_eq(dca_verbs_pool_create(NULL, NULL, &owner), -EINVAL);
	ck_assert_int_eq(dca_verbs_pool_create(pds[1], NULL, NULL), -EINVAL);
	ck_assert_int_eq(dca_verbs_pool_create(pds[1], &attr, &owner), -EINVAL);
	for (unsigned int nth = 1; ret; nth++) {
		require(ret == -ENOMEM && !owner);
		failing_allocation = nth;
		ret = dca_verbs_pool_create(pds[1], NULL, &owner);
		failing_allocation = 0;
	}
	assert_ok(dca_lease_get(owner, 100, &lease));
	ck_assert(key_reaches(pds[1], lease.lkey, lease.addr));
	ck_assert_int_eq(dca_pool_destroy(owner), -EBUSY);
	assert_ok(dca_lease_put(owner, lease.id));
	assert_ok(dca_pool_destroy(owner));
	assert_ok(ibv_dealloc_pd(pds[1]));
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("closing", &tests);

	tcase_add_test(tests, a_query_tells_what_a_qp_holds);
	tcase_add_test(tests,
		       a_qp_whose_completions_nobody_polls_is_not_stalled);
	tcase_add_test(tests, a_drain_waits_for_all_and_leaves_the_completions);
	tcase_add_loop_test(tests, one_event_says_when_to_ask_again, 0, 2);
	tcase_add_loop_test(tests, a_turn_and_a_drain_are_events_of_their_own,
			    0, 2);
	tcase_add_test(tests, a_drain_ends_a_quiet_tail);
	tcase_add_test(tests, a_drain_gives_up_on_a_tail_that_nothing_can_end);
	tcase_add_loop_test(
		tests, a_blocked_drain_ends_with_its_qp_or_its_device, 0, 2);
	tcase_add_loop_test(
		tests, every_request_and_receive_can_be_counted_at_teardown, 0,
		count_providers());
	tcase_add_loop_test(tests, a_qp_can_be_reset_and_wrapped_again, 0,
			    count_providers());
	tcase_add_test(tests, a_pool_can_own_its_backend);
	tcase_add_loop_test(
		tests, a_close_flushes_no_receive_into_a_cq_that_others_use, 0,
		2);
	tcase_add_loop_test(
		tests, a_qp_that_takes_a_closed_ones_number_keeps_its_flushes,
		0, 3);
	tcase_add_test(tests, a_purge_drops_the_completions_of_one_qp);
	tcase_add_loop_test(
		tests,
		a_reset_that_may_not_have_stopped_a_qp_hides_its_late_flushes,
		0, 2);
	return suite;
}
