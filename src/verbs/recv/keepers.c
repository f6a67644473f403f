// SPDX-License-Identifier: BSD-2-Clause
/* Which leases an SRQ keeps when it shrinks. */
#include <stdlib.h>

#include "srq.h"

struct place {
	uintptr_t addr;
	uint32_t lkey;
};

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return (a->addr > b->addr) - (a->addr < b->addr);
}

/* What it costs to keep the sorted places from @first to @last. */
static uint64_t spread(const struct place *first, const struct place *last)
{
	return last->addr - first->addr +
	       (first->lkey == last->lkey ? 0 : DCA_MAX_MEM_SIZE);
}

/*
 * The newest receives would be the ones to stay, and they lie all over the pool,
 * each pinning a mem. So it keeps those that lie closest together.
 */
void dca__srq_choose_keepers(struct dca_verbs_srq *srq)
{
	const struct recv_queue *queue = &srq->queue;
	uint32_t count = recv_posted(queue), best = 0, last = queue->target - 1;
	struct place *places;

	srq->keepers = (struct keepers){ 0 };
	if (!queue->target || count <= queue->target)
		return;
	places = calloc(count, sizeof(*places));
	if (!places)
		return;
	for (uint32_t i = 0; i < count; i++) {
		struct dca_lease lease;

		dca_lease_find(queue->hub->pool,
			       *recv_slot(queue, queue->first_posted + i),
			       &lease);
		places[i] = (struct place){ (uintptr_t)lease.addr, lease.lkey };
	}
	qsort(places, count, sizeof(*places), compare_places);
	for (uint32_t i = 1; i + last < count; i++) {
		if (spread(&places[i], &places[i + last]) <
		    spread(&places[best], &places[best + last]))
			best = i;
	}
	srq->keepers = (struct keepers){ places[best].addr,
					 places[best + last].addr,
					 queue->next_id };
	free(places);
}
