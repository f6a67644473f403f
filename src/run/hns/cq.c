// SPDX-License-Identifier: BSD-2-Clause
/* A CQ's life, and all that is done to it but polling. */
#include <errno.h>
#include <stdlib.h>

#include "abi.h"
#include "acks.h"
#include "cq.h"
#include "srq.h"

#define MIN_DEPTH 64U
/* In the upper half of a CQ's doorbells. */
#define SOLICITED_ONLY (1U << 24)
#define SEQUENCE_SHIFT 25

static size_t size_of(const struct rc_cq *cq)
{
	return (size_t)cq->depth * cq->entry_size;
}

static void free_cq(struct rc_cq *cq)
{
	dca__rc_record_free(&cq->context->records, cq->record);
	dca__rc_pages_free(cq->entries, size_of(cq));
	free(cq);
}

/* ibv_destroy_comp_channel() refuses a channel that has users. */
static void count_user(struct ibv_comp_channel *channel, int change)
{
	if (!channel)
		return;
	pthread_mutex_lock(&channel->context->mutex);
	channel->refcnt += change;
	pthread_mutex_unlock(&channel->context->mutex);
}

static int destroy_in_kernel(struct rc_cq *cq,
			     struct ib_uverbs_destroy_cq_resp *reply)
{
	return dca__rc_device_destroy(&cq->context->device,
				      IB_USER_VERBS_CMD_DESTROY_CQ,
				      cq->ibv.handle, RC_BYTES(*reply));
}

static int create_in_kernel(struct rc_cq *cq, int comp_vector)
{
	struct ib_uverbs_create_cq request = {
		.user_handle = (uintptr_t)cq,
		.cqe = cq->depth,
		.comp_vector = (uint32_t)comp_vector,
		.comp_channel = cq->ibv.channel ? cq->ibv.channel->fd : -1,
	};
	struct hns_cq_request hns_request = { .buffer = (uintptr_t)cq->entries,
					      .record = (uintptr_t)cq->record,
					      .cqe_size = cq->entry_size };
	struct ib_uverbs_create_cq_resp reply = { 0 };
	struct ib_uverbs_destroy_cq_resp unused;
	struct hns_cq_reply hns_reply = { 0 };
	const struct rc_command command = { IB_USER_VERBS_CMD_CREATE_CQ,
					    RC_BYTES(request), RC_BYTES(reply),
					    RC_BYTES(hns_request),
					    RC_BYTES(hns_reply) };
	int ret = dca__rc_execute(cq->context->device.fd, &command);

	if (ret)
		return ret;
	cq->ibv.handle = reply.cq_handle;
	cq->ibv.cqe = (int)reply.cqe;
	cq->number = (uint32_t)hns_reply.cqn;
	cq->has_record = hns_reply.flags & HNS_HAS_RECORD;
	if (rc_pow2(reply.cqe) == cq->depth)
		return 0;
	destroy_in_kernel(cq, &unused);
	return dca__rc_unknown_layout(&cq->context->device,
				      "the depth of a CQ");
}

int dca__rc_create_cq(struct ibv_context *ibv, int entries, void *cq_context,
		      struct ibv_comp_channel *channel, int comp_vector,
		      struct ibv_cq **out)
{
	struct rc_context *context = rc_context_of(ibv);
	struct rc_cq *cq;
	int ret;

	if (rc_is_inherited(context))
		return -EACCES;
	if (entries < 1 || entries > context->device.limits.max_cqe ||
	    (channel && channel->context != ibv))
		return -EINVAL;
	cq = malloc(sizeof(*cq));
	if (!cq)
		return -ENOMEM;
	*cq = (struct rc_cq){
		.ibv = { .context = ibv,
			 .channel = channel,
			 .cq_context = cq_context,
			 .mutex = PTHREAD_MUTEX_INITIALIZER,
			 .cond = PTHREAD_COND_INITIALIZER },
		.context = context,
		.record = dca__rc_record_new(&context->records),
		.depth = rc_pow2(max_u32((uint32_t)entries, MIN_DEPTH)),
		.entry_size = context->device.cqe_size,
	};
	cq->entries = dca__rc_pages_new(size_of(cq));
	ret = cq->record && cq->entries ? create_in_kernel(cq, comp_vector) :
					  -ENOMEM;
	if (ret) {
		free_cq(cq);
		return ret;
	}
	count_user(channel, 1);
	*out = &cq->ibv;
	return 0;
}

int dca__rc_destroy_cq(struct ibv_cq *ibv)
{
	struct rc_cq *cq = rc_cq_of(ibv);
	struct ib_uverbs_destroy_cq_resp reply;
	int ret;

	if (rc_is_inherited(cq->context)) {
		count_user(ibv->channel, -1);
		return 0;
	}
	ret = destroy_in_kernel(cq, &reply);
	if (ret)
		return ret;
	rc_await_acks(&ibv->mutex, &ibv->cond, &ibv->comp_events_completed,
		      reply.comp_events_reported, &cq->comp_events);
	rc_await_acks(&ibv->mutex, &ibv->cond, &ibv->async_events_completed,
		      reply.async_events_reported, &cq->async_events);
	count_user(ibv->channel, -1);
	free_cq(cq);
	return 0;
}

void dca__rc_cq_consume(struct rc_cq *cq, uint32_t consumed)
{
	const struct rc_device *device = &cq->context->device;

	__atomic_store_n(&cq->consumed, consumed, __ATOMIC_RELAXED);
	dma_release_barrier();
	if (cq->has_record)
		hns_set_record(cq->record, consumed & HNS_CQ_COUNT_MASK);
	else if (!rc_device_is_down(device))
		hns_ring(device->doorbell,
			 hns_doorbell_of(HNS_DOORBELL_CQ_CONSUMED, cq->number,
					 1U << SEQUENCE_SHIFT),
			 consumed & HNS_CQ_COUNT_MASK);
}

int dca__rc_arm_cq(struct ibv_cq *ibv, int solicited_only)
{
	const struct rc_cq *cq = rc_cq_of(ibv);
	const struct rc_device *device = &cq->context->device;
	const uint32_t sequence =
		(__atomic_load_n(&cq->comp_events, __ATOMIC_RELAXED) + 1) % 4;
	const uint32_t consumed =
		__atomic_load_n(&cq->consumed, __ATOMIC_RELAXED);

	if (rc_is_inherited(cq->context))
		return EACCES;
	if (rc_device_is_down(device))
		return EIO;
	dma_write_barrier();
	hns_ring(device->doorbell,
		 hns_doorbell_of(HNS_DOORBELL_CQ_ARM, cq->number,
				 sequence << SEQUENCE_SHIFT |
					 (solicited_only ? SOLICITED_ONLY : 0)),
		 consumed & (2 * cq->depth - 1));
	return 0;
}

/* Goes from the newest entry back, and slides those that stay over the gaps. */
void dca__rc_cq_purge(struct rc_cq *cq, uint32_t qp_num, struct ibv_srq *srq)
{
	uint32_t at = cq->consumed, dropped = 0;

	cq->last_qp = NULL;
	while (at - cq->consumed < cq->depth &&
	       hns_cqe_is_ready(rc_cq_entry(cq, at), at, cq->depth))
		at++;
	while (at != cq->consumed) {
		const struct hns_cqe *cqe = rc_cq_entry(cq, --at);

		if (hns_cqe_qp_num(cqe) == qp_num) {
			if (srq && hns_cqe_is_receive(cqe))
				dca__rc_srq_complete(rc_srq_of(srq),
						     hns_cqe_wqe_index(cqe));
			dropped++;
		} else if (dropped) {
			dca__rc_move_cqe(rc_cq_entry(cq, at + dropped), cqe,
					 cq->entry_size);
		}
	}
	if (!dropped)
		return;
	/* The moved entries must be in memory before the device overwrites any. */
	dma_write_barrier();
	dca__rc_cq_consume(cq, cq->consumed + dropped);
}
