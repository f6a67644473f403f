// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>
#include <string.h>

#include "deep.h"

bool on_dca;
struct loop loop;

void deep_open(void)
{
	loop_open(&loop, OWN_QUEUES);
	loop.cap.max_send_wr = DEPTH;
	loop.cap.max_send_sge = 2;
	loop.cap.max_inline_data = INLINE_SIZE;
	require_ok(ibv_destroy_cq(loop.send_cq));
	require(loop.send_cq = ibv_create_cq(loop.context, 4 * DEPTH, &loop.cap,
					     loop.channel, 0));
}

int send_number(struct ibv_qp *qp, uint64_t wr_id, unsigned int flags)
{
	volatile uint64_t bytes = wr_id;
	struct ibv_sge sge = { (uintptr_t)&bytes, sizeof(bytes), 0 };
	struct ibv_send_wr wr = { .wr_id = wr_id,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = flags | IBV_SEND_INLINE };
	const int error = post(qp, &wr);

	bytes = UINT64_MAX;
	return error;
}

void receive_number(struct pair pair, uint64_t number)
{
	require_ok(post_inbox(&loop, pair.to, 1));
	require_eq(good_wc(loop.recv_cq).byte_len, sizeof(number));
	require_ok(memcmp(loop.memory->in[1], &number, sizeof(number)));
}

void require_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	require_eq(ibv_poll_cq(cq, 1, &wc), 0);
}

struct ibv_qp_init_attr_ex usual_qp(void)
{
	return (struct ibv_qp_init_attr_ex){ .send_cq = loop.send_cq,
					     .recv_cq = loop.recv_cq,
					     .cap = loop.cap,
					     .qp_type = IBV_QPT_RC,
					     .comp_mask = IBV_QP_INIT_ATTR_PD,
					     .pd = loop.pd };
}

struct pair pair_with(struct ibv_qp *from)
{
	struct ibv_qp_init_attr_ex init = usual_qp();
	const struct pair pair = { from,
				   ibv_create_qp_ex(loop.context, &init) };

	require(pair.from && pair.to);
	loop_connect(&loop, pair.from, pair.to->qp_num);
	loop_connect(&loop, pair.to, pair.from->qp_num);
	return pair;
}

static const struct {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	{ "order", run_order },
	{ "bad_requests", run_bad_requests },
	{ "flush", run_flush },
	{ "reuse", run_reuse },
	{ "close", run_close },
	{ "crowd", run_crowd },
	{ "posters", run_posters },
	{ "rest", run_rest },
	{ "wakes", run_wakes },
	{ "channels", run_channels },
	{ "builders", run_builders },
	{ "binds", run_binds },
	{ "domains", run_domains },
	{ "unserved", run_unserved },
	{ "resets", run_resets },
	{ "built_resets", run_built_resets },
	{ "usual", run_usual },
	{ "single_threaded_cq", run_single_threaded_cq },
	{ "thread_domain", run_thread_domain },
	{ "cq_in_domain", run_cq_in_domain },
	{ "timestamps", run_timestamps },
	{ "child", run_child },
	{ "purge", run_purge },
	{ "largest_cq", run_largest_cq },
	{ "last_thread", run_last_thread },
	{ "removal", run_removal_from_sleeper },
};

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (int given = 1; given < argc; given++) {
		size_t i = 0;

		while (strcmp(argv[given], scenarios[i].name) != 0)
			require(++i < LENGTH(scenarios));
		scenarios[i].run();
		printf("ok: %s\n", scenarios[i].name);
	}
	return argc < 2;
}
