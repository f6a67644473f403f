// SPDX-License-Identifier: BSD-2-Clause
/* Getting completions and events. */
#include "../base/cq_readers.h"
#include "progress.h"
#include "verbs.h"

int dca__nic_poll_cq(struct ibv_cq *ibv, int max, struct ibv_wc *wc)
{
	int ret = nic_enter(DCA_NIC_POLL_CQ, ibv);
	struct nic_cq *cq = to_cq(ibv);
	int count = 0;

	if (ret)
		return nic_unlock(ret);
	dca__nic_catch_up();
	while (count < max && dca__nic_cq_pop(cq, &wc[count]))
		count++;
	/* A caller that waits for what was lost would otherwise wait for ever. */
	if (!count && !cq->count && cq->has_overrun)
		return nic_unlock(-EOVERFLOW);
	return nic_unlock(count);
}

int dca__nic_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	enum arming arming = solicited_only ? ARMED_FOR_SOLICITED :
					      ARMED_FOR_ALL;
	int ret = nic_enter(DCA_NIC_NOTIFY_CQ, ibv);
	struct nic_cq *cq = to_cq(ibv);

	if (!ret && cq->arming < arming)
		cq->arming = arming;
	return dca__nic_leave(ret);
}

static int await_event(struct event_queue *queue, struct ibv_async_event *event)
{
	nic_lock();
	dca__nic_catch_up();
	return dca__nic_leave_minus_one(dca__nic_read_event(queue, event));
}

VERB int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
			  void **cq_context)
{
	struct ibv_async_event event;

	if (await_event(&to_channel(channel)->queue, &event))
		return -1;
	*cq = event.element.cq;
	*cq_context = event.element.cq->cq_context;
	return 0;
}

VERB void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	dca__nic_ack(&to_cq(cq)->object, nevents);
}

VERB int ibv_get_async_event(struct ibv_context *context,
			     struct ibv_async_event *event)
{
	return await_event(&to_context(context)->async, event);
}

VERB void ibv_ack_async_event(struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		dca__nic_ack(&to_cq(event->element.cq)->object, 1);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		dca__nic_ack(&to_qp(event->element.qp)->object, 1);
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		dca__nic_ack(&to_srq(event->element.srq)->object, 1);
		break;
	default:
		break;
	}
}

static struct ibv_wc *current(struct ibv_cq_ex *cq)
{
	return &container_of(cq, struct nic_cq, ex)->current;
}

static int next_poll(struct ibv_cq_ex *cq)
{
	int count = dca__nic_poll_cq(ibv_cq_ex_to_cq(cq), 1, current(cq));

	if (count <= 0)
		return count ? -count : ENOENT;
	cq->wr_id = current(cq)->wr_id;
	cq->status = current(cq)->status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_mutex_unlock(&cq->mutex);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	int ret;

	if (attr->comp_mask)
		return EINVAL;
	pthread_mutex_lock(&cq->mutex);
	ret = next_poll(cq);
	if (ret)
		end_poll(cq);
	return ret;
}

DEFINE_CQ_READERS(current)

void dca__nic_add_poll_calls(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	SET_CQ_READERS(cq);
}
