// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "self_connect.h"

#define RNR_RETRY_FOR_EVER 7
#define RNR_TIMER_640_US 12
#define ACK_TIMEOUT_1_S 18
#define MOST_RETRIES 7
#define FULL_MEMBER 0x8000 /* a P_Key with no other bit is invalid */

/* On RoCE a link-local GID may have no route, so an IPv4 one is preferred. */
static bool find_gid(struct ibv_context *context, int count,
		     struct ibv_ah_attr *path)
{
	for (int index = count < UINT8_MAX ? count : UINT8_MAX; index--;) {
		struct in6_addr address;
		union ibv_gid gid;

		if (ibv_query_gid(context, path->port_num, index, &gid))
			continue;
		memcpy(&address, &gid, sizeof(address));
		if (IN6_IS_ADDR_UNSPECIFIED(&address))
			continue;
		path->is_global = 1;
		path->grh.dgid = gid;
		path->grh.sgid_index = (uint8_t)index;
		path->grh.hop_limit = 1;
		if (IN6_IS_ADDR_V4MAPPED(&address))
			break;
	}
	return path->is_global;
}

static bool find_path(struct ibv_context *context, struct ibv_ah_attr *path)
{
	struct ibv_port_attr port;

	for (path->port_num = 1;
	     path->port_num && !ibv_query_port(context, path->port_num, &port);
	     path->port_num++) {
		path->dlid = port.lid;
		if (port.state == IBV_PORT_ACTIVE &&
		    (find_gid(context, port.gid_tbl_len, path) || port.lid))
			return true;
	}
	return false;
}

/* Two limited members of a partition cannot talk, so it needs a full one. */
static uint16_t find_pkey(struct ibv_context *context, uint8_t port)
{
	struct ibv_port_attr attr;
	__be16 pkey;

	if (ibv_query_port(context, port, &attr))
		return 0;
	for (uint16_t index = 0; index < attr.pkey_tbl_len; index++) {
		if (!ibv_query_pkey(context, port, index, &pkey) &&
		    ntohs(pkey) > FULL_MEMBER)
			return index;
	}
	return 0;
}

int dca__connect_to_itself(struct ibv_qp *qp)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PORT | IBV_QP_PKEY_INDEX |
				 IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU |
				IBV_QP_MIN_RNR_TIMER | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC,
		[IBV_QPS_RTS] = IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT |
				IBV_QP_RETRY_CNT | IBV_QP_SQ_PSN |
				IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.dest_qp_num = qp->qp_num,
		.path_mtu = IBV_MTU_256,
		.min_rnr_timer = RNR_TIMER_640_US,
		.rnr_retry = RNR_RETRY_FOR_EVER,
		.timeout = ACK_TIMEOUT_1_S,
		.retry_cnt = MOST_RETRIES,
	};
	int ret = 0;

	if (!find_path(qp->context, &attr.ah_attr))
		return -ENETDOWN;
	attr.port_num = attr.ah_attr.port_num;
	attr.pkey_index = find_pkey(qp->context, attr.port_num);
	for (int state = IBV_QPS_INIT; !ret && state <= IBV_QPS_RTS; state++) {
		attr.qp_state = (enum ibv_qp_state)state;
		ret = ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[state]);
	}
	return -abs(ret);
}
