// SPDX-License-Identifier: BSD-2-Clause
/* Reading events. Each names its object by the pointer that we gave the kernel. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cq.h"
#include "qp.h"
#include "srq.h"

int dca__rc_create_comp_channel(struct ibv_context *context,
				struct ibv_comp_channel **out)
{
	struct ib_uverbs_create_comp_channel request = { 0 };
	struct ib_uverbs_create_comp_channel_resp reply = { 0 };
	const struct rc_command command = {
		.number = IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL,
		.request = RC_BYTES(request),
		.reply = RC_BYTES(reply),
	};
	/* ibv_destroy_comp_channel() closes and frees it. */
	struct ibv_comp_channel *channel = malloc(sizeof(*channel));
	int ret = channel ? rc_execute_if_owner(context, &command) : -ENOMEM;

	if (ret) {
		free(channel);
		return ret;
	}
	*channel = (struct ibv_comp_channel){ context, (int)reply.fd, 0 };
	*out = channel;
	return 0;
}

static int read_event(struct ibv_context *context, int fd,
		      struct rc_bytes event)
{
	ssize_t size;

	/* A child would take the event from its parent. */
	if (rc_is_inherited(rc_context_of(context)))
		return -EACCES;
	size = read(fd, event.data, event.size);
	if (size < 0)
		return -errno;
	return size == event.size ? 0 : -EIO;
}

static void count_event(uint32_t *given)
{
	__atomic_fetch_add(given, 1, __ATOMIC_RELAXED);
}

int dca__rc_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **out)
{
	struct ib_uverbs_comp_event_desc event;
	int ret = read_event(channel->context, channel->fd, RC_BYTES(event));
	struct rc_cq *cq;

	if (ret)
		return ret;
	cq = (struct rc_cq *)(uintptr_t)event.cq_handle;
	count_event(&cq->comp_events);
	*out = &cq->ibv;
	return 0;
}

/* Call it first: once the device is gone, only the count makes a destroy wait. */
static struct ibv_qp *give_qp_event(struct rc_qp *qp)
{
	count_event(&qp->async_events);
	return &qp->ibv;
}

int dca__rc_get_async_event(struct ibv_context *context,
			    struct ibv_async_event *event)
{
	struct ib_uverbs_async_event_desc desc;
	int ret = read_event(context, context->async_fd, RC_BYTES(desc));
	void *object;

	if (ret)
		return ret;
	object = (void *)(uintptr_t)desc.element;
	event->event_type = desc.event_type;
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		event->element.cq = &((struct rc_cq *)object)->ibv;
		count_event(&((struct rc_cq *)object)->async_events);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		event->element.qp = give_qp_event(object);
		/* The program may have reset and reconnected it since. */
		dca__rc_qp_check(object);
		break;
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		event->element.qp = give_qp_event(object);
		break;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		event->element.srq = &((struct rc_srq *)object)->ibv;
		count_event(&((struct rc_srq *)object)->async_events);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		dca__rc_device_check(&rc_context_of(context)->device);
		__attribute__((fallthrough));
	default:
		event->element.port_num = (int)desc.element;
	}
	return 0;
}
