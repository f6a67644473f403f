// SPDX-License-Identifier: BSD-2-Clause
/* The calls of libibverbs that UCX and libdca make to set themselves up. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "queues.h"

#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr

/* These are all of libibverbs' signatures, whatever this device needs of them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define MOST_REQUESTS 16384
#define MOST_ENTRIES 4
#define FIRST_QP_NUM 2

static int release(void *object)
{
	free(object);
	return 0;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static struct ibv_device device = { .name = DEVICE_NAME,
					    .node_type = IBV_NODE_CA };
	static struct ibv_device *list[2] = { &device };

	if (num_devices)
		*num_devices = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

int ibv_fork_init(void)
{
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = allocate(1, sizeof(*context));

	context->device = device;
	context->ops = queue_ops;
	context->cmd_fd = -1;
	context->async_fd = eventfd(0, EFD_CLOEXEC);
	context->num_comp_vectors = 1;
	return context;
}

int ibv_close_device(struct ibv_context *context)
{
	close(context->async_fd);
	return release(context);
}

int ibv_query_device(struct ibv_context *context,
		     struct ibv_device_attr *device_attr)
{
	*device_attr = (struct ibv_device_attr){
		.max_ah = MOST_QPS,
		.max_cq = MOST_QPS,
		.max_cqe = 1 << 20,
		.max_mr = MOST_QPS,
		.max_mr_size = UINT64_MAX,
		.max_pd = MOST_QPS,
		.max_pkeys = 1,
		.max_qp = MOST_QPS - FIRST_QP_NUM,
		.max_qp_init_rd_atom = 4,
		.max_qp_rd_atom = 4,
		.max_qp_wr = MOST_REQUESTS,
		.max_sge = MOST_ENTRIES,
		.max_sge_rd = MOST_ENTRIES,
		.max_srq = MOST_QPS,
		.max_srq_sge = 1,
		.max_srq_wr = MOST_REQUESTS,
		.page_size_cap = 4096,
		.phys_port_cnt = 1,
	};
	return 0;
}

/* The caller has zeroed a whole struct ibv_port_attr. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	struct ibv_port_attr *port = (struct ibv_port_attr *)port_attr;

	port->state = IBV_PORT_ACTIVE;
	port->link_layer = IBV_LINK_LAYER_INFINIBAND;
	port->lid = 1;
	port->max_mtu = port->active_mtu = IBV_MTU_4096;
	port->max_msg_sz = INT32_MAX;
	port->gid_tbl_len = 2;
	port->pkey_tbl_len = 1;
	/* Four lanes of EDR. */
	port->active_width = 2;
	port->active_speed = 32;
	return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
		  union ibv_gid *gid)
{
	gid->global.subnet_prefix = htobe64(UINT64_C(0xfe80) << 48);
	gid->global.interface_id = htobe64(1);
	return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index,
		   __be16 *pkey)
{
	*pkey = UINT16_MAX;
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = allocate(1, sizeof(*pd));

	pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return release(pd);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
				uint64_t iova, unsigned int access)
{
	static atomic_uint keys;
	struct ibv_mr *mr = allocate(1, sizeof(*mr));

	*mr = (struct ibv_mr){ pd->context, pd, addr, length, .lkey = ++keys };
	mr->rkey = mr->lkey;
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			  int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, 0);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return release(mr);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return allocate(1, sizeof(struct ibv_ah));
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return release(ah);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = allocate(1, sizeof(*channel));

	channel->context = context;
	channel->fd = eventfd(0, EFD_CLOEXEC);
	return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close(channel->fd);
	return release(channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
			     void *cq_context, struct ibv_comp_channel *channel,
			     int comp_vector)
{
	struct cq *cq = allocate_lines(sizeof(*cq));

	cq->verbs.context = context;
	cq->verbs.channel = channel;
	cq->verbs.cq_context = cq_context;
	cq_resize(cq, (uint32_t)cqe);
	return &cq->verbs;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	if (!device_settings.resizes_cqs)
		return EOPNOTSUPP;
	if (cqe > cq->cqe)
		cq_resize((struct cq *)cq, (uint32_t)cqe);
	return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	free(((struct cq *)cq)->entries);
	return release(cq);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd,
			       struct ibv_srq_init_attr *srq_init_attr)
{
	struct srq *srq = allocate_lines(sizeof(*srq));
	struct ibv_srq_attr *attr = &srq_init_attr->attr;

	srq->verbs.context = pd->context;
	srq->verbs.pd = pd;
	srq->verbs.srq_context = srq_init_attr->srq_context;
	attr->max_wr = receive_queue_init(&srq->queue, attr->max_wr);
	return &srq->verbs;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr,
		   int srq_attr_mask)
{
	return EOPNOTSUPP;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	free(((struct srq *)srq)->queue.entries);
	return release(srq);
}

/* Numbers come round again only after all the others have been used. */
static uint32_t free_qp_num(void)
{
	static uint32_t last;

	do
		last = (last + 1) % MOST_QPS;
	while (last < FIRST_QP_NUM || device_qps[last]);
	return last;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd,
			     struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_init_attr *init = qp_init_attr;
	struct qp *qp = allocate_lines(sizeof(*qp));

	qp->verbs = (struct ibv_qp){ .context = pd->context,
				     .qp_context = init->qp_context,
				     .pd = pd,
				     .send_cq = init->send_cq,
				     .recv_cq = init->recv_cq,
				     .srq = init->srq,
				     .qp_num = free_qp_num(),
				     .qp_type = init->qp_type };
	if (init->srq) {
		qp->receives = &((struct srq *)init->srq)->queue;
	} else {
		qp->receives = &qp->own_receives;
		init->cap.max_recv_wr =
			receive_queue_init(qp->receives, init->cap.max_recv_wr);
	}
	qp->cap = init->cap;
	qp->signals_all = init->sq_sig_all;
	device_qps[qp->verbs.qp_num] = qp;
	return &qp->verbs;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return NULL;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (attr_mask & IBV_QP_DEST_QPN)
		qp_of(qp)->peer = device_qps[attr->dest_qp_num % MOST_QPS];
	if (attr_mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	if (qp->state == IBV_QPS_ERR)
		qp_flush(qp_of(qp));
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	*attr = (struct ibv_qp_attr){ .qp_state = qp->state,
				      .cap = qp_of(qp)->cap,
				      .port_num = 1,
				      .min_rnr_timer = 1,
				      .rnr_retry = 7 };
	*init_attr = (struct ibv_qp_init_attr){
		.send_cq = qp->send_cq,
		.recv_cq = qp->recv_cq,
		.srq = qp->srq,
		.cap = attr->cap,
		.qp_type = qp->qp_type,
		.sq_sig_all = qp_of(qp)->signals_all,
	};
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	device_qps[qp->qp_num] = NULL;
	free(qp_of(qp)->own_receives.entries);
	free(qp_of(qp)->stalled_ids);
	return release(qp_of(qp));
}
