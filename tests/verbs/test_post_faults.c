// SPDX-License-Identifier: BSD-2-Clause
/* QPs that fail or are destroyed, failed allocations, device loss and fork. */
#include "posting.h"

static void post_unsignaled(struct link link, uint32_t count)
{
	struct ibv_send_wr wrs[100];

	make_chain(wrs, count);
	assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
}

START_TEST(a_failure_flushes_what_never_reached_the_device)
{
	struct ibv_sge entry;
	struct link link;

	open_plain();
	set_nic_flag(DCA_NIC_REFUSES_IN_ERR, _i & 1);
	link_init.qp_type = _i & 2 ? IBV_QPT_UD : IBV_QPT_RC;
	link = open_deep(11);
	post_unsignaled(link, 10);
	assert_ok(dca_verbs_reserve(link.qp, 100, &entry));
	assert_ok(post_entry(link, 10, IBV_WR_SEND, entry));
	ck_assert_int_eq(post_bytes(link, 0, 8, 0), -ENOSPC);

	nic_run(link.real, 0, IBV_WC_SUCCESS);
	nic_run(link.real, 0, IBV_WC_LOC_LEN_ERR);
	expect(1, IBV_WC_LOC_LEN_ERR);
	for (uint64_t i = 2; i <= 10; i++)
		ck_assert_uint_eq(expect(i, FLUSHED).qp_num, link.real->qp_num);
	assert_nothing_attached();
	dispatch();
	ck_assert_uint_eq(turns[0], 1);

	/* From then on it is as the provider has it. */
	ck_assert_int_eq(post_bytes(link, 0, 8, 0), _i & 1 ? -ENOTCONN : 0);
	expect_flushes(0, !(_i & 1));
	close_link(link);
}
END_TEST

START_TEST(a_held_request_that_the_provider_refuses_fails_its_qp)
{
	struct ibv_send_wr wrs[8];
	struct link link;

	open_plain();
	set_nic_flag(DCA_NIC_REFUSES_IN_ERR, _i == 1);
	link_init.qp_type = _i == 2 ? IBV_QPT_UD : IBV_QPT_RC;
	nic.refused_opcodes = 1U << IBV_WR_SEND_WITH_IMM;
	link = open_deep(8);
	make_chain(wrs, 8);
	wrs[5].opcode = IBV_WR_SEND_WITH_IMM;
	assert_ok(dca_verbs_post_send(link.qp, wrs, NULL));
	nic_run_all(link.real);
	/* The one before it is still sent. */
	expect_none();
	ck_assert_uint_eq(nic_run_all(link.real), 1);
	expect(5, IBV_WC_LOC_QP_OP_ERR);
	expect_flushes(6, 8);
	assert_nothing_attached();
	close_link(link);
}
END_TEST

START_TEST(a_held_request_outlasts_a_refusal_that_passes)
{
	struct link link;

	open_plain();
	link = open_deep(8);
	fill_real_queue(link);
	assert_ok(post_own(link, 0, IBV_WR_SEND));
	nic.refuse_in = 1;
	nic_run(link.real, 0, IBV_WC_SUCCESS);
	expect(0, IBV_WC_SUCCESS);
	ck_assert_uint_eq(nic.refuse_in, 0);
	ck_assert_uint_eq(drain(link), REAL_DEPTH);
	close_link(link);
}
END_TEST

/* The tail has succeeded, so no flush will come to say that it is over. */
START_TEST(held_requests_fail_behind_a_tail_and_take_no_flush_of_another)
{
	const struct dca_verbs_qp_attr attr = {
		.depth = 8,
		.signal_every = 100,
		.flags = DCA_VERBS_QP_PEER_TAKES_WRITES
	};
	struct link link, slow, busy[3];

	open_cq((struct dca_pool_attr){ 0 }, 64, 6);
	link = open_link(attr);
	slow = open_link(attr);
	post_unsignaled(link, 1);
	post_unsignaled(slow, 2);
	for (int i = 0; i < 3; i++) {
		busy[i] = open_deep(0);
		assert_ok(post_bytes(busy[i], 0, 8, 0));
	}
	assert_ok(post_bytes(link, 5, 8, 0));
	ck_assert_uint_eq(cq_stats().held, 1);
	nic_run_all(link.real);

	set_nic_flag(DCA_NIC_REFUSES_IN_ERR, _i);
	break_link(link);
	set_nic_flag(DCA_NIC_LATE_FLUSHES, true);
	nic_run(slow.real, 0, IBV_WC_RETRY_EXC_ERR);
	nic.refuse_in = !_i;
	expect(0, IBV_WC_RETRY_EXC_ERR);
	while (!nic_run(link.real, 0, FLUSHED) && !cq_stats().kept)
		await_and_dispatch();
	expect_flushes(5, 6);
	nic_run(slow.real, 0, FLUSHED);
	expect_flushes(1, 2);
	set_nic_flag(DCA_NIC_LATE_FLUSHES, false);
	for (int i = 0; i < 3; i++) {
		drain(busy[i]);
		close_link(busy[i]);
	}
	assert_nothing_attached();
	close_link(slow);
	close_link(link);
}
END_TEST

START_TEST(a_destroyed_qp_has_no_turn_and_no_completion)
{
	struct ibv_wc flush = { .status = IBV_WC_WR_FLUSH_ERR };
	struct link link;

	open_plain();
	set_nic_flag(DCA_NIC_DROPS_FLUSHES, _i);
	link = open_deep(1);
	flush.qp_num = link.real->qp_num;
	assert_ok(post_bytes(link, 1, 8, SIGNALED));
	ck_assert_int_eq(post_bytes(link, 2, 8, 0), -ENOSPC);
	nic_complete(real_cq, flush);
	close_link(link);
	nic_complete(real_cq, flush);
	dispatch();
	ck_assert_uint_eq(turns[0], 0);
	expect_none();

	/* Its number goes to a QP that is not wrapped. */
	nic_complete(real_cq, (struct ibv_wc){ .qp_num = flush.qp_num });
	nic_complete(real_cq, flush);
	expect(0, IBV_WC_SUCCESS);
	expect(0, IBV_WC_WR_FLUSH_ERR);
}
END_TEST

/* Each round stops one step later in the same life. */
START_TEST(a_qp_can_be_destroyed_at_any_step)
{
	struct link link, other;
	struct ibv_sge entry;

	open_short();
	set_nic_flag(DCA_NIC_REFUSES_IN_ERR, _i);
	other = open_link((struct dca_verbs_qp_attr){ .user_data = 1 });
	for (int steps = 0; steps <= 8; steps++) {
		link = open_deep(12);
		if (steps > 0)
			assert_ok(dca_verbs_reserve(link.qp, KIB, &entry));
		if (steps > 1)
			fill_real_queue(link);
		if (steps > 2)
			post_unsignaled(link, 6);
		if (steps > 3)
			assert_ok(post_entry(link, 0, IBV_WR_SEND, entry));
		if (steps > 4)
			ck_assert_int_eq(post_bytes(link, 0, SHORT_CAP, 0),
					 -EAGAIN);
		if (steps > 5)
			nic_run_all(link.real);
		if (steps > 6)
			expect(0, IBV_WC_SUCCESS);
		if (steps > 7)
			break_link(link);
		close_link(link);

		assert_nothing_attached();
		ck_assert_uint_eq(pool_stats().waiting_qps, 0);
		dispatch();
		ck_assert_uint_eq(turns[0], 0);
		warm_up(other);
	}
	close_link(other);
}
END_TEST

START_TEST(a_late_completion_is_not_taken_for_another_qps)
{
	struct link gone, heir;
	struct ibv_send_wr late;

	open_plain();
	gone = open_deep(0);
	heir = open_deep(0);
	assert_ok(post_bytes(gone, 1, 8, SIGNALED));
	assert_ok(dca_nic_peek(gone.real, 0, &late));
	set_nic_flag(DCA_NIC_LATE_FLUSHES, true);
	assert_ok(dca_verbs_qp_destroy(gone.qp));
	/* With no flush, only a reset shows that the device has let go. */
	ck_assert_uint_eq(nic_pending(gone.real), 0);
	set_nic_flag(DCA_NIC_LATE_FLUSHES, false);
	/* Polls are slow until the number is forgotten. */
	nanosleep(&(struct timespec){ .tv_nsec = 110 * NS_PER_MS }, NULL);
	warm_up(heir);

	assert_ok(post_bytes(heir, 2, 8, SIGNALED));
	nic_complete(real_cq,
		     (struct ibv_wc){ .wr_id = late.wr_id,
				      .status = _i ? FLUSHED : IBV_WC_SUCCESS,
				      .qp_num = gone.real->qp_num });
	expect_none();
	ck_assert_uint_gt(pool_stats().attached_bytes, 0);
	nic_run_all(heir.real);
	expect(2, IBV_WC_SUCCESS);
	destroy_stalled_qp(gone.real);
	close_link(heir);
}
END_TEST

START_TEST(a_new_qp_with_an_old_number_has_only_its_own_flushes)
{
	struct ibv_wc receive = { .wr_id = 1, .status = FLUSHED };
	struct link link;
	uint64_t found;

	open_plain();
	link = open_deep(8);
	receive.qp_num = link.real->qp_num;
	post_unsignaled(link, 8);
	close_link(link);
	nic_complete(real_cq, receive);

	set_nic_flag(DCA_NIC_REUSES_QP_NUMS, true);
	link = open_link((struct dca_verbs_qp_attr){ .user_data = 3 });
	assert_ok(dca_verbs_cq_find_qp(cq, receive.qp_num, &found));
	ck_assert_uint_eq(found, 3);
	receive.wr_id = 2;
	nic_complete(real_cq, receive);
	expect_flushes(2, 3);
	close_link(link);
}
END_TEST

START_TEST(a_qp_that_cannot_be_stopped_keeps_its_memory)
{
	struct link link;

	open_plain();
	link = open_deep(0);
	assert_ok(post_bytes(link, 1, 8, 0));
	refuse(DCA_NIC_MODIFY_QP, EPERM);
	ck_assert_int_eq(dca_verbs_qp_destroy(link.qp), -EPERM);
	ck_assert_uint_gt(pool_stats().attached_bytes, 0);
	ck_assert_int_eq(dca_verbs_cq_destroy(cq), -EBUSY);
	refuse(DCA_NIC_MODIFY_QP, ENODEV);
	close_link(link);
}
END_TEST

/* Tries @call again if the allocation that the test fails was its own. */
#define despite_failure(call)                                            \
	do {                                                             \
		int error = (call);                                      \
                                                                         \
		require(!error || error == -ENOMEM || error == -EAGAIN); \
		if (error)                                               \
			assert_ok(call);                                 \
	} while (0)

START_TEST(any_allocation_may_fail)
{
	const struct dca_verbs_qp_attr attr = { .struct_size = sizeof(attr),
						.depth = 80 };
	struct ibv_sge entry;
	struct link link;
	bool failed = true;

	open_plain();
	for (unsigned int nth = 1; failed; nth++) {
		assert_ok(dca_verbs_cq_destroy(cq));
		link.real = create_stalled_qp(pds[0], link_init);
		failing_allocation = nth;
		despite_failure(dca_verbs_cq_create(pool, real_cq, NULL, &cq));
		despite_failure(
			dca_verbs_qp_create(cq, link.real, &attr, &link.qp));
		for (uint64_t i = 0; i < 79; i++)
			despite_failure(post_bytes(link, i, 8, 0));
		despite_failure(dca_verbs_reserve(link.qp, 100, &entry));
		despite_failure(post_entry(link, 79, IBV_WR_SEND, entry));
		break_link(link);
		for (uint64_t i = 0; i < 80; i++) {
			struct ibv_wc wc;

			require(dca_verbs_poll_cq(cq, 1, &wc) == 1 &&
				wc.wr_id == i);
		}
		failed = !failing_allocation;
		failing_allocation = 0;
		assert_nothing_attached();
		close_link(link);
	}
}
END_TEST

START_TEST(a_refused_registration_is_a_shortage_with_a_turn)
{
	struct link link;

	open_plain();
	link = open_deep(0);
	refuse(DCA_NIC_REG_MR, ENOMEM);
	ck_assert_int_eq(post_bytes(link, 0, 8, 0), -EAGAIN);
	refuse(DCA_NIC_REG_MR, 0);
	while (!turns[0])
		await_and_dispatch();
	warm_up(link);
	close_link(link);
}
END_TEST

START_TEST(a_lost_device_ends_every_wait)
{
	struct link full, hungry, idle;
	struct ibv_sge entry;

	open_short();
	full = open_deep(8);
	hungry = open_link((struct dca_verbs_qp_attr){ .user_data = 1 });
	idle = open_deep(0);
	post_unsignaled(full, 8);
	ck_assert_int_eq(post_own(full, 0, IBV_WR_SEND), -ENOSPC);
	ck_assert_int_eq(post_bytes(hungry, 0, SHORT_CAP, 0), -EAGAIN);
	assert_ok(dca_backend_set_lost(backend));
	/* Posts that keep coming must not hide it. */
	while (!turns[0] || !turns[1]) {
		nic_run_all(idle.real);
		post_own(idle, 0, IBV_WR_SEND);
		await_and_dispatch();
	}
	ck_assert_int_eq(post_own(full, 0, IBV_WR_SEND), -ENODEV);
	ck_assert_int_eq(post_own(idle, 0, IBV_WR_SEND), -ENODEV);
	ck_assert_int_eq(dca_verbs_reserve(hungry.qp, 8, &entry), -ENODEV);
	close_link(idle);

	/* Some providers still flush. */
	break_link(full);
	expect_flushes(0, 8);
	refuse(DCA_NIC_MODIFY_QP, EIO);
	close_link(hungry);
	close_link(full);
	ck_assert_uint_eq(turns[0] + turns[1], 2);
}
END_TEST

static struct link inherited;

static int tear_down_in_child(void)
{
	return dca_verbs_cq_destroy(cq) != -EBUSY ||
	       dca_verbs_qp_destroy(inherited.qp) ||
	       inherited.real->state != IBV_QPS_RTS ||
	       dca_verbs_cq_destroy(cq) || dca_pool_destroy(pool) ||
	       dca_backend_destroy(backend);
}

START_TEST(a_child_destroys_its_wrappers_and_leaves_the_qp_running)
{
	open_plain();
	inherited = open_deep(10);
	fill_real_queue(inherited);
	post_unsignaled(inherited, 6);
	ck_assert_int_eq(post_own(inherited, 0, IBV_WR_SEND), -ENOSPC);
	assert_child_succeeds(tear_down_in_child);
	ck_assert_uint_eq(drain(inherited), REAL_DEPTH);
	close_link(inherited);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = wrapped_suite("post faults", &tests);

	tcase_add_loop_test(
		tests, a_failure_flushes_what_never_reached_the_device, 0, 4);
	tcase_add_loop_test(
		tests, a_held_request_that_the_provider_refuses_fails_its_qp, 0,
		3);
	tcase_add_test(tests, a_held_request_outlasts_a_refusal_that_passes);
	tcase_add_loop_test(
		tests,
		held_requests_fail_behind_a_tail_and_take_no_flush_of_another,
		0, 2);
	tcase_add_loop_test(tests, a_destroyed_qp_has_no_turn_and_no_completion,
			    0, 2);
	tcase_add_loop_test(tests, a_qp_can_be_destroyed_at_any_step, 0, 2);
	tcase_add_loop_test(
		tests, a_late_completion_is_not_taken_for_another_qps, 0, 2);
	tcase_add_test(tests,
		       a_new_qp_with_an_old_number_has_only_its_own_flushes);
	tcase_add_test(tests, a_qp_that_cannot_be_stopped_keeps_its_memory);
	tcase_add_test(tests, any_allocation_may_fail);
	tcase_add_test(tests, a_refused_registration_is_a_shortage_with_a_turn);
	tcase_add_test(tests, a_lost_device_ends_every_wait);
	tcase_add_test(tests,
		       a_child_destroys_its_wrappers_and_leaves_the_qp_running);
	return suite;
}
