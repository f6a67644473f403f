// SPDX-License-Identifier: BSD-2-Clause
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "ends.h"

#define PORT 1
#define GID_INDEX 1
#define PATIENCE_S 30
#define RD_ATOMIC 4

struct ibv_pd *pd;
struct ibv_ah *ah;
struct end ends[2];

static struct ibv_ah_attr path = { .grh = { .sgid_index = GID_INDEX,
					    .hop_limit = 64 },
				   .is_global = 1,
				   .port_num = PORT };
static unsigned short dice[3];

void seed_dice(uint64_t seed)
{
	for (int i = 0; i < 3; i++)
		dice[i] = (unsigned short)((seed * 0x9e3779b97f4a7c15U) >>
					   16 * i);
}

uint32_t below(uint32_t limit)
{
	return (uint32_t)(nrand48(dice) >> 4) % limit;
}

void open_device(void)
{
	struct ibv_device **all = must_get(ibv_get_device_list(NULL), "list");
	struct ibv_device *first = must_get(*all, "no RDMA device");

	pd = must_get(ibv_alloc_pd(must_get(ibv_open_device(first), "open")),
		      "PD");
	printf("device %s\n", ibv_get_device_name(first));
	ibv_free_device_list(all);
	must(ibv_query_gid(pd->context, PORT, GID_INDEX, &path.grh.dgid),
	     "GID");
	ah = must_get(ibv_create_ah(pd, &path), "AH");
}

void close_device(void)
{
	struct ibv_context *context = pd->context;

	must(ibv_destroy_ah(ah), "AH");
	must(ibv_dealloc_pd(pd), "PD");
	must(ibv_close_device(context), "close");
}

static struct ibv_cq *new_cq(void)
{
	return must_get(ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0),
			"CQ");
}

static void open_end(struct end *end, enum ibv_qp_type type)
{
	struct ibv_srq_init_attr shared = { .attr = { DEPTH, MOST_SGES, 0 } };
	struct ibv_qp_init_attr init = {
		.send_cq = new_cq(),
		.recv_cq = new_cq(),
		.cap = { DEPTH, DEPTH, MOST_SGES, MOST_SGES, MOST_INLINE },
		.qp_type = type,
		.sq_sig_all = !below(4),
	};
	uint8_t *bytes = must_get(malloc(sizeof(*end->memory)), "malloc");
	uint32_t step = 2 * below(128) + 1;

	for (uint32_t i = 0; i < sizeof(*end->memory); i++)
		bytes[i] = (uint8_t)(i * step + i / 251);
	if (!below(3))
		init.srq = must_get(ibv_create_srq(pd, &shared), "SRQ");
	end->memory = (struct memory *)bytes;
	end->qp = must_get(ibv_create_qp(pd, &init), "QP");
	end->mr = must_get(ibv_reg_mr(pd, bytes, sizeof(*end->memory),
				      IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS |
					      IBV_ACCESS_MW_BIND),
			   "region");
	printf("%c: srq=%d sig_all=%d\n", end->name, !!init.srq,
	       init.sq_sig_all);
}

void open_ends(enum ibv_qp_type type)
{
	for (int i = 0; i < 2; i++) {
		ends[i] = (struct end){ .name = "AB"[i], .peer = &ends[!i] };
		open_end(&ends[i], type);
	}
}

/* First it tries each move with one attribute too few or too many. */
static void connect_end(struct end *end, struct ibv_qp_attr attr)
{
	static const int masks[2][IBV_QPS_RTS + 1] = {
		{ 0, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY, 0,
		  IBV_QP_SQ_PSN },
		{ 0, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS,
		  IBV_QP_RQ_PSN | IBV_QP_DEST_QPN | IBV_QP_AV |
			  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_PATH_MTU |
			  IBV_QP_MIN_RNR_TIMER,
		  IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
			  IBV_QP_RETRY_CNT | IBV_QP_TIMEOUT },
	};
	static const int extras[] = { IBV_QP_ACCESS_FLAGS, IBV_QP_PKEY_INDEX,
				      IBV_QP_QKEY,	   IBV_QP_TIMEOUT,
				      IBV_QP_RQ_PSN,	   IBV_QP_MIN_RNR_TIMER,
				      IBV_QP_SQ_PSN,	   IBV_QP_DEST_QPN };

	attr.dest_qp_num = end->peer->qp->qp_num;
	printf("%c: moves", end->name);
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS;
	     attr.qp_state++) {
		int mask = IBV_QP_STATE |
			   masks[end->qp->qp_type == IBV_QPT_RC][attr.qp_state];
		int other = mask ^
			    extras[below(sizeof(extras) / sizeof(*extras))];
		int ret = ibv_modify_qp(end->qp, &attr, other);

		printf(" %#x=%d", other, ret);
		if (ret)
			must(ibv_modify_qp(end->qp, &attr, mask), "modify");
	}
	putchar('\n');
}

void connect_ends(uint8_t rnr_retry, uint8_t timeout)
{
	struct ibv_qp_attr attr = { .qkey = QKEY,
				    .qp_access_flags = REMOTE_ACCESS,
				    .ah_attr = path,
				    .max_rd_atomic = RD_ATOMIC,
				    .max_dest_rd_atomic = RD_ATOMIC,
				    .min_rnr_timer = 16,
				    .port_num = PORT,
				    .timeout = timeout,
				    .retry_cnt = 2,
				    .rnr_retry = rnr_retry };

	attr.path_mtu = (enum ibv_mtu)(IBV_MTU_256 + below(3));
	/* Some wrap. */
	attr.rq_psn = attr.sq_psn = 0xffffff - below(400);
	for (int i = 0; i < 2; i++)
		connect_end(&ends[i], attr);
}

void close_ends(void)
{
	for (struct end *end = ends; end < ends + 2; end++) {
		struct ibv_cq *cqs[] = { end->qp->send_cq, end->qp->recv_cq };
		struct ibv_srq *srq = end->qp->srq;

		printf("%c: in use: cq=%d srq=%d\n", end->name,
		       ibv_destroy_cq(cqs[0]), srq ? ibv_destroy_srq(srq) : 0);
		must(ibv_destroy_qp(end->qp), "QP");
		must(srq ? ibv_destroy_srq(srq) : 0, "SRQ");
		must(ibv_destroy_cq(cqs[0]) | ibv_destroy_cq(cqs[1]), "CQ");
		must(ibv_dereg_mr(end->mr), "region");
		free(end->memory);
	}
}

int move_to(const struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE);
}

static void print_receive(struct end *end, const struct ibv_wc *wc)
{
	printf(" bytes=%u", wc->byte_len);
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		printf(" imm=%#x", wc->imm_data);
	/* Soft-RoCE gives the kernel's value of this flag. */
	if (wc->wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK))
		printf(" invalidated=%d",
		       wc->invalidated_rkey == end->window_key);
	if (end->qp->qp_type != IBV_QPT_UD)
		return;
	printf(" from_peer=%d header=%d", wc->src_qp == end->peer->qp->qp_num,
	       !!(wc->wc_flags & IBV_WC_GRH));
	/* That has the device's own addresses. */
	memset(end->memory->inbox[wc->wr_id], 0, HEADER_SIZE);
}

/* It prints only the fields that ibv_poll_cq(3) says are valid. */
static bool poll_one(struct end *end, struct ibv_cq *cq, struct ibv_wc *wc)
{
	bool is_receive = cq == end->qp->recv_cq;

	if (!must_sys(ibv_poll_cq(cq, 1, wc), "poll"))
		return false;
	end->receives -= is_receive;
	printf("%c: %s %" PRIu64 ": %s", end->name,
	       is_receive ? "receive" : "send", wc->wr_id,
	       ibv_wc_status_str(wc->status));
	if (wc->qp_num != end->qp->qp_num)
		printf(" of another QP");
	if (!wc->status)
		printf(" opcode=%d", wc->opcode);
	if (!wc->status && is_receive)
		print_receive(end, wc);
	else if (!wc->status && wc->opcode >= IBV_WC_RDMA_READ &&
		 wc->opcode <= IBV_WC_FETCH_ADD)
		printf(" bytes=%u", wc->byte_len);
	putchar('\n');
	return true;
}

static void pause_since(time_t start, const char *what)
{
	if (time(NULL) - start > PATIENCE_S)
		errx(EXIT_FAILURE, "%s never came", what);
	usleep(50);
}

static uint64_t await_one(struct end *end, struct ibv_cq *cq)
{
	time_t start = time(NULL);
	struct ibv_wc wc;

	while (!poll_one(end, cq, &wc))
		pause_since(start, "a completion");
	return wc.wr_id;
}

void await_send(struct end *end, uint64_t wr_id)
{
	while (await_one(end, end->qp->send_cq) != wr_id)
		;
}

void await_receives(struct end *end, uint32_t count)
{
	while (count--)
		await_one(end, end->qp->recv_cq);
}

static enum ibv_qp_state state_of(const struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	must(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), "query");
	return attr.qp_state;
}

void await_err(const struct end *end)
{
	time_t start = time(NULL);

	while (state_of(end) != IBV_QPS_ERR)
		pause_since(start, "the state ERR");
}

static uint64_t hash_of(const struct memory *memory)
{
	const uint64_t *words = (const void *)memory;
	uint64_t hash = 0;

	for (size_t i = 0; i < sizeof(*memory) / sizeof(*words); i++) {
		hash = (hash ^ words[i]) * 0x100000001b3U;
		hash ^= hash >> 29;
	}
	return hash;
}

void print_state(void)
{
	struct ibv_wc wc;

	for (struct end *end = ends; end < ends + 2; end++) {
		while (poll_one(end, end->qp->send_cq, &wc) ||
		       poll_one(end, end->qp->recv_cq, &wc))
			;
		printf("%c: state=%d memory=%016" PRIx64 "\n", end->name,
		       state_of(end), hash_of(end->memory));
	}
}
