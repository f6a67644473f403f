// SPDX-License-Identifier: BSD-2-Clause
/* What a program sees of each provider. */
#include <infiniband/efadv.h>

#include "rig.h"
#include "runner.h"

#define ASKED 5
#define NO_QUERY (-1)

/* For a QP of ASKED requests. The claims are for one without sq_sig_all, and with. */
static const struct provider {
	const char *name;
	int real, created, queried;
	bool claims[2];
	int when_full;
	bool resizes, has_srq, has_type_2;
} providers[] = {
	{ "mlx4", 31, 31, 31, { 0, 1 }, ENOMEM, 1, 1, 1 },
	{ "mlx5", 8, 8, 8, { 0, 1 }, ENOMEM, 1, 1, 1 },
	{ "hns", 64, 64, 64, { 0, 1 }, ENOMEM, 0, 1, 0 },
	{ "bnxt_re", 5, 5, 134, { 0, 0 }, ENOMEM, 1, 1, 0 },
	{ "irdma", 7, 7, 7, { 1, 1 }, ENOMEM, 0, 1, 1 },
	{ "irdma-old", 7, 7, 8, { 1, 1 }, ENOMEM, 0, 1, 1 },
	{ "qedr", 5, 5, 5, { 1, 1 }, -ENOMEM, 0, 1, 0 },
	{ "qedr-old", 5, 5, 0, { 1, 1 }, -ENOMEM, 0, 1, 0 },
	{ "cxgb4", 7, 7, 7, { 0, 1 }, -ENOMEM, 0, 1, 0 },
	{ "cxgb4-old", 7, 7, 7, { 1, 1 }, -ENOMEM, 0, 1, 0 },
	{ "erdma", 8, 5, 32, { 1, 1 }, 0, 0, 0, 0 },
	{ "efa", 8, 8, 8, { 1, 1 }, ENOMEM, 0, 0, 0 },
	{ "mana", 5, 5, NO_QUERY, { 0 }, ENOMEM, 0, 0, 1 },
	{ "ionic", 7, 7, 7, { 0, 1 }, ENOMEM, 0, 0, 1 },
	{ "rxe", 7, 5, 7, { 0, 1 }, ENOMEM, 1, 1, 1 },
	{ "rxe-6.1", 7, 5, 7, { 0, 1 }, ENOMEM, 1, 1, 1 },
	{ "siw", 8, 5, 8, { 1, 1 }, -ENOMEM, 0, 1, 0 },
};

#define PROVIDERS (int)(sizeof(providers) / sizeof(*providers))

static void act_as(const char *name)
{
	struct dca_nic_attr attr = { .struct_size = sizeof(attr) };

	assert_zero(dca_nic_settings(name, &attr));
	attr.flags |= DCA_NIC_MANUAL | DCA_NIC_QUIET;
	assert_zero(dca_nic_configure(&attr));
}

START_TEST(each_has_its_sizes_claims_and_errors)
{
	const struct provider *provider = &providers[_i / 2];
	struct ibv_srq_init_attr srq = { .attr = { 1, 1, 0 } };
	struct ibv_send_wr wr = request(IBV_WR_SEND, 0);
	struct ibv_qp_init_attr init = qp_init();
	struct ibv_device_attr_ex device;
	struct ibv_qp_attr attr;

	ck_assert_str_eq(dca_nic_provider((uint32_t)_i / 2), provider->name);
	ck_assert_ptr_null(dca_nic_provider(PROVIDERS));
	wr.wr.ud.ah = new_ah();
	act_as(provider->name);
	init.qp_type = strcmp(provider->name, "efa") ? IBV_QPT_RC : IBV_QPT_UD;
	init.cap.max_send_wr = ASKED;
	init.sq_sig_all = _i % 2;
	client = ibv_create_qp(pd, &init);
	ck_assert_int_eq(init.cap.max_send_wr, provider->created);
	if (provider->queried == NO_QUERY) {
		ck_assert_int_eq(ibv_query_qp(client, &attr, 0, &init),
				 EOPNOTSUPP);
	} else {
		assert_zero(ibv_query_qp(client, &attr, IBV_QP_CAP, &init));
		ck_assert_int_eq(attr.cap.max_send_wr, provider->queried);
		ck_assert_int_eq(init.sq_sig_all, provider->claims[_i % 2]);
	}

	assert_zero(dca_nic_connect(client, NULL));
	for (int i = 0; i < provider->real; i++)
		assert_zero(post(client, wr, sge_of(out, 1)));
	ck_assert_int_eq(post(client, wr, sge_of(out, 1)), provider->when_full);
	expect_violation(DCA_NIC_SEND_OVERRUN);
	ck_assert_int_eq(dca_nic_pending_sends(client), provider->real);
	ck_assert_int_eq(!ibv_resize_cq(client->send_cq, 99),
			 provider->resizes);
	assert_zero(ibv_query_device_ex(context, NULL, &device));
	ck_assert_int_eq(device.orig_attr.max_srq > 0, provider->has_srq);
	/* Two say the opposite of the truth. */
	ck_assert_int_eq(
		!!(device.device_cap_flags_ex & IBV_DEVICE_MEM_WINDOW_TYPE_2B),
		provider->has_type_2 != (device.orig_attr.vendor_id == 0x14e4 ||
					 device.orig_attr.vendor_id == 0x8086));
	ck_assert_int_eq(!!ibv_create_srq(pd, &srq), provider->has_srq);
	ck_assert_int_eq(!!ibv_alloc_mw(pd, IBV_MW_TYPE_2),
			 provider->has_type_2);
}
END_TEST

START_TEST(on_iwarp_a_send_with_no_receive_ends_the_connection)
{
	act_as("siw");
	ck_assert_int_eq(context->device->transport_type, IBV_TRANSPORT_IWARP);
	assert_zero(post_send(1, 1));
	assert_zero(post_send(2, 1));
	dca_nic_run();
	expect(client, 1, 0);
	expect(client, 2, FLUSHED);
	expect_violation(DCA_NIC_NO_RECEIVE);
	ck_assert_int_eq(state_of(server), IBV_QPS_ERR);
	ck_assert_int_eq(post_send(3, 1), -ENOTCONN);
}
END_TEST

START_TEST(on_iwarp_a_read_needs_a_buffer_that_the_peer_may_write)
{
	struct ibv_mr *local = ibv_reg_mr(pd, out, 8, IBV_ACCESS_LOCAL_WRITE);

	act_as("cxgb4");
	assert_zero(post(client, request(IBV_WR_RDMA_READ, 1),
			 (struct ibv_sge){ (uintptr_t)out, 8, local->lkey }));
	dca_nic_run();
	expect(client, 1, IBV_WC_LOC_PROT_ERR);
	expect_violation(DCA_NIC_BAD_RIGHTS);
}
END_TEST

START_TEST(srd_is_reliable_unordered_and_always_signaled)
{
	struct ibv_qp_init_attr init[] = { qp_init(), qp_init() };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	act_as("efa");
	assert_no_object(ibv_create_qp(pd, init), EOPNOTSUPP);
	init[0].qp_type = init[1].qp_type = IBV_QPT_DRIVER;
	assert_no_object(ibv_create_qp(pd, init), EOPNOTSUPP);
	client = efadv_create_driver_qp(pd, &init[0], EFADV_QP_DRIVER_TYPE_SRD);
	server = efadv_create_driver_qp(pd, &init[1], EFADV_QP_DRIVER_TYPE_SRD);
	assert_zero(dca_nic_connect(client, server));
	wr.wr.ud.ah = new_ah();
	wr.wr.ud.remote_qpn = server->qp_num;
	ck_assert_int_eq(post(client, wr, sge_of(out, 1)), EINVAL);

	wr.send_flags = IBV_SEND_SIGNALED;
	for (wr.wr_id = 1; wr.wr_id <= 2; wr.wr_id++)
		assert_zero(post(client, wr, sge_of(out, (uint32_t)wr.wr_id)));
	assert_zero(dca_nic_run());
	assert_zero(post_receive(0, 2));
	assert_zero(post_receive(0, 2));
	dca_nic_run();
	for (uint32_t id = 2; id; id--) {
		expect(client, id, 0);
		ck_assert_uint_eq(expect(server, 0, 0).byte_len, id);
	}
}
END_TEST

START_TEST(an_old_rxe_leaves_a_post_in_err_unflushed)
{
	act_as("rxe-6.1");
	move_to(client, IBV_QPS_ERR);
	assert_zero(post_send(1, 1));
	dca_nic_run();
	expect_none(client);
	move_to(client, IBV_QPS_ERR);
	expect(client, 1, FLUSHED);
}
END_TEST

START_TEST(only_some_take_a_destroyed_qps_completions_away)
{
	struct ibv_cq *cq = client->send_cq;
	struct ibv_wc wcs[2];

	act_as(_i ? "mlx5" : "qedr");
	assert_zero(post_send(1, 1));
	move_to(client, IBV_QPS_ERR);
	assert_zero(dca_nic_complete(cq, &(struct ibv_wc){ .wr_id = 5 }));
	assert_zero(ibv_destroy_qp(client));
	ck_assert_int_eq(ibv_poll_cq(cq, 2, wcs), 2 - _i);
	ck_assert_uint_eq(wcs[1 - _i].wr_id, 5);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = rig_suite("providers", &tests);

	tcase_add_loop_test(tests, each_has_its_sizes_claims_and_errors, 0,
			    2 * PROVIDERS);
	tcase_add_test(tests,
		       on_iwarp_a_send_with_no_receive_ends_the_connection);
	tcase_add_test(tests,
		       on_iwarp_a_read_needs_a_buffer_that_the_peer_may_write);
	tcase_add_test(tests, srd_is_reliable_unordered_and_always_signaled);
	tcase_add_test(tests, an_old_rxe_leaves_a_post_in_err_unflushed);
	tcase_add_loop_test(
		tests, only_some_take_a_destroyed_qps_completions_away, 0, 2);
	return suite;
}
