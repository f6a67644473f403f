// SPDX-License-Identifier: BSD-2-Clause
/* Consuming an SRQ's surplus receives with empty sends. */
#include "srq.h"

/* Batches in one call, which holds the SRQ's lock. */
#define WITHDRAW_ROUNDS 8
#define FIRST_POLL_PAUSE_NS (50 * NS_PER_US)
#define LONGEST_POLL_PAUSE_NS (500 * NS_PER_MS)

static bool is_keeper(const struct dca_verbs_srq *srq, uint64_t id,
		      uint64_t lease_id)
{
	const struct keepers *keepers = &srq->keepers;
	struct dca_lease lease;

	return id < keepers->below_id &&
	       !dca_lease_find(srq->queue.hub->pool, lease_id, &lease) &&
	       (uintptr_t)lease.addr >= keepers->first_addr &&
	       (uintptr_t)lease.addr <= keepers->last_addr;
}

static void take_completion(struct dca_verbs_srq *srq, const struct ibv_wc *wc)
{
	struct recv_queue *queue = &srq->queue;
	uint64_t lease_id = dca__recv_arrive(queue, wc->wr_id);

	if (!lease_id) {
		srq->loopback.sends--;
		return;
	}
	queue->withdrawing -= queue->withdrawing != 0;
	queue->load.first_posted = queue->first_posted; /* it is no load */
	if (is_keeper(srq, wc->wr_id, lease_id)) {
		dca__recv_repost(queue, lease_id);
	} else {
		queue->stats.taken_back++;
		recv_discard(queue, lease_id);
	}
}

/* Returns how many completions the loopback had, or -1 if it has failed. */
static int poll_loopback(struct dca_verbs_srq *srq)
{
	struct ibv_wc batch[LOOPBACK_BATCH];
	int count = ibv_poll_cq(srq->loopback.cq, LOOPBACK_BATCH, batch);
	bool failed = count < 0;

	for (int i = 0; i < count; i++) {
		failed |= batch[i].status != IBV_WC_SUCCESS;
		take_completion(srq, &batch[i]);
	}
	return failed ? -1 : count;
}

void dca__srq_close_loopback(struct dca_verbs_srq *srq)
{
	if (!srq->loopback.qp)
		return;
	move_qp(srq->loopback.qp, IBV_QPS_ERR);
	while (poll_loopback(srq) > 0)
		;
	srq->queue.withdrawing = 0;
	dca__loopback_close(&srq->loopback);
}

static void give_up(struct dca_verbs_srq *srq)
{
	dca__srq_close_loopback(srq);
	srq->loopback.unavailable = true;
}

/* Returns whether it had anything to send, and could. */
static bool send_batch(struct dca_verbs_srq *srq)
{
	struct loopback *loopback = &srq->loopback;
	struct recv_queue *queue = &srq->queue;

	if (recv_posted(queue) <= queue->target || loopback->unavailable)
		return false;
	queue->withdrawing =
		min_u32(recv_posted(queue) - queue->target, LOOPBACK_BATCH);
	srq->poll_pause_ns = 0;
	if ((loopback->qp || dca__loopback_open(loopback, queue->srq)) &&
	    dca__loopback_send(loopback, queue->withdrawing))
		return true;
	queue->withdrawing = 0;
	give_up(srq);
	return false;
}

uint64_t dca__srq_withdraw(struct dca_verbs_srq *srq)
{
	struct recv_queue *queue = &srq->queue;

	if (srq->shrinks_seen != queue->stats.shrinks) {
		srq->shrinks_seen = queue->stats.shrinks;
		/* iWARP cannot connect by hand. A port that was down may be up by now. */
		srq->loopback.unavailable = verbs_is_iwarp(queue->srq->context);
		dca__srq_choose_keepers(srq);
	}
	for (int round = 0; round < WITHDRAW_ROUNDS; round++) {
		int count;

		if (!queue->withdrawing && !srq->loopback.sends &&
		    !send_batch(srq))
			return NEVER;
		count = poll_loopback(srq);
		if (count < 0) {
			give_up(srq);
		} else if (!count) {
			srq->poll_pause_ns =
				min_u64(max_u64(2 * srq->poll_pause_ns,
						FIRST_POLL_PAUSE_NS),
					LONGEST_POLL_PAUSE_NS);
			return srq->poll_pause_ns;
		}
	}
	return 0;
}
