// SPDX-License-Identifier: BSD-2-Clause
#include "pairs.h"

#define GID_INDEX 1

struct ibv_pd *open_device(void)
{
	struct ibv_device **list =
		must_get(ibv_get_device_list(NULL), "devices");
	struct ibv_context *context = must_get(
		ibv_open_device(must_get(list[0], "no RDMA device")), "open");

	ibv_free_device_list(list);
	return must_get(ibv_alloc_pd(context), "ibv_alloc_pd");
}

struct ibv_cq *create_cq(struct ibv_pd *pd, int size)
{
	return must_get(ibv_create_cq(pd->context, size, NULL, NULL, 0), "CQ");
}

struct ibv_mr *create_region(struct ibv_pd *pd, size_t size)
{
	void *bytes = must_get(aligned_alloc(4096, size), "aligned_alloc");

	memset(bytes, 0, size);
	return must_get(ibv_reg_mr(pd, bytes, size,
				   IBV_ACCESS_LOCAL_WRITE |
					   IBV_ACCESS_REMOTE_WRITE),
			"ibv_reg_mr");
}

struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq,
			 struct ibv_srq *srq, uint32_t sends, uint32_t receives)
{
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .srq = srq,
					 .cap = { sends, receives, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };

	return must_get(ibv_create_qp(pd, &init), "ibv_create_qp");
}

static void connect_one(struct ibv_qp *qp, uint32_t peer)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				 IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
				IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.ah_attr = { .grh = { .sgid_index = GID_INDEX, .hop_limit = 1 },
			     .is_global = 1,
			     .port_num = 1 },
		.dest_qp_num = peer,
		.min_rnr_timer = 24,
		.path_mtu = IBV_MTU_1024,
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.timeout = 20,
	};

	must(ibv_query_gid(qp->context, 1, GID_INDEX, &attr.ah_attr.grh.dgid),
	     "ibv_query_gid");
	for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		attr.qp_state = (enum ibv_qp_state)state;
		must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[state]),
		     "ibv_modify_qp");
	}
}

void connect_both(struct ibv_qp *one, struct ibv_qp *other)
{
	connect_one(one, other->qp_num);
	connect_one(other, one->qp_num);
}
