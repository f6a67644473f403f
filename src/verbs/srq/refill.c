// SPDX-License-Identifier: BSD-2-Clause
/* Getting leases from the pool, or waiting for them, to keep an SRQ stocked. */
#include "srq.h"

static void set_wait_count(struct dca_verbs_srq *srq, uint32_t count)
{
	if (count && !srq->wait_count)
		atomic_fetch_add(&srq->queues->hungry_srqs, 1);
	else if (!count && srq->wait_count)
		atomic_fetch_sub(&srq->queues->hungry_srqs, 1);
	srq->wait_count = count;
}

static uint64_t pop_wait(struct dca_verbs_srq *srq)
{
	uint64_t id = srq->waits[srq->first_wait];

	srq->first_wait = (srq->first_wait + 1) % srq->attr.min_posted;
	set_wait_count(srq, srq->wait_count - 1);
	return id;
}

void dca__srq_cancel_waits(struct dca_verbs_srq *srq)
{
	while (srq->wait_count)
		dca_lease_put(srq->pool, pop_wait(srq));
}

/*
 * Waits for the leases that would bring @stock up to min_posted. As control
 * waiters they get the next memory that anybody frees, ahead of all senders.
 */
static int demand(struct dca_verbs_srq *srq, uint32_t stock)
{
	const struct dca_lease_attr attr = {
		.struct_size = sizeof(attr),
		.length = srq->attr.buffer_size,
		.flags = DCA_LEASE_WAIT | DCA_LEASE_CONTROL,
		.service = srq->service,
	};

	while (stock + srq->wait_count < srq->attr.min_posted) {
		struct dca_lease lease;
		int ret = dca_lease_request(srq->pool, &attr, &lease);

		if (ret && ret != -EINPROGRESS)
			return ret;
		srq->waits[(srq->first_wait + srq->wait_count) %
			   srq->attr.min_posted] = lease.id;
		set_wait_count(srq, srq->wait_count + 1);
	}
	return 0;
}

/* Gets a lease to add to @stock. -EINPROGRESS means that there is none now. */
static int next_lease(struct dca_verbs_srq *srq, uint32_t stock,
		      struct dca_lease *lease)
{
	int ret;

	if (!srq->wait_count) {
		ret = dca_lease_get(srq->pool, srq->attr.buffer_size, lease);
		if (ret != -EAGAIN && ret != -ENOMEM)
			return ret;
		srq->stats.refused++;
	}
	ret = demand(srq, stock);
	if (!srq->wait_count)
		return ret ? ret : -EINPROGRESS;
	ret = dca_lease_find(srq->pool, srq->waits[srq->first_wait], lease);
	if (!ret)
		pop_wait(srq);
	else if (ret != -EINPROGRESS)
		dca_lease_put(srq->pool, pop_wait(srq));
	return ret;
}

static struct receive *new_receive(struct dca_verbs_srq *srq,
				   const struct dca_lease *lease)
{
	struct receive *receive;

	if (list_empty(&srq->spare)) {
		receive = &srq->receives[srq->touched++];
		list_init(&receive->node);
	} else {
		receive = list_first(&srq->spare, struct receive, node);
		list_remove(&receive->node);
	}
	receive->lease_id = lease->id;
	receive->addr = (uintptr_t)lease->addr;
	receive->lkey = lease->lkey;
	return receive;
}

/* Beside @batch receives that are about to be posted. */
static bool wants_more(const struct dca_verbs_srq *srq, uint32_t batch)
{
	uint32_t stock = srq_stock(srq) + batch;

	return stock < srq->target &&
	       srq->posted_count + batch < srq->real_size &&
	       stock + srq->arrived + srq->unswept < srq->attr.max_posted &&
	       (srq->touched < srq->capacity || !list_empty(&srq->spare));
}

int dca__srq_refill(struct dca_verbs_srq *srq)
{
	int ret = 0;

	while (!ret && wants_more(srq, 0)) {
		struct receive *batch[SRQ_BATCH];
		uint32_t stock = srq_stock(srq), count = 0;
		struct dca_lease lease;
		int error;

		while (count < SRQ_BATCH && wants_more(srq, count) &&
		       !(ret = next_lease(srq, stock + count, &lease)))
			batch[count++] = new_receive(srq, &lease);
		srq->stats.refills += count;
		error = dca__srq_post(srq, batch, count);
		ret = error ? error : ret;
	}
	/* Leases that it has no room for must not be kept from others. */
	if (!ret)
		dca__srq_cancel_waits(srq);
	/* Upkeep finds out which of those in its way will never complete. */
	if (srq->unswept && srq_stock(srq) < srq->target)
		dca__srq_start_reviews(srq);
	if (ret == -EINPROGRESS)
		return 0;
	if (ret && ret != -ENODEV)
		dca__srq_start_reviews(srq); /* Each one tries again. */
	return ret;
}
