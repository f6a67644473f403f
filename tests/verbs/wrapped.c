// SPDX-License-Identifier: BSD-2-Clause
#include <poll.h>
#include <string.h>

#include "runner.h"
#include "wrapped.h"

#define PATIENCE_MS 30000

struct ibv_cq *real_cq;
struct dca_verbs_cq *cq;
struct ibv_qp_init_attr link_init;
bool has_standby;
unsigned int turns[8], drains[8];

static void setup(void)
{
	open_stepped_device();
	has_standby = false;
	memset(turns, 0, sizeof(turns));
	memset(drains, 0, sizeof(drains));
}

static void teardown(void)
{
	struct dca_verbs_cq_stats left = cq_stats();

	ck_assert_uint_eq(left.in_flight + left.held, 0);
	assert_ok(dca_verbs_cq_destroy(cq));
	assert_ok(ibv_destroy_cq(real_cq));
	close_all();
	close_stepped_device();
}

Suite *wrapped_suite(const char *name, TCase **tests)
{
	return suite_with_fixture(name, setup, teardown, 100, tests);
}

void open_cq(struct dca_pool_attr attr, int size, uint32_t max_sends)
{
	const struct dca_verbs_cq_attr settings = {
		.struct_size = sizeof(settings), .max_sends = max_sends
	};

	if (!backend)
		assert_ok(dca_verbs_backend_create(pds[0], NULL, &backend));
	attr.unit_size = attr.unit_size ? attr.unit_size : 64 * KIB;
	attr.idle_ns = attr.idle_ns ? attr.idle_ns : REST_NS;
	/* The test steps the device, and says when upkeep runs. */
	if (!(attr.flags & DCA_POOL_WORKER) && !has_standby)
		attr.flags |= DCA_POOL_NO_THREAD;
	pool = new_pool(attr);
	real_cq = ibv_create_cq(device, size, NULL, NULL, 0);
	assert_ok(dca_verbs_cq_create(pool, real_cq, &settings, &cq));
	link_init = (struct ibv_qp_init_attr){ .send_cq = real_cq,
					       .recv_cq = real_cq,
					       .cap = { REAL_DEPTH, 0,
							NIC_ENTRIES, 0, 0 },
					       .qp_type = IBV_QPT_RC };
}

struct link open_link(struct dca_verbs_qp_attr attr)
{
	struct link link = { .real = create_stalled_qp(pds[0], link_init) };

	attr.struct_size = sizeof(attr);
	assert_ok(dca_verbs_qp_create(cq, link.real, &attr, &link.qp));
	return link;
}

void close_link(struct link link)
{
	assert_ok(dca_verbs_qp_destroy(link.qp));
	destroy_stalled_qp(link.real);
}

void abandon_link(struct link link)
{
	move_to_err(link.real);
	close_link(link);
}

struct dca_verbs_cq_stats cq_stats(void)
{
	struct dca_verbs_cq_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_verbs_cq_query(cq, &stats));
	return stats;
}

struct dca_verbs_qp_stats qp_stats(struct link link)
{
	struct dca_verbs_qp_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_verbs_qp_query(link.qp, &stats));
	return stats;
}

int post_bytes(struct link link, uint64_t wr_id, uint32_t length,
	       unsigned int flags)
{
	static const uint8_t zeros[256 * KIB];
	struct ibv_sge entry = { .addr = (uintptr_t)zeros, .length = length };
	struct ibv_send_wr wr = { .wr_id = wr_id,
				  .sg_list = &entry,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE | flags,
				  .wr.ud = { sink_ah, DCA_NIC_SINK, 0 } };
	struct ibv_send_wr *bad = NULL;
	int ret = dca_verbs_post_send(link.qp, &wr, &bad);

	require(bad == (ret ? &wr : NULL));
	return ret;
}

struct ibv_wc expect(uint64_t wr_id, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	ck_assert_int_eq(dca_verbs_poll_cq(cq, 1, &wc), 1);
	ck_assert_uint_eq(wc.wr_id, wr_id);
	ck_assert_int_eq(wc.status, status);
	return wc;
}

void expect_none(void)
{
	struct ibv_wc wc;

	assert_ok(dca_verbs_poll_cq(cq, 1, &wc));
}

void dispatch(void)
{
	struct dca_event events[16];
	int count = dca_pool_dispatch(pool, 16, events);

	require(count >= 0);
	for (int i = 0; i < count; i++) {
		require(events[i].kind == DCA_EVENT_TURN ||
			events[i].kind == DCA_EVENT_DRAINED ||
			events[i].kind == DCA_EVENT_LOST);
		drains[events[i].user_data] += events[i].kind ==
					       DCA_EVENT_DRAINED;
		turns[events[i].user_data] += events[i].kind == DCA_EVENT_TURN;
	}
}

void await_and_dispatch(void)
{
	struct pollfd ready = { .fd = dca_pool_fd(pool), .events = POLLIN };

	require(poll(&ready, 1, PATIENCE_MS) == 1);
	dispatch();
}
