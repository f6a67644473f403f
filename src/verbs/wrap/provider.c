// SPDX-License-Identifier: BSD-2-Clause
#include "provider.h"

/* erdma counts blocks of 32 bytes, and a request takes up to four. */
#define ERDMA_BLOCKS 4U
/* Providers that round a queue up to a power of two less one leave this as it is. */
#define TEST_DEPTH 15

/* What a test has shown of ibv_query_qp(). It is the same for all QPs. */
enum query_trust {
	QUERY_TESTED = 1 << 0,
	QUERY_TELLS_SIZES = 1 << 1,
	QUERY_TELLS_SIG_ALL = 1 << 2,
	QUERY_EXCESS = 1 << 3, /* times the depth that it adds */
};

void dca__provider_describe_cq(struct dca_verbs_cq *cq)
{
	struct verbs_device *device = cq->hub->device;
	uint32_t index = 0, vendor;

	while (index < device->domain_count &&
	       device->domains[index].pd->context != cq->real->context)
		index++;
	cq->name_base = (uint64_t)index << 32;
	cq->domain = index < device->domain_count ? &device->domains[index] :
						    NULL;
	vendor = cq->domain ? cq->domain->vendor_id : VENDOR_SOFT_ROCE;
	cq->posts_by_system_call = vendor == VENDOR_SOFT_ROCE ||
				   vendor == VENDOR_SIW ||
				   vendor == VENDOR_RDMAVT;
	/* If its kernel refuses a resize, bnxt_re unmaps the ring that is in use. */
	cq->room.max_cqe = cq->domain ? cq->domain->max_cqe : 0;
	cq->room.cannot_resize = !cq->domain || vendor == VENDOR_BNXT_RE;
}

/* Makes a QP whose sq_sig_all is not what was @claimed, and asks about that. */
static unsigned int test_query(const struct ibv_qp *like, bool claimed)
{
	struct ibv_qp_init_attr told, made = {
		.send_cq = like->send_cq,
		.recv_cq = like->send_cq,
		.cap = { TEST_DEPTH, 1, 1, 1, 0 },
		.qp_type = like->qp_type == IBV_QPT_UD ? IBV_QPT_UD :
							 IBV_QPT_RC,
		.sq_sig_all = !claimed,
	};
	struct ibv_qp *qp = ibv_create_qp(like->pd, &made);
	struct ibv_qp_attr attr;
	unsigned int trust = 0;

	if (!qp)
		return 0;
	if (!ibv_query_qp(qp, &attr, IBV_QP_CAP, &told)) {
		trust = QUERY_TESTED;
		if (told.cap.max_send_wr &&
		    told.cap.max_send_wr <= made.cap.max_send_wr)
			trust |= QUERY_TELLS_SIZES;
		else if (told.cap.max_send_wr)
			trust |= QUERY_EXCESS *
				 (told.cap.max_send_wr - made.cap.max_send_wr);
		if (!told.sq_sig_all == claimed)
			trust |= QUERY_TELLS_SIG_ALL;
	}
	ibv_destroy_qp(qp);
	return trust;
}

/* Fills in @init, and gives a query_trust or a negative errno. */
static int ask_device(struct dca_verbs_qp *qp, struct ibv_qp_init_attr *init)
{
	struct verbs_domain *domain = qp->cq->domain;
	unsigned int trust = atomic_load(&domain->query_trust);
	struct ibv_qp_attr attr;
	int ret = ibv_query_qp(qp->real, &attr, IBV_QP_CAP, init);

	if (ret) {
		ret = dca__verbs_error(qp->real->pd, verbs_errno(ret));
		if (ret != -EOPNOTSUPP && ret != -ENOSYS)
			return ret;
		*init = (struct ibv_qp_init_attr){ .cap.max_send_sge =
							   domain->max_sge };
		trust = 0;
	} else if (!trust) {
		/* Destroying a QP cleans its CQ, which a provider may not lock. */
		lock_take(&qp->cq->lock);
		trust = test_query(qp->real, init->sq_sig_all);
		lock_drop(&qp->cq->lock);
		atomic_store(&domain->query_trust, trust);
	}
	if (domain->vendor_id == VENDOR_ERDMA)
		init->cap.max_send_wr =
			max_u32(init->cap.max_send_wr / ERDMA_BLOCKS, 1);
	/* A queue of one must be known: a request that is not signaled would jam it. */
	else if (init->cap.max_send_wr == trust / QUERY_EXCESS + 1 &&
		 domain->vendor_id != VENDOR_SIW)
		init->cap.max_send_wr = 1;
	/* The real depth shows when the provider first refuses a request. */
	if (!(trust & QUERY_TELLS_SIZES) && !init->cap.max_send_wr)
		init->cap.max_send_wr = domain->max_qp_wr;
	return (int)trust;
}

static void choose_signals(struct dca_verbs_qp *qp, bool sig_all, bool is_known)
{
	bool is_rc = qp->real->qp_type == IBV_QPT_RC;

	qp->signal_every = qp->attr.signal_every ? qp->attr.signal_every :
						   UINT32_MAX;
	qp->reads_lag = verbs_is_iwarp(qp->real->context);
	if (sig_all && is_known)
		qp->forced_signal = IBV_SEND_SIGNALED;
	if (qp->attr.flags & DCA_QP_UNORDERED ||
	    qp->cq->domain->vendor_id == VENDOR_EFA) {
		qp->is_unordered = true;
		qp->signal_every = 1;
		return;
	}
	qp->sig_all = is_known ? SIG_ALL_KNOWN : SIG_ALL_UNKNOWN;
	if (!is_rc || (is_known && qp->attr.signal_every <= 1))
		return;
	/* iWARP checks no rights for a write of no bytes. */
	qp->may_write = qp->reads_lag ||
			qp->attr.flags & DCA_VERBS_QP_PEER_TAKES_WRITES;
	qp->wants_write = !qp->may_write;
}

int dca__provider_describe_qp(struct dca_verbs_qp *qp,
			      const struct ibv_qp_init_attr *created,
			      uint32_t *receives)
{
	struct ibv_qp_init_attr init = { 0 };
	int trust = created ? QUERY_TELLS_SIZES | QUERY_TELLS_SIG_ALL :
			      ask_device(qp, &init);

	if (trust < 0)
		return trust;
	if (created)
		init = *created;
	qp->real_depth = min_u32(init.cap.max_send_wr, DCA_MAX_DEPTH);
	qp->stated_depth = qp->real_depth;
	qp->depth_is_trusted = trust & QUERY_TELLS_SIZES;
	qp->proven_depth = qp->depth_is_trusted ? qp->real_depth : 1;
	qp->depth = qp->attr.depth ? qp->attr.depth : qp->real_depth;
	qp->max_entries = init.cap.max_send_sge;
	qp->max_inline = init.cap.max_inline_data;
	*receives = qp->real->srq ? 0 : init.cap.max_recv_wr;
	choose_signals(qp, init.sq_sig_all, trust & QUERY_TELLS_SIG_ALL);
	return 0;
}
