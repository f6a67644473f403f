// SPDX-License-Identifier: BSD-2-Clause
/* Regions and windows: every key, bound and right is checked. */
#include <sys/mman.h>

#include "rig.h"
#include "runner.h"

enum mistake {
	UNKNOWN_KEY,
	DEREGISTERED,
	OTHER_PD,
	ONE_PAST_THE_END,
	ONE_BEFORE_THE_START,
	NO_RIGHT,
	MISTAKES
};

static const enum dca_nic_violation violations[MISTAKES] = {
	DCA_NIC_BAD_KEY,    DCA_NIC_STALE_KEY,	DCA_NIC_BAD_KEY,
	DCA_NIC_BAD_BOUNDS, DCA_NIC_BAD_BOUNDS, DCA_NIC_BAD_RIGHTS,
};

/* A key that is wrong for writing the first 100 bytes of the second buffer. */
static uint32_t wrong_key(enum mistake mistake)
{
	struct ibv_mr *mr =
		ibv_reg_mr(mistake == OTHER_PD ? ibv_alloc_pd(context) : pd,
			   in + (mistake == ONE_BEFORE_THE_START),
			   mistake == ONE_PAST_THE_END ? 99 : 100,
			   mistake == NO_RIGHT ? 0 : ALL_ACCESS);
	uint32_t key = mr->lkey + (mistake == UNKNOWN_KEY);

	if (mistake == DEREGISTERED)
		assert_zero(ibv_dereg_mr(mr));
	return key;
}

START_TEST(a_wrong_key_moves_no_byte)
{
	enum mistake mistake = (enum mistake)(_i % MISTAKES);
	struct ibv_sge sge = { (uintptr_t)in, 100, wrong_key(mistake) };
	struct ibv_recv_wr receive = { 2, NULL, &sge, 1 }, *bad;
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, 1);

	if (_i / MISTAKES == 0) {
		wr.wr.rdma.rkey = sge.lkey;
		assert_zero(post(client, wr, sge_of(out, 100)));
		dca_nic_run();
		expect(client, 1, IBV_WC_REM_ACCESS_ERR);
		expect_event(IBV_EVENT_QP_ACCESS_ERR);
	} else if (_i / MISTAKES == 1) {
		assert_zero(ibv_post_recv(server, &receive, &bad));
		assert_zero(post_send(1, 100));
		dca_nic_run();
		expect(client, 1, IBV_WC_REM_OP_ERR);
		expect(server, 2, IBV_WC_LOC_PROT_ERR);
	} else {
		wr.opcode = IBV_WR_RDMA_READ;
		wr.wr.rdma.remote_addr = (uintptr_t)out;
		assert_zero(post(client, wr, sge));
		dca_nic_run();
		expect(client, 1, IBV_WC_LOC_PROT_ERR);
	}
	expect_violation(violations[mistake]);
	ck_assert_mem_eq(in, in + 100, 100);
}
END_TEST

START_TEST(a_qp_grants_remote_access_too)
{
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_READ };

	assert_zero(ibv_modify_qp(server, &attr, IBV_QP_ACCESS_FLAGS));
	assert_zero(
		post(client, request(IBV_WR_RDMA_WRITE, 1), sge_of(out, 0)));
	dca_nic_run();
	expect(client, 1, IBV_WC_REM_INV_REQ_ERR);
	expect_event(IBV_EVENT_QP_REQ_ERR);
	expect_violation(DCA_NIC_BAD_RIGHTS);
}
END_TEST

START_TEST(registered_bytes_are_counted_and_limited)
{
	const struct dca_nic_attr attr = {
		sizeof(attr), .max_registered_bytes = region->length + 100
	};
	struct ibv_mr *mr;

	assert_zero(dca_nic_configure(&attr));
	assert_no_object(ibv_reg_mr(pd, in, 101, 0), ENOMEM);
	mr = ibv_reg_mr(pd, in, 100, 0);
	ck_assert_int_eq(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
				      in, 101, 0),
			 IBV_REREG_MR_ERR_INPUT);
	assert_zero(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, out,
				 60, 0));
	ck_assert_uint_eq(nic_stats().registered_bytes, region->length + 60);
	assert_zero(ibv_dereg_mr(mr));
	ck_assert_uint_eq(nic_stats().registered_bytes, region->length);
	ck_assert_uint_eq(nic_stats().peak_registered_bytes,
			  attr.max_registered_bytes);
}
END_TEST

START_TEST(a_region_changes_its_pd_and_rights)
{
	struct ibv_pd *other = ibv_alloc_pd(context);
	struct dca_nic_grant grant;

	assert_zero(ibv_rereg_mr(
		region, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS,
		other, NULL, 0, IBV_ACCESS_LOCAL_WRITE));
	assert_zero(dca_nic_find_key(region->lkey, &grant));
	ck_assert(grant.pd_handle == other->handle &&
		  grant.access == IBV_ACCESS_LOCAL_WRITE);
	ck_assert_int_eq(ibv_dealloc_pd(other), EBUSY);
	assert_zero(ibv_dereg_mr(region));
	assert_zero(ibv_dealloc_pd(other));
}
END_TEST

START_TEST(what_cannot_be_registered_is_refused)
{
	void *gone =
		mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_zero(munmap(gone, 1));
	assert_no_object(ibv_reg_mr(pd, gone, 1, 0), EFAULT);
	assert_no_object(ibv_reg_mr(pd, in, 0, 0), EINVAL);
	assert_no_object(ibv_reg_mr(pd, in, 1, IBV_ACCESS_REMOTE_WRITE),
			 EINVAL);
	assert_no_object(ibv_reg_mr(pd, in, 1, IBV_ACCESS_ON_DEMAND),
			 EOPNOTSUPP);
	assert_no_object(ibv_reg_dmabuf_mr(pd, 0, 1, 0, 0, 0), EOPNOTSUPP);
	ck_assert_uint_eq(nic_stats().regions, 1);
}
END_TEST

static enum ibv_wc_status run(struct ibv_qp *qp, struct ibv_send_wr wr,
			      uint32_t length)
{
	struct ibv_wc wc;

	assert_zero(post(qp, wr, sge_of(out, length)));
	ck_assert_int_eq(dca_nic_run(), 1);
	ck_assert_int_eq(ibv_poll_cq(qp->send_cq, 1, &wc), 1);
	return wc.status;
}

static enum ibv_wc_status write_through(uint32_t rkey, uint64_t addr,
					uint32_t length)
{
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, 0);

	wr.wr.rdma.remote_addr = addr;
	wr.wr.rdma.rkey = rkey;
	return run(client, wr, length);
}

START_TEST(a_region_may_have_its_own_addresses)
{
	struct ibv_mr *mr = ibv_reg_mr_iova(pd, in, 100, 5000, ALL_ACCESS);

	assert_zero(write_through(mr->rkey, 5010, 90));
	ck_assert_mem_eq(in + 10, out, 90);
}
END_TEST

/* The server's, over 100 bytes from the 100th of the second buffer. */
static struct ibv_send_wr new_bind(enum ibv_mw_type type)
{
	struct ibv_send_wr wr = request(IBV_WR_BIND_MW, 0);

	wr.bind_mw.mw = ibv_alloc_mw(pd, type);
	wr.bind_mw.rkey = ibv_inc_rkey(wr.bind_mw.mw->rkey);
	wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ region, (uintptr_t)in + 100, 100,
					   IBV_ACCESS_REMOTE_WRITE };
	return wr;
}

START_TEST(a_window_reaches_its_range_through_its_qp)
{
	struct ibv_send_wr bind = new_bind(IBV_MW_TYPE_2);
	uint64_t addr = bind.bind_mw.bind_info.addr;

	assert_zero(run(server, bind, 0));
	assert_zero(write_through(bind.bind_mw.rkey, addr, 100));
	ck_assert_mem_eq(in + 100, out, 100);
	ck_assert_int_eq(ibv_dereg_mr(region), EBUSY);
	expect_violation(DCA_NIC_STILL_BOUND);
	if (_i)
		use_pair(qp_init(), qp_init());
	ck_assert_int_eq(write_through(bind.bind_mw.rkey, addr, _i ? 1 : 101),
			 IBV_WC_REM_ACCESS_ERR);
	expect_violation(_i ? DCA_NIC_BAD_KEY : DCA_NIC_BAD_BOUNDS);
}
END_TEST

START_TEST(either_end_invalidates_a_window)
{
	struct ibv_send_wr bind = new_bind(IBV_MW_TYPE_2);
	struct ibv_send_wr end =
		request(_i ? IBV_WR_SEND_WITH_INV : IBV_WR_LOCAL_INV, 0);

	assert_zero(ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL,
				 0,
				 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
	assert_zero(run(server, bind, 0));
	ck_assert(dca_nic_is_exposed(in, 101) &&
		  dca_nic_is_exposed(in + 199, 9));
	ck_assert(!dca_nic_is_exposed(in, 100) &&
		  !dca_nic_is_exposed(in + 200, 9));
	end.invalidate_rkey = bind.bind_mw.rkey;
	assert_zero(post_receive(5, 0));
	assert_zero(run(_i ? client : server, end, 0));
	if (_i)
		ck_assert_uint_eq(expect(server, 5, 0).invalidated_rkey,
				  bind.bind_mw.rkey);
	ck_assert(!dca_nic_is_exposed(in, BUFFER_SIZE));
	ck_assert_int_eq(write_through(bind.bind_mw.rkey, (uintptr_t)in + 100,
				       1),
			 IBV_WC_REM_ACCESS_ERR);
	expect_violation(DCA_NIC_STALE_KEY);
}
END_TEST

START_TEST(a_wrong_bind_fails)
{
	static const enum dca_nic_violation kinds[] = {
		DCA_NIC_BAD_REQUEST, DCA_NIC_BAD_REQUEST, DCA_NIC_BAD_REQUEST,
		DCA_NIC_BAD_BOUNDS,  DCA_NIC_BAD_RIGHTS,
	};
	struct ibv_send_wr bind = new_bind(IBV_MW_TYPE_2);
	struct ibv_mw_bind_info *info = &bind.bind_mw.bind_info;

	if (_i == 0)
		assert_zero(run(server, bind, 0));
	if (_i == 1)
		bind.bind_mw.rkey = region->rkey;
	if (_i == 2 || _i == 3)
		info->length = _i == 2 ? 0 : BUFFER_SIZE;
	if (_i == 4)
		info->mr = ibv_reg_mr(pd, in, 200, IBV_ACCESS_LOCAL_WRITE);
	ck_assert_int_eq(run(server, bind, 0), IBV_WC_MW_BIND_ERR);
	expect_violation(kinds[_i]);
}
END_TEST

START_TEST(a_type_1_window_serves_the_pd_until_it_is_bound_again)
{
	struct ibv_send_wr wr = new_bind(IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .bind_info = wr.bind_mw.bind_info };
	struct ibv_mw *window = wr.bind_mw.mw;
	uint32_t rkey;

	assert_zero(ibv_bind_mw(client, window, &bind));
	rkey = window->rkey;
	dca_nic_run();
	assert_zero(write_through(rkey, bind.bind_info.addr, 100));
	assert_zero(ibv_bind_mw(client, window, &(struct ibv_mw_bind){ 0 }));
	dca_nic_run();
	ck_assert_int_eq(write_through(rkey, bind.bind_info.addr, 1),
			 IBV_WC_REM_ACCESS_ERR);
	expect_violation(DCA_NIC_STALE_KEY);
	assert_zero(ibv_dereg_mr(region));
}
END_TEST

START_TEST(only_some_devices_mind_a_second_invalidation)
{
	struct ibv_send_wr bind = new_bind(IBV_MW_TYPE_2);
	struct ibv_send_wr end = request(IBV_WR_LOCAL_INV, 0);

	set_flags(DCA_NIC_MANUAL | (_i ? DCA_NIC_INVALIDATES_ONCE : 0));
	end.invalidate_rkey = bind.bind_mw.rkey;
	assert_zero(run(server, bind, 0));
	assert_zero(run(server, end, 0));
	ck_assert_int_eq(run(server, end, 0), _i ? IBV_WC_MW_BIND_ERR : 0);
	if (_i)
		expect_violation(DCA_NIC_STALE_KEY);
}
END_TEST

Suite *test_suite(void)
{
	TCase *tests;
	Suite *suite = rig_suite("memory", &tests);

	tcase_add_loop_test(tests, a_wrong_key_moves_no_byte, 0, 3 * MISTAKES);
	tcase_add_test(tests, a_qp_grants_remote_access_too);
	tcase_add_test(tests, registered_bytes_are_counted_and_limited);
	tcase_add_test(tests, a_region_changes_its_pd_and_rights);
	tcase_add_test(tests, what_cannot_be_registered_is_refused);
	tcase_add_test(tests, a_region_may_have_its_own_addresses);
	tcase_add_loop_test(tests, a_window_reaches_its_range_through_its_qp, 0,
			    2);
	tcase_add_loop_test(tests, either_end_invalidates_a_window, 0, 2);
	tcase_add_loop_test(tests, a_wrong_bind_fails, 0, 5);
	tcase_add_test(tests,
		       a_type_1_window_serves_the_pd_until_it_is_bound_again);
	tcase_add_loop_test(tests, only_some_devices_mind_a_second_invalidation,
			    0, 2);
	return suite;
}
