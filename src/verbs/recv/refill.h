/* SPDX-License-Identifier: BSD-2-Clause */
/* Getting leases from the pool and posting them. A poll has this inline. */
#ifndef DCA_VERBS_REFILL_H
#define DCA_VERBS_REFILL_H

#include "queue.h"

struct receive {
	struct ibv_recv_wr wr;
	struct ibv_sge entry;
};

/* Gives a lease for the next id, and frees that id's slot. */
int dca__recv_lease_slowly(struct recv_queue *queue, struct dca_lease *lease);
/* Takes back the receives from @bad on, which the provider refused with @error. */
int dca__recv_take_back(struct recv_queue *queue, const struct ibv_recv_wr *bad,
			int error);
/* For a refill that takes several batches, or has met @ret. */
int dca__recv_refill_rest(struct recv_queue *queue, int ret);

static always_inline void describe_receive(struct recv_queue *queue,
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

static always_inline int post_receives(struct recv_queue *queue,
				       struct receive *first,
				       struct receive *end)
{
	struct ibv_recv_wr *bad = NULL;
	int ret;

	end[-1].wr.next = NULL;
	ret = likely(queue->srq) ?
		      ibv_post_srq_recv(queue->srq, &first->wr, &bad) :
		      ibv_post_recv(queue->qp, &first->wr, &bad);
	return unlikely(ret) ?
		       dca__recv_take_back(queue, bad ? bad : &first->wr, ret) :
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

/* Posts up to @count, which is at least 1. @batch has room for them. */
static always_inline int post_leases(struct recv_queue *queue,
				     struct receive *batch, uint32_t count)
{
	struct receive *end = batch;
	struct dca_lease lease;
	int ret = 0, error;

	do {
		/* The slot is also taken if a lease waits there. */
		if (unlikely(*recv_slot(queue, queue->next_id) ||
			     dca_lease_get(queue->pool, queue->lease_size,
					   &lease)) &&
		    (ret = dca__recv_lease_slowly(queue, &lease)))
			break;
		describe_receive(queue, &lease, end++);
	} while (unlikely(--count));
	if (unlikely(end == batch))
		return ret;
	error = post_receives(queue, batch, end);
	return unlikely(error) ? error : ret;
}

/* As dca__recv_refill(). The call is worth its cost only for several. */
static always_inline int refill(struct recv_queue *queue)
{
	int ret = 0;

	if (likely(lacking(queue) == 1 && queue->pending < queue->ceiling &&
		   queue->target <= queue->peak && !queue->waiting)) {
		struct receive receive;

		ret = post_leases(queue, &receive, 1);
		if (likely(!ret))
			return 0;
	}
	return dca__recv_refill_rest(queue, ret);
}

#endif
