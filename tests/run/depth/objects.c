// SPDX-License-Identifier: BSD-2-Clause
/* Extended QPs and CQs, windows, PDs, what passes through, and fork. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "deep.h"

#define OPS                                                               \
	(IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |             \
	 IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | \
	 IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |   \
	 IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

static void require_next(struct ibv_cq_ex *cq, const struct ibv_qp *qp,
			 uint64_t wr_id, enum ibv_wc_opcode opcode)
{
	const uint64_t since = now_ns();
	int error;

	while ((error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 })))
		require(error == ENOENT && now_ns() - since < 60 * SECOND);
	require(!cq->status && cq->wr_id == wr_id);
	require_eq(ibv_wc_read_opcode(cq), opcode);
	require_eq(ibv_wc_read_qp_num(cq), qp->qp_num);
	ibv_end_poll(cq);
}

static void build_sends(struct ibv_qp_ex *qp, uint64_t count)
{
	uint64_t number;
	const struct ibv_data_buf halves[] = { { &number, 3 },
					       { (char *)&number + 3, 5 } };

	qp->wr_flags = IBV_SEND_INLINE;
	for (number = 0; number < count; number++) {
		ibv_wr_send(qp);
		ibv_wr_set_inline_data_list(qp, LENGTH(halves), halves);
	}
}

/* Numbered from 1. Each changes, or brings back, what the one before left. */
static void build_others(struct ibv_qp_ex *qp)
{
	struct memory *memory = loop.memory;
	const uint32_t lkey = loop.mr->lkey, rkey = loop.mr->rkey;
	const struct ibv_sge parts[] = { sge_of(&loop, memory->out + 4, 4),
					 sge_of(&loop, memory->out, 4) };
	const uint64_t counter = (uintptr_t)&memory->counter;

	memcpy(memory->out, "abcdefgh", 8);
	qp->wr_flags = IBV_SEND_SIGNALED;
	qp->wr_id = 1;
	ibv_wr_rdma_write(qp, rkey, (uintptr_t)memory->in[4]);
	ibv_wr_set_sge_list(qp, LENGTH(parts), parts);
	qp->wr_id = 2;
	ibv_wr_rdma_read(qp, rkey, (uintptr_t)memory->in[4]);
	ibv_wr_set_sge(qp, lkey, (uintptr_t)memory->in[5], 8);
	qp->wr_id = 3;
	ibv_wr_atomic_fetch_add(qp, rkey, counter, 5);
	ibv_wr_set_sge(qp, lkey, (uintptr_t)&memory->fetched, 8);
	qp->wr_id = 4;
	ibv_wr_atomic_cmp_swp(qp, rkey, counter, 5, 9);
	ibv_wr_set_sge(qp, lkey, (uintptr_t)&memory->fetched, 8);
	qp->wr_id = 5;
	ibv_wr_send_imm(qp, 55);
	ibv_wr_set_sge(qp, lkey, (uintptr_t)memory->out, 8);
	qp->wr_id = 6;
	ibv_wr_rdma_write_imm(qp, rkey, (uintptr_t)memory->in[6], 66);
	ibv_wr_set_sge(qp, lkey, (uintptr_t)memory->out, 8);
}

void run_builders(void)
{
	static const enum ibv_wc_opcode opcodes[] = {
		IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ, IBV_WC_FETCH_ADD,
		IBV_WC_COMP_SWAP,  IBV_WC_SEND,	     IBV_WC_RDMA_WRITE
	};
	struct ibv_cq_init_attr_ex cq_attr = {
		.cqe = DEPTH, .wc_flags = IBV_WC_EX_WITH_QP_NUM
	};
	struct ibv_qp_init_attr_ex init;
	struct ibv_cq_ex *cq;
	struct ibv_qp_ex *qp;
	struct pair pair;

	deep_open();
	require(cq = ibv_create_cq_ex(loop.context, &cq_attr));
	init = usual_qp();
	init.send_cq = ibv_cq_ex_to_cq(cq);
	init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.send_ops_flags = OPS;
	pair = pair_with(ibv_create_qp_ex(loop.context, &init));
	require(qp = ibv_qp_to_qp_ex(pair.from));

	ibv_wr_start(qp);
	build_sends(qp, 3);
	ibv_wr_abort(qp);
	ibv_wr_start(qp);
	build_sends(qp, DEPTH - 10);
	build_others(qp);
	require_ok(ibv_wr_complete(qp));
	/* The queue has room for some of these, and takes none. */
	ibv_wr_start(qp);
	build_sends(qp, DEPTH - 10);
	require(ibv_wr_complete(qp));

	for (uint64_t number = 0; number < DEPTH - 10; number++)
		receive_number(pair, number);
	for (uint32_t immediate = 55; immediate <= 66; immediate += 11) {
		require_ok(post_inbox(&loop, pair.to, 2));
		require_eq(good_wc(loop.recv_cq).imm_data, immediate);
	}
	for (uint64_t i = 0; i < LENGTH(opcodes); i++)
		require_next(cq, pair.from, i + 1, opcodes[i]);
	require_ok(memcmp(loop.memory->in[5], "efghabcd", 8));
	require_ok(memcmp(loop.memory->in[6], "abcdefgh", 8));
	require(loop.memory->counter == 9 && loop.memory->fetched == 5);

	require_ok(send_number(pair.from, 77, IBV_SEND_SIGNALED));
	receive_number(pair, 77);
	require_next(cq, pair.from, 77, IBV_WC_SEND);
	destroy_pair(pair);
	require_ok(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
	loop_close(&loop);
}

static void post_bind(struct ibv_qp *qp, struct ibv_mw *mw,
		      struct ibv_mw_bind bind)
{
	struct ibv_send_wr wr = {
		.wr_id = bind.wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind.send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind.bind_info },
	};

	if (mw->type == IBV_MW_TYPE_1) {
		require_ok(ibv_bind_mw(qp, mw, &bind));
		return;
	}
	require_ok(post(qp, &wr));
	mw->rkey = wr.bind_mw.rkey;
}

/* A bind keeps its place, and the key that the program saw at once is good. */
static void check_bind(struct ibv_mr *mr, enum ibv_mw_type type)
{
	const struct pair pair = loop_pair(&loop);
	struct ibv_mw *mw = ibv_alloc_mw(loop.pd, type);
	struct ibv_sge sge = sge_of(&loop, loop.memory->out, 8);
	struct ibv_send_wr write = { .sg_list = &sge,
				     .num_sge = 1,
				     .opcode = IBV_WR_RDMA_WRITE,
				     .send_flags = IBV_SEND_SIGNALED };

	require(mw);
	for (uint64_t id = 0; id < DEPTH - 1; id++)
		require_ok(send_number(pair.from, id, IBV_SEND_SIGNALED));
	post_bind(pair.from, mw,
		  (struct ibv_mw_bind){ DEPTH - 1,
					IBV_SEND_SIGNALED,
					{ mr, (uintptr_t)mr->addr, 8,
					  IBV_ACCESS_REMOTE_WRITE } });
	write.wr.rdma.remote_addr = (uintptr_t)mr->addr;
	write.wr.rdma.rkey = mw->rkey;
	for (uint64_t id = 0; id < DEPTH - 1; id++)
		receive_number(pair, id);
	for (uint64_t id = 0; id < DEPTH; id++)
		require_eq(good_wc(loop.send_cq).wr_id, id);

	loop.memory->out[0] = (uint8_t)type;
	require_ok(post(pair.to, &write));
	good_wc(loop.send_cq);
	require_eq(*(uint8_t *)mr->addr, type);
	require_ok(ibv_dealloc_mw(mw));
	destroy_pair(pair);
}

void run_binds(void)
{
	struct ibv_mr *mr;

	deep_open();
	require(mr = ibv_reg_mr(loop.pd, loop.memory->in[8], MESSAGE_SIZE,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
	check_bind(mr, IBV_MW_TYPE_1);
	check_bind(mr, IBV_MW_TYPE_2);
	require_ok(ibv_dereg_mr(mr));
	loop_close(&loop);
}

/* QPs of any number of PDs share a CQ, which outlives those PDs. */
void run_domains(void)
{
	deep_open();
	for (int i = 0; i < 20; i++) {
		struct ibv_qp_init_attr_ex init = usual_qp();
		struct pair pair;

		require(init.pd = ibv_alloc_pd(loop.context));
		pair = pair_with(ibv_create_qp_ex(loop.context, &init));
		for (uint64_t id = 0; id < 20; id++)
			require_ok(send_number(pair.from, id, 0));
		for (uint64_t id = 0; id < 20; id++)
			receive_number(pair, id);
		destroy_pair(pair);
		require_ok(ibv_dealloc_pd(init.pd));
		/* Soft-RoCE may flush what it has yet to see acknowledged. */
		while (ibv_poll_cq(loop.send_cq, 1, &(struct ibv_wc){ 0 }))
			;
	}
	loop_close(&loop);
}

static void check_unserved(struct ibv_qp_init_attr_ex init)
{
	const struct pair pair =
		pair_with(ibv_create_qp_ex(loop.context, &init));

	require_ok(send_number(pair.from, 3, IBV_SEND_SIGNALED));
	receive_number(pair, 3);
	require_eq(good_wc(init.send_cq).wr_id, 3);
	destroy_pair(pair);
}

/* One QP each is not RC, is shallow enough, and has a single-threaded CQ. */
void run_unserved(void)
{
	struct ibv_cq_init_attr_ex single = {
		.cqe = DEPTH,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	};
	struct ibv_qp_init_attr_ex init;
	struct ibv_qp *qp;

	deep_open();
	init = usual_qp();
	init.qp_type = IBV_QPT_UD;
	require(qp = ibv_create_qp_ex(loop.context, &init));
	require_ok(ibv_destroy_qp(qp));

	init = usual_qp();
	init.cap.max_send_wr = INT32_MAX;
	require(!ibv_create_qp_ex(loop.context, &init));
	init.cap.max_send_wr = 1;
	check_unserved(init);

	init = usual_qp();
	require(init.send_cq = ibv_cq_ex_to_cq(
			ibv_create_cq_ex(loop.context, &single)));
	check_unserved(init);
	require_ok(ibv_destroy_cq(init.send_cq));
	loop_close(&loop);
}

/* As on mlx5, though the relay has taken them off the real CQ. */
void run_purge(void)
{
	struct ibv_qp_init_attr_ex init;
	struct ibv_cq *cq;
	void *unused;

	deep_open();
	init = usual_qp();
	init.cap.max_send_wr = 1;
	for (int resets = 0; resets < 2; resets++) {
		struct ibv_qp *qp = ibv_create_qp_ex(loop.context, &init);

		require(qp);
		loop_connect(&loop, qp, qp->qp_num);
		require_ok(post_inbox(&loop, qp, 1));
		require_ok(ibv_req_notify_cq(loop.recv_cq, 0));
		require_ok(move_to(qp, IBV_QPS_ERR));
		require_ok(ibv_get_cq_event(loop.channel, &cq, &unused));
		ibv_ack_cq_events(cq, 1);
		require_ok(resets ? move_to(qp, IBV_QPS_RESET) :
				    ibv_destroy_qp(qp));
		require_empty(loop.recv_cq);
		if (resets)
			require_ok(ibv_destroy_qp(qp));
	}
	loop_close(&loop);
}

void run_largest_cq(void)
{
	struct ibv_device_attr device;
	struct pair pair;

	deep_open();
	pair = loop_pair(&loop);
	require_ok(send_number(pair.from, 1, 0));
	receive_number(pair, 1);
	require_ok(ibv_query_device(loop.context, &device));
	require_ok(ibv_resize_cq(loop.send_cq, device.max_cqe));
	exchange(&loop, pair, 2);
	destroy_pair(pair);
	loop_close(&loop);
}

static _Atomic int threads_done;

static void *outlive_main(void *unused)
{
	sleep_ms(200);
	exchange(&loop, loop_pair(&loop), 1);
	threads_done++;
	return unused;
}

static void end_main_slowly(void *unused)
{
	(void)unused;
	sleep_ms(600);
	threads_done++;
}

static void require_both_done(void)
{
	if (threads_done != 2)
		_exit(EXIT_FAILURE);
}

/* With everything left open, the process ends with its last thread, and no sooner. */
void run_last_thread(void)
{
	static pthread_key_t key;
	pthread_t thread;

	deep_open();
	require_ok(pthread_key_create(&key, end_main_slowly));
	require_ok(pthread_setspecific(key, &key));
	require_ok(atexit(require_both_done));
	require_ok(pthread_create(&thread, NULL, outlive_main, NULL));
	pthread_exit(NULL);
}

/* The child may get errors. It opens its own, and its parent goes on. */
void run_child(void)
{
	struct pair pair;
	int status;

	deep_open();
	pair = loop_pair(&loop);
	for (uint64_t id = 0; id < DEPTH; id++)
		require_ok(send_number(pair.from, id, 0));
	if (!fork()) {
		if (getenv("DCA_DEPTH")) {
			struct ibv_wc wc;

			require_eq(send_number(pair.from, 0, 0), EACCES);
			require_eq(ibv_poll_cq(loop.send_cq, 1, &wc), -EACCES);
			require_eq(ibv_req_notify_cq(loop.send_cq, 0), EACCES);
		}
		run_order();
		exit(0);
	}
	require(wait(&status) > 0);
	require_eq(status, 0);
	for (uint64_t id = 0; id < DEPTH; id++)
		receive_number(pair, id);
	destroy_pair(pair);
	loop_close(&loop);
}
