// SPDX-License-Identifier: BSD-2-Clause
/* A private QP that is connected to itself: the one way to withdraw a receive. */
#include <netinet/in.h>
#include <string.h>

#include "srq.h"

/* A send may find the SRQ emptied by real messages, and must then wait. */
#define RNR_RETRY_FOR_EVER 7
#define RNR_TIMER_640_US 12
#define ACK_TIMEOUT_1_S 18
#define MOST_RETRIES 7

/* On RoCE a link-local GID may have no route, so an IPv4 one is preferred. */
static bool find_gid(struct ibv_context *context, int count,
		     struct ibv_ah_attr *path)
{
	for (int index = (int)smaller((uint64_t)count, UINT8_MAX); index--;) {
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

static bool move_to(struct ibv_qp *qp, struct ibv_qp_attr *attr,
		    enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	return !ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
}

static bool connect_to_itself(struct ibv_qp *qp, const struct ibv_ah_attr *path)
{
	struct ibv_qp_attr attr = {
		.ah_attr = *path,
		.port_num = path->port_num,
		.dest_qp_num = qp->qp_num,
		.path_mtu = IBV_MTU_256,
		.min_rnr_timer = RNR_TIMER_640_US,
		.rnr_retry = RNR_RETRY_FOR_EVER,
		.timeout = ACK_TIMEOUT_1_S,
		.retry_cnt = MOST_RETRIES,
	};

	return move_to(qp, &attr, IBV_QPS_INIT,
		       IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS) &&
	       move_to(qp, &attr, IBV_QPS_RTR,
		       IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU |
			       IBV_QP_MIN_RNR_TIMER | IBV_QP_RQ_PSN |
			       IBV_QP_MAX_DEST_RD_ATOMIC) &&
	       move_to(qp, &attr, IBV_QPS_RTS,
		       IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool dca__loopback_open(struct loopback *loopback, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = {
		.srq = srq,
		.cap = { .max_send_wr = SRQ_BATCH, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_ah_attr path = { 0 };

	if (!find_path(srq->context, &path))
		return false;
	loopback->cq =
		ibv_create_cq(srq->context, 2 * SRQ_BATCH, NULL, NULL, 0);
	init.send_cq = init.recv_cq = loopback->cq;
	if (loopback->cq)
		loopback->qp = ibv_create_qp(srq->pd, &init);
	if (loopback->qp && connect_to_itself(loopback->qp, &path))
		return true;
	dca__loopback_close(loopback);
	return false;
}

void dca__loopback_close(struct loopback *loopback)
{
	if (loopback->qp)
		ibv_destroy_qp(loopback->qp);
	if (loopback->cq)
		ibv_destroy_cq(loopback->cq);
	*loopback = (struct loopback){ .unavailable = loopback->unavailable };
}

/* They count as one send, since only the last is signaled. */
bool dca__loopback_send(struct loopback *loopback, uint32_t count)
{
	struct ibv_send_wr wrs[SRQ_BATCH], *bad;

	for (uint32_t i = 0; i < count; i++) {
		bool last = i + 1 == count;

		wrs[i] = (struct ibv_send_wr){
			.next = last ? NULL : &wrs[i + 1],
			.opcode = IBV_WR_SEND,
			.send_flags = last ? IBV_SEND_SIGNALED : 0,
		};
	}
	loopback->sends++;
	return !ibv_post_send(loopback->qp, wrs, &bad);
}
