// SPDX-License-Identifier: BSD-2-Clause
/* The record of one receive, from its post until its lease is handed over. */
#include "srq.h"

static struct receive *receive_of(const struct dca_verbs_srq *srq,
				  uint64_t wr_id)
{
	uint64_t offset = wr_id - srq->first_wr_id;
	struct receive *receive = &srq->receives[offset / GENERATIONS];

	return receive->generation == offset % GENERATIONS ? receive : NULL;
}

static void make_spare(struct dca_verbs_srq *srq, struct receive *receive)
{
	receive->state = RECEIVE_SPARE;
	receive->generation++;
	list_move(&srq->spare, &receive->node);
}

void dca__srq_discard(struct dca_verbs_srq *srq, struct receive *receive)
{
	dca_lease_put(srq->pool, receive->lease_id);
	make_spare(srq, receive);
}

int dca__srq_post(struct dca_verbs_srq *srq, struct receive **receives,
		  uint32_t count)
{
	struct ibv_recv_wr wrs[SRQ_BATCH], *bad = wrs;
	struct ibv_sge entries[SRQ_BATCH];
	uint32_t taken = count;
	int ret;

	if (!count)
		return 0;
	for (uint32_t i = 0; i < count; i++) {
		uint64_t index = (uint64_t)(receives[i] - srq->receives);

		entries[i] = (struct ibv_sge){ .addr = receives[i]->addr,
					       .length = srq->attr.buffer_size,
					       .lkey = receives[i]->lkey };
		wrs[i] = (struct ibv_recv_wr){
			.wr_id = srq->first_wr_id + index * GENERATIONS +
				 receives[i]->generation,
			.next = i + 1 < count ? &wrs[i + 1] : NULL,
			.sg_list = &entries[i],
			.num_sge = 1,
		};
	}
	ret = ibv_post_srq_recv(srq->real, wrs, &bad);
	if (ret) {
		ret = dca__verbs_error(srq->real->pd, verbs_errno(ret));
		taken = bad ? (uint32_t)(bad - wrs) : 0;
	}
	for (uint32_t i = 0; i < count; i++) {
		if (i >= taken) {
			dca__srq_discard(srq, receives[i]);
			continue;
		}
		receives[i]->state = RECEIVE_POSTED;
		receives[i]->serial = srq->next_serial++;
		receives[i]->suspect_since_ns = 0;
		list_add_tail(&srq->posted, &receives[i]->node);
	}
	srq->posted_count += taken;
	srq->stats.peak_posted =
		max_u64(srq->stats.peak_posted, srq_stock(srq));
	return ret;
}

struct receive *dca__srq_consume(struct dca_verbs_srq *srq, uint64_t wr_id)
{
	struct receive *receive = receive_of(srq, wr_id);

	if (!receive || (receive->state != RECEIVE_POSTED &&
			 receive->state != RECEIVE_OVERTAKEN))
		return NULL;
	while (receive->state == RECEIVE_POSTED) {
		struct receive *oldest =
			list_first(&srq->posted, struct receive, node);

		oldest->state = RECEIVE_OVERTAKEN;
		list_move_tail(&srq->overtaken, &oldest->node);
		srq->posted_count--;
		srq->unswept++;
		srq->presumed_lost = 0;
		srq->lost_qps = 0;
		if (oldest != receive && oldest->serial < srq->suspect_below)
			dca__srq_start_reviews(srq);
	}
	srq->unswept -= receive->serial >= srq->swept_below;
	list_remove(&receive->node);
	return receive;
}

void dca__srq_swept(struct dca_verbs_srq *srq, uint64_t serial)
{
	srq->swept_below = serial;
	srq->unswept = 0;
	list_for_each(node, &srq->overtaken)
		srq->unswept +=
			container_of(node, struct receive, node)->serial >=
			serial;
}

void dca__srq_arrive(struct dca_verbs_srq *srq, const struct ibv_wc *wc,
		     uint32_t run)
{
	struct receive *receive = dca__srq_consume(srq, wc->wr_id);

	if (!receive)
		return;
	receive->state = RECEIVE_ARRIVED;
	srq->arrived++;
	srq->stats.receives += !wc->status;
	dca__srq_count_arrival(srq, run);
}

bool dca__srq_hand_over(struct dca_verbs_srq *srq, struct ibv_wc *wc,
			bool wanted)
{
	struct receive *receive = receive_of(srq, wc->wr_id);

	if (!receive || receive->state != RECEIVE_ARRIVED)
		return false;
	srq->arrived--;
	wc->wr_id = receive->lease_id;
	if (wanted && !wc->status)
		make_spare(srq, receive);
	else
		dca__srq_discard(srq, receive);
	return true;
}
