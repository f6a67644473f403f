// SPDX-License-Identifier: BSD-2-Clause
/* Getting leases from the pool, or waiting for them, and posting them. */
#include <string.h>

#include "queue.h"

/* Receives in one post. */
#define BATCH 32U
/* Before a refill that failed is tried again. */
#define RETRY_NS (16 * NS_PER_MS)
/* For overtaken receives to complete, before upkeep looks for them. */
#define SWEEP_DELAY_NS (2 * NS_PER_MS)

struct receive {
	struct ibv_recv_wr wr;
	struct ibv_sge entry;
};

/* Frees the slot of @id, which may still be that of an overtaken receive. */
static always_inline int clear_slot(struct recv_queue *queue, uint64_t id)
{
	return unlikely(*recv_slot(queue, id)) ?
		       dca__recv_evict(queue, id - queue->mask - 1) :
		       0;
}

/*
 * Waits for the leases that would bring the queue up to its least. As control
 * waiters they get the next memory that anybody frees, ahead of all senders.
 */
static int join_line(struct recv_queue *queue)
{
	struct hub *hub = queue->hub;
	const struct dca_lease_attr attr = {
		.struct_size = sizeof(attr),
		.length = queue->lease_size,
		.user_data = (uintptr_t)queue,
		.flags = DCA_LEASE_WAIT | DCA_LEASE_CONTROL,
		.service = hub->service,
	};

	while (recv_posted(queue) + queue->waiting < queue->least &&
	       queue->pending + queue->waiting < queue->ceiling) {
		uint64_t id = queue->next_id + queue->waiting;
		struct dca_lease lease;
		int ret = clear_slot(queue, id);

		if (!ret)
			ret = dca_lease_request(hub->pool, &attr, &lease);
		if (ret && ret != -EINPROGRESS)
			return ret;
		*recv_slot(queue, id) = lease.id;
		if (!queue->waiting++)
			__atomic_add_fetch(&hub->hungry, 1, __ATOMIC_RELAXED);
	}
	return 0;
}

/* Gives the first lease that waited. -EINPROGRESS means that there is none yet. */
static never_inline int await_lease(struct recv_queue *queue,
				    struct dca_lease *lease)
{
	uint64_t *slot = recv_slot(queue, queue->next_id);
	struct hub *hub = queue->hub;
	int ret;

	queue->stats.refused += !queue->waiting;
	ret = join_line(queue);
	if (!queue->waiting)
		return ret ? ret : -EINPROGRESS;
	ret = dca_lease_find(hub->pool, *slot, lease);
	if (ret == -EINPROGRESS)
		return ret;
	if (ret)
		dca__recv_cancel_waits(queue);
	else if (!--queue->waiting)
		__atomic_sub_fetch(&hub->hungry, 1, __ATOMIC_RELAXED);
	return ret;
}

/* Gives a lease for the next id, and frees that id's slot. */
static never_inline int lease_slowly(struct recv_queue *queue,
				     struct dca_lease *lease)
{
	if (!queue->waiting) {
		int ret = clear_slot(queue, queue->next_id);

		if (ret)
			return ret;
		ret = dca_lease_get(queue->pool, queue->lease_size, lease);
		if (ret != -EAGAIN && ret != -ENOMEM)
			return ret;
	}
	return await_lease(queue, lease);
}

static always_inline void describe(struct recv_queue *queue,
				   const struct dca_lease *lease,
				   struct receive *receive)
{
	uint64_t id = queue->next_id++;

	*recv_slot(queue, id) = lease->id;
	queue->pending++;
	*(uint64_t *)lease->addr = CANARY ^ id;
	receive->entry.addr = (uintptr_t)lease->addr;
	receive->entry.length = queue->buffer_size;
	receive->entry.lkey = lease->lkey;
	receive->wr.wr_id = id;
	receive->wr.next = &receive[1].wr;
	receive->wr.sg_list = &receive->entry;
	receive->wr.num_sge = 1;
	if (unlikely(queue->pd_index))
		dca_verbs_lkey(queue->pool, lease->lkey, queue->pd_index,
			       &receive->entry.lkey);
}

/* Takes back the receives from @bad on, which the provider refused with @error. */
static never_inline int take_back(struct recv_queue *queue,
				  const struct ibv_recv_wr *bad, int error)
{
	error = dca__verbs_error(queue->srq ? queue->srq->pd : queue->qp->pd,
				 verbs_errno(error));
	dca__recv_cancel_waits(queue);
	while (queue->next_id > bad->wr_id) {
		uint64_t *slot = recv_slot(queue, --queue->next_id);

		recv_discard(queue, *slot);
		queue->undelivered--; /* its id is used again */
		*slot = 0;
	}
	if (!queue->qp || error != -ENOMEM || !recv_posted(queue))
		return error;
	/* The provider had overstated the QP's receive queue. */
	queue->target = queue->ceiling = recv_posted(queue);
	queue->least = min_u32(queue->least, queue->ceiling);
	return 0;
}

static always_inline int post(struct recv_queue *queue, struct receive *first,
			      struct receive *end)
{
	struct ibv_recv_wr *bad = NULL;
	int ret;

	end[-1].wr.next = NULL;
	ret = queue->srq ? ibv_post_srq_recv(queue->srq, &first->wr, &bad) :
			   ibv_post_recv(queue->qp, &first->wr, &bad);
	return unlikely(ret) ? take_back(queue, bad ? bad : &first->wr, ret) :
			       0;
}

/* Negative if there is a surplus. */
static always_inline int32_t lacking(const struct recv_queue *queue)
{
	return (int32_t)(queue->target + queue->withdrawing -
			 recv_posted(queue));
}

static always_inline int32_t wanted(const struct recv_queue *queue)
{
	int32_t room = (int32_t)(queue->ceiling - queue->pending);

	return lacking(queue) < room ? lacking(queue) : room;
}

/* Posts up to @count, which is from 1 to BATCH. */
static always_inline int post_some(struct recv_queue *queue, uint32_t count)
{
	struct receive batch[BATCH], *end = batch;
	struct dca_lease lease;
	int ret = 0, error;

	do {
		/* The slot is also taken if a lease waits there. */
		if (unlikely(*recv_slot(queue, queue->next_id) ||
			     dca_lease_get(queue->pool, queue->lease_size,
					   &lease)) &&
		    (ret = lease_slowly(queue, &lease)))
			break;
		describe(queue, &lease, end++);
	} while (--count);
	if (unlikely(end == batch))
		return ret;
	error = post(queue, batch, end);
	return unlikely(error) ? error : ret;
}

/* For a refill that takes several batches, or cannot reach the target. */
static never_inline int refill_rest(struct recv_queue *queue, int ret)
{
	while (!ret && wanted(queue) > 0)
		ret = post_some(queue, min_u32((uint32_t)wanted(queue), BATCH));
	queue->peak = max_u32(queue->peak,
			      min_u32(recv_posted(queue), queue->target));
	if (ret == -EINPROGRESS)
		return 0;
	/* Leases that it has no room for must not be kept from others. */
	dca__recv_cancel_waits(queue);
	if (ret && ret != -ENODEV) {
		dca__recv_ask_upkeep(queue, RETRY_NS);
	} else if (queue->srq && !queue->lacks_sweep && lacking(queue) > 0 &&
		   recv_overtaken(queue)) {
		queue->lacks_sweep = true;
		dca__recv_ask_upkeep(queue, SWEEP_DELAY_NS);
	}
	return ret;
}

int dca__recv_refill(struct recv_queue *queue)
{
	uint32_t count = (uint32_t)lacking(queue);
	int ret = 0;

	if (likely(count - 1 < BATCH &&
		   queue->pending + count <= queue->ceiling &&
		   queue->target <= queue->peak)) {
		ret = post_some(queue, count);
		if (likely(!ret && !queue->waiting))
			return 0;
	}
	return refill_rest(queue, ret);
}

void dca__recv_repost(struct recv_queue *queue, uint64_t lease_id)
{
	struct receive batch[1];
	struct dca_lease lease;

	if (queue->waiting || clear_slot(queue, queue->next_id)) {
		recv_discard(queue, lease_id);
		return;
	}
	dca_lease_find(queue->hub->pool, lease_id, &lease);
	queue->pending--;
	queue->undelivered++;
	describe(queue, &lease, batch);
	post(queue, batch, batch + 1);
}
