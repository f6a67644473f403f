// SPDX-License-Identifier: BSD-2-Clause
/* Creating, resizing and destroying CQs and their channels. */
#include <stdlib.h>

#include "verbs.h"

#define KNOWN_CQ_FLAGS IBV_CREATE_CQ_ATTR_SINGLE_THREADED

VERB struct ibv_comp_channel *
ibv_create_comp_channel(struct ibv_context *context)
{
	int ret = nic_enter(DCA_NIC_CREATE_CHANNEL, context);
	struct nic_channel *channel;

	if (ret)
		return dca__nic_leave_with(ret, NULL);
	channel = dca__nic_object_new(context, NIC_CHANNEL, sizeof(*channel));
	if (!channel)
		return dca__nic_leave_with(-ENOMEM, NULL);
	ret = dca__nic_events_open(&channel->queue);
	if (ret) {
		dca__nic_object_free(&channel->object);
		return dca__nic_leave_with(ret, NULL);
	}
	channel->ibv.context = context;
	channel->ibv.fd = channel->queue.fd;
	return dca__nic_leave_with(0, &channel->ibv);
}

void dca__nic_channel_release(struct nic_object *object)
{
	dca__nic_events_close(
		&container_of(object, struct nic_channel, object)->queue);
	dca__nic_object_free(object);
}

/* This only closes a descriptor, so it works after a removal too. */
VERB int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	nic_lock();
	if (channel->refcnt)
		return dca__nic_leave(-EBUSY);
	dca__nic_channel_release(&to_channel(channel)->object);
	return dca__nic_leave(0);
}

static int resize(struct nic_cq *cq, uint32_t size)
{
	struct cqe *ring;

	if (!size || size > nic_max_cqe() || size < cq->count)
		return -EINVAL;
	ring = calloc(size, sizeof(*ring));
	if (!ring)
		return -ENOMEM;
	for (uint32_t i = 0; i < cq->count; i++)
		ring[i] = cq->ring[(cq->first + i) % cq->size];
	free(cq->ring);
	cq->ring = ring;
	cq->first = 0;
	cq->size = size;
	cq->ibv.cqe = (int)size;
	return 0;
}

static int check_cq(struct ibv_context *context,
		    const struct ibv_cq_init_attr_ex *attr)
{
	if (attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS ||
	    attr->comp_mask & ~(uint32_t)IBV_CQ_INIT_ATTR_MASK_FLAGS ||
	    (attr->comp_mask && attr->flags & ~(uint32_t)KNOWN_CQ_FLAGS))
		return -EOPNOTSUPP;
	if (attr->comp_vector >= (uint32_t)context->num_comp_vectors ||
	    (attr->channel && attr->channel->context != context))
		return -EINVAL;
	return 0;
}

struct ibv_cq_ex *dca__nic_create_cq_ex(struct ibv_context *context,
					struct ibv_cq_init_attr_ex *attr)
{
	int ret = nic_enter(DCA_NIC_CREATE_CQ, context);
	struct nic_cq *cq;

	if (!ret)
		ret = check_cq(context, attr);
	if (ret)
		return dca__nic_leave_with(ret, NULL);
	cq = dca__nic_object_new(context, NIC_CQ, sizeof(*cq));
	if (!cq)
		return dca__nic_leave_with(-ENOMEM, NULL);
	ret = resize(cq, attr->cqe);
	if (ret) {
		dca__nic_object_free(&cq->object);
		return dca__nic_leave_with(ret, NULL);
	}
	cq->ibv.context = context;
	cq->ibv.channel = attr->channel;
	cq->channel = attr->channel ? to_channel(attr->channel) : NULL;
	cq->ibv.cq_context = attr->cq_context;
	cq->ibv.handle = cq->object.handle;
	pthread_mutex_init(&cq->ibv.mutex, NULL);
	dca__nic_add_poll_calls(&cq->ex);
	if (attr->channel)
		attr->channel->refcnt++;
	return dca__nic_leave_with(0, &cq->ex);
}

VERB struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
				  void *cq_context,
				  struct ibv_comp_channel *channel,
				  int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = (uint32_t)cqe,
		.cq_context = cq_context,
		.channel = channel,
		.comp_vector = (uint32_t)comp_vector,
	};

	return ibv_cq_ex_to_cq(dca__nic_create_cq_ex(context, &attr));
}

VERB int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	int ret = nic_enter(DCA_NIC_RESIZE_CQ, cq);

	if (!ret && nic_has(DCA_NIC_NO_RESIZE_CQ))
		ret = -EOPNOTSUPP;
	return dca__nic_leave(ret ? ret : resize(to_cq(cq), (uint32_t)cqe));
}

void dca__nic_cq_release(struct nic_object *object)
{
	struct nic_cq *cq = container_of(object, struct nic_cq, object);

	if (cq->ibv.channel)
		cq->ibv.channel->refcnt--;
	free(cq->ring);
	dca__nic_object_free(object);
}

VERB int ibv_destroy_cq(struct ibv_cq *cq)
{
	return dca__nic_destroy(DCA_NIC_DESTROY_CQ, cq, &to_cq(cq)->object,
				dca__nic_cq_release);
}
