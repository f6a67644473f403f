// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "abi.h"
#include "acks.h"
#include "srq.h"
#include "wqe.h"

static size_t size_of_wqes(const struct rc_srq *srq)
{
	return (size_t)srq->depth * srq->sges * sizeof(*srq->wqes);
}

static size_t size_of_index_queue(const struct rc_srq *srq)
{
	return srq->depth * sizeof(*srq->index_queue);
}

static void free_srq(struct rc_srq *srq)
{
	dca__rc_record_free(&srq->context->records, srq->record);
	dca__rc_pages_free(srq->index_queue, size_of_index_queue(srq));
	dca__rc_pages_free(srq->wqes, size_of_wqes(srq));
	free(srq->wr_ids);
	free(srq->spare);
	free(srq);
}

static int allocate(struct rc_srq *srq)
{
	srq->spare = calloc(srq->depth, sizeof(*srq->spare));
	srq->wr_ids = calloc(srq->depth, sizeof(*srq->wr_ids));
	srq->wqes = dca__rc_pages_new(size_of_wqes(srq));
	srq->index_queue = dca__rc_pages_new(size_of_index_queue(srq));
	srq->record = dca__rc_record_new(&srq->context->records);
	if (!srq->spare || !srq->wr_ids || !srq->wqes || !srq->index_queue ||
	    !srq->record)
		return -ENOMEM;
	for (uint32_t index = srq->depth; index--;)
		srq->spare[srq->spare_count++] = index;
	return 0;
}

static int destroy_in_kernel(struct rc_srq *srq, uint32_t *events)
{
	return dca__rc_device_destroy(&srq->context->device,
				      IB_USER_VERBS_CMD_DESTROY_SRQ,
				      srq->ibv.handle, RC_BYTES(*events));
}

static int create_in_kernel(struct rc_srq *srq, const struct ibv_srq_attr *attr)
{
	struct ib_uverbs_create_srq request = {
		.user_handle = (uintptr_t)srq,
		.pd_handle = srq->ibv.pd->handle,
		.max_wr = srq->depth,
		.max_sge = attr->max_sge,
		.srq_limit = attr->srq_limit,
	};
	struct hns_srq_request hns_request = {
		.buffer = (uintptr_t)srq->wqes,
		.record = (uintptr_t)srq->record,
		.index_queue = (uintptr_t)srq->index_queue,
		.flags = HNS_HAS_RECORD,
	};
	struct ib_uverbs_create_srq_resp reply = { 0 };
	struct hns_srq_reply hns_reply = { 0 };
	const struct rc_command command = { IB_USER_VERBS_CMD_CREATE_SRQ,
					    RC_BYTES(request), RC_BYTES(reply),
					    RC_BYTES(hns_request),
					    RC_BYTES(hns_reply) };
	int ret = dca__rc_execute(srq->context->device.fd, &command);
	uint32_t unused;

	if (ret)
		return ret;
	srq->ibv.handle = reply.srq_handle;
	srq->number = hns_reply.srqn;
	srq->has_record = hns_reply.flags & HNS_HAS_RECORD;
	if (reply.max_wr == srq->depth && rc_pow2(reply.max_sge) == srq->sges)
		return 0;
	destroy_in_kernel(srq, &unused);
	return dca__rc_unknown_layout(&srq->context->device,
				      "the size of an SRQ");
}

int dca__rc_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init,
		       struct ibv_srq **out)
{
	struct rc_context *context = rc_context_of(pd->context);
	const struct ibv_device_attr *limits = &context->device.limits;
	struct ibv_srq_attr *attr = &init->attr;
	struct rc_srq *srq;
	int ret;

	if (rc_is_inherited(context))
		return -EACCES;
	if (attr->max_wr > (uint32_t)limits->max_srq_wr || !attr->max_sge ||
	    attr->max_sge > (uint32_t)limits->max_srq_sge)
		return -EINVAL;
	srq = malloc(sizeof(*srq));
	if (!srq)
		return -ENOMEM;
	*srq = (struct rc_srq){
		.ibv = { .context = pd->context,
			 .srq_context = init->srq_context,
			 .pd = pd,
			 .mutex = PTHREAD_MUTEX_INITIALIZER,
			 .cond = PTHREAD_COND_INITIALIZER },
		.context = context,
		.depth = rc_pow2(attr->max_wr),
		.sges = rc_pow2(attr->max_sge),
	};
	ret = allocate(srq);
	if (!ret)
		ret = create_in_kernel(srq, attr);
	if (ret) {
		free_srq(srq);
		return ret;
	}
	attr->max_wr = srq->depth;
	attr->max_sge = srq->sges;
	*out = &srq->ibv;
	return 0;
}

int dca__rc_destroy_srq(struct ibv_srq *ibv)
{
	struct rc_srq *srq = rc_srq_of(ibv);
	uint32_t events;
	int ret;

	if (rc_is_inherited(srq->context))
		return 0;
	ret = destroy_in_kernel(srq, &events);
	if (ret)
		return ret;
	rc_await_acks(&ibv->mutex, &ibv->cond, &ibv->events_completed, events,
		      &srq->async_events);
	free_srq(srq);
	return 0;
}

int dca__rc_modify_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr,
		       int mask)
{
	const struct rc_device *device = &rc_srq_of(srq)->context->device;
	struct ib_uverbs_modify_srq request = { .srq_handle = srq->handle,
						.attr_mask = (uint32_t)mask,
						.srq_limit = attr->srq_limit };
	const struct rc_command command = {
		.number = IB_USER_VERBS_CMD_MODIFY_SRQ,
		.request = RC_BYTES(request),
	};

	if (mask & IBV_SRQ_MAX_WR)
		return dca__rc_lacks(device, "resizing of SRQs");
	return rc_execute_if_owner(srq->context, &command);
}

int dca__rc_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ib_uverbs_query_srq request = { .srq_handle = srq->handle };
	struct ib_uverbs_query_srq_resp reply = { 0 };
	const struct rc_command command = {
		.number = IB_USER_VERBS_CMD_QUERY_SRQ,
		.request = RC_BYTES(request),
		.reply = RC_BYTES(reply),
	};
	int ret = rc_execute_if_owner(srq->context, &command);

	if (!ret)
		*attr = (struct ibv_srq_attr){ reply.max_wr, reply.max_sge,
					       reply.srq_limit };
	return ret;
}

static int post_one(struct rc_srq *srq, const struct ibv_recv_wr *wr)
{
	uint32_t index;

	if ((uint32_t)wr->num_sge > srq->sges)
		return EINVAL;
	if (!srq->spare_count)
		return ENOMEM;
	index = srq->spare[--srq->spare_count];
	srq->wr_ids[index] = wr->wr_id;
	dca__rc_write_receive(&srq->wqes[(size_t)index * srq->sges], srq->sges,
			      wr);
	srq->index_queue[srq->head++ & (srq->depth - 1)] = htole32(index);
	return 0;
}

static void publish(const struct rc_srq *srq)
{
	const uint32_t head = srq->head & HNS_HEAD_MASK;

	dma_write_barrier();
	if (srq->has_record)
		hns_set_record(srq->record, head);
	else
		hns_ring(srq->context->device.doorbell,
			 hns_doorbell_of(HNS_DOORBELL_SRQ, srq->number, 0),
			 head);
}

int dca__rc_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr,
			  struct ibv_recv_wr **bad_wr)
{
	struct rc_srq *srq = rc_srq_of(ibv);
	const struct ibv_recv_wr *first = wr;
	int error;

	if (rc_is_inherited(srq->context)) {
		*bad_wr = wr;
		return EACCES;
	}
	error = rc_device_is_down(&srq->context->device) ? EIO : 0;
	rc_lock(&srq->lock);
	while (wr && !error) {
		error = post_one(srq, wr);
		if (!error)
			wr = wr->next;
	}
	if (wr != first)
		publish(srq);
	rc_unlock(&srq->lock);
	if (error)
		*bad_wr = wr;
	return error;
}

uint64_t dca__rc_srq_complete(struct rc_srq *srq, uint32_t index)
{
	uint64_t wr_id;

	index &= srq->depth - 1;
	rc_lock(&srq->lock);
	wr_id = srq->wr_ids[index];
	/* A device that repeats a completion must not overrun the stack. */
	if (srq->spare_count < srq->depth)
		srq->spare[srq->spare_count++] = index;
	rc_unlock(&srq->lock);
	return wr_id;
}
