// SPDX-License-Identifier: BSD-2-Clause
/* What the DCA driver lacks. libibverbs would crash on its objects. */
#include <stdio.h>

#include "shim.h"

int dca__refuse(struct ibv_context *context, const char *what)
{
	char line[100];

	snprintf(line, sizeof(line), "the DCA driver has no %s", what);
	dca__report_once(context->device, line);
	return as_error(-EOPNOTSUPP);
}

static void *refuse_object(struct ibv_context *context, const char *what)
{
	dca__refuse(context, what);
	return NULL;
}

static const char address_handles[] = "address handles, as it has no UD";
static const char multicast[] = "multicast";
static const char importing[] = "importing of objects";
static const char xrc[] = "XRC";
static const char new_posting[] = "ibv_wr_* calls; use ibv_post_send";

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	if (!is_ours(pd->context))
		return STOCK(ibv_create_ah, "1.1")(pd, attr);
	return refuse_object(pd->context, address_handles);
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
				     struct ibv_grh *grh, uint8_t port_num)
{
	if (!is_ours(pd->context))
		return STOCK(ibv_create_ah_from_wc, "1.1")(pd, wc, grh,
							   port_num);
	return refuse_object(pd->context, address_handles);
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	if (!is_ours(qp->context))
		return STOCK(ibv_attach_mcast, "1.1")(qp, gid, lid);
	return dca__refuse(qp->context, multicast);
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	if (!is_ours(qp->context))
		return STOCK(ibv_detach_mcast, "1.1")(qp, gid, lid);
	return dca__refuse(qp->context, multicast);
}

/* librdmacm tries these two on every connection, so they go unreported. */
int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	if (!is_ours(qp->context))
		return STOCK(ibv_query_ece, "1.10")(qp, ece);
	return as_error(-EOPNOTSUPP);
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	if (!is_ours(qp->context))
		return STOCK(ibv_set_ece, "1.10")(qp, ece);
	return as_error(-EOPNOTSUPP);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	if (!is_ours(qp->context))
		return STOCK(ibv_qp_to_qp_ex, "1.6")(qp);
	return refuse_object(qp->context, new_posting);
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	if (!is_ours(cq->context))
		return dca__depth_resize_cq(cq, cqe);
	return dca__refuse(cq->context, "resizing of CQs");
}

int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr,
		 size_t length, int access)
{
	if (!is_ours(mr->context))
		return STOCK(ibv_rereg_mr, "1.1")(mr, flags, pd, addr, length,
						  access);
	dca__refuse(mr->context, "ibv_rereg_mr");
	/* Of this call's own results, the one that leaves the MR valid. */
	return IBV_REREG_MR_ERR_INPUT;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
				 size_t length, uint64_t iova, int fd,
				 int access)
{
	if (!is_ours(pd->context))
		return STOCK(ibv_reg_dmabuf_mr, "1.12")(pd, offset, length,
							iova, fd, access);
	return refuse_object(pd->context, "dma-buf regions");
}

struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	if (!is_ours(context))
		return STOCK(ibv_import_pd, "1.10")(context, pd_handle);
	return refuse_object(context, importing);
}

void ibv_unimport_pd(struct ibv_pd *pd)
{
	if (!is_ours(pd->context))
		STOCK(ibv_unimport_pd, "1.10")(pd);
	else
		dca__refuse(pd->context, importing);
}

struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	if (!is_ours(pd->context))
		return STOCK(ibv_import_mr, "1.10")(pd, mr_handle);
	return refuse_object(pd->context, importing);
}

void ibv_unimport_mr(struct ibv_mr *mr)
{
	if (!is_ours(mr->context))
		STOCK(ibv_unimport_mr, "1.10")(mr);
	else
		dca__refuse(mr->context, importing);
}

struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
	if (!is_ours(context))
		return STOCK(ibv_import_dm, "1.13")(context, dm_handle);
	return refuse_object(context, importing);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	(void)type;
	return refuse_object(pd->context, "memory windows");
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
				      struct ibv_cq_init_attr_ex *attr)
{
	(void)attr;
	return refuse_object(context, "extended CQs; use ibv_create_cq");
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	(void)attr;
	return dca__refuse(cq->context, "moderation of CQ events");
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context,
				  struct ibv_xrcd_init_attr *attr)
{
	(void)attr;
	return refuse_object(context, xrc);
}

static struct ibv_qp *open_qp(struct ibv_context *context,
			      struct ibv_qp_open_attr *attr)
{
	(void)attr;
	return refuse_object(context, xrc);
}

/* libibverbs takes a basic SRQ to ibv_create_srq() by itself. */
static struct ibv_srq *create_srq_ex(struct ibv_context *context,
				     struct ibv_srq_init_attr_ex *attr)
{
	(void)attr;
	return refuse_object(context, "SRQs for XRC or tag matching");
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context,
				   struct ibv_qp_init_attr_ex *attr)
{
	const uint32_t plain = IBV_QP_INIT_ATTR_PD |
			       IBV_QP_INIT_ATTR_CREATE_FLAGS;

	if (attr->comp_mask == plain && !attr->create_flags)
		return ibv_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr);
	return refuse_object(context,
			     attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ?
				     new_posting :
				     "extended attributes of QPs");
}

/* libibverbs gives EOPNOTSUPP for each call that is left NULL, but no reason. */
void dca__add_refusals(struct verbs_context *verbs)
{
	verbs->context.ops.alloc_mw = alloc_mw;
	verbs->create_cq_ex = create_cq_ex;
	verbs->modify_cq = modify_cq;
	verbs->open_xrcd = open_xrcd;
	verbs->open_qp = open_qp;
	verbs->create_srq_ex = create_srq_ex;
	verbs->create_qp_ex = create_qp_ex;
}
