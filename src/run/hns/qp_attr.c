// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "kernel.h"
#include "qp_attr.h"

static struct ib_uverbs_qp_dest dest_of(const struct ibv_ah_attr *path)
{
	struct ib_uverbs_qp_dest dest = {
		.flow_label = path->grh.flow_label,
		.dlid = path->dlid,
		.sgid_index = path->grh.sgid_index,
		.hop_limit = path->grh.hop_limit,
		.traffic_class = path->grh.traffic_class,
		.sl = path->sl,
		.src_path_bits = path->src_path_bits,
		.static_rate = path->static_rate,
		.is_global = path->is_global,
		.port_num = path->port_num,
	};

	memcpy(dest.dgid, path->grh.dgid.raw, sizeof(dest.dgid));
	return dest;
}

static struct ibv_ah_attr path_of(const struct ib_uverbs_qp_dest *dest)
{
	struct ibv_ah_attr path = {
		.grh = { .flow_label = dest->flow_label,
			 .sgid_index = dest->sgid_index,
			 .hop_limit = dest->hop_limit,
			 .traffic_class = dest->traffic_class },
		.dlid = dest->dlid,
		.sl = dest->sl,
		.src_path_bits = dest->src_path_bits,
		.static_rate = dest->static_rate,
		.is_global = dest->is_global,
		.port_num = dest->port_num,
	};

	memcpy(path.grh.dgid.raw, dest->dgid, sizeof(dest->dgid));
	return path;
}

/* Fields outside the mask may be uninitialised, or lie beyond an old struct. */
#define GIVEN(bit, field) (mask & (bit) ? attr->field : 0)

static struct ib_uverbs_modify_qp request_of(const struct ibv_qp_attr *attr,
					     int mask)
{
	struct ib_uverbs_modify_qp request = {
		.attr_mask = (uint32_t)mask,
		.qkey = GIVEN(IBV_QP_QKEY, qkey),
		.rq_psn = GIVEN(IBV_QP_RQ_PSN, rq_psn),
		.sq_psn = GIVEN(IBV_QP_SQ_PSN, sq_psn),
		.dest_qp_num = GIVEN(IBV_QP_DEST_QPN, dest_qp_num),
		.qp_access_flags = GIVEN(IBV_QP_ACCESS_FLAGS, qp_access_flags),
		.pkey_index = GIVEN(IBV_QP_PKEY_INDEX, pkey_index),
		.alt_pkey_index = GIVEN(IBV_QP_ALT_PATH, alt_pkey_index),
		.qp_state = (uint8_t)GIVEN(IBV_QP_STATE, qp_state),
		.cur_qp_state = (uint8_t)GIVEN(IBV_QP_CUR_STATE, cur_qp_state),
		.path_mtu = (uint8_t)GIVEN(IBV_QP_PATH_MTU, path_mtu),
		.path_mig_state =
			(uint8_t)GIVEN(IBV_QP_PATH_MIG_STATE, path_mig_state),
		.en_sqd_async_notify =
			GIVEN(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
		.max_rd_atomic = GIVEN(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
		.max_dest_rd_atomic =
			GIVEN(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		.min_rnr_timer = GIVEN(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
		.port_num = GIVEN(IBV_QP_PORT, port_num),
		.timeout = GIVEN(IBV_QP_TIMEOUT, timeout),
		.retry_cnt = GIVEN(IBV_QP_RETRY_CNT, retry_cnt),
		.rnr_retry = GIVEN(IBV_QP_RNR_RETRY, rnr_retry),
		.alt_port_num = GIVEN(IBV_QP_ALT_PATH, alt_port_num),
		.alt_timeout = GIVEN(IBV_QP_ALT_PATH, alt_timeout),
	};

	if (mask & IBV_QP_AV)
		request.dest = dest_of(&attr->ah_attr);
	if (mask & IBV_QP_ALT_PATH)
		request.alt_dest = dest_of(&attr->alt_ah_attr);
	return request;
}

/* The extended form, as the plain one has no reply to carry the dcan. */
int dca__rc_send_modify(const struct ibv_qp *qp, const struct ibv_qp_attr *attr,
			int mask, union hns_modify_reply *hns_reply)
{
	struct ib_uverbs_ex_modify_qp request = {
		.base = request_of(attr, mask),
		.rate_limit = GIVEN(IBV_QP_RATE_LIMIT, rate_limit),
	};
	struct ib_uverbs_ex_modify_qp_resp reply = { 0 };
	const struct rc_command command = {
		.number = IB_USER_VERBS_CMD_FLAG_EXTENDED |
			  IB_USER_VERBS_EX_CMD_MODIFY_QP,
		.request = RC_BYTES(request),
		.reply = RC_BYTES(reply),
		.hns_reply = RC_BYTES(*hns_reply),
	};

	request.base.qp_handle = qp->handle;
	*hns_reply = (union hns_modify_reply){ 0 };
	return dca__rc_execute(qp->context->cmd_fd, &command);
}

int dca__rc_send_query(const struct ibv_qp *qp, int mask,
		       struct ibv_qp_attr *attr)
{
	struct ib_uverbs_query_qp request = { .qp_handle = qp->handle,
					      .attr_mask = (uint32_t)mask };
	struct ib_uverbs_query_qp_resp reply = { 0 };
	const struct rc_command command = {
		.number = IB_USER_VERBS_CMD_QUERY_QP,
		.request = RC_BYTES(request),
		.reply = RC_BYTES(reply),
	};
	int ret = dca__rc_execute(qp->context->cmd_fd, &command);

	if (ret)
		return ret;
	attr->qp_state = reply.qp_state;
	attr->cur_qp_state = reply.cur_qp_state;
	attr->path_mtu = reply.path_mtu;
	attr->path_mig_state = reply.path_mig_state;
	attr->qkey = reply.qkey;
	attr->rq_psn = reply.rq_psn;
	attr->sq_psn = reply.sq_psn;
	attr->dest_qp_num = reply.dest_qp_num;
	attr->qp_access_flags = reply.qp_access_flags;
	attr->ah_attr = path_of(&reply.dest);
	attr->alt_ah_attr = path_of(&reply.alt_dest);
	attr->pkey_index = reply.pkey_index;
	attr->alt_pkey_index = reply.alt_pkey_index;
	attr->en_sqd_async_notify = 0;
	attr->sq_draining = reply.sq_draining;
	attr->max_rd_atomic = reply.max_rd_atomic;
	attr->max_dest_rd_atomic = reply.max_dest_rd_atomic;
	attr->min_rnr_timer = reply.min_rnr_timer;
	attr->port_num = reply.port_num;
	attr->timeout = reply.timeout;
	attr->retry_cnt = reply.retry_cnt;
	attr->rnr_retry = reply.rnr_retry;
	attr->alt_port_num = reply.alt_port_num;
	attr->alt_timeout = reply.alt_timeout;
	return 0;
}
