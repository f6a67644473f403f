// SPDX-License-Identifier: BSD-2-Clause
#include "harvest.h"
#include "../srq/srq.h"
#include "backlog.h"
#include "sift.h"

#define BATCH 32
/* Beyond a CQ's worth, so that a busy one cannot keep a harvest for ever. */
#define EXTRA_BATCHES 16

/* Returns how many the real CQ gave. */
static int harvest_batch(struct dca_verbs_cq *cq)
{
	struct ibv_wc batch[BATCH];
	int room, polled, count;

	kept_make_room(&cq->kept, BATCH);
	room = (int)min_u64(kept_room(&cq->kept), BATCH);
	polled = room ? ibv_poll_cq(cq->real, room, batch) : -ENOMEM;
	count = polled > 0 ? dca__sift(cq, batch, polled, false) : 0;
	for (int i = 0; i < count; i++)
		kept_push(&cq->kept, &batch[i]);
	if (!polled)
		dca__sift_finish(cq);
	dca__backlog_run(cq);
	return polled;
}

bool dca__harvest(struct dca_verbs_cq *cq, uint32_t most_kept)
{
	int batches = cq->real->cqe / BATCH + EXTRA_BATCHES;
	bool any = false;

	cq->polls_fast = false;
	while (batches-- && cq->kept.count < most_kept && harvest_batch(cq) > 0)
		any = true;
	return any;
}

int dca__harvest_take(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	struct srq_visit visit = { .queues = cq->queues };
	int count = 0;

	while (count < max && cq->kept.count) {
		kept_pop(&cq->kept, &wc[count]);
		if (!dca__srq_visit(&visit, wc[count].wr_id) ||
		    dca__srq_hand_over(visit.srq, &wc[count], true))
			count++;
	}
	dca__srq_leave(&visit);
	return count;
}

void dca__harvest_purge(struct dca_verbs_cq *cq,
			bool (*matches)(const struct ibv_wc *wc,
					const void *key),
			const void *key)
{
	struct srq_visit visit = { .queues = cq->queues };
	struct kept *kept = &cq->kept;
	uint32_t left = 0;

	for (uint32_t i = 0; i < kept->count; i++) {
		struct ibv_wc *wc = kept_at(kept, i);

		if (!matches(wc, key))
			*kept_at(kept, left++) = *wc;
		else if (dca__srq_visit(&visit, wc->wr_id))
			dca__srq_hand_over(visit.srq, wc, false);
	}
	kept->count = left;
	dca__srq_leave(&visit);
}
