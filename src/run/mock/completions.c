// SPDX-License-Identifier: BSD-2-Clause
/* The ring of a CQ, and the events that it raises. */
#include "queues.h"

struct numbers dca__nic_qp_numbers;

static struct cqe *entry_at(const struct nic_cq *cq, uint32_t index)
{
	return &cq->ring[(cq->first + index) % cq->size];
}

static void raise_on_cq(struct nic_cq *cq, struct event_queue *queue)
{
	/* A channel's reader looks only at the element. */
	dca__nic_raise(queue, &cq->object,
		       (struct ibv_async_event){ .element.cq = &cq->ibv,
						 .event_type =
							 IBV_EVENT_CQ_ERR });
}

static void notify(struct nic_cq *cq, bool solicited)
{
	if (cq->arming < (solicited ? ARMED_FOR_SOLICITED : ARMED_FOR_ALL))
		return;
	cq->arming = NOT_ARMED;
	dca__nic.stats.cq_events++;
	if (cq->channel)
		raise_on_cq(cq, &cq->channel->queue);
}

bool dca__nic_cq_push(struct nic_cq *cq, const struct cqe *cqe, bool solicited)
{
	if (cq->has_overrun || cq->count == cq->size) {
		dca__nic_violation(DCA_NIC_CQ_OVERRUN,
				   "QP %u: a CQ of %u entries has overrun",
				   cqe->wc.qp_num, cq->size);
		if (!cq->has_overrun)
			raise_on_cq(cq, &to_context(cq->ibv.context)->async);
		cq->has_overrun = true;
		return false;
	}
	*entry_at(cq, cq->count++) = *cqe;
	notify(cq, solicited || cqe->wc.status);
	return true;
}

bool dca__nic_cq_pop(struct nic_cq *cq, struct ibv_wc *wc)
{
	const struct cqe *cqe = entry_at(cq, 0);
	struct nic_qp *qp;

	if (!cq->count)
		return false;
	*wc = cqe->wc;
	cq->first = (cq->first + 1) % cq->size;
	cq->count--;
	qp = find_qp(wc->qp_num);
	if (qp && qp->life == cqe->life) {
		qp->unpolled--;
		qp->send_places -= cqe->send_places;
		qp->unpolled_receives -= cqe->receive_places;
		receives_of(qp)->places -= cqe->receive_places;
	}
	return true;
}

void dca__nic_cq_clean(struct nic_cq *cq, const struct nic_qp *qp)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < cq->count; i++) {
		if (entry_at(cq, i)->life != qp->life)
			*entry_at(cq, kept++) = *entry_at(cq, i);
	}
	cq->count = kept;
}
