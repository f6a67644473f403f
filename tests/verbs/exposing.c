// SPDX-License-Identifier: BSD-2-Clause
#include <unistd.h>

#include "exposing.h"
#include "runner.h"

struct ibv_qp *near, *far;
struct dca_verbs_cq *near_cq;
struct dca_verbs_qp *qp;

static void setup(void)
{
	open_device(DCA_NIC_MANUAL);
}

void destroy_wrapper(void)
{
	assert_ok(dca_verbs_qp_destroy(qp));
	qp = NULL;
}

static void destroy_real(struct ibv_qp *real)
{
	struct ibv_cq *its_cq = real->send_cq;

	ibv_destroy_qp(real);
	ibv_destroy_cq(its_cq);
}

static void teardown(void)
{
	if (qp)
		destroy_wrapper();
	assert_ok(dca_verbs_cq_destroy(near_cq));
	close_all();
	destroy_real(near);
	destroy_real(far);
	close_device();
}

Suite *exposing_suite(const char *name, TCase **tests)
{
	return suite_with_fixture(name, setup, teardown, 100, tests);
}

void act_as(const char *provider)
{
	assert_ok(dca_nic_settings(provider, &nic_attr));
	set_nic_flag(DCA_NIC_MANUAL | DCA_NIC_QUIET, true);
}

static struct ibv_qp *create_real(struct ibv_qp_init_attr *init)
{
	struct ibv_cq *its_cq = ibv_create_cq(device, 64, NULL, NULL, 0);

	*init = (struct ibv_qp_init_attr){ .send_cq = its_cq,
					   .recv_cq = its_cq,
					   .cap = { 4, 4, 1, 1, 0 },
					   .qp_type = IBV_QPT_RC };
	return ibv_create_qp(pds[0], init);
}

void open_unconnected(struct dca_pool_attr attr)
{
	struct ibv_qp_init_attr init;
	const struct dca_verbs_qp_attr settings = {
		.struct_size = sizeof(settings),
		.user_data = USER_DATA,
		.depth = 256,
		.created = &init,
	};

	if (!backend)
		assert_ok(dca_verbs_backend_create(pds[0], NULL, &backend));
	attr.flags |= DCA_POOL_NO_THREAD;
	pool = new_pool(attr);
	far = create_real(&init);
	near = create_real(&init);
	require(near && far);
	assert_ok(dca_verbs_cq_create(pool, near->send_cq, NULL, &near_cq));
	assert_ok(dca_verbs_qp_create(near_cq, near, &settings, &qp));
}

void start(const char *provider, struct dca_pool_attr attr)
{
	act_as(provider);
	open_unconnected(attr);
	assert_ok(dca_nic_connect(near, far));
}

struct dca_verbs_exposure expose_bytes(uint32_t length)
{
	struct dca_verbs_exposure exposure;

	assert_ok(dca_verbs_expose(qp, length, READ_WRITE, &exposure));
	require(exposure.id && exposure.length == length);
	return exposure;
}

void settle(void)
{
	struct dca_event event;
	struct ibv_wc wc;
	int ended;

	do {
		ended = dca_nic_run();
		assert_ok(dca_verbs_poll_cq(near_cq, 1, &wc));
	} while (ended > 0);
	require(dca_pool_dispatch(pool, 1, &event) >= 0);
}

void tend_until(bool (*is_done)(void))
{
	for (settle(); !is_done(); settle())
		usleep(1000);
}

struct dca_verbs_qp_stats health(void)
{
	struct dca_verbs_qp_stats stats = { .struct_size = sizeof(stats) };

	assert_ok(dca_verbs_qp_query(qp, &stats));
	return stats;
}

int send_inline(uint32_t length)
{
	static const uint8_t zeros[4096];
	struct ibv_sge entry = { (uintptr_t)zeros, length, 0 };
	struct ibv_send_wr wr = { .sg_list = &entry,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE };

	return dca_verbs_post_send(qp, &wr, NULL);
}

bool peer_writes(uint64_t addr, uint32_t rkey)
{
	static uint8_t one = 1;
	struct ibv_mr *source = ibv_reg_mr(pds[0], &one, 1, 0);
	struct ibv_sge entry = { (uintptr_t)&one, 1, source->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &entry,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { addr, rkey } };
	struct ibv_wc wc;

	assert_ok(ibv_post_send(far, &wr, &bad));
	assert_ok(dca_nic_step(far, 0));
	require(ibv_poll_cq(far->send_cq, 1, &wc) == 1);
	assert_ok(ibv_dereg_mr(source));
	return !wc.status;
}
