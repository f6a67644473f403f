// SPDX-License-Identifier: BSD-2-Clause
/* Refills that have to wait for the pool, or that the provider refuses. */
#include <inttypes.h>

#include "refill.h"

/* Receives in one post. */
#define REFILL_BATCH 32U
/* Before a refill that failed is tried again. */
#define RETRY_NS (16 * NS_PER_MS)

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

		if (ret)
			return ret;
		ret = dca_lease_request(hub->pool, &attr, &lease);
		if (ret && ret != -EINPROGRESS)
			return ret;
		*recv_slot(queue, id) = lease.id;
		if (!queue->waiting++ &&
		    !__atomic_fetch_add(&hub->hungry, 1, __ATOMIC_RELAXED))
			hub->on_hunger(hub);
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
		ret = dca_lease_get(queue->hub->pool, queue->lease_size, lease);
		/* On another PD, each lkey must be looked up. */
		if (!ret && !queue->pd_index)
			queue->bin = lease_at(queue->store, lease->id)->bin;
		if (ret != -EAGAIN && ret != -ENOMEM)
			return ret;
	}
	return await_lease(queue, lease);
}

static int retry_later(struct recv_queue *queue, int error)
{
	if (error != -ENODEV)
		dca__recv_ask_upkeep(queue, RETRY_NS);
	return error;
}

int dca__recv_take_back(struct recv_queue *queue, const struct ibv_recv_wr *bad,
			int error)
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
	if (queue->srq && error == -ENOMEM && !queue->was_full) {
		queue->was_full = true;
		dca_service_log(
			queue->hub->service, DCA_LOG_WARNING,
			"the device refuses a shared receive with %" PRIu32
			" posted: it keeps the places of lost ones",
			recv_posted(queue));
	}
	queue->steady = 0;
	if (!queue->qp || error != -ENOMEM || !recv_posted(queue))
		return retry_later(queue, error);
	/* The provider had overstated the QP's receive queue. */
	queue->target = queue->ceiling = recv_posted(queue);
	queue->least = min_u32(queue->least, queue->ceiling);
	return 0;
}

/* How many to post. It is negative if there is a surplus. */
static int32_t wanted(const struct recv_queue *queue)
{
	int32_t lacking = (int32_t)(queue->target + queue->withdrawing -
				    recv_posted(queue));
	int32_t room = (int32_t)(queue->ceiling - queue->pending);

	return lacking < room ? lacking : room;
}

/* For a lease that has come from elsewhere than the bin. Its slot is free. */
static void describe_next(struct recv_queue *queue, struct dca_lease lease,
			  struct receive *receive)
{
	uint64_t id = queue->next_id++;

	if (queue->pd_index)
		dca_verbs_lkey(queue->hub->pool, lease.lkey, queue->pd_index,
			       &lease.lkey);
	describe_receive(queue, id, recv_slot(queue, id), lease, receive);
	link_receive(receive, &receive[1].wr);
	queue->pending++;
}

/* Posts up to @most, which is at least 1. */
static int post_leases(struct recv_queue *queue, uint32_t most)
{
	struct receive batch[REFILL_BATCH];
	struct dca_lease lease;
	uint32_t count = 0;
	int ret = 0, error;

	while (count < most) {
		if (likely(queue->bin))
			count += describe_cached(queue, batch + count,
						 most - count, true);
		if (likely(count == most) ||
		    (ret = lease_slowly(queue, &lease)))
			break;
		describe_next(queue, lease, &batch[count++]);
	}
	if (unlikely(ret) && ret != -EINPROGRESS)
		retry_later(queue, ret);
	if (unlikely(!count))
		return ret;
	batch[count - 1].wr.next = NULL;
	error = post_receives(queue, batch, queue->srq);
	return unlikely(error) ? error : ret;
}

int dca__recv_refill(struct recv_queue *queue)
{
	int ret = 0;

	while (!ret && wanted(queue) > 0)
		ret = post_leases(queue, min_u32((uint32_t)wanted(queue),
						 REFILL_BATCH));
	queue->peak = max_u32(queue->peak,
			      min_u32(recv_posted(queue), queue->target));
	queue->steady = !ret && queue->bin && queue->least == queue->ceiling ?
				queue->ceiling :
				0;
	if (ret == -EINPROGRESS)
		return 0;
	/* Leases that it has no room for must not be kept from others. */
	if (queue->waiting)
		dca__recv_cancel_waits(queue);
	return ret;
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
	describe_next(queue, lease, batch);
	batch->wr.next = NULL;
	post_receives(queue, batch, true);
}
