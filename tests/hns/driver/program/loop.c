// SPDX-License-Identifier: BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "loop.h"

#define CONTROLS "/sys/module/hns_standin/parameters/"
#define PATIENCE (60 * SECOND)
#define ACCESS                                              \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

static struct ibv_context *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **device;
	const char *name = getenv("DEVICE");
	struct ibv_context *context;

	require(devices);
	for (device = devices; *device && name && *name; device++) {
		if (!strcmp(ibv_get_device_name(*device), name))
			break;
	}
	require(*device);
	context = ibv_open_device(*device);
	require(context);
	ibv_free_device_list(devices);
	return context;
}

void loop_open(struct loop *loop, enum receives receives)
{
	struct ibv_srq_init_attr srq = { .attr = { 4 * INBOXES, 1, 0 } };

	*loop = (struct loop){
		.context = open_device(),
		.memory = calloc(1, sizeof(*loop->memory)),
		.cap = { .max_send_wr = 64,
			 .max_recv_wr = 64,
			 .max_send_sge = MAX_SGES,
			 .max_recv_sge = 2,
			 /* Some releases of libhns garble more: see docs/hns.md. */
			 .max_inline_data = on_dca ? 256 : 32 },
		.rnr_retry = 7,
	};
	require(loop->pd = ibv_alloc_pd(loop->context));
	require(loop->mr = ibv_reg_mr(loop->pd, loop->memory,
				      sizeof(*loop->memory), ACCESS));
	require(loop->channel = ibv_create_comp_channel(loop->context));
	require(loop->send_cq =
			ibv_create_cq(loop->context, 256, NULL, NULL, 0));
	require(loop->recv_cq = ibv_create_cq(loop->context, 256, loop,
					      loop->channel, 0));
	if (receives == OWN_QUEUES)
		return;
	require(loop->srq = ibv_create_srq(loop->pd, &srq));
	for (int inbox = 0; inbox < INBOXES; inbox++)
		require_ok(post_inbox(loop, NULL, (uint64_t)inbox));
}

void loop_close(struct loop *loop)
{
	if (loop->srq)
		require_ok(ibv_destroy_srq(loop->srq));
	require_ok(ibv_destroy_cq(loop->send_cq));
	require_ok(ibv_destroy_cq(loop->recv_cq));
	require_ok(ibv_destroy_comp_channel(loop->channel));
	require_ok(ibv_dereg_mr(loop->mr));
	require_ok(ibv_dealloc_pd(loop->pd));
	require_ok(ibv_close_device(loop->context));
	free(loop->memory);
}

static struct ibv_qp *loop_create_qp(struct loop *loop)
{
	struct ibv_qp_init_attr init = { .send_cq = loop->send_cq,
					 .recv_cq = loop->recv_cq,
					 .srq = loop->srq,
					 .cap = loop->cap,
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp;

	if (loop->srq)
		init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
	require(qp = ibv_create_qp(loop->pd, &init));
	require(init.cap.max_send_wr >= loop->cap.max_send_wr);
	require(init.cap.max_send_sge >= loop->cap.max_send_sge);
	require(init.cap.max_inline_data >= loop->cap.max_inline_data);
	return qp;
}

void loop_connect(struct loop *loop, struct ibv_qp *qp, uint32_t peer)
{
	const char *given = getenv("GID_INDEX");
	const uint8_t index = given ? (uint8_t)strtoul(given, NULL, 10) : 1;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer,
		.qp_access_flags = ACCESS,
		.ah_attr = { .grh = { .sgid_index = index, .hop_limit = 1 },
			     .is_global = 1,
			     .port_num = 1 },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 12,
		.port_num = 1,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = loop->rnr_retry,
	};

	require_ok(
		ibv_query_gid(loop->context, 1, index, &attr.ah_attr.grh.dgid));
	require_ok(ibv_modify_qp(qp, &attr,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX |
					 IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	require_ok(ibv_modify_qp(qp, &attr,
				 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
					 IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					 IBV_QP_MAX_DEST_RD_ATOMIC |
					 IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	require_ok(ibv_modify_qp(qp, &attr,
				 IBV_QP_STATE | IBV_QP_TIMEOUT |
					 IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					 IBV_QP_SQ_PSN |
					 IBV_QP_MAX_QP_RD_ATOMIC));
}

struct pair loop_pair(struct loop *loop)
{
	const struct pair pair = { loop_create_qp(loop), loop_create_qp(loop) };

	loop_connect(loop, pair.from, pair.to->qp_num);
	loop_connect(loop, pair.to, pair.from->qp_num);
	return pair;
}

void destroy_pair(struct pair pair)
{
	require_ok(ibv_destroy_qp(pair.from));
	require_ok(ibv_destroy_qp(pair.to));
}

int move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	return ibv_modify_qp(qp, &attr, IBV_QP_STATE);
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	require_ok(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

struct ibv_sge sge_of(const struct loop *loop, const void *addr,
		      uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)addr, length, loop->mr->lkey };
}

int post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad = NULL;
	int error = ibv_post_send(qp, wr, &bad);

	require(!error || bad);
	return error;
}

int post_bytes(struct loop *loop, struct ibv_qp *qp, enum ibv_wr_opcode opcode,
	       uint64_t wr_id, unsigned int flags)
{
	struct ibv_sge sge = sge_of(loop, loop->memory->out, 64);
	struct ibv_send_wr wr = {
		.wr_id = wr_id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = flags,
		.wr.rdma = { (uintptr_t)loop->memory->in, loop->mr->rkey },
	};

	return post(qp, &wr);
}

int post_inbox(struct loop *loop, struct ibv_qp *qp, uint64_t inbox)
{
	struct ibv_sge sge =
		sge_of(loop, loop->memory->in[inbox], MESSAGE_SIZE);
	struct ibv_recv_wr *bad,
		wr = { .wr_id = inbox, .sg_list = &sge, .num_sge = 1 };

	return loop->srq ? ibv_post_srq_recv(loop->srq, &wr, &bad) :
			   ibv_post_recv(qp, &wr, &bad);
}

struct ibv_wc next_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	uint64_t since = 0;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc))) {
		since = since ? since : now_ns();
		require(now_ns() - since < PATIENCE);
	}
	require_eq(count, 1);
	return wc;
}

struct ibv_wc good_wc(struct ibv_cq *cq)
{
	const struct ibv_wc wc = next_wc(cq);

	require_eq(wc.status, IBV_WC_SUCCESS);
	return wc;
}

void exchange(struct loop *loop, struct pair pair, uint32_t serial)
{
	const int count = 1 + (int)(serial % loop->cap.max_send_sge);
	const uint32_t each = 1 + serial % 31, length = each * (uint32_t)count;
	struct ibv_sge sges[MAX_SGES];
	struct ibv_send_wr wr = { .wr_id = serial,
				  .sg_list = sges,
				  .num_sge = count,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_SIGNALED };
	uint8_t expected[MESSAGE_SIZE];
	struct ibv_wc wc;

	for (uint32_t i = 0; i < length; i++)
		expected[i] = (uint8_t)(serial * 7 + i + pair.from->qp_num);
	/* Apart, so that no one SGE could pass for them all. */
	for (int i = 0; i < count; i++) {
		uint8_t *piece = loop->memory->out + (size_t)i * 64;

		memcpy(piece, expected + (size_t)i * each, each);
		sges[i] = sge_of(loop, piece, each);
	}
	if (serial % 3 == 0 && length <= loop->cap.max_inline_data)
		wr.send_flags |= IBV_SEND_INLINE;
	if (!loop->srq)
		require_ok(post_inbox(loop, pair.to, serial % INBOXES));
	require_ok(post(pair.from, &wr));

	wc = good_wc(loop->recv_cq);
	require_eq(wc.qp_num, pair.to->qp_num);
	require_eq(wc.byte_len, length);
	require_ok(memcmp(loop->memory->in[wc.wr_id], expected, length));
	if (loop->srq)
		require_ok(post_inbox(loop, NULL, wc.wr_id));
	wc = good_wc(loop->send_cq);
	require_eq(wc.qp_num, pair.from->qp_num);
	require_eq(wc.wr_id, serial);
}

uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

void sleep_ms(unsigned int ms)
{
	usleep(ms * 1000);
}

/* The number that follows @label, at the start of some line of the file. */
static uint64_t read_number(const char *path, const char *label)
{
	FILE *file = fopen(path, "r");
	char line[256];

	require(file);
	do
		require(fgets(line, sizeof(line), file));
	while (strncmp(line, label, strlen(label)) != 0);
	fclose(file);
	return strtoull(line + strlen(label), NULL, 10);
}

uint64_t pinned_kib(void)
{
	return read_number("/proc/self/status", "VmPin:");
}

uint64_t resident_kib(void)
{
	return read_number("/proc/self/smaps_rollup", "Rss:");
}

void await_pinned(uint64_t kib)
{
	const uint64_t since = now_ns();

	while (pinned_kib() > kib) {
		require(now_ns() - since < PATIENCE);
		sleep_ms(50);
	}
}

void set_control(const char *name, const char *value)
{
	char path[100];
	FILE *file;

	snprintf(path, sizeof(path), CONTROLS "%s", name);
	require(file = fopen(path, "w"));
	fputs(value, file);
	require_ok(fclose(file));
}
