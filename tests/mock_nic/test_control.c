// SPDX-License-Identifier: BSD-2-Clause
/* Stalls, kills, steps, failures on demand, removal, and the settings. */
#include <stdlib.h>

#include "rig.h"
#include "runner.h"

static void post_writes(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		assert_zero(post(client, request(IBV_WR_RDMA_WRITE, i),
				 sge_of(out, 1)));
}

START_TEST(a_stall_holds_one_qp)
{
	set_flags(DCA_NIC_EAGER);
	assert_zero(dca_nic_stall(client));
	post_writes(2);
	assert_zero(
		post(server, request(IBV_WR_RDMA_WRITE, 9), sge_of(out, 1)));
	assert_zero(dca_nic_pending_sends(server));
	expect_none(client);
	assert_zero(dca_nic_resume(client));
	assert_zero(dca_nic_pending_sends(client));
	expect(client, 0, 0);
}
END_TEST

START_TEST(a_kill_fails_the_oldest_and_flushes_the_rest)
{
	post_writes(2);
	assert_zero(dca_nic_kill(client));
	assert_zero(dca_nic_kill(client));
	expect(client, 0, IBV_WC_RETRY_EXC_ERR);
	expect(client, 1, FLUSHED);
	assert_zero(dca_nic_kill(server));
	ck_assert_ptr_eq(expect_event(IBV_EVENT_QP_FATAL).element.qp, server);
	ck_assert(!is_readable(context->async_fd));
}
END_TEST

START_TEST(a_test_picks_the_order_and_the_outcome)
{
	struct ibv_send_wr wr;

	set_flags(DCA_NIC_MANUAL | DCA_NIC_LATE_FLUSHES);
	post_writes(DEPTH);
	assert_zero(dca_nic_peek(client, 2, &wr));
	ck_assert(wr.wr_id == 2 && wr.sg_list->addr == (uintptr_t)out);
	ck_assert_int_eq(dca_nic_step(client, DEPTH), -ENOENT);
	assert_zero(dca_nic_finish(client, 2, IBV_WC_SUCCESS));
	ck_assert_uint_eq(in[0], 0);
	assert_zero(dca_nic_step(client, 1));
	ck_assert_uint_eq(in[0], out[0]);
	assert_zero(dca_nic_finish(client, 0, IBV_WC_BAD_RESP_ERR));
	expect(client, 2, 0);
	expect(client, 1, 0);
	expect(client, 0, IBV_WC_BAD_RESP_ERR);
	expect_none(client);
	assert_zero(dca_nic_step(client, 0));
	expect(client, 3, FLUSHED);
}
END_TEST

START_TEST(a_planned_failure_comes_in_each_style)
{
	const struct dca_nic_attr attr = { sizeof(attr),
					   .error_style = (uint32_t)_i };
	struct ibv_device_attr device;

	assert_zero(dca_nic_configure(&attr));
	assert_zero(dca_nic_fail(DCA_NIC_REG_MR, 2, 2, -EPERM));
	ck_assert_ptr_nonnull(ibv_reg_mr(pd, in, 1, 0));
	for (int i = 0; i < 2; i++)
		assert_no_object(ibv_reg_mr(pd, in, 1, 0), EPERM);
	ck_assert_ptr_nonnull(ibv_reg_mr(pd, in, 1, 0));
	ck_assert_uint_eq(nic_stats().calls[DCA_NIC_REG_MR], 5);

	assert_zero(dca_nic_fail(DCA_NIC_QUERY_DEVICE, 1, 1, -EACCES));
	ck_assert_int_eq(ibv_query_device(context, &device),
			 ((int[]){ EACCES, -EACCES, -1 })[_i]);
}
END_TEST

static int refuse_second(void *seen, enum dca_nic_call call, const void *object)
{
	(void)seen;
	if (call != DCA_NIC_POST_SEND)
		return 0;
	return ((const struct ibv_send_wr *)object)->wr_id == 2 ? -EBUSY : 0;
}

static void note_request(void *seen, struct ibv_qp *qp,
			 const struct ibv_send_wr *wr)
{
	*(uint64_t *)seen += qp == client ? wr->sg_list->length : 0;
}

START_TEST(hooks_see_calls_and_requests)
{
	uint64_t seen = 0;
	const struct dca_nic_attr attr = { sizeof(attr), DCA_NIC_MANUAL,
					   .before_call = refuse_second,
					   .on_request = note_request,
					   .context = &seen };

	assert_zero(dca_nic_configure(&attr));
	ck_assert_int_eq(post_send(2, 5), EBUSY);
	assert_zero(post_send(1, 7));
	dca_nic_run();
	ck_assert_uint_eq(seen, 0);
	assert_zero(post_receive(0, 7));
	dca_nic_run();
	ck_assert_uint_eq(seen, 7);
}
END_TEST

START_TEST(a_removed_device_runs_nothing_until_a_reset)
{
	struct ibv_async_event event;
	struct ibv_device **list;
	int count;

	post_writes(2);
	assert_zero(dca_nic_step(client, 0));
	assert_zero(dca_nic_remove());
	ck_assert_int_eq(dca_nic_remove(), -ENODEV);
	set_flags(0);
	expect_event(IBV_EVENT_DEVICE_FATAL);
	ck_assert_int_eq(ibv_get_async_event(context, &event), -1);
	post_writes(1);
	expect(client, 0, 0);
	expect_none(client);
	ck_assert_int_eq(dca_nic_step(client, 0), -ENODEV);
	ck_assert_int_eq(ibv_destroy_qp(client), EIO);
	assert_no_object(ibv_reg_mr(pd, in, 1, 0), EIO);
	list = ibv_get_device_list(&count);
	ck_assert(!count && !list[0]);
	ibv_free_device_list(list);

	ck_assert_int_eq(dca_nic_reset(), -EBUSY);
	close_rig();
	assert_zero(dca_nic_reset());
	open_rig();
}
END_TEST

START_TEST(the_port_goes_down_and_comes_back)
{
	struct ibv_port_attr port;

	set_flags(DCA_NIC_PORT_DOWN);
	assert_zero(ibv_query_port(context, 1, &port));
	ck_assert_int_eq(port.state, IBV_PORT_DOWN);
	set_flags(0);
	expect_event(IBV_EVENT_PORT_ERR);
	expect_event(IBV_EVENT_PORT_ACTIVE);
}
END_TEST

START_TEST(port_1_has_two_gids_and_one_pkey)
{
	struct ibv_gid_entry entries[3];
	struct ibv_port_attr port;
	union ibv_gid gid;
	__be16 pkey;

	ck_assert_int_eq(ibv_query_port(context, 2, &port), EINVAL);
	ck_assert_int_eq(ibv_query_gid_table(context, entries, 3, 0), 2);
	assert_zero(ibv_query_gid(context, 1, 1, &gid));
	ck_assert_mem_eq(&gid, &entries[1].gid, sizeof(gid));
	ck_assert_int_eq(ibv_query_gid(context, 1, 2, &gid), -1);
	assert_zero(ibv_query_pkey(context, 1, 0, &pkey));
	assert_zero(ibv_get_pkey_index(context, 1, pkey));
	ck_assert_int_eq(ibv_query_pkey(context, 1, 1, &pkey), -1);
}
END_TEST

START_TEST(a_qp_number_comes_back_only_on_request)
{
	uint32_t old = client->qp_num;

	set_flags(_i ? DCA_NIC_REUSES_QP_NUMS : 0);
	assert_zero(ibv_destroy_qp(client));
	ck_assert_int_eq(new_qp(qp_init())->qp_num == old, _i);
	for (int i = 0; i < 200; i++)
		ck_assert_uint_gt(new_qp(qp_init())->qp_num, server->qp_num);
}
END_TEST

START_TEST(the_environment_gives_settings)
{
	static const char *const wrong[][2] = {
		{ "DCA_MOCK_PROGRESS", "fast" },
		{ "DCA_MOCK_MEMLOCK", "-1" },
		{ "DCA_MOCK_MEMLOCK", "1MB" },
		{ "DCA_MOCK_MEMLOCK", "99999999999999G" },
		{ "DCA_MOCK_PROVIDER", "mlx6" },
	};
	struct dca_nic_attr attr = { .struct_size = sizeof(attr) };

	close_rig();
	setenv("DCA_MOCK_PROVIDER", "siw", 1);
	setenv("DCA_MOCK_MEMLOCK", "3M", 1);
	setenv("DCA_MOCK_PROGRESS", "polls", 1);
	assert_zero(dca_nic_reset());
	for (size_t i = 0; i < sizeof(wrong) / sizeof(*wrong); i++) {
		setenv(wrong[i][0], wrong[i][1], 1);
		ck_assert_int_eq(dca_nic_reset(), -EINVAL);
		unsetenv(wrong[i][0]);
	}
	assert_zero(dca_nic_settings(NULL, &attr));
	ck_assert(attr.flags & DCA_NIC_IWARP && attr.flags & DCA_NIC_NO_THREAD);
	ck_assert_uint_eq(attr.max_registered_bytes, 3 << 20);
	open_rig();
}
END_TEST

START_TEST(bad_arguments_change_nothing)
{
	const struct dca_nic_attr bad[] = {
		{ .struct_size = 4 },
		{ sizeof(*bad), .flags = 1ULL << 7 },
		{ sizeof(*bad), .error_style = 3 },
		{ sizeof(*bad), .max_mr = UINT32_MAX },
		{ sizeof(*bad), .min_inline_data = 5000 },
		/* Its tail is the next one, which is not zero. */
		{ .struct_size = sizeof(*bad) + 8 },
		{ sizeof(*bad), .reserved = &pd },
	};
	struct dca_nic_attr attr = { .struct_size = sizeof(attr) };

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		ck_assert_int_eq(dca_nic_configure(&bad[i]), -EINVAL);
	ck_assert_int_eq(dca_nic_settings("mlx6", &attr), -ENOENT);
	assert_zero(dca_nic_settings(NULL, &attr));
	ck_assert_uint_eq(attr.flags, DCA_NIC_MANUAL | DCA_NIC_QUIET);
	ck_assert_int_eq(dca_nic_query(NULL), -EINVAL);
	ck_assert_int_eq(dca_nic_fail(DCA_NIC_REG_MR, 0, 1, -EIO), -EINVAL);
	ck_assert_int_eq(dca_nic_fail(DCA_NIC_REG_MR, 1, 1, EIO), -EINVAL);
	ck_assert_int_eq(dca_nic_fail(DCA_NIC_NOTIFY_CQ + 1, 1, 1, -EIO),
			 -EINVAL);
	ck_assert_int_eq(dca_nic_connect(client, NULL), -EINVAL);
	ck_assert_int_eq(dca_nic_stall(NULL), -EINVAL);
	ck_assert_int_eq(dca_nic_kill(NULL), -EINVAL);
	ck_assert_int_eq(dca_nic_step(NULL, 0), -EINVAL);
	ck_assert_int_eq(dca_nic_stall_midway(client), -ENOENT);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = rig_suite("control", &tests);

	tcase_add_test(tests, a_stall_holds_one_qp);
	tcase_add_test(tests, a_kill_fails_the_oldest_and_flushes_the_rest);
	tcase_add_test(tests, a_test_picks_the_order_and_the_outcome);
	tcase_add_loop_test(tests, a_planned_failure_comes_in_each_style, 0, 3);
	tcase_add_test(tests, hooks_see_calls_and_requests);
	tcase_add_test(tests, a_removed_device_runs_nothing_until_a_reset);
	tcase_add_test(tests, the_port_goes_down_and_comes_back);
	tcase_add_test(tests, port_1_has_two_gids_and_one_pkey);
	tcase_add_loop_test(tests, a_qp_number_comes_back_only_on_request, 0,
			    2);
	tcase_add_test(tests, the_environment_gives_settings);
	tcase_add_test(tests, bad_arguments_change_nothing);
	return suite;
}
