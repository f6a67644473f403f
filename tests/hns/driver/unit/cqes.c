// SPDX-License-Identifier: BSD-2-Clause
/* What polling makes of the device's bytes, and what an error sets off. */
#include <endian.h>

#include "bench.h"

static const struct ibv_qp_cap cap = { .max_send_wr = 64, .max_recv_wr = 64 };

static struct ibv_wc carry_out(struct ibv_qp *qp, struct cqe cqe)
{
	const uint64_t wr_id = UINT64_C(0xfedcba9876543210) + cqe.opcode;
	struct ibv_wc wc;

	require_ok(cqe.is_receive ? post_recv(qp, wr_id) :
				    post_send(qp, wr_id));
	cqe.qp = qp;
	cqe.index = little_word(kernel.sq_record) - 1;
	complete(bench.cq, cqe);
	wc = polled(bench.cq);
	require_eq(wc.wr_id, wr_id);
	require_eq(wc.qp_num, qp->qp_num);
	return wc;
}

static void check_opcodes(struct ibv_qp *qp)
{
	static const enum ibv_wc_opcode sends[] = {
		IBV_WC_SEND,	   IBV_WC_SEND,	      IBV_WC_SEND,
		IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ,
		IBV_WC_COMP_SWAP,  IBV_WC_FETCH_ADD,
	};
	static const unsigned int flags[] = { IBV_WC_WITH_IMM, 0,
					      IBV_WC_WITH_IMM,
					      IBV_WC_WITH_INV };
	struct cqe cqe = { 0 };
	struct ibv_wc wc;

	for (; cqe.opcode < LENGTH(sends); cqe.opcode++) {
		wc = carry_out(qp, cqe);
		require_eq(wc.status, IBV_WC_SUCCESS);
		require_eq(wc.opcode, sends[cqe.opcode]);
		require_eq(wc.byte_len, 1234);
	}
	require_eq(carry_out(qp, cqe).status, IBV_WC_GENERAL_ERR);

	cqe.is_receive = true;
	for (cqe.opcode = 0; cqe.opcode < LENGTH(flags); cqe.opcode++) {
		wc = carry_out(qp, cqe);
		require_eq(wc.opcode, cqe.opcode ? IBV_WC_RECV :
						   IBV_WC_RECV_RDMA_WITH_IMM);
		require_eq(wc.wc_flags, flags[cqe.opcode]);
		require(wc.src_qp == 0x654321 && wc.sl == 3);
		if (wc.wc_flags == IBV_WC_WITH_IMM)
			require_eq(be32toh(wc.imm_data), 0x11223344);
	}
	require_eq(wc.invalidated_rkey, 0x11223344);
	require_eq(carry_out(qp, cqe).status, IBV_WC_GENERAL_ERR);
}

static void check_statuses(struct ibv_qp *qp)
{
	static const uint8_t statuses[][2] = {
		{ 0x01, IBV_WC_LOC_LEN_ERR },
		{ 0x02, IBV_WC_LOC_QP_OP_ERR },
		{ 0x03, IBV_WC_GENERAL_ERR },
		{ 0x04, IBV_WC_LOC_PROT_ERR },
		{ 0x05, IBV_WC_WR_FLUSH_ERR },
		{ 0x06, IBV_WC_MW_BIND_ERR },
		{ 0x10, IBV_WC_BAD_RESP_ERR },
		{ 0x11, IBV_WC_LOC_ACCESS_ERR },
		{ 0x12, IBV_WC_REM_INV_REQ_ERR },
		{ 0x13, IBV_WC_REM_ACCESS_ERR },
		{ 0x14, IBV_WC_REM_OP_ERR },
		{ 0x15, IBV_WC_RETRY_EXC_ERR },
		{ 0x16, IBV_WC_RNR_RETRY_EXC_ERR },
		{ 0x22, IBV_WC_REM_ABORT_ERR },
		{ 0x23, IBV_WC_GENERAL_ERR },
		{ 0x24, IBV_WC_REM_INV_RD_REQ_ERR },
		{ 0xff, IBV_WC_GENERAL_ERR },
	};

	for (size_t i = 0; i < LENGTH(statuses); i++) {
		const bool is_fatal = statuses[i][0] != 0x23;
		const struct ibv_wc wc =
			carry_out(qp, (struct cqe){ .is_receive = i % 2,
						    .status = statuses[i][0] });

		require_eq(wc.status, statuses[i][1]);
		require_eq(wc.vendor_err, 0xab);
		require_eq(qp->state, is_fatal ? IBV_QPS_ERR : IBV_QPS_RTS);
		require_eq(!buffer_at(qp, 0), is_fatal);
		require_ok(move_to(qp, IBV_QPS_RESET));
		require_eq(little_word(kernel.sq_record), 0);
		connected(qp);
	}
}

/* Each completion retires three sends, through laps of both rings. */
static void check_laps(struct ibv_qp *qp)
{
	const struct kernel_queue *queue = &kernel.queues[bench.cq->handle];
	struct ibv_wc wcs[3];
	uint32_t head = 0;

	for (int round = 0; round < 100; round++) {
		for (int i = 0; i < 6; i++) {
			require_ok(post_send(qp, head++));
			if (i % 3 == 2)
				complete(bench.cq,
					 (struct cqe){ qp, .index = head - 1 });
		}
		require_eq(ibv_poll_cq(bench.cq, 0, wcs), 0);
		require_eq(ibv_poll_cq(bench.cq, 3, wcs), 2);
		require(wcs[0].wr_id == head - 4 && wcs[1].wr_id == head - 1);
	}
	if (kernel.grants_no_records)
		require_eq(take_doorbell(), 0x020000c803123400);
	else
		require_eq(little_word(queue->record), 200);
	require_ok(ibv_req_notify_cq(bench.cq, 0));
	require_eq(take_doorbell(), 0x0200004804123400);
	require_ok(ibv_req_notify_cq(bench.cq, 1));
	require_eq(take_doorbell(), 0x0300004804123400);

	for (int i = 0; i < 64; i++)
		require_ok(post_send(qp, 0));
	require_eq(post_send(qp, 0), ENOMEM);
}

/* The CQ is full, and its unread entries lie across its end. */
static void check_purge(struct ibv_qp *qp)
{
	struct ibv_qp *other;
	struct ibv_wc wc;

	for (int i = 0; i < 41; i++)
		carry_out(qp, (struct cqe){ 0 });
	other = connected(create_qp(cap, NULL));
	for (uint32_t i = 0; i < 32; i++) {
		require_ok(post_send(other, 0));
		require_ok(post_recv(qp, i));
		complete(bench.cq, (struct cqe){ qp, true, .opcode = 1 });
		complete(bench.cq, (struct cqe){ other, .index = i });
	}
	require_ok(dca__rc_destroy_qp(other));
	for (uint32_t i = 0; i < 32; i++)
		require_eq(polled(bench.cq).wr_id, i);
	require_eq(ibv_poll_cq(bench.cq, 1, &wc), 0);

	complete(bench.cq,
		 (struct cqe){ .qp = &(struct ibv_qp){ .qp_num = 9999 } });
	require_eq(ibv_poll_cq(bench.cq, 1, &wc), 0);
	require(was_logged("no known queue"));
}

static void check_posts_in_err(struct ibv_qp *qp)
{
	require_ok(post_send(qp, 1));
	require_eq(dca__rc_modify_qp(
			   qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			   IBV_QP_STATE | IBV_QP_AV),
		   -EINVAL);
	require(buffer_at(qp, 0));
	require_ok(move_to(qp, IBV_QPS_ERR));
	take_doorbell();
	require_ok(post_send(qp, 2));
	require_ok(post_recv(qp, 3));
	require(!take_doorbell() && !buffer_at(qp, 0) && kernel.flushes == 3);

	kernel.calls_until_failure = 1;
	require_eq(post_send(qp, 0), EIO);
	kernel.calls_until_failure = 1;
	require_eq(post_recv(qp, 0), EIO);
	require_eq(little_word(kernel.sq_record), 2);
	require_eq(little_word(kernel.rq_record), 1);

	complete(bench.cq, (struct cqe){ qp, .status = 5, .index = 1 });
	complete(bench.cq, (struct cqe){ qp, true, .status = 5 });
	require_eq(polled(bench.cq).wr_id, 2);
	require_eq(polled(bench.cq).wr_id, 3);
	require_eq(kernel.flushes, 3);
	for (int i = 0; i < 64; i++)
		require_ok(post_send(qp, 0));
	require_eq(post_send(qp, 0), ENOMEM);
}

/* The pool has let go of the pages by then, so no post may write to them. */
static void check_refused_stop(struct ibv_qp *qp)
{
	for (int is_receive = 0; is_receive < 2; is_receive++) {
		require_ok(post_send(qp, 0));
		require_ok(post_recv(qp, 0));
		kernel.calls_until_failure = 1;
		require_eq(move_to(qp, IBV_QPS_RESET), -ENOMEM);
		take_doorbell();
		require_ok(is_receive ? post_recv(qp, 0) : post_send(qp, 0));
		require(!take_doorbell() && qp->state == IBV_QPS_ERR);
		require_ok(move_to(qp, IBV_QPS_RESET));
		connected(qp);
	}
}

/* The command has one byte for the state, in which this would be ERR. */
static void check_unknown_state(struct ibv_qp *qp)
{
	require_ok(post_send(qp, 0));
	require_eq(move_to(qp, (enum ibv_qp_state)(256 + IBV_QPS_ERR)),
		   -EINVAL);
	require(buffer_at(qp, 0) && qp->state == IBV_QPS_RTS);
}

void test_cqes(void)
{
	static void (*const checks[])(struct ibv_qp *) = {
		check_opcodes,	     check_statuses,	 check_laps,
		check_purge,	     check_posts_in_err, check_refused_stop,
		check_unknown_state,
	};

	for (size_t i = 0; i < 2 * LENGTH(checks); i++) {
		struct ibv_qp *qp;

		prepare();
		kernel.cqe_size = i % 2 ? 64 : 32;
		kernel.grants_no_records = i % 2;
		open_bench();
		qp = connected(create_qp(cap, NULL));
		checks[i / 2](qp);
		require_ok(dca__rc_destroy_qp(qp));
		finish();
	}
}
