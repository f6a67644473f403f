// SPDX-License-Identifier: BSD-2-Clause
/* Creating, querying and destroying QPs. Here providers differ most. */
#include "transport.h"
#include "verbs.h"

#define KNOWN_ATTRIBUTES                                       \
	(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | \
	 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)

static bool has_type(enum ibv_qp_type type, bool by_efadv)
{
	if (by_efadv)
		return type == IBV_QPT_DRIVER && nic_has(DCA_NIC_SRD);
	if (type == IBV_QPT_UD)
		return !nic_has(DCA_NIC_IWARP);
	return type == IBV_QPT_RC && !nic_has(DCA_NIC_SRD);
}

static int check_init(const struct ibv_pd *pd,
		      const struct ibv_qp_init_attr *init)
{
	const struct ibv_qp_cap *cap = &init->cap;

	if (!init->send_cq || init->send_cq->context != pd->context ||
	    !init->recv_cq || init->recv_cq->context != pd->context ||
	    (init->srq && init->srq->context != pd->context))
		return -EINVAL;
	if (cap->max_send_wr > nic_max_wr() ||
	    cap->max_send_sge > NIC_MAX_SGE ||
	    cap->max_inline_data > NIC_MAX_INLINE)
		return -EINVAL;
	if (!init->srq && (cap->max_recv_wr > nic_max_wr() ||
			   cap->max_recv_sge > NIC_MAX_SGE))
		return -EINVAL;
	return dca__nic.objects[NIC_QP] < NIC_MAX_QPS ? 0 : -ENOMEM;
}

static uint32_t real_depth(uint32_t asked)
{
	uint32_t depth = asked ? max_u32(asked, dca__nic.attr.min_send_wr) : 0;
	uint32_t spare = nic_has(DCA_NIC_SPARE_ENTRY);

	if (!depth || !nic_has(DCA_NIC_ROUNDS_UP))
		return depth;
	return (1U << log2_round_up(depth + spare)) - spare;
}

static struct ibv_qp_cap real_cap(const struct ibv_qp_init_attr *init)
{
	const struct ibv_qp_cap *asked = &init->cap;

	return (struct ibv_qp_cap){
		.max_send_wr = real_depth(asked->max_send_wr),
		.max_recv_wr = init->srq ? 0 : asked->max_recv_wr,
		.max_send_sge = max_u32(asked->max_send_sge, 1),
		.max_recv_sge = init->srq ? 0 : max_u32(asked->max_recv_sge, 1),
		.max_inline_data = max_u32(asked->max_inline_data,
					   dca__nic.attr.min_inline_data),
	};
}

/* @change is 1, or -1 as an unsigned number. */
static void count_uses(struct ibv_qp *qp, uint32_t change)
{
	to_pd(qp->pd)->object.users += change;
	to_cq(qp->send_cq)->object.users += change;
	to_cq(qp->recv_cq)->object.users += change;
	if (qp->srq)
		to_srq(qp->srq)->object.users += change;
}

static void set_up(struct nic_qp *qp, struct ibv_pd *pd,
		   const struct ibv_qp_init_attr *init)
{
	qp->ibv = (struct ibv_qp){ .context = pd->context,
				   .qp_context = init->qp_context,
				   .pd = pd,
				   .send_cq = init->send_cq,
				   .recv_cq = init->recv_cq,
				   .srq = init->srq,
				   .handle = qp->object.handle,
				   .qp_num = qp->entry.number,
				   .state = IBV_QPS_RESET,
				   .qp_type = init->qp_type };
	pthread_mutex_init(&qp->ibv.mutex, NULL);
	qp->attr.cap = real_cap(init);
	qp->life = qp->object.handle;
	qp->sig_all = init->sq_sig_all;
	qp->own_receives.size = qp->attr.cap.max_recv_wr;
	qp->own_receives.max_sge = qp->attr.cap.max_recv_sge;
	list_init(&qp->own_receives.receives);
	list_init(&qp->requests);
	list_init(&qp->turn);
	count_uses(&qp->ibv, 1);
}

/* Takes the lock itself. */
static struct ibv_qp *create(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
			     bool by_efadv, bool with_wr_calls)
{
	uint32_t asked_depth = init->cap.max_send_wr;
	int ret = nic_enter(DCA_NIC_CREATE_QP, pd);
	struct nic_qp *qp;

	if (!ret && (!has_type(init->qp_type, by_efadv) ||
		     (with_wr_calls && nic_has(DCA_NIC_NO_WR_CALLS))))
		ret = -EOPNOTSUPP;
	if (!ret)
		ret = check_init(pd, init);
	if (ret)
		return dca__nic_leave_with(ret, NULL);
	qp = dca__nic_object_new(pd->context, NIC_QP, sizeof(*qp));
	if (!qp)
		return dca__nic_leave_with(-ENOMEM, NULL);
	if (dca__nic_number(&dca__nic_qp_numbers, &qp->entry,
			    nic_has(DCA_NIC_REUSES_QP_NUMS))) {
		dca__nic_object_free(&qp->object);
		return dca__nic_leave_with(-ENOMEM, NULL);
	}
	set_up(qp, pd, init);
	if (with_wr_calls)
		dca__nic_add_wr_calls(qp);
	init->cap = qp->attr.cap;
	if (nic_has(DCA_NIC_CAP_AS_ASKED))
		init->cap.max_send_wr = asked_depth;
	return dca__nic_leave_with(0, &qp->ibv);
}

VERB struct ibv_qp *ibv_create_qp(struct ibv_pd *pd,
				  struct ibv_qp_init_attr *qp_init_attr)
{
	return create(pd, qp_init_attr, false, false);
}

struct ibv_qp *dca__nic_create_qp_ex(struct ibv_context *context,
				     struct ibv_qp_init_attr_ex *attr)
{
	uint32_t mask = attr->comp_mask;
	bool with_wr_calls = mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

	if (mask & ~(uint32_t)KNOWN_ATTRIBUTES ||
	    (mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags) ||
	    (with_wr_calls && attr->send_ops_flags & ~(uint64_t)NIC_SEND_OPS))
		errno = EOPNOTSUPP;
	else if (!(mask & IBV_QP_INIT_ATTR_PD) || attr->pd->context != context)
		errno = EINVAL;
	else /* The one struct begins as the other does. */
		return create(attr->pd, (struct ibv_qp_init_attr *)attr, false,
			      with_wr_calls);
	return NULL;
}

/* It stands in for libefa's. The only type, 0, is SRD. */
VERB struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd,
					   struct ibv_qp_init_attr *attr,
					   uint32_t driver_qp_type)
{
	if (!driver_qp_type)
		return create(pd, attr, true, false);
	errno = EOPNOTSUPP;
	return NULL;
}

static uint32_t queried_depth(uint32_t depth)
{
	const struct dca_nic_attr *attr = &dca__nic.attr;

	if (!depth || nic_has(DCA_NIC_QUERIES_NO_DEPTH))
		return 0;
	return depth * or_default(attr->queried_wr_factor, 1) +
	       attr->queried_wr_extra;
}

VERB int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr,
		      int attr_mask, struct ibv_qp_init_attr *init_attr)
{
	int ret = nic_enter(DCA_NIC_QUERY_QP, qp);
	const struct nic_qp *ours = to_qp(qp);

	if (ret || nic_has(DCA_NIC_NO_QUERY_QP))
		return dca__nic_leave(ret ? ret : -EOPNOTSUPP);
	*attr = ours->attr;
	attr->cur_qp_state = attr->qp_state;
	/* A message that has not ended has had its first packet. */
	attr->rq_psn = (attr->rq_psn + !!ours->arriving) & PSN_MASK;
	if (nic_has(DCA_NIC_HIDES_PSN))
		attr->rq_psn = ours->first_rq_psn;
	attr->cap.max_send_wr = queried_depth(attr->cap.max_send_wr);
	*init_attr = (struct ibv_qp_init_attr){
		.qp_context = qp->qp_context,
		.send_cq = qp->send_cq,
		.recv_cq = qp->recv_cq,
		.srq = qp->srq,
		.cap = attr->cap,
		.qp_type = qp->qp_type,
		.sq_sig_all =
			nic_has(DCA_NIC_CLAIMS_SIG_ALL) ||
			(ours->sig_all && !nic_has(DCA_NIC_DENIES_SIG_ALL)),
	};
	/* As in libibverbs, this field learns of an error only from a query. */
	if (attr_mask & IBV_QP_STATE && qp->state != attr->qp_state)
		qp->state = attr->qp_state;
	return dca__nic_leave(0);
}

void dca__nic_qp_release(struct nic_object *object)
{
	struct nic_qp *qp = container_of(object, struct nic_qp, object);

	dca__nic_empty_qp(qp);
	count_uses(&qp->ibv, UINT32_MAX);
	dca__nic_unnumber(&dca__nic_qp_numbers, &qp->entry);
	dca__nic_object_free(object);
}

VERB int ibv_destroy_qp(struct ibv_qp *qp)
{
	return dca__nic_destroy(DCA_NIC_DESTROY_QP, qp, &to_qp(qp)->object,
				dca__nic_qp_release);
}
