// SPDX-License-Identifier: BSD-2-Clause
/*
 * Posts and polls on the benchmark's device, for bench/count. None has to wait.
 * "layer" calls the verbs layer, and "run" calls libibverbs under --depth.
 * With "time" it prints the nanoseconds of one, at best, in place of the count.
 * usage: cost layer|run own-key|inline [time]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libdca/dca.h>
#include <libdca/verbs.h>

#include "../../examples/verbs/port/pairs.h"
#include "../../src/common/util.h"

#define QPS 1024U
#define POSTS (32 * QPS)
#define REAL_DEPTH 16
#define DEPTH 1000

/* Visits every QP in turn, in an order that no prefetcher follows. */
#define TURN(i) (((i) * (i) + (i)) / 2 % QPS)

static struct ibv_qp *qps[QPS];
static struct dca_verbs_qp *wrapped_qps[QPS];
static struct ibv_cq *cq;
static struct dca_verbs_cq *wrapped_cq;
static struct ibv_send_wr wr;

static always_inline void post_and_poll(bool on_layer)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	for (uint32_t i = 0; i < POSTS; i++) {
		const int error =
			on_layer ? dca_verbs_post_send(wrapped_qps[TURN(i)],
						       &wr, &bad) :
				   ibv_post_send(qps[TURN(i)], &wr, &bad);
		const int polled =
			on_layer ? dca_verbs_poll_cq(wrapped_cq, 1, &wc) :
				   ibv_poll_cq(cq, 1, &wc);

		if (error || polled != 1 || wc.status)
			errx(EXIT_FAILURE, "a write did not complete");
	}
}

static never_inline void run_once(void)
{
	if (wrapped_cq)
		post_and_poll(true);
	else
		post_and_poll(false);
}

/* Callgrind counts within this function, which it finds by name. */
never_inline void counted_sends(void)
{
	run_once();
	__asm__ volatile("");
}

static void open_qps(struct ibv_pd *pd, bool on_layer)
{
	struct dca_pool *pool;

	cq = create_cq(pd, 16384);
	if (on_layer) {
		must(dca_verbs_pool_create(pd, NULL, &pool), "pool");
		must(dca_verbs_cq_create(pool, cq, NULL, &wrapped_cq), "CQ");
	}
	for (uint32_t i = 0; i < QPS; i++) {
		struct ibv_qp_init_attr init = {
			.send_cq = cq,
			.recv_cq = cq,
			.cap = { on_layer ? REAL_DEPTH : DEPTH, 1, 1, 1, 64 },
			.qp_type = IBV_QPT_RC,
		};
		const struct dca_verbs_qp_attr attr = {
			.struct_size = sizeof(attr),
			.depth = DEPTH,
			.created = &init,
		};

		qps[i] = must_get(ibv_create_qp(pd, &init), "QP");
		if (on_layer)
			must(dca_verbs_qp_create(wrapped_cq, qps[i], &attr,
						 &wrapped_qps[i]),
			     "QP");
		if (i % 2)
			connect_both(qps[i - 1], qps[i]);
	}
}

static double best_ns(void)
{
	uint64_t best = UINT64_MAX;

	for (int round = 0; round < 201; round++) {
		const uint64_t since = monotonic_ns();

		run_once();
		best = min_u64(best, monotonic_ns() - since);
	}
	return (double)best / POSTS;
}

int main(int argc, char **argv)
{
	struct ibv_mr *region;
	struct ibv_sge sge;
	struct ibv_pd *pd;
	bool on_layer;

	if (argc < 3)
		errx(EXIT_FAILURE,
		     "usage: cost layer|run own-key|inline [time]");
	on_layer = !strcmp(argv[1], "layer");
	if (on_layer)
		unsetenv("DCA_DEPTH");
	else
		setenv("DCA_DEPTH", "16", 1);
	pd = open_device();
	region = create_region(pd, 128);
	sge = (struct ibv_sge){ (uintptr_t)region->addr, 64, region->lkey };
	wr = (struct ibv_send_wr){
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED |
			      (strcmp(argv[2], "inline") ? 0 : IBV_SEND_INLINE),
		.wr.rdma = { sge.addr + sge.length, region->rkey },
	};
	open_qps(pd, on_layer);
	run_once();
	if (argc > 3) {
		printf("%.1f\n", best_ns());
		return 0;
	}
	counted_sends();
	printf("%u\n", POSTS);
	return 0;
}
