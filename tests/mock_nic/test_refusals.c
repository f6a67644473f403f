// SPDX-License-Identifier: BSD-2-Clause
/* A verb that is refused says why, and changes nothing. */
#include <dlfcn.h>
#include <sys/resource.h>

#include "rig.h"
#include "runner.h"

static int error_of(const void *object)
{
	return object ? 0 : errno;
}

/* Makes one call that should succeed. Returns its errno. */
static int make_call(enum dca_nic_call call, struct ibv_srq *srq)
{
	struct ibv_srq_init_attr shared = { .attr = { 1, 1, 0 } };
	struct ibv_qp_init_attr init = qp_init();
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1 };
	struct ibv_context *other;

	assert_zero(dca_nic_fail(call, 1, 1, -EPERM));
	switch (call) {
	case DCA_NIC_OPEN_DEVICE:
		other = ibv_open_device(context->device);
		return other ? ibv_close_device(other) : errno;
	case DCA_NIC_QUERY_DEVICE:
		return ibv_query_device_ex(context, NULL,
					   &(struct ibv_device_attr_ex){ 0 });
	case DCA_NIC_QUERY_PORT:
		return (int)-ibv_query_gid_table(
			context, (struct ibv_gid_entry[2]){ 0 }, 2, 0);
	case DCA_NIC_ALLOC_PD:
		return error_of(ibv_alloc_pd(context));
	case DCA_NIC_DEALLOC_PD:
		return ibv_dealloc_pd(ibv_alloc_pd(context));
	case DCA_NIC_REG_MR:
		return error_of(ibv_reg_mr(pd, in, 1, 0));
	case DCA_NIC_REREG_MR:
		return ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, NULL,
				    NULL, 0, 0) ?
			       errno :
			       0;
	case DCA_NIC_DEREG_MR:
		return ibv_dereg_mr(region);
	case DCA_NIC_ALLOC_MW:
		return error_of(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	case DCA_NIC_DEALLOC_MW:
		return ibv_dealloc_mw(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	case DCA_NIC_CREATE_AH:
		return error_of(ibv_create_ah(pd, &path));
	case DCA_NIC_DESTROY_AH:
		return ibv_destroy_ah(new_ah());
	case DCA_NIC_CREATE_CHANNEL:
		return error_of(ibv_create_comp_channel(context));
	case DCA_NIC_CREATE_CQ:
		return error_of(ibv_create_cq(context, 1, NULL, NULL, 0));
	case DCA_NIC_RESIZE_CQ:
		return ibv_resize_cq(init.send_cq, 1);
	case DCA_NIC_DESTROY_CQ:
		return ibv_destroy_cq(init.send_cq);
	case DCA_NIC_CREATE_SRQ:
		return error_of(ibv_create_srq(pd, &shared));
	case DCA_NIC_MODIFY_SRQ:
		return ibv_modify_srq(srq, &shared.attr, IBV_SRQ_LIMIT);
	case DCA_NIC_QUERY_SRQ:
		return ibv_query_srq(srq, &shared.attr);
	case DCA_NIC_DESTROY_SRQ:
		return ibv_destroy_srq(ibv_create_srq(pd, &shared));
	case DCA_NIC_CREATE_QP:
		return error_of(ibv_create_qp(pd, &init));
	case DCA_NIC_MODIFY_QP:
		return ibv_modify_qp(client, &attr, IBV_QP_STATE);
	case DCA_NIC_QUERY_QP:
		return ibv_query_qp(client, &attr, 0, &init);
	case DCA_NIC_DESTROY_QP:
		return ibv_destroy_qp(client);
	case DCA_NIC_POST_SEND:
		return post_send(0, 1);
	case DCA_NIC_POST_RECV:
		return post_receive(0, 1);
	case DCA_NIC_POLL_CQ:
		return -ibv_poll_cq(init.send_cq, 1, &(struct ibv_wc){ 0 });
	default:
		return ibv_req_notify_cq(init.send_cq, 0);
	}
}

START_TEST(each_verb_can_be_told_to_fail)
{
	ck_assert_int_eq(make_call((enum dca_nic_call)_i, use_srq(1)), EPERM);
	assert_zero(post_receive(1, 1));
	assert_zero(post_send(2, 1));
	ck_assert_int_eq(dca_nic_run(), 1);
	expect(client, 2, 0);
	expect(server, 1, 0);
}
END_TEST

START_TEST(each_exported_verb_that_it_lacks_says_so)
{
	static const char *const names[] = {
		"ibv_detach_mcast",	   "ibv_resolve_eth_l2_from_gid",
		"ibv_query_ece",	   "ibv_set_ece",
		"ibv_query_port_speed",	   "_ibv_query_comp_cntr_caps",
		"ibv_qp_attach_comp_cntr", "ibv_import_device",
		"ibv_import_pd",	   "ibv_import_mr",
		"ibv_import_dm",	   "ibv_reg_mr_ex",
		"ibv_alloc_dmah",	   "ibv_alloc_buf",
		"ibv_reg_buf_mr",	   "ibv_create_comp_cntr",
		"ibv_unimport_pd",	   "ibv_unimport_mr",
		"ibv_get_device_index",
	};

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		void (*verb)(void *) = dlsym(RTLD_DEFAULT, names[i]);

		ck_assert_msg(verb, "%s", names[i]);
		errno = 0;
		verb(NULL);
		ck_assert_int_eq(errno, EOPNOTSUPP);
	}
}
END_TEST

START_TEST(a_qp_takes_only_sizes_and_objects_that_fit)
{
	struct ibv_context *other = ibv_open_device(context->device);
	struct ibv_srq_init_attr shared = { .attr = { 1, 1, 0 } };
	struct ibv_qp_init_attr bad[9];

	for (int i = 0; i < 9; i++)
		bad[i] = qp_init();
	bad[0].send_cq = bad[1].recv_cq = NULL;
	bad[2].send_cq = bad[3].recv_cq =
		ibv_create_cq(other, 1, NULL, NULL, 0);
	bad[4].srq = ibv_create_srq(ibv_alloc_pd(other), &shared);
	bad[5].cap.max_send_wr = bad[6].cap.max_recv_wr = 32769;
	bad[7].cap.max_recv_sge = 33;
	bad[8].cap.max_inline_data = 1025;
	for (int i = 0; i < 9; i++)
		assert_no_object(ibv_create_qp(pd, &bad[i]), EINVAL);
	assert_no_object(ibv_create_cq(context, 1, NULL,
				       ibv_create_comp_channel(other), 0),
			 EINVAL);
	assert_no_object(ibv_create_cq(context, 1, NULL, NULL, 1), EINVAL);
	assert_zero(ibv_close_device(other));
	ck_assert_uint_eq(nic_stats().qps, 2);
}
END_TEST

START_TEST(an_attribute_out_of_range_is_refused)
{
	const int to_rtr = IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN |
			   IBV_QP_AV | IBV_QP_MIN_RNR_TIMER |
			   IBV_QP_PKEY_INDEX | IBV_QP_DEST_QPN |
			   IBV_QP_MAX_DEST_RD_ATOMIC;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr good, bad[9];

	assert_zero(ibv_query_qp(client, &good, 0, &init));
	move_to(client, IBV_QPS_RESET);
	good.qp_state = IBV_QPS_INIT;
	for (good.port_num = 2; good.port_num; good.port_num--)
		ck_assert_int_eq(ibv_modify_qp(client, &good,
					       IBV_QP_STATE | IBV_QP_PORT |
						       IBV_QP_PKEY_INDEX |
						       IBV_QP_ACCESS_FLAGS),
				 good.port_num == 1 ? 0 : EINVAL);
	good.qp_state = IBV_QPS_RTR;
	for (int i = 0; i < 9; i++)
		bad[i] = good;
	bad[0].ah_attr.is_global = bad[1].ah_attr.port_num = 0;
	bad[2].ah_attr.grh.sgid_index = 2;
	bad[3].path_mtu = 0;
	bad[4].path_mtu = IBV_MTU_4096 + 1;
	bad[5].pkey_index = 1;
	bad[6].dest_qp_num = 1 << 24;
	bad[7].min_rnr_timer = 32;
	bad[8].max_dest_rd_atomic = 129;
	for (int i = 0; i < 9; i++)
		ck_assert_int_eq(ibv_modify_qp(client, &bad[i], to_rtr),
				 EINVAL);
	assert_zero(ibv_modify_qp(client, &good, to_rtr));
}
END_TEST

START_TEST(an_srq_takes_only_sizes_that_fit)
{
	struct ibv_srq_attr bad[] = {
		{ 0, 1, 0 }, { 32769, 1, 0 }, { 1, 33, 0 }, { 2, 1, 3 }
	};
	struct ibv_srq *srq = use_srq(2);

	assert_zero(post_receive(0, 1) || post_receive(0, 1));
	for (int i = 0; i < 4; i++)
		ck_assert_int_eq(ibv_modify_srq(srq, &bad[i],
						IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT),
				 EINVAL);
	for (int i = 0; i < 3; i++)
		assert_no_object(ibv_create_srq(pd,
						&(struct ibv_srq_init_attr){
							.attr = bad[i] }),
				 EINVAL);
}
END_TEST

START_TEST(the_limits_on_objects_hold)
{
	const struct dca_nic_attr attr = { sizeof(attr), .max_mr = 1,
					   .max_mw = 1, .max_cqe = 5 };

	assert_zero(dca_nic_configure(&attr));
	assert_no_object(ibv_reg_mr(pd, in, 1, 0), ENOMEM);
	assert_no_object(ibv_alloc_mw(pd, 3), EINVAL);
	ck_assert_ptr_nonnull(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
	assert_no_object(ibv_alloc_mw(pd, IBV_MW_TYPE_2), ENOMEM);
	assert_no_object(ibv_create_cq(context, 6, NULL, NULL, 0), EINVAL);
}
END_TEST

START_TEST(what_needs_a_descriptor_fails_without_one)
{
	struct rlimit limit, none;
	int errors[2];

	assert_zero(getrlimit(RLIMIT_NOFILE, &limit));
	none = (struct rlimit){ 0, limit.rlim_max };
	assert_zero(setrlimit(RLIMIT_NOFILE, &none));
	errors[0] = error_of(ibv_open_device(context->device));
	errors[1] = error_of(ibv_create_comp_channel(context));
	assert_zero(setrlimit(RLIMIT_NOFILE, &limit));
	ck_assert(errors[0] == EMFILE && errors[1] == EMFILE);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = rig_suite("refusals", &tests);

	tcase_add_loop_test(tests, each_verb_can_be_told_to_fail, 0,
			    DCA_NIC_NOTIFY_CQ + 1);
	tcase_add_test(tests, each_exported_verb_that_it_lacks_says_so);
	tcase_add_test(tests, a_qp_takes_only_sizes_and_objects_that_fit);
	tcase_add_test(tests, an_attribute_out_of_range_is_refused);
	tcase_add_test(tests, an_srq_takes_only_sizes_that_fit);
	tcase_add_test(tests, the_limits_on_objects_hold);
	tcase_add_test(tests, what_needs_a_descriptor_fails_without_one);
	return suite;
}
