// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends messages on one connection among idle ones that each have a CQ, and runs
 * the upkeep that follows each. It is for bench/count.
 * usage: idle_cost CONNECTIONS
 */
#include <stdio.h>
#include <unistd.h>

#include <libdca/dca.h>
#include <libdca/mock_nic.h>
#include <libdca/verbs.h>

#include "../../examples/verbs/port/pairs.h"

#define MESSAGES 20
/* Longer than upkeep lets a completion lie. */
#define PAUSE_US 20000

static struct dca_pool *pool;

static struct dca_verbs_qp *open_connection(struct ibv_pd *pd)
{
	struct ibv_cq *real_cq = create_cq(pd, 2 * MESSAGES);
	struct ibv_qp *real = create_qp(pd, real_cq, NULL, MESSAGES, 1);
	struct dca_verbs_cq *cq;
	struct dca_verbs_qp *qp;

	must(dca_nic_connect(real, NULL), "connecting");
	must(dca_verbs_cq_create(pool, real_cq, NULL, &cq), "CQ");
	must(dca_verbs_qp_create(cq, real, NULL, &qp), "QP");
	return qp;
}

/* Callgrind counts within this function, which it finds by name. */
__attribute__((noinline)) void counted_sends(struct dca_verbs_qp *qp)
{
	static const char text[100];
	struct ibv_sge sge = { .addr = (uintptr_t)text,
			       .length = sizeof(text) };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE };

	wr.sg_list = &sge;
	wr.num_sge = 1;
	for (int i = 0; i < MESSAGES; i++) {
		must(dca_verbs_post_send(qp, &wr, NULL), "a post");
		usleep(PAUSE_US);
		must(dca_pool_dispatch(pool, 0, NULL), "dispatch");
	}
}

int main(int argc, char **argv)
{
	const struct dca_nic_attr eager = { sizeof(eager),
					    .flags = DCA_NIC_EAGER };
	const struct dca_pool_attr attr = { .struct_size = sizeof(attr),
					    .flags = DCA_POOL_NO_THREAD };
	struct dca_backend *backend;
	struct ibv_pd *pd;

	if (argc != 2)
		errx(2, "usage: idle_cost CONNECTIONS");
	must(dca_nic_configure(&eager), "the mock NIC");
	pd = open_device();
	must(dca_verbs_backend_create(pd, NULL, &backend), "backend");
	must(dca_pool_create(backend, &attr, &pool), "pool");
	for (long idle = strtol(argv[1], NULL, 10); idle > 1; idle--)
		open_connection(pd);
	counted_sends(open_connection(pd));
	printf("%d\n", MESSAGES);
	return EXIT_SUCCESS;
}
