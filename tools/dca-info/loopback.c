// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loopback.h"

#define DEPTH 4
#define RETRY_FOR_EVER 7

struct ibv_qp *loopback_create(struct ibv_pd *pd)
{
	struct ibv_cq *cq =
		ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = DEPTH,
			 .max_recv_wr = DEPTH,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;
	int error = errno;

	if (cq && !qp)
		ibv_destroy_cq(cq);
	errno = error;
	return qp;
}

void loopback_destroy(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
}

/* RoCE's first GIDs are link-local and may have no route, so IPv4 is best. */
static void choose_gid(struct ibv_context *context, int count,
		       struct ibv_ah_attr *path)
{
	for (int i = 0; i < count && i <= UINT8_MAX; i++) {
		struct in6_addr address;
		union ibv_gid gid;

		if (ibv_query_gid(context, path->port_num, i, &gid))
			continue;
		memcpy(&address, gid.raw, sizeof(address));
		if (IN6_IS_ADDR_UNSPECIFIED(&address) ||
		    (path->is_global && !IN6_IS_ADDR_V4MAPPED(&address)))
			continue;
		path->is_global = 1;
		path->grh = (struct ibv_global_route){ .dgid = gid,
						       .sgid_index = (uint8_t)i,
						       .hop_limit = 1 };
	}
}

/* The path from the first active port to itself. */
static bool find_path(struct ibv_context *context, struct ibv_ah_attr *path)
{
	struct ibv_port_attr port;

	for (uint8_t number = 1;
	     number && !ibv_query_port(context, number, &port); number++) {
		if (port.state != IBV_PORT_ACTIVE)
			continue;
		*path = (struct ibv_ah_attr){ .port_num = number,
					      .dlid = port.lid };
		choose_gid(context, port.gid_tbl_len, path);
		return true;
	}
	return false;
}

bool loopback_connect(struct ibv_qp *qp, struct verdict *why_not)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT,
		  IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				       IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER |
				       IBV_QP_MAX_DEST_RD_ATOMIC },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
				       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				       IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attr = {
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.min_rnr_timer = 20, /* 10 ms */
		.timeout = 16, /* 268 ms */
		.retry_cnt = 3,
		.rnr_retry = RETRY_FOR_EVER,
	};

	if (!find_path(qp->context, &attr.ah_attr)) {
		*why_not = untried("no port is active");
		return false;
	}
	attr.port_num = attr.ah_attr.port_num;
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		int error;

		attr.qp_state = steps[i].state;
		error = ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask);
		if (error) {
			*why_not = untried("connecting a QP to itself: %s",
					   strerror(abs(error)));
			return false;
		}
	}
	return true;
}

int loopback_post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *refused;

	return abs(ibv_post_send(qp, wr, &refused));
}

bool loopback_await(struct ibv_qp *qp, int milliseconds, struct ibv_wc *wc)
{
	int count;

	while (!(count = ibv_poll_cq(qp->send_cq, 1, wc)) && milliseconds--)
		usleep(1000);
	return count > 0;
}
