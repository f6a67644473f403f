// SPDX-License-Identifier: BSD-2-Clause
/* Prints how failures end, for the output of two drivers to be compared. */
#include <inttypes.h>
#include <stdio.h>

#include "loop.h"

static struct loop loop;

static void show(const char *what, struct ibv_cq *cq, int count)
{
	struct ibv_wc wc;

	printf("  %s:", what);
	while (count--) {
		wc = next_wc(cq);
		printf(" %" PRIu64 " %s;", wc.wr_id,
		       ibv_wc_status_str(wc.status));
	}
	sleep_ms(20);
	printf(" then %d more\n", ibv_poll_cq(cq, 1, &wc));
}

static void show_state(struct ibv_qp *qp)
{
	printf("  state %d\n", state_of(qp));
}

/* It starts in mid-ring, so that a flush has to find its place. */
static struct pair begin(const char *title)
{
	const struct pair pair = loop_pair(&loop);

	puts(title);
	for (uint32_t serial = 0; serial < 62; serial++)
		exchange(&loop, pair, serial);
	return pair;
}

/* Of three writes the second has a bad key. Two receives wait meanwhile. */
static void bad_key(const char *title, uint32_t lkey_error, uint32_t rkey_error)
{
	const struct pair pair = begin(title);
	struct ibv_send_wr wrs[3];
	struct ibv_sge sges[3];

	for (unsigned int i = 0; i < 3; i++) {
		sges[i] = sge_of(&loop, loop.memory->out, 8);
		wrs[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = i < 2 ? &wrs[i + 1] : NULL,
			.sg_list = &sges[i],
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = i ? 0 : IBV_SEND_SIGNALED,
			.wr.rdma = { (uintptr_t)loop.memory->in,
				     loop.mr->rkey },
		};
	}
	sges[1].lkey ^= lkey_error;
	wrs[1].wr.rdma.rkey ^= rkey_error;
	require_ok(post_inbox(&loop, pair.from, 1));
	require_ok(post_inbox(&loop, pair.from, 2));
	require_ok(post(pair.from, wrs));
	show("sends", loop.send_cq, 3);
	show("receives", loop.recv_cq, 2);
	show_state(pair.from);
	destroy_pair(pair);
}

static void stopped_and_restarted(void)
{
	const struct pair pair = begin("moved to ERR with work waiting");

	for (uint64_t id = 0; id < 4; id++) {
		require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, id, 0));
		require_ok(post_inbox(&loop, pair.from, id));
	}
	require_ok(move_to(pair.from, IBV_QPS_ERR));
	show("sends", loop.send_cq, 4);
	show("receives", loop.recv_cq, 4);

	puts("posts in ERR");
	for (uint64_t id = 4; id < 7; id++) {
		require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, id, 0));
		require_ok(post_inbox(&loop, pair.from, id));
	}
	show("sends", loop.send_cq, 3);
	show("receives", loop.recv_cq, 3);

	puts("RESET drops its own completions, and no others");
	for (uint64_t id = 7; id < 9; id++) {
		require_ok(post_inbox(&loop, pair.from, id));
		require_ok(move_to(pair.to, IBV_QPS_ERR));
		require_ok(post_inbox(&loop, pair.to, id + 4));
	}
	sleep_ms(100);
	require_ok(move_to(pair.from, IBV_QPS_RESET));
	show("receives", loop.recv_cq, 2);
	printf("  a send in RESET: %d\n",
	       post_bytes(&loop, pair.from, IBV_WR_SEND, 0, 0));
	printf("  a receive in RESET: %d\n", post_inbox(&loop, pair.from, 0));

	require_ok(move_to(pair.to, IBV_QPS_RESET));
	loop_connect(&loop, pair.from, pair.to->qp_num);
	loop_connect(&loop, pair.to, pair.from->qp_num);
	for (uint32_t serial = 0; serial < 70; serial++)
		exchange(&loop, pair, serial);
	destroy_pair(pair);
}

static void short_receive(void)
{
	const struct pair pair = begin("a receive that is too short");
	struct ibv_sge sge = sge_of(&loop, loop.memory->in, 8);
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	require_ok(ibv_post_recv(pair.to, &wr, &bad));
	require_ok(post_inbox(&loop, pair.to, 1));
	require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, 0, 0));
	show("sends", loop.send_cq, 1);
	show("receives", loop.recv_cq, 2);
	show_state(pair.from);
	show_state(pair.to);
	destroy_pair(pair);
}

static void no_receive(void)
{
	struct pair pair;

	loop.rnr_retry = 0;
	pair = begin("no receive, and no retry");
	require_ok(post_bytes(&loop, pair.from, IBV_WR_SEND, 0, 0));
	show("sends", loop.send_cq, 1);
	show_state(pair.from);
	destroy_pair(pair);
	loop.rnr_retry = 7;
}

static void refused_requests(void)
{
	const struct pair pair = begin("refusals change nothing");
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_sge sge = sge_of(&loop, loop.memory->out, 2 * MESSAGE_SIZE);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE };
	int error, posted = 0;

	printf("  too much inline data: %d\n", post(pair.from, &wr));
	printf("  ERR with a path: %d\n",
	       ibv_modify_qp(pair.from, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT));
	printf("  back to RTR: %d\n", move_to(pair.from, IBV_QPS_RTR));
	printf("  a CQ in use: %d\n", ibv_destroy_cq(loop.send_cq));
	printf("  a PD in use: %d\n", ibv_dealloc_pd(loop.pd));
	printf("  a channel in use: %d\n",
	       ibv_destroy_comp_channel(loop.channel));
	exchange(&loop, pair, 0);
	while (!(error = post_bytes(&loop, pair.from, IBV_WR_RDMA_WRITE, 0, 0)))
		posted++;
	printf("  a full queue, after %d: %d\n", posted, error);
	destroy_pair(pair);
}

void run_errors(void)
{
	loop_open(&loop, OWN_QUEUES);
	bad_key("a bad local key", 0x7700, 0);
	bad_key("a bad remote key", 0, 0x7700);
	stopped_and_restarted();
	short_receive();
	no_receive();
	refused_requests();
	loop_close(&loop);
}

static void show_cq(int entries, int vector)
{
	struct ibv_cq *cq =
		ibv_create_cq(loop.context, entries, NULL, NULL, vector);

	printf("  a CQ of %d on vector %d: %d\n", entries, vector,
	       cq ? cq->cqe : -errno);
	if (cq)
		require_ok(ibv_destroy_cq(cq));
}

static void show_srq(uint32_t depth, uint32_t sges)
{
	struct ibv_srq_init_attr init = { .attr = { depth, sges, 0 } };
	struct ibv_srq *srq = ibv_create_srq(loop.pd, &init);

	printf("  an SRQ of %u by %u: %d, %u by %u\n", depth, sges,
	       srq ? 0 : errno, init.attr.max_wr, init.attr.max_sge);
	if (srq)
		require_ok(ibv_destroy_srq(srq));
}

/* Sizes that are rounded or refused. Releases of libhns may differ in these. */
void run_sizes(void)
{
	loop_open(&loop, OWN_QUEUES);
	show_cq(0, 0);
	show_cq(1, 0);
	show_cq(100, 0);
	show_cq(256, 0);
	show_cq(INT32_MAX, 0);
	show_cq(1, INT32_MAX);
	show_srq(0, 1);
	show_srq(1, 0);
	show_srq(1, 1);
	show_srq(100, 3);
	show_srq(UINT32_MAX, 1);
	loop_close(&loop);
}
