// SPDX-License-Identifier: BSD-2-Clause
/* The calls that the hns driver carries out, some of which --depth needs too. */
#include "shim.h"

/* libibverbs exports these, and declares them in a header that it keeps. */
int ibv_dontfork_range(void *base, size_t size);
int ibv_dofork_range(void *base, size_t size);

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd;

	if (!is_ours(context))
		return STOCK(ibv_alloc_pd, "1.1")(context);
	return as_object(dca__rc_alloc_pd(context, &pd), pd);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	if (!is_ours(pd->context))
		return dca__depth_dealloc_pd(pd);
	return as_error(dca__rc_dealloc_pd(pd));
}

/* After ibv_fork_init(), registered memory is kept from a child. */
static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			     uint64_t iova, unsigned int access)
{
	struct ibv_mr *mr = NULL;
	int ret;

	if (ibv_dontfork_range(addr, length))
		return NULL;
	ret = dca__rc_reg_mr(pd, addr, length, iova, access, &mr);
	if (ret)
		ibv_dofork_range(addr, length);
	return as_object(ret, mr);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			  int access)
{
	if (!is_ours(pd->context))
		return STOCK(ibv_reg_mr, "1.1")(pd, addr, length, access);
	return reg_mr(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length,
			       uint64_t iova, int access)
{
	if (!is_ours(pd->context))
		return STOCK(ibv_reg_mr_iova, "1.7")(pd, addr, length, iova,
						     access);
	return reg_mr(pd, addr, length, iova, (unsigned int)access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
				uint64_t iova, unsigned int access)
{
	if (!is_ours(pd->context))
		return STOCK(ibv_reg_mr_iova2, "1.8")(pd, addr, length, iova,
						      access);
	return reg_mr(pd, addr, length, iova, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	const struct ibv_mr was = *mr;
	int ret;

	if (!is_ours(mr->context))
		return STOCK(ibv_dereg_mr, "1.1")(mr);
	ret = dca__rc_dereg_mr(mr);
	if (!ret)
		ibv_dofork_range(was.addr, was.length);
	return as_error(ret);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel;

	if (!is_ours(context))
		return dca__depth_create_comp_channel(context);
	return as_object(dca__rc_create_comp_channel(context, &channel),
			 channel);
}

/* libibverbs' own serves the hns driver's channels too. */
int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return dca__depth_destroy_comp_channel(channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
			     void *cq_context, struct ibv_comp_channel *channel,
			     int comp_vector)
{
	struct ibv_cq *cq;

	if (!is_ours(context))
		return dca__depth_create_cq(context, cqe, cq_context, channel,
					    comp_vector);
	return as_object(dca__rc_create_cq(context, cqe, cq_context, channel,
					   comp_vector, &cq),
			 cq);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	if (!is_ours(cq->context))
		return dca__depth_destroy_cq(cq);
	return as_error(dca__rc_destroy_cq(cq));
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
		     void **cq_context)
{
	int ret;

	if (!is_ours(channel->context))
		return dca__depth_get_cq_event(channel, cq, cq_context);
	ret = dca__rc_get_cq_event(channel, cq);
	if (!ret)
		*cq_context = (*cq)->cq_context;
	return as_minus_one(ret);
}

int ibv_get_async_event(struct ibv_context *context,
			struct ibv_async_event *event)
{
	if (!is_ours(context))
		return STOCK(ibv_get_async_event, "1.1")(context, event);
	return as_minus_one(dca__rc_get_async_event(context, event));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd,
			       struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq *srq;

	if (!is_ours(pd->context))
		return STOCK(ibv_create_srq, "1.1")(pd, srq_init_attr);
	return as_object(dca__rc_create_srq(pd, srq_init_attr, &srq), srq);
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr,
		   int srq_attr_mask)
{
	if (!is_ours(srq->context))
		return STOCK(ibv_modify_srq, "1.1")(srq, srq_attr,
						    srq_attr_mask);
	return as_error(dca__rc_modify_srq(srq, srq_attr, srq_attr_mask));
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	if (!is_ours(srq->context))
		return STOCK(ibv_query_srq, "1.1")(srq, srq_attr);
	return as_error(dca__rc_query_srq(srq, srq_attr));
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	if (!is_ours(srq->context))
		return STOCK(ibv_destroy_srq, "1.1")(srq);
	return as_error(dca__rc_destroy_srq(srq));
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd,
			     struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp *qp;

	if (!is_ours(pd->context))
		return dca__depth_create_qp(pd, qp_init_attr);
	return as_object(dca__rc_create_qp(pd, qp_init_attr, &qp), qp);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (!is_ours(qp->context))
		return dca__depth_modify_qp(qp, attr, attr_mask);
	return as_error(dca__rc_modify_qp(qp, attr, attr_mask));
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	if (!is_ours(qp->context))
		return dca__depth_query_qp(qp, attr, attr_mask, init_attr);
	return as_error(dca__rc_query_qp(qp, attr, attr_mask, init_attr));
}

/* The driver promises no order among the bytes of one message. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op,
			       uint32_t flags)
{
	if (!is_ours(qp->context))
		return STOCK(ibv_query_qp_data_in_order, "1.14")(qp, op, flags);
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	if (!is_ours(qp->context))
		return dca__depth_destroy_qp(qp);
	return as_error(dca__rc_destroy_qp(qp));
}
