// SPDX-License-Identifier: BSD-2-Clause
#include <poll.h>

#include "rig.h"
#include "runner.h"

struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_qp *client, *server;
struct ibv_mr *region;
uint8_t *out, *in;

static struct dca_nic_stats expected;

void set_flags(uint64_t flags)
{
	struct dca_nic_attr attr = { .struct_size = sizeof(attr) };

	assert_zero(dca_nic_settings(NULL, &attr));
	attr.flags = flags | DCA_NIC_QUIET;
	assert_zero(dca_nic_configure(&attr));
}

struct dca_nic_stats nic_stats(void)
{
	struct dca_nic_stats stats = { .struct_size = sizeof(stats) };

	assert_zero(dca_nic_query(&stats));
	return stats;
}

void expect_violation(enum dca_nic_violation kind)
{
	const struct dca_nic_stats stats = nic_stats();

	ck_assert_msg(stats.violations_of[kind] ==
			      ++expected.violations_of[kind],
		      "the last violation is: %s", stats.last_violation);
	expected.violations++;
}

struct ibv_qp_init_attr qp_init(void)
{
	struct ibv_cq *cq = ibv_create_cq(context, 4 * DEPTH, NULL, NULL, 0);

	ck_assert_ptr_nonnull(cq);
	return (struct ibv_qp_init_attr){ .send_cq = cq,
					  .recv_cq = cq,
					  .cap = { DEPTH, DEPTH, 3, 3, 64 },
					  .qp_type = IBV_QPT_RC };
}

struct ibv_qp *new_qp(struct ibv_qp_init_attr init)
{
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	ck_assert_ptr_nonnull(qp);
	return qp;
}

void use_pair(struct ibv_qp_init_attr for_client,
	      struct ibv_qp_init_attr for_server)
{
	client = new_qp(for_client);
	server = new_qp(for_server);
	assert_zero(dca_nic_connect(client, server));
}

struct ibv_srq *use_srq(uint32_t size)
{
	struct ibv_srq_init_attr attr = { .attr = { size, 1, 0 } };
	struct ibv_qp_init_attr init = qp_init();

	init.srq = ibv_create_srq(pd, &attr);
	ck_assert_ptr_nonnull(init.srq);
	use_pair(qp_init(), init);
	return init.srq;
}

struct ibv_ah *new_ah(void)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1 };
	struct ibv_ah *ah;

	assert_zero(ibv_query_gid(context, 1, 1, &path.grh.dgid));
	ah = ibv_create_ah(pd, &path);
	ck_assert_ptr_nonnull(ah);
	return ah;
}

void move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	assert_zero(ibv_modify_qp(
		qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE));
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_zero(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

void open_rig(void)
{
	static uint64_t buffers[2][BUFFER_SIZE / sizeof(uint64_t)];
	struct ibv_device **list = ibv_get_device_list(NULL);

	ck_assert(list && list[0] && !list[1]);
	context = ibv_open_device(list[0]);
	ibv_free_device_list(list);
	ck_assert_ptr_nonnull(context);
	pd = ibv_alloc_pd(context);
	region = ibv_reg_mr(pd, buffers, sizeof(buffers), ALL_ACCESS);
	ck_assert_ptr_nonnull(region);
	out = (uint8_t *)buffers[0];
	in = memset(buffers[1], 0, BUFFER_SIZE);
	for (size_t i = 0; i < BUFFER_SIZE; i++)
		out[i] = (uint8_t)(1 + i % 251);
	use_pair(qp_init(), qp_init());
}

void close_rig(void)
{
	struct dca_nic_stats left;

	assert_zero(ibv_close_device(context));
	left = nic_stats();
	ck_assert_msg(left.violations == expected.violations, "%s",
		      left.last_violation);
	ck_assert_uint_eq(left.registered_bytes + left.regions + left.windows +
				  left.qps + left.cqs + left.srqs,
			  0);
}

static void setup(void)
{
	expected = (struct dca_nic_stats){ 0 };
	assert_zero(dca_nic_reset());
	set_flags(DCA_NIC_MANUAL);
	open_rig();
}

Suite *rig_suite(const char *name, TCase **tests)
{
	return suite_with_fixture(name, setup, close_rig, 60, tests);
}

struct ibv_sge sge_of(const uint8_t *bytes, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)bytes, length, region->lkey };
}

int post(struct ibv_qp *qp, struct ibv_send_wr wr, struct ibv_sge sge)
{
	struct ibv_send_wr *bad = NULL;
	int ret;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	ret = ibv_post_send(qp, &wr, &bad);
	ck_assert_ptr_eq(bad, ret && ret != -ENOTCONN ? &wr : NULL);
	return ret;
}

struct ibv_send_wr request(enum ibv_wr_opcode opcode, uint64_t wr_id)
{
	struct ibv_send_wr wr = { .wr_id = wr_id,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)in, region->rkey } };

	wr.wr.atomic.rkey = region->rkey;
	return wr;
}

int post_send(uint64_t wr_id, uint32_t length)
{
	return post(client, request(IBV_WR_SEND, wr_id), sge_of(out, length));
}

int post_receive(uint64_t wr_id, uint32_t length)
{
	struct ibv_sge sge = sge_of(in, length);
	struct ibv_recv_wr wr = { wr_id, NULL, &sge, 1 }, *bad;

	return server->srq ? ibv_post_srq_recv(server->srq, &wr, &bad) :
			     ibv_post_recv(server, &wr, &bad);
}

struct ibv_wc expect(struct ibv_qp *qp, uint64_t wr_id,
		     enum ibv_wc_status status)
{
	struct ibv_wc wc;

	ck_assert_int_eq(ibv_poll_cq(qp->send_cq, 1, &wc), 1);
	ck_assert_msg(wc.wr_id == wr_id && wc.status == status,
		      "request %d has ended with: %s", (int)wc.wr_id,
		      ibv_wc_status_str(wc.status));
	ck_assert_uint_eq(wc.qp_num, qp->qp_num);
	return wc;
}

void expect_none(struct ibv_qp *qp)
{
	assert_zero(ibv_poll_cq(qp->send_cq, 1, &(struct ibv_wc){ 0 }));
}

bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

struct ibv_async_event expect_event(enum ibv_event_type type)
{
	struct ibv_async_event event;

	ck_assert(is_readable(context->async_fd));
	assert_zero(ibv_get_async_event(context, &event));
	ck_assert_int_eq(event.event_type, type);
	ibv_ack_async_event(&event);
	return event;
}
