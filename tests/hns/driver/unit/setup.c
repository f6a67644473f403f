// SPDX-License-Identifier: BSD-2-Clause
/* Replies of an unknown layout, bad requests, and failures on the way. */
#include "bench.h"
#include "wrap.h"

#define MODIFY_QP \
	(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_QP)

/* Bits to flip in one reply: the core's, or the hns driver's. */
static const struct misfit {
	uint32_t command;
	bool is_in_core;
	uint8_t at, width;
	uint32_t bits;
	const char *clue;
} misfits[] = {
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 4, 4, 16, "size of a CQE" },
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 32, 4, 1, "QPs of the status" },
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 36, 4, 1 << 20, "size of the" },
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 40, 8, 1, "key of the status" },
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 40, 8, 1 << 20,
	  "key of the s" },
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 40, 8, 1 << 24,
	  "area does not" },
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 48, 8, 1, "key of the reset" },
	{ IB_USER_VERBS_CMD_GET_CONTEXT, false, 48, 8, 1 << 24,
	  "page does not" },
	{ IB_USER_VERBS_CMD_CREATE_CQ, true, 4, 4, 64, "depth of a CQ" },
	{ IB_USER_VERBS_CMD_CREATE_QP, false, 0, 8, 2, "record of a send" },
	{ IB_USER_VERBS_CMD_CREATE_QP, false, 0, 8, 16, "DCA flags" },
	{ IB_USER_VERBS_CMD_CREATE_QP, false, 0, 8, 64, "DCA flags" },
	{ IB_USER_VERBS_CMD_CREATE_QP, true, 8, 4, 192, "depth of a send" },
	{ MODIFY_QP, false, 8, 4, 1, "dcan of a new QP" },
};
static struct misfit misfit;

static void flip(const struct rc_command *command)
{
	const struct rc_bytes reply = misfit.is_in_core ? command->reply :
							  command->hns_reply;
	const bool low_is_last = misfit.width == 8 &&
				 __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
	const size_t at = misfit.at + (low_is_last ? 4U : 0U);

	if (command->number == misfit.command)
		set_native_word(reply, at,
				native_word(reply, at) ^ misfit.bits);
}

static void tamper(struct misfit chosen)
{
	misfit = chosen;
	kernel.tamper = flip;
}

static void check_misfits(void)
{
	for (size_t i = 0; i < LENGTH(misfits); i++) {
		prepare();
		tamper(misfits[i]);
		require_eq(dca__rc_open(&bench.attr, &bench.context), -EPROTO);
		require(was_logged(misfit.clue));
		finish();
	}
	prepare();
	tamper((struct misfit){ IB_USER_VERBS_CMD_GET_CONTEXT, .at = 16,
				.bits = 8 });
	require_eq(dca__rc_open(&bench.attr, &bench.context), -EOPNOTSUPP);
	require(!was_logged("\n"));
	finish();
}

static int try_qp(struct ibv_qp_cap *cap)
{
	struct ibv_qp_init_attr init = { .send_cq = bench.cq,
					 .recv_cq = bench.cq,
					 .cap = *cap,
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp;
	int ret = dca__rc_create_qp(bench.pd, &init, &qp);

	if (ret)
		return ret;
	/* The pool refuses a buffer whose size is not the kernel's. */
	require_ok(post_send(connected(qp), 0));
	*cap = init.cap;
	return dca__rc_destroy_qp(qp);
}

static int try_srq(uint32_t depth, uint32_t sges)
{
	struct ibv_srq_init_attr init = { .attr = { depth, sges, 0 } };
	struct ibv_srq *srq;
	int ret = dca__rc_create_srq(bench.pd, &init, &srq);

	return ret ? ret : dca__rc_destroy_srq(srq);
}

static void check_sizes(void)
{
	static const uint32_t sizes[] = { 0, 1, 2, 3, 5, 6, 7, 18, 32 };

	for (size_t i = 0; i < LENGTH(sizes) * LENGTH(sizes); i++) {
		const struct ibv_qp_cap asked = {
			.max_send_wr = 3 * (uint32_t)i,
			.max_recv_wr = (uint32_t)i % 4 * 33,
			.max_send_sge = sizes[i % LENGTH(sizes)],
			.max_recv_sge = sizes[i % 7],
			.max_inline_data = 8 * sizes[i / LENGTH(sizes)],
		};
		struct ibv_qp_cap cap = asked;

		require_ok(try_qp(&cap));
		require(cap.max_send_wr >= asked.max_send_wr &&
			cap.max_recv_wr >= asked.max_recv_wr &&
			cap.max_send_sge >= asked.max_send_sge &&
			cap.max_inline_data >= asked.max_inline_data);
		require(!cap.max_recv_wr ||
			cap.max_recv_sge >= asked.max_recv_sge);
	}
}

static void check_limits(void)
{
	struct ibv_qp_cap caps[] = { { .max_send_wr = 4097 },
				     { .max_send_sge = 33 },
				     { .max_recv_wr = UINT32_MAX },
				     { .max_recv_wr = 1, .max_recv_sge = 33 } };
	struct ibv_qp_cap large = { .max_send_wr = 4096, .max_send_sge = 32 };
	struct ibv_qp_init_attr no_cqs = { .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp;
	struct ibv_cq *cq;

	for (size_t i = 0; i < LENGTH(caps); i++)
		require_eq(try_qp(&caps[i]), -EINVAL);
	require_eq(dca__rc_create_qp(bench.pd, &no_cqs, &qp), -EINVAL);
	require_eq(try_qp(&large), -ENOMEM);
	require(was_logged("larger than the pool's cap"));
	require_ok(try_srq(0, 1));
	require_eq(try_srq(1, 0), -EINVAL);
	require_eq(try_srq(4097, 1), -EINVAL);
	require_eq(try_srq(1, 33), -EINVAL);
	require_eq(dca__rc_create_cq(bench.context, 0, NULL, NULL, 0, &cq),
		   -EINVAL);
	require_eq(dca__rc_create_cq(bench.context, 4097, NULL, NULL, 0, &cq),
		   -EINVAL);
}

/* The replies that opening a context does not see. */
static void check_later_replies(void)
{
	struct ibv_qp_cap cap = { .max_recv_wr = 1 };
	struct ibv_qp *qp = create_qp((struct ibv_qp_cap){ 0 }, NULL);

	require_ok(move_to(qp, IBV_QPS_INIT));
	tamper((struct misfit){ IB_USER_VERBS_CMD_CREATE_QP, true, 12,
				.bits = 1 });
	require_eq(try_qp(&cap), -EPROTO);
	tamper((struct misfit){ IB_USER_VERBS_CMD_CREATE_SRQ, true, 4,
				.bits = 12 });
	require_eq(try_srq(4, 1), -EPROTO);

	tamper((struct misfit){ MODIFY_QP, .at = 8, .bits = UINT32_MAX });
	require_ok(move_to(qp, IBV_QPS_RTR));
	require_ok(move_to(qp, IBV_QPS_RTS));
	require_ok(post_send(qp, 0));
	require_ok(post_send(qp, 0));
	require_eq(summary().qps_without_bits, 1);
	require_ok(dca__rc_destroy_qp(qp));
}

/* Allocations on this thread count down with the kernel's calls. */
static __thread bool allocations_fail;

static bool fails(void)
{
	return allocations_fail && fails_now();
}

WRAP(void *, malloc, size_t size)
{
	return fails() ? NULL : __real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size)
{
	return fails() ? NULL : __real_calloc(count, size);
}

static int use_everything(void)
{
	struct ibv_qp_init_attr init = { .cap.max_recv_wr = 1,
					 .qp_type = IBV_QPT_RC };
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	int ret = dca__rc_open(&bench.attr, &bench.context);

	if (!ret)
		ret = dca__rc_alloc_pd(bench.context, &bench.pd);
	if (!ret && !(ret = dca__rc_reg_mr(bench.pd, NULL, 1, 0, 0, &mr)))
		ret = dca__rc_dereg_mr(mr);
	if (!ret)
		ret = try_srq(1, 1);
	if (!ret)
		ret = dca__rc_create_cq(bench.context, 1, NULL, NULL, 0,
					&bench.cq);
	init.send_cq = init.recv_cq = bench.cq;
	if (!ret && !(ret = dca__rc_create_qp(bench.pd, &init, &qp)))
		ret = dca__rc_destroy_qp(qp);
	return ret;
}

/* The Nth allocation, command or mapping fails, for every N. */
static void check_failures(void)
{
	unsigned int nth = 0, failures = 0;
	bool was_reached;

	do {
		int ret;

		prepare();
		kernel.calls_until_failure = ++nth;
		allocations_fail = true;
		ret = use_everything();
		allocations_fail = false;
		was_reached = !kernel.calls_until_failure;
		require(!ret || ret == -ENOMEM || ret == -EPROTO);
		failures += ret != 0;
		finish();
	} while (was_reached);
	require(failures >= 30);
}

void test_setup(void)
{
	check_misfits();
	for (int lacks_exsge = 0; lacks_exsge < 2; lacks_exsge++) {
		prepare();
		kernel.lacks_exsge = lacks_exsge;
		bench.attr.settings.max_size = MIB;
		open_bench();
		check_sizes();
		check_limits();
		check_later_replies();
		finish();
	}
	check_failures();
}
