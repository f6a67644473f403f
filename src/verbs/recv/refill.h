/* SPDX-License-Identifier: BSD-2-Clause */
/* Getting leases from the pool and posting them. A poll has this inline. */
#ifndef DCA_VERBS_REFILL_H
#define DCA_VERBS_REFILL_H

#include "../../core/cache/lease.h"
#include "queue.h"

/*
 * Takes back the receives from @bad on, which the provider refused with @error, and
 * has upkeep try again.
 */
int dca__recv_take_back(struct recv_queue *queue, const struct ibv_recv_wr *bad,
			int error);

static always_inline void link_receive(struct receive *receive,
				       struct ibv_recv_wr *next)
{
	receive->wr.next = next;
	receive->wr.sg_list = &receive->entry;
	receive->wr.num_sge = 1;
}

/* Makes the receive of @id, whose @slot is free. The caller counts it. */
static always_inline void describe_receive(const struct recv_queue *queue,
					   uint64_t id, uint64_t *slot,
					   struct dca_lease lease,
					   struct receive *receive)
{
	*slot = lease.id;
	*(uint64_t *)lease.addr = id;
	receive->entry.addr = (uintptr_t)lease.addr;
	receive->entry.length = queue->buffer_size;
	receive->entry.lkey = lease.lkey;
	receive->wr.wr_id = id;
}

static always_inline int post_receives(struct recv_queue *queue,
				       struct receive *first, bool is_shared)
{
	struct ibv_recv_wr *bad = NULL;
	int ret = is_shared ? ibv_post_srq_recv(queue->srq, &first->wr, &bad) :
			      ibv_post_recv(queue->qp, &first->wr, &bad);

	return unlikely(ret) ?
		       dca__recv_take_back(queue, bad ? bad : &first->wr, ret) :
		       0;
}

/*
 * Makes up to @most receives from the queue's bin, which takes no call. Gives how
 * many. If it @links, each leads to the next.
 */
static always_inline uint32_t describe_cached(struct recv_queue *queue,
					      struct receive *batch,
					      uint32_t most, bool links)
{
	uint64_t id = queue->next_id, *ring = queue->ring;
	uint32_t mask = queue->mask, length = queue->lease_size;
	struct bin *bin = queue->bin;
	struct shard *shard = bin->shard;
	struct dca_lease lease;
	uint32_t count;

	if (unlikely(!gate_try(shard)))
		return 0;
	for (count = 0; count < most; count++, id++, batch++) {
		uint64_t *slot = &ring[id & mask];

		/* The slot is also taken if a lease waits there. */
		if (unlikely(*slot || !lease_cached(bin, length, &lease)))
			break;
		describe_receive(queue, id, slot, lease, batch);
		if (links)
			link_receive(batch, &batch[1].wr);
	}
	gate_leave(shard);
	queue->next_id = id;
	queue->pending += count;
	return count;
}

#endif
