// SPDX-License-Identifier: BSD-2-Clause
/* Creating, changing and destroying SRQs. */
#include "verbs.h"

VERB struct ibv_srq *ibv_create_srq(struct ibv_pd *pd,
				    struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq_attr *attr = &srq_init_attr->attr;
	int ret = nic_enter(DCA_NIC_CREATE_SRQ, pd);
	struct nic_srq *srq;

	if (ret || nic_has(DCA_NIC_NO_SRQ))
		return dca__nic_leave_with(ret ? ret : -EOPNOTSUPP, NULL);
	if (!attr->max_wr || attr->max_wr > nic_max_wr() ||
	    attr->max_sge > NIC_MAX_SGE)
		return dca__nic_leave_with(-EINVAL, NULL);
	srq = dca__nic_object_new(pd->context, NIC_SRQ, sizeof(*srq));
	if (!srq)
		return dca__nic_leave_with(-ENOMEM, NULL);
	attr->max_sge = max_u32(attr->max_sge, 1);
	list_init(&srq->queue.receives);
	srq->queue.size = attr->max_wr;
	srq->queue.max_sge = attr->max_sge;
	srq->ibv.context = pd->context;
	srq->ibv.srq_context = srq_init_attr->srq_context;
	srq->ibv.pd = pd;
	srq->ibv.handle = srq->object.handle;
	to_pd(pd)->object.users++;
	return dca__nic_leave_with(0, &srq->ibv);
}

static int modify(struct nic_srq *srq, const struct ibv_srq_attr *attr,
		  int mask)
{
	uint32_t size = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->queue.size;
	uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : srq->limit;

	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) || !size ||
	    size > nic_max_wr() || size < srq->queue.places || limit > size)
		return -EINVAL;
	srq->queue.size = size;
	srq->limit = limit;
	return 0;
}

VERB int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr,
			int srq_attr_mask)
{
	int ret = nic_enter(DCA_NIC_MODIFY_SRQ, srq);

	if (!ret)
		ret = modify(to_srq(srq), srq_attr, srq_attr_mask);
	return dca__nic_leave(ret);
}

VERB int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	int ret = nic_enter(DCA_NIC_QUERY_SRQ, srq);
	const struct nic_srq *ours = to_srq(srq);

	if (!ret)
		*srq_attr = (struct ibv_srq_attr){ ours->queue.size,
						   ours->queue.max_sge,
						   ours->limit };
	return dca__nic_leave(ret);
}

void dca__nic_srq_release(struct nic_object *object)
{
	struct nic_srq *srq = container_of(object, struct nic_srq, object);

	dca__nic_drop_receives(&srq->queue);
	to_pd(srq->ibv.pd)->object.users--;
	dca__nic_object_free(object);
}

VERB int ibv_destroy_srq(struct ibv_srq *srq)
{
	return dca__nic_destroy(DCA_NIC_DESTROY_SRQ, srq, &to_srq(srq)->object,
				dca__nic_srq_release);
}
