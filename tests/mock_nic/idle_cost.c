// SPDX-License-Identifier: BSD-2-Clause
/* The whole life of a connection, beside many idle ones. idle_cost.sh counts it. */
#include <libdca/mock_nic.h>

#include "../../examples/verbs/must.h"

#define LIVES 1000

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static char bytes[64];

static void connect_pair(struct ibv_qp **pair)
{
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };

	for (int i = 0; i < 2; i++)
		pair[i] = must_get(ibv_create_qp(pd, &init), "QP");
	must(dca_nic_connect(pair[0], pair[1]), "connect");
}

static struct ibv_mr *new_region(void)
{
	return must_get(ibv_reg_mr(pd, bytes, sizeof(bytes),
				   IBV_ACCESS_LOCAL_WRITE),
			"region");
}

/* Its message meets an RNR first. */
__attribute__((noinline)) void live_one_life(void)
{
	struct ibv_mr *mr = new_region();
	struct ibv_sge sge = { (uintptr_t)bytes, sizeof(bytes), mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND },
			   *bad;
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 },
			   *bad_receive;
	struct ibv_qp *pair[2];
	struct ibv_wc wcs[2];

	connect_pair(pair);
	must(ibv_post_send(pair[0], &wr, &bad) || dca_nic_run(), "send");
	must(ibv_post_recv(pair[1], &receive, &bad_receive), "receive");
	must(dca_nic_run() != 1 || ibv_poll_cq(cq, 2, wcs) != 2, "poll");
	must(dca_nic_kill(pair[0]) || ibv_destroy_qp(pair[0]) ||
		     ibv_destroy_qp(pair[1]) || ibv_dereg_mr(mr),
	     "close");
}

int main(int argc, char **argv)
{
	const struct dca_nic_attr attr = { .struct_size = sizeof(attr),
					   .flags = DCA_NIC_MANUAL };
	struct ibv_device **list = must_get(ibv_get_device_list(NULL), "list");
	struct ibv_qp *pair[2];

	must(argc == 2 ? dca_nic_configure(&attr) : EINVAL,
	     "usage: idle_cost QPS");
	pd = must_get(ibv_alloc_pd(must_get(ibv_open_device(*list), "open")),
		      "PD");
	cq = must_get(ibv_create_cq(pd->context, 2, NULL, NULL, 0), "CQ");
	for (long qps = strtol(argv[1], NULL, 10); qps > 0; qps -= 2) {
		connect_pair(pair);
		new_region();
	}
	for (int i = 0; i < LIVES; i++)
		live_one_life();
	ibv_free_device_list(list);
	return ibv_close_device(pd->context);
}
