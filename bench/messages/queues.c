// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "queues.h"

struct device_settings device_settings;
struct qp *device_qps[MOST_QPS];

/* Held by whoever consumes a receive or adds a completion. */
static struct ring_end wire;

static always_inline void lock(atomic_bool *locked)
{
	while (device_settings.has_threads &&
	       atomic_exchange_explicit(locked, true, memory_order_acquire))
		sched_yield();
}

static always_inline void unlock(atomic_bool *locked)
{
	if (device_settings.has_threads)
		atomic_store_explicit(locked, false, memory_order_release);
}

static always_inline uint32_t observe(const atomic_uint *count)
{
	return atomic_load_explicit(count, memory_order_acquire);
}

static always_inline void publish(atomic_uint *count, uint32_t value)
{
	atomic_store_explicit(count, value, memory_order_release);
}

static uint32_t power_of_two(uint32_t least)
{
	uint32_t power = 1;

	while (power < least)
		power *= 2;
	return power;
}

void cq_resize(struct cq *cq, uint32_t size)
{
	const uint32_t count = power_of_two(size);
	struct ibv_wc *entries = allocate(count, sizeof(*entries));

	lock(&wire.locked);
	lock(&cq->polled.locked);
	for (uint32_t i = cq->polled.count; i != cq->added.count; i++)
		entries[i & (count - 1)] = cq->entries[i & cq->mask];
	free(cq->entries);
	cq->entries = entries;
	cq->mask = count - 1;
	cq->verbs.cqe = (int)count;
	unlock(&cq->polled.locked);
	unlock(&wire.locked);
}

uint32_t receive_queue_init(struct receive_queue *queue, uint32_t size)
{
	queue->mask = power_of_two(size) - 1;
	queue->entries = allocate(queue->mask + 1, sizeof(*queue->entries));
	return queue->mask + 1;
}

static always_inline void complete(struct ibv_cq *verbs, struct ibv_wc wc)
{
	struct cq *cq = (struct cq *)verbs;
	const uint32_t added = observe(&cq->added.count);

	require(added - observe(&cq->polled.count) <= cq->mask,
		"finding room on a CQ");
	cq->entries[added & cq->mask] = wc;
	publish(&cq->added.count, added + 1);
}

/* A send has no use for src_qp, so that tells the poll how many it retires. */
static always_inline void complete_send(struct qp *qp, uint64_t wr_id,
					enum ibv_wc_status status,
					enum ibv_wc_opcode opcode)
{
	complete(qp->verbs.send_cq, (struct ibv_wc){ .wr_id = wr_id,
						     .status = status,
						     .opcode = opcode,
						     .qp_num = qp->verbs.qp_num,
						     .src_qp = qp->posted });
}

static int poll_cq(struct ibv_cq *verbs, int max, struct ibv_wc *wc)
{
	struct cq *cq = (struct cq *)verbs;
	uint32_t first, count;

	lock(&cq->polled.locked);
	first = observe(&cq->polled.count);
	count = observe(&cq->added.count) - first;
	if (count > (uint32_t)max)
		count = (uint32_t)max;
	for (uint32_t i = 0; i < count; i++) {
		wc[i] = cq->entries[(first + i) & cq->mask];
		if (!(wc[i].opcode & IBV_WC_RECV) && device_qps[wc[i].qp_num])
			publish(&device_qps[wc[i].qp_num]->retired,
				wc[i].src_qp);
	}
	if (count)
		publish(&cq->polled.count, first + count);
	unlock(&cq->polled.locked);
	return (int)count;
}

static always_inline uint32_t copy_out(const struct ibv_send_wr *wr,
				       uint64_t addr, uint32_t room)
{
	uint32_t length = 0;

	for (const struct ibv_sge *sge = wr->sg_list;
	     sge < wr->sg_list + wr->num_sge; length += sge++->length) {
		require(sge->length <= room - length, "fitting a message");
		memcpy((void *)(uintptr_t)(addr + length),
		       (void *)(uintptr_t)sge->addr, sge->length);
	}
	return length;
}

static always_inline uint32_t deliver(struct qp *to,
				      const struct ibv_send_wr *wr)
{
	struct receive_queue *queue = to->receives;
	const uint32_t consumed = observe(&queue->consumed);
	struct receive receive;
	uint32_t length;

	require(consumed != observe(&queue->posted), "finding a receive");
	receive = queue->entries[consumed & queue->mask];
	publish(&queue->consumed, consumed + 1);
	length = copy_out(wr, receive.addr, receive.length);
	complete(to->verbs.recv_cq, (struct ibv_wc){
					    .wr_id = receive.wr_id,
					    .opcode = IBV_WC_RECV,
					    .byte_len = length,
					    .qp_num = to->verbs.qp_num,
				    });
	return length;
}

static always_inline void execute(struct qp *qp, const struct ibv_send_wr *wr)
{
	const bool writes = wr->opcode == IBV_WR_RDMA_WRITE;
	uint32_t length;

	require(writes || wr->opcode == IBV_WR_SEND, "knowing an opcode");
	length = writes ? copy_out(wr, wr->wr.rdma.remote_addr, UINT32_MAX) :
			  deliver(qp->peer, wr);
	require(!(wr->send_flags & IBV_SEND_INLINE) ||
			length <= qp->cap.max_inline_data,
		"fitting inline data");
	if (wr->send_flags & IBV_SEND_SIGNALED || qp->signals_all)
		complete_send(qp, wr->wr_id, IBV_WC_SUCCESS,
			      writes ? IBV_WC_RDMA_WRITE : IBV_WC_SEND);
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad)
{
	struct qp *qp = qp_of(verbs);

	lock(&wire.locked);
	for (; wr && qp->posted - observe(&qp->retired) < qp->cap.max_send_wr;
	     wr = wr->next) {
		qp->posted++;
		if (verbs->state == IBV_QPS_ERR)
			complete_send(qp, wr->wr_id, IBV_WC_WR_FLUSH_ERR,
				      IBV_WC_SEND);
		else if (qp->stalled_ids)
			qp->stalled_ids[qp->stalled++] = wr->wr_id;
		else
			execute(qp, wr);
	}
	unlock(&wire.locked);
	if (!wr)
		return 0;
	*bad = wr;
	return ENOMEM;
}

static always_inline int add_receives(struct receive_queue *queue,
				      struct ibv_recv_wr *wr,
				      struct ibv_recv_wr **bad)
{
	uint32_t posted, end;

	lock(&queue->locked);
	posted = observe(&queue->posted);
	end = observe(&queue->consumed) + queue->mask + 1;
	for (; wr && posted != end; wr = wr->next)
		queue->entries[posted++ & queue->mask] =
			(struct receive){ wr->wr_id, wr->sg_list->addr,
					  wr->sg_list->length };
	publish(&queue->posted, posted);
	unlock(&queue->locked);
	if (!wr)
		return 0;
	*bad = wr;
	return ENOMEM;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
		     struct ibv_recv_wr **bad)
{
	return add_receives(&qp_of(qp)->own_receives, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad)
{
	return add_receives(&((struct srq *)srq)->queue, wr, bad);
}

/* Everyone here spins. */
static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	(void)cq;
	(void)solicited_only;
	return 0;
}

const struct ibv_context_ops queue_ops = {
	.poll_cq = poll_cq,
	.post_recv = post_recv,
	.post_send = post_send,
	.post_srq_recv = post_srq_recv,
	.req_notify_cq = req_notify_cq,
};

void qp_flush(struct qp *qp)
{
	struct receive_queue *queue = &qp->own_receives;
	struct ibv_wc flushed = { .status = IBV_WC_WR_FLUSH_ERR,
				  .opcode = IBV_WC_RECV,
				  .qp_num = qp->verbs.qp_num };

	lock(&wire.locked);
	for (uint32_t i = 0; i < qp->stalled; i++)
		complete_send(qp, qp->stalled_ids[i], IBV_WC_WR_FLUSH_ERR,
			      IBV_WC_SEND);
	qp->stalled = 0;
	while (queue->consumed != queue->posted) {
		flushed.wr_id =
			queue->entries[queue->consumed++ & queue->mask].wr_id;
		complete(qp->verbs.recv_cq, flushed);
	}
	unlock(&wire.locked);
}

void device_stall(struct ibv_qp *verbs)
{
	struct qp *qp = qp_of(verbs);

	qp->stalled_ids = allocate(qp->cap.max_send_wr, sizeof(uint64_t));
}
