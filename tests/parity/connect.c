// SPDX-License-Identifier: BSD-2-Clause
#include "connect.h"
#include "../verbs/helpers.h"

#define PORT 1
#define GID_INDEX 1

static struct ibv_ah_attr own_address(struct ibv_context *context)
{
	struct ibv_ah_attr address = {
		.is_global = 1,
		.port_num = PORT,
		.grh = { .sgid_index = GID_INDEX, .hop_limit = 1 },
	};

	assert_ok(ibv_query_gid(context, PORT, GID_INDEX, &address.grh.dgid));
	return address;
}

void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer,
		struct timers timers)
{
	const int responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int requester = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	const bool reliable = qp->qp_type == IBV_QPT_RC;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = READ_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = timers.min_rnr_timer,
		.timeout = timers.timeout,
		.retry_cnt = 7,
		.rnr_retry = timers.rnr_retry,
		.ah_attr = own_address(qp->context),
	};

	attr.qp_state = IBV_QPS_INIT;
	assert_ok(ibv_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	assert_ok(ibv_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
					IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					(reliable ? responder : 0)));
	attr.qp_state = IBV_QPS_RTS;
	assert_ok(ibv_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_SQ_PSN |
					(reliable ? requester : 0)));
}

void ready_for_datagrams(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = PORT,
				    .qkey = QKEY };

	assert_ok(ibv_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

struct ibv_ah *create_own_address(struct ibv_pd *pd)
{
	struct ibv_ah_attr address = own_address(pd->context);
	struct ibv_ah *ah = ibv_create_ah(pd, &address);

	ck_assert_ptr_nonnull(ah);
	return ah;
}
