// SPDX-License-Identifier: BSD-2-Clause
#include "harvest.h"
#include "complete.h"

#define BATCH LEAST_KEPT
/* Beyond a CQ's worth, so that a busy one cannot keep a harvest for ever. */
#define EXTRA_BATCHES 32

/* Returns how many the real CQ gave, or a negative number. */
static int harvest_batch(struct dca_verbs_cq *cq)
{
	struct ibv_wc batch[BATCH];
	int room, polled;

	kept_make_room(&cq->kept, BATCH);
	room = (int)min_u32(kept_room(&cq->kept), BATCH);
	polled = room ? cq->ops->poll_cq(cq->real, room, batch) : -ENOMEM;
	for (int i = 0; i < polled; i++) {
		enum outcome outcome = complete(cq, &batch[i], false);

		if (outcome == RECEIVED)
			cq->visitor.queue->kept++;
		if (outcome == CONSUMED)
			cq->stats.hidden++;
		else
			kept_push(&cq->kept, &batch[i],
				  outcome == RECEIVED ? cq->visitor.queue :
							NULL);
	}
	dca__visit_end(&cq->visitor);
	cq->visitor.empties += !polled;
	dca__backlog_run(cq);
	return polled;
}

struct harvest dca__harvest(struct dca_verbs_cq *cq, uint32_t most_kept)
{
	int batches = cq->real->cqe / (int)BATCH + EXTRA_BATCHES;
	struct harvest harvest = { 0 };

	WRITE_ONCE(cq->polls_fast, false);
	while (cq->kept.count < most_kept) {
		int polled = batches-- ? harvest_batch(cq) : 0;

		if (polled <= 0) {
			harvest.emptied = !polled;
			break;
		}
		harvest.found = true;
	}
	return harvest;
}

int dca__harvest_take(struct dca_verbs_cq *cq, int max, struct ibv_wc *wc)
{
	int count;

	for (count = 0; count < max && cq->kept.count; count++) {
		const struct kept_wc *kept = kept_pop(&cq->kept);

		wc[count] = kept->wc;
		if (!kept->queue)
			continue;
		visit(&cq->visitor, kept->queue, kept->queue->srq);
		cq->visitor.queue->kept--;
		recv_hand_over(cq->visitor.queue, &wc[count], true);
	}
	dca__visit_end(&cq->visitor);
	return count;
}

void dca__harvest_purge(struct dca_verbs_cq *cq, kept_filter_fn *matches,
			const void *key)
{
	uint32_t left = 0;

	for (uint32_t i = 0; i < cq->kept.count; i++) {
		const struct kept_wc *kept = kept_at(&cq->kept, i);

		if (!matches(kept, key)) {
			*kept_at(&cq->kept, left++) = *kept;
		} else if (kept->queue) {
			visit(&cq->visitor, kept->queue, kept->queue->srq);
			cq->visitor.queue->kept--;
			recv_discard(cq->visitor.queue, kept->wc.wr_id);
		}
	}
	cq->kept.count = left;
	dca__visit_end(&cq->visitor);
}
