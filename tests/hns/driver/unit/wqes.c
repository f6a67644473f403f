// SPDX-License-Identifier: BSD-2-Clause
/* The bytes that posts give the device, on a machine of either byte order. */
#include <endian.h>
#include <string.h>

#include "bench.h"
#include "run/hns/wqe.h"

#define SGE_RING 4096
#define SGE_RING_SIZE 65536
#define BUFFER_PAGES ((SGE_RING + SGE_RING_SIZE) / PAGE)
#define FIRST_SGE "40000000 efbeadde 0807060504030201"
#define SECOND_SGE "08000000 07000000 0010000000000000"
#define REMOTE "0d0c0b0a 1817161514131211"

static const struct ibv_qp_cap cap = { .max_send_wr = 64,
				       .max_send_sge = 5,
				       .max_inline_data = 1024 };
static struct ibv_sge sges[] = { { 0x0102030405060708, 64, 0xdeadbeef },
				 { 0x1000, 8, 7 } };

/* @header lacks the owner bit and QP number, and @rest starts at byte 4. */
static void check_wqe(struct ibv_qp *qp, struct ibv_send_wr wr, uint32_t header,
		      const char *rest)
{
	const uint8_t *wqe;

	require_ok(post(qp, &wr));
	wqe = buffer_at(qp, (little_word(kernel.sq_record) - 1) * 64);
	require_eq(little_word(wqe), header | 0x80 | (qp->qp_num % 4) << 5 |
					     (qp->qp_num / 4) << 13);
	require_bytes(wqe + 4, rest);
}

static struct ibv_send_wr request(enum ibv_wr_opcode opcode, unsigned int flags)
{
	return (struct ibv_send_wr){
		.sg_list = sges,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = flags,
		.imm_data = htobe32(0xa1a2a3a4),
		.wr.rdma = { 0x1112131415161718, 0x0a0b0c0d },
	};
}

static struct ibv_send_wr atomic(enum ibv_wr_opcode opcode)
{
	return (struct ibv_send_wr){
		.sg_list = &sges[1],
		.num_sge = 1,
		.opcode = opcode,
		.wr.atomic = { 0x1112131415161718, 0x2122232425262728,
			       0x3132333435363738, 0x0a0b0c0d },
	};
}

static void check_opcodes(struct ibv_qp *qp)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND_WITH_INV, 0);

	/* Pages may be dirty. */
	require_ok(post_send(qp, 0));
	memset((uint8_t *)buffer_at(qp, 64), 0xff, PAGE - 64);
	check_wqe(qp, request(IBV_WR_SEND, IBV_SEND_SIGNALED), 0x100,
		  "40000000 00000000 00000001 00000000"
		  "00000000 0000000000000000" FIRST_SGE);
	wr.invalidate_rkey = 0xb1b2b3b4;
	check_wqe(qp, wr, 1, "40000000 b4b3b2b1 00000001 00000000 00000000");
	check_wqe(qp, request(IBV_WR_SEND_WITH_IMM, IBV_SEND_SOLICITED), 0x802,
		  "40000000 a4a3a2a1 00000001 00000000 00000000");
	check_wqe(qp, request(IBV_WR_RDMA_WRITE, IBV_SEND_FENCE), 0x403,
		  "40000000 00000000 00000001 00000000" REMOTE FIRST_SGE);
	check_wqe(qp, request(IBV_WR_RDMA_WRITE_WITH_IMM, 7), 0xd04,
		  "40000000 a4a3a2a1 00000001 00000000" REMOTE FIRST_SGE);
	wr = request(IBV_WR_RDMA_READ, 0);
	wr.num_sge = 2;
	check_wqe(qp, wr, 5,
		  "48000000 00000000 00000002 00000000" REMOTE FIRST_SGE
			  SECOND_SGE);
	check_wqe(qp, atomic(IBV_WR_ATOMIC_CMP_AND_SWP), 6,
		  "08000000 00000000 00000001 00000000" REMOTE SECOND_SGE
		  "3837363534333231 2827262524232221");
	check_wqe(qp, atomic(IBV_WR_ATOMIC_FETCH_AND_ADD), 7,
		  "08000000 00000000 00000001 00000000" REMOTE SECOND_SGE
		  "2827262524232221 0000000000000000");
	require_eq(take_doorbell(), 0x0005000900000000U | qp->qp_num);
	require_eq(hns_header_of_qp(0xfffff), 0x7fffe060);
	require_eq(hns_header_of_qp(0x80006), 0x40002040);
}

static void check_payloads(struct ibv_qp *qp)
{
	static const char text[] = "0123456789abcdefghijklmnopqrstuvwxyz";
	struct ibv_sge list[] = { { 0 }, sges[0], sges[1], { 0 }, sges[0] };
	struct ibv_send_wr wr = request(IBV_WR_SEND, 0);

	wr.sg_list = list;
	check_wqe(qp, wr, 0, "00000000 00000000 00000000 00000000");
	wr.num_sge = 5;
	check_wqe(qp, wr, 0,
		  "88000000 00000000 00000003 00000000"
		  "00000000 0000000000000000" FIRST_SGE SECOND_SGE);
	require_bytes(buffer_at(qp, SGE_RING), FIRST_SGE);

	wr.send_flags = IBV_SEND_INLINE;
	list[0] = (struct ibv_sge){ (uintptr_t)text, 3, 0 };
	wr.num_sge = 1;
	check_wqe(qp, wr, 0x1000,
		  "03000000 00000000 00000001 01000000"
		  "00000000 0000000000000000 303132");
	list[1] = (struct ibv_sge){ 0 };
	list[2] = (struct ibv_sge){ (uintptr_t)text + 4, 29, 0 };
	wr.num_sge = 3;
	check_wqe(qp, wr, 0x1000,
		  "20000000 00000000 00000002 01000000"
		  "00000000 0000000000000000 303132 343536");
	list[2].length++;
	check_wqe(qp, wr, 0x1000, "21000000 00000000 00000003 01000080");
	require_ok(memcmp(buffer_at(qp, SGE_RING + 16),
			  "012456789abcdefghijklmnopqrstuvwx", 33));
}

static void check_refusals(struct ibv_qp *qp)
{
	struct ibv_sge huge[] = { { 1, 1U << 31, 0 }, { 1, 1U << 31, 0 } };
	struct ibv_sge over_mtu = { 1, 513, 0 };
	struct ibv_sge over_2g = { 1, (1U << 31) + 1, 0 };
	struct ibv_send_wr good = request(IBV_WR_SEND, 0), wrs[9], *bad;

	for (size_t i = 0; i < LENGTH(wrs); i++)
		wrs[i] = good;
	wrs[0].num_sge = -1;
	wrs[1].num_sge = 6;
	wrs[2].sg_list = huge;
	wrs[2].num_sge = 2;
	wrs[3].sg_list = &over_mtu;
	wrs[3].send_flags = IBV_SEND_INLINE;
	wrs[4] = request(IBV_WR_RDMA_READ, IBV_SEND_INLINE);
	wrs[4].sg_list = &sges[1];
	wrs[5].opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
	wrs[6] = atomic(IBV_WR_ATOMIC_CMP_AND_SWP);
	wrs[6].send_flags = IBV_SEND_INLINE;
	wrs[7].sg_list = &over_2g;
	wrs[8].opcode = IBV_WR_LOCAL_INV;
	take_doorbell();
	for (size_t i = 0; i < LENGTH(wrs); i++)
		require_eq(post(qp, &wrs[i]), i < 8 ? EINVAL : EOPNOTSUPP);
	require_eq(take_doorbell(), 0);
	require(was_logged("no requests but"));

	good.next = &wrs[0];
	require_eq(ibv_post_send(qp, &good, &bad), EINVAL);
	require(bad == &wrs[0]);
	require_eq(take_doorbell() >> 32 & 0xffff, 1);
}

/* Byte @at of the inline data of the WQE that was posted last. */
static uint8_t inline_byte(const struct ibv_qp *qp, uint32_t at)
{
	const uint8_t *wqe =
		buffer_at(qp, (little_word(kernel.sq_record) - 1) % 64 * 64);
	const uint32_t index = little_word(wqe + 16);

	if (!(index >> 31))
		return wqe[32 + at];
	return *buffer_at(qp, SGE_RING + (index * 16 + at) % SGE_RING_SIZE);
}

/* The model decodes these, and checks each one's QP number and owner bit. */
static void check_laps(struct ibv_qp *qp)
{
	uint32_t digest = STANDIN_EMPTY_DIGEST;
	uint8_t bytes[900];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i * 13);
	for (uint32_t count = 0; count < 1500; count++) {
		const uint32_t each = 1 + count % 97, pieces = 1 + count % 5;
		struct ibv_send_wr wr = request(IBV_WR_SEND, IBV_SEND_SIGNALED);
		const uint8_t *start = bytes + count % 400;
		const bool is_inline = count % 3 == 0;
		struct standin_cqe done;
		struct ibv_sge list[5];

		wr.sg_list = list;
		wr.num_sge = (int)pieces;
		wr.send_flags |= is_inline ? IBV_SEND_INLINE : 0;
		for (uint32_t i = 0; i < pieces; i++)
			list[i] = (struct ibv_sge){ (uintptr_t)start + i * each,
						    each, 0 };
		require_ok(post(qp, &wr));
		for (uint32_t at = 0; is_inline && at < pieces * each; at++)
			require_eq(inline_byte(qp, at), start[at]);
		if (!is_inline)
			digest = standin_digest(digest, start, pieces * each);

		require_ok(hns_model_doorbell(kernel.model, qp->handle,
					      take_doorbell() >> 32 & 0xffff));
		require_ok(hns_model_poll(kernel.model, &done));
		require_eq(done.status, 0);
		require_eq(done.digest, digest);
		complete(bench.cq, (struct cqe){ qp, .index = done.wqe_index });
		polled(bench.cq);
	}
}

static void check_receives(void)
{
	struct ibv_qp *qp = create_qp((struct ibv_qp_cap){ .max_recv_wr = 1,
							   .max_recv_sge = 3 },
				      NULL);
	struct ibv_sge list[5] = { sges[0], { 0 }, sges[1] };
	struct ibv_recv_wr wr = { .sg_list = list, .num_sge = 3 }, *bad;

	require_eq(post_recv(qp, 0), EINVAL);
	require_ok(move_to(qp, IBV_QPS_INIT));
	require_eq(post_send(qp, 0), EINVAL);
	require_ok(post_recv(qp, 0));
	memset((uint8_t *)buffer_at(qp, PAGE + 64), 0xff, 64);
	require_ok(ibv_post_recv(qp, &wr, &bad));
	require_bytes(buffer_at(qp, PAGE + 64), FIRST_SGE SECOND_SGE
		      "00000000 00000000 0000000000000000"
		      "00000000 00000000 0000000000000000");
	require_eq(little_word(kernel.rq_record), 2);
	require_eq(take_doorbell(), kernel.grants_no_records ?
					    0x0000000201000000U | qp->qp_num :
					    0);
	wr.num_sge = 5;
	require_eq(ibv_post_recv(qp, &wr, &bad), EINVAL);
	for (int i = 2; i < 64; i++)
		require_ok(post_recv(qp, 0));
	require_eq(post_recv(qp, 0), ENOMEM);
	require_ok(dca__rc_destroy_qp(qp));
}

static void check_shared_receives(void)
{
	struct ibv_srq_init_attr init = { .attr = { 3, 2, 0 } };
	struct ibv_recv_wr wr = { .sg_list = sges, .num_sge = 2 }, *bad;
	const struct kernel_queue *queue;
	struct ibv_srq *srq;
	struct ibv_qp *qp;

	require_ok(dca__rc_create_srq(bench.pd, &init, &srq));
	require_eq(init.attr.max_wr, 4);
	queue = &kernel.queues[srq->handle];
	qp = connected(create_qp(cap, srq));
	require_eq(ibv_post_recv(qp, &wr, &bad), EINVAL);
	for (uint64_t id = 0; id < 4; id++)
		require_ok(post_recv(qp, 10 + id));
	require_eq(post_recv(qp, 0), ENOMEM);

	complete(bench.cq, (struct cqe){ qp, true, 1, .index = 2 });
	require_eq(polled(bench.cq).wr_id, 12);
	require_ok(ibv_post_srq_recv(srq, &wr, &bad));
	require_bytes(queue->index_queue,
		      "02000000 01000000 02000000 03000000");
	require_bytes(queue->entries + 64, FIRST_SGE SECOND_SGE);
	if (kernel.grants_no_records)
		require_eq(take_doorbell(), 0x0000000502123400U + srq->handle);
	else
		require_eq(little_word(queue->record), 5);
	wr.num_sge = 3;
	require_eq(ibv_post_srq_recv(srq, &wr, &bad), EINVAL);

	/* A QP's unread receives go back to the SRQ. */
	complete(bench.cq, (struct cqe){ qp, true, 1, .index = 0 });
	require_ok(dca__rc_destroy_qp(qp));
	wr.num_sge = 0;
	require_ok(ibv_post_srq_recv(srq, &wr, &bad));
	require_eq(ibv_post_srq_recv(srq, &wr, &bad), ENOMEM);
	require_ok(dca__rc_destroy_srq(srq));
}

/* Leaves the pool with mems of one system page, for buffers to lie across. */
static void scatter_free_pages(void)
{
	struct ibv_qp *qps[BUFFER_PAGES];

	for (size_t i = 0; i < BUFFER_PAGES; i++) {
		qps[i] = connected(create_qp((struct ibv_qp_cap){ 0 }, NULL));
		require_ok(post_send(qps[i], 0));
	}
	for (size_t i = 0; i < BUFFER_PAGES; i++)
		require_ok(dca__rc_destroy_qp(qps[i]));
}

void test_wqes(void)
{
	static void (*const checks[])(struct ibv_qp *) = {
		check_opcodes, check_payloads, check_refusals, check_laps
	};

	for (int is_older = 0; is_older < 2; is_older++) {
		prepare();
		kernel.grants_no_records = kernel.lacks_exsge = is_older;
		open_bench();
		check_receives();
		check_shared_receives();
		finish();
	}
	prepare();
	bench.attr.settings.unit_size = PAGE;
	open_bench();
	scatter_free_pages();
	for (size_t i = 0; i < LENGTH(checks); i++) {
		struct ibv_qp *qp = connected(create_qp(cap, NULL));

		checks[i](qp);
		require_ok(dca__rc_destroy_qp(qp));
	}
	finish();
}
