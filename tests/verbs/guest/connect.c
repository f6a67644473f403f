// SPDX-License-Identifier: BSD-2-Clause
/* Connects two QPs: by hand on RoCE, and through rdma_cm on iWARP. */
#include <arpa/inet.h>

#include <rdma/rdma_cma.h>

#include "loopback.h"

#define PORT 1
#define GID_INDEX 1
#define GUEST_ADDRESS "192.0.2.1"
#define RESOLVE_MS 60000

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

static void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer)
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
		.min_rnr_timer = 24,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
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

static void ready_datagram_qp(struct ibv_qp *qp, uint32_t qkey)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = PORT,
				    .qkey = qkey };

	assert_ok(ibv_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
}

struct ibv_ah *ready_datagrams(struct pair pair, uint32_t qkey)
{
	struct ibv_ah_attr address = own_address(pair.near->context);
	struct ibv_ah *ah = ibv_create_ah(pair.near->pd, &address);

	ck_assert_ptr_nonnull(ah);
	ready_datagram_qp(pair.near, qkey);
	ready_datagram_qp(pair.far, qkey);
	return ah;
}

static struct rdma_cm_id *await_event(struct rdma_event_channel *channel,
				      enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_ok(rdma_get_cm_event(channel, &event));
	ck_assert_str_eq(rdma_event_str(event->event), rdma_event_str(type));
	id = event->id;
	assert_ok(rdma_ack_cm_event(event));
	return id;
}

/* The connection lasts as long as its ids, which the test's exit closes. */
static void connect_with_cm(struct pair pair)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_conn_param param = { .responder_resources = 4,
					 .initiator_depth = 4 };
	struct rdma_cm_id *listener, *active;

	ck_assert_ptr_nonnull(channel);
	ck_assert_int_eq(inet_pton(AF_INET, GUEST_ADDRESS, &address.sin_addr),
			 1);
	assert_ok(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	assert_ok(rdma_bind_addr(listener, (struct sockaddr *)&address));
	assert_ok(rdma_listen(listener, 1));
	address.sin_port = rdma_get_src_port(listener);

	assert_ok(rdma_create_id(channel, &active, NULL, RDMA_PS_TCP));
	assert_ok(rdma_resolve_addr(active, NULL, (struct sockaddr *)&address,
				    RESOLVE_MS));
	await_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_ok(rdma_resolve_route(active, RESOLVE_MS));
	await_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	param.qp_num = pair.near->qp_num;
	assert_ok(rdma_connect(active, &param));
	param.qp_num = pair.far->qp_num;
	assert_ok(rdma_accept(
		await_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST), &param));
	await_event(channel, RDMA_CM_EVENT_ESTABLISHED);
	await_event(channel, RDMA_CM_EVENT_ESTABLISHED);
}

void connect_qps(struct pair pair)
{
	if (is_iwarp()) {
		connect_with_cm(pair);
	} else {
		connect_to(pair.near, pair.far);
		connect_to(pair.far, pair.near);
	}
}
